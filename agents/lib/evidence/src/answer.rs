//! Waiting for what the relay makes of a request.

use std::time::Duration;

use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::request::Answer;
use hivebus_contracts::role::RELAY;
use hivebus_protocol::frame::Who;
use hivebus_protocol::{Filter, Payload};

/// How often it looks whether there is a relay. It outlasts a restart.
const LOOK_FOR_RELAY: Duration = Duration::from_secs(2);

/// How many times it looks before it leaves the request to be answered later.
const LOOKS: usize = 30;

/// The answer to the request that is entry `request`, for as long as there is a relay to give one.
pub async fn answer(client: &Client, thread: &str, request: u64) -> Result<Option<Answer>, Error> {
    let filter = Filter { thread: Some(thread.into()), ..Filter::types([Answer::TYPE]) };
    let mut answers = client.follow(filter, request);
    for _ in 0..LOOKS {
        let Ok(entries) = tokio::time::timeout(LOOK_FOR_RELAY, answers.wait()).await else {
            let relays = client.who(Who::Holding(RELAY.into())).await?;
            if relays.iter().any(|relay| relay.online) { continue } else { break }
        };
        let roles = Participant::<()>::new().ignoring_guests().view(client, "roles").await?;
        let signed = entries?.into_iter().filter_map(|entry| entry.verify().ok());
        let relays = signed.filter(|it| roles.registry().holds(it.signer(), RELAY));
        let mut read = relays.filter_map(|envelope| envelope.payload::<Answer>().ok());
        if let Some(answer) = read.find(|it| it.request == request) {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}
