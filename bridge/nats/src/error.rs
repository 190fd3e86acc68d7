/// Why a link cannot start or go on. No text here holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings cannot be used.
    #[error("{0}")]
    Settings(String),
    /// NATS would not let the link in, or could not prove who it is.
    #[error("cannot connect to NATS: {0}")]
    Connect(String),
    /// The link's own bus has shut it out.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
}

/// Makes a call until the bus is there to take it, and has room on its disk.
pub(crate) async fn patiently<T, F>(call: impl Fn() -> F) -> Result<T, hivebus_client::Error>
where
    F: Future<Output = Result<T, hivebus_client::Error>>,
{
    /// A full disk is mended by a person.
    const PAUSE: std::time::Duration = std::time::Duration::from_secs(1);
    loop {
        match call().await {
            Err(error) if error.is_passing() => tracing::warn!("{error}"),
            done => return done,
        }
        tokio::time::sleep(PAUSE).await;
    }
}
