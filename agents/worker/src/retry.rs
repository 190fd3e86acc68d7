//! Outlasting a bus that is away, busy or full.

use std::time::Duration;

use hivebus_client::{Client, Error};
use hivebus_protocol::Envelope;

/// Between tries at anything that another process has to make possible.
pub(crate) const PAUSE: Duration = Duration::from_millis(250);

/// Calls again for as long as the error may pass.
pub(crate) async fn persist<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match call().await {
            Err(error) if error.is_passing() => tokio::time::sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

/// Sends `envelope` until the bus stores it, or refuses it for good.
pub(crate) async fn deliver(client: &Client, envelope: Envelope) -> Result<(), Error> {
    persist(async || client.send(envelope.clone()).await).await.map(drop)
}
