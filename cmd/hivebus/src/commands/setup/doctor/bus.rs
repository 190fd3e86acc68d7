//! Whether the bus answers, and carries a signed message there and back.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use hivebus_client::{Attempt, Client, Error, Home, Options, Pins};
use hivebus_protocol::Code;
use hivebus_protocol::frame::{Agent, Greeting, Who};

use super::finding::{Check, Finding};
use crate::connect::{Address, Server};
use crate::whoami;

const PROBE: &str = "hivebus doctor's round trip";

/// Longer than a client takes to give up on a lost bus, so that its own error comes first.
const PATIENCE: Duration = Duration::from_secs(20);

const RESTART: &str = "run `hivebus stop`, then `hivebus serve` to see what the bus reports";

/// A connection under the doctor's own name, so that nobody's mail is touched.
pub(super) struct Visit {
    pub(super) client: Client,
    /// The client's pins, which are only in memory.
    pub(super) pins: Pins,
    pub(super) agents: HashMap<String, Agent>,
}

/// Greets the bus. The home's own is started if it is not running, as any command would start it.
pub(super) async fn reach(address: &Address, may_start: bool) -> (Finding, Option<Greeting>) {
    let is_absent = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::ConnectionRefused);
    let is_stopped = matches!(address, Address::Home(_))
        && address.running().connect(Attempt::First).await.is_err_and(|e| is_absent(e.kind()));
    if is_stopped && !may_start {
        let reason = "it is not running, and was not started because of the permissions";
        return (Check::Bus.skipped(reason), None);
    }
    match hivebus_client::greeting(&address.transport()).await {
        Ok(greeting) => {
            let place = address.layout().map(|files| format!(" at {}", files.socket().display()));
            let how = if is_stopped { "was started, and answers" } else { "answers" };
            let detail = format!("hivebus {} {how}{}", greeting.release, place.unwrap_or_default());
            (Check::Bus.ok(detail), Some(greeting))
        }
        Err(error) => {
            let fallback = match address {
                Address::Home(_) => RESTART,
                _ => {
                    "check the address in --server, HIVEBUS_SERVER or `hivebus join --show`, and that its bus is running"
                }
            };
            (Check::Bus.error(error, fallback), None)
        }
    }
}

impl Visit {
    pub(super) async fn begin(
        home: &Home,
        address: &Address,
        server: &Server,
    ) -> Result<Self, Finding> {
        let name = server.qualified(&format!("{}/doctor", whoami::default_name()));
        let begin = async {
            let options = Options::new(home.identity(&name)?);
            let pins = options.pins.clone();
            let client = Client::connect(address.running(), options).await?;
            let agents = client.who(Who::All).await?;
            let agents = agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect();
            Ok(Self { client, pins, agents })
        };
        begin.await.map_err(|error: Error| match error {
            Error::File { .. } => Check::RoundTrip.error(error, "see that you can write there"),
            _ if error.code() == Some(Code::NotOwner) => Check::RoundTrip.fault(
                format!("the bus has another key for {name}, the name that this check uses"),
                format!("run `hivebus key release {name}`"),
            ),
            _ => Check::RoundTrip.error(error, RESTART),
        })
    }

    /// Mails itself, and says whether the message came back as it was signed.
    async fn echo(&self) -> Result<bool, Error> {
        let sent = self.client.say([self.client.name()], PROBE).await?;
        let mut inbox = self.client.inbox();
        while inbox.has_more() {
            let letters = inbox.read().await?;
            if let Some(letter) = letters.iter().find(|letter| letter.entry.seq == sent.seq) {
                self.client.ack([&*letter.entry]).await?;
                return Ok(letter.proof.is_ok() && letter.text() == Some(PROBE));
            }
        }
        Ok(false)
    }
}

pub(super) async fn round_trip(visit: Option<Result<Visit, Finding>>) -> Finding {
    let (check, began) = (Check::RoundTrip, Instant::now());
    let visit = match visit {
        Some(Ok(visit)) => visit,
        Some(Err(refused)) => return refused,
        None => return check.skipped("it needs the bus"),
    };
    match tokio::time::timeout(PATIENCE, visit.echo()).await {
        Ok(Ok(true)) => check.ok(format!(
            "a signed message was stored, fetched and verified in {:.1?}",
            began.elapsed()
        )),
        Ok(Ok(false)) => check.fault(
            "a message did not come back as it was signed",
            "check whatever lies between you and the bus, and run `hivebus audit verify`",
        ),
        Ok(Err(error)) => check.error(error, RESTART),
        Err(_) => check.fault(format!("the bus did not answer within {PATIENCE:?}"), RESTART),
    }
}
