//! Telling a person that the bus has gone away, since a client waits for it in silence.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hivebus_client::{Attempt, Connecting, Transport};

/// A takeover, or a restart after a crash, is over sooner and is not worth a line.
const WORTH_TELLING: Duration = Duration::from_secs(1);

static HUSHED: AtomicBool = AtomicBool::new(false);

/// Keeps this process quiet about outages, because its parent tells of them.
pub(crate) fn hush() {
    HUSHED.store(true, Ordering::Relaxed);
}

/// A transport that says when its bus stays away, and when it is back.
pub(crate) struct Reported {
    transport: Arc<dyn Transport>,
    bus: Mutex<Bus>,
}

#[derive(Clone, Copy)]
enum Bus {
    There,
    Away(Instant),
    ReportedAway,
}

impl Reported {
    pub(crate) fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, bus: Mutex::new(Bus::There) }
    }

    fn note(&self, failure: Option<&std::io::Error>) {
        let mut bus = self.bus.lock().unwrap_or_else(PoisonError::into_inner);
        *bus = match (*bus, failure) {
            (Bus::There, Some(_)) => Bus::Away(Instant::now()),
            (Bus::Away(since), Some(error)) if since.elapsed() >= WORTH_TELLING => {
                tracing::warn!("The bus has gone away. Waiting for it, or for Ctrl-C: {error}");
                Bus::ReportedAway
            }
            (away, Some(_)) => away,
            (Bus::ReportedAway, None) => {
                tracing::info!("The bus is back.");
                Bus::There
            }
            (_, None) => Bus::There,
        };
    }
}

impl Transport for Reported {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            let connected = self.transport.connect(attempt).await;
            if attempt == Attempt::Again && !HUSHED.load(Ordering::Relaxed) {
                self.note(connected.as_ref().err());
            }
            connected
        })
    }
}
