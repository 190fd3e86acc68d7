//! Keeping a task's tunnel up.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hivebus_client::Transport;
use hivebus_protocol::frame::Relay;
use tokio::sync::Notify;

use super::{Dispatcher, Record};
use crate::bus::Relayed;
use crate::connection::{Dialer, Session};
use crate::exchange::Request;
use crate::{Error, launch, tunnel};

/// The pause before reconnecting doubles from the first of these to the second. A connection that
/// lasted longer than that starts it afresh.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(15)];

/// What following a task and carrying it tell each other.
#[derive(Default)]
pub(super) struct Carriage {
    pub(super) connected: Cell<bool>,
    pub(super) reached: Notify,
    pub(super) ended: Cell<bool>,
}

impl Dispatcher {
    /// Carries the task's streams, once no other process does, until it has ended.
    ///
    /// A host that was never reached is an error. One that has the task is tried for ever.
    pub(super) async fn carry(&self, record: &Record, carriage: &Carriage) -> Result<(), Error> {
        let _turn = self.records.take_turn(record).await?;
        let mut record = self.records.refresh(record)?;
        let dialer = Dialer::new(record.destination.clone(), self.console.clone());
        let relay = Relay {
            machine: super::machine(&record.destination),
            only: Some(record.guest().into()),
        };
        let bus: Arc<dyn Transport> = Arc::new(Relayed(self.bus.clone(), relay));
        let (host, [shortest, longest]) = (&dialer.destination.host, PAUSES);
        let (mut pause, mut complained) = (shortest, false);
        while record.end.is_none() && !carriage.ended.get() {
            let began = Instant::now();
            match self.connect(&dialer, &mut record).await {
                Ok(session) => {
                    if std::mem::take(&mut complained) {
                        tracing::info!("{host}: connected again");
                    }
                    carriage.connected.set(true);
                    carriage.reached.notify_one();
                    let cause = tunnel::accept(session, &bus).await;
                    carriage.connected.set(false);
                    if carriage.ended.get() {
                        break;
                    }
                    if pause == longest {
                        tracing::warn!("{host}: the connection keeps ending: {cause}");
                    }
                }
                Err(Error::Unreachable(cause)) if record.key.is_some() => {
                    if !std::mem::replace(&mut complained, true) {
                        tracing::warn!(
                            "{host}: {cause}; the task goes on there, and this keeps trying"
                        );
                    }
                }
                Err(error) => return Err(error),
            }
            pause = if began.elapsed() > 2 * longest { shortest } else { pause };
            tokio::time::sleep(pause).await;
            pause = longest.min(pause * 2);
        }
        Ok(())
    }

    /// The key is saved, pinned and admitted before the host gets its first stream to the bus.
    async fn connect(&self, dialer: &Dialer, record: &mut Record) -> Result<Session, Error> {
        let request =
            Request::Task { order: record.order.clone().into(), admitted: record.key.is_some() };
        let (session, offered) = launch::open(dialer, &request).await?;
        if let (None, Some(key)) = (record.key, offered) {
            *record = Record { key: Some(key), ..self.records.refresh(record)? };
            self.records.save(record)?;
        }
        let keyless = || Error::Refused("the host gave no key for the task".into());
        let key = record.key.ok_or_else(keyless)?;
        self.admit(record, key).await?;
        Ok(session)
    }
}
