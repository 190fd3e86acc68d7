//! The task behind a link.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hivebus_protocol::Code;
use hivebus_protocol::frame::{Call, Request, Response};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::handshake::{Connection, Dialer};
use super::{Order, PATIENCE, Shared, Unanswered};
use crate::{Error, lock, wire};

/// The pause between attempts to reconnect doubles up to this, which a person barely notices.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

struct Driver {
    orders: UnboundedReceiver<Order>,
    calls: BTreeMap<u64, Unanswered>,
    /// How many of them do not wait, so that silence from the bus means trouble.
    prompt_calls: usize,
    unsent: Vec<u8>,
}

/// Runs until the link is dropped.
pub(super) async fn run(
    dialer: Dialer,
    shared: Arc<Shared>,
    mut connection: Connection,
    orders: UnboundedReceiver<Order>,
) {
    let mut driver = Driver { orders, calls: BTreeMap::new(), prompt_calls: 0, unsent: Vec::new() };
    let fatal = loop {
        match driver.exchange(connection).await {
            Ok(()) => return,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                break Error::Protocol(error.to_string());
            }
            Err(error) => tracing::debug!("lost the bus: {error}"),
        }
        match driver.reconnect(&dialer, &shared).await {
            Ok(Some(next)) => connection = next,
            Ok(None) => return,
            Err(error) => break error,
        }
    };
    loop {
        for (_, call) in std::mem::take(&mut driver.calls) {
            _ = call.reply.send(Err(fatal.clone()));
        }
        let Some(order) = driver.orders.recv().await else { return };
        driver.unsent.clear();
        driver.take(order);
    }
}

impl Driver {
    /// Carries calls and responses until the link is dropped or the stream breaks.
    async fn exchange(
        &mut self,
        Connection { mut reader, mut writer }: Connection,
    ) -> io::Result<()> {
        self.unsent = self.calls.values().flat_map(|call| &call.frame).copied().collect();
        let mut flushed = true;
        let mut heard = Instant::now();
        let mut watchdog = std::pin::pin!(tokio::time::sleep(PATIENCE));
        loop {
            // Reading goes on during a write, or two full buffers would wait for each other.
            let (unsent, watching) = (&self.unsent, self.prompt_calls > 0);
            let writing = async {
                match unsent.is_empty() {
                    true => writer.flush().await.map(|()| 0),
                    false => writer.write(unsent).await,
                }
            };
            tokio::select! {
                biased;
                order = self.orders.recv() => match order {
                    Some(order) => self.take(order),
                    None => return Ok(()),
                },
                written = writing, if !(flushed && unsent.is_empty()) => {
                    flushed = self.unsent.drain(..written?).len() == 0;
                }
                response = reader.next() => {
                    let Response(id, reply) = response?;
                    heard = Instant::now();
                    if let Some(call) = self.remove(id) {
                        _ = call.reply.send(Ok(reply));
                    }
                }
                // A hung bus, or a link that broke without a word, looks like this.
                () = &mut watchdog, if watching => {
                    let oldest = self.calls.values().filter_map(|call| call.stranded).min();
                    let due = oldest.unwrap_or(heard).max(heard) + PATIENCE;
                    if due <= Instant::now() {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    watchdog.as_mut().reset(due);
                }
            }
        }
    }

    /// A new connection, or `None` if the link was dropped first. An error is final.
    async fn reconnect(
        &mut self,
        dialer: &Dialer,
        shared: &Shared,
    ) -> Result<Option<Connection>, Error> {
        for call in self.calls.values_mut() {
            call.stranded = call.stranded.map(|_| Instant::now());
        }
        let mut pause = Duration::from_millis(2);
        loop {
            // Pausing first lets a bus that is stopping remove its socket.
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            while let Ok(order) = self.orders.try_recv() {
                self.take(order);
            }
            if self.orders.is_closed() {
                return Ok(None);
            }
            let mut identity = lock(&shared.identity).clone();
            identity.reload()?;
            let bus = lock(&shared.session).greeting.charter.bus.clone();
            let presence = lock(&shared.presence).clone();
            match dialer.again(&identity, &presence, &bus).await {
                Ok((connection, session)) => {
                    *lock(&shared.session) = session.into();
                    return Ok(Some(connection));
                }
                Err(error) if error.code() == Some(Code::NotOwner) && identity.reload()? => {}
                Err(error) if passing(&error) => self.give_up_on_stranded(&error),
                Err(error) => return Err(error),
            }
        }
    }

    fn give_up_on_stranded(&mut self, error: &Error) {
        let overdue = |_: &u64, call: &mut Unanswered| {
            call.stranded.is_some_and(|at| at.elapsed() > PATIENCE)
        };
        for (_, call) in self.calls.extract_if(.., overdue) {
            self.prompt_calls -= 1;
            _ = call.reply.send(Err(error.clone()));
        }
        self.unsent.clear();
    }

    fn remove(&mut self, id: u64) -> Option<Unanswered> {
        self.calls
            .remove(&id)
            .inspect(|call| self.prompt_calls -= usize::from(call.stranded.is_some()))
    }

    fn take(&mut self, order: Order) {
        match order {
            Order::Call(id, call) => {
                self.unsent.extend(&call.frame);
                self.prompt_calls += usize::from(call.stranded.is_some());
                self.calls.insert(id, call);
            }
            Order::Cancel(id) => {
                if self.remove(id).is_some_and(|call| call.stranded.is_none()) {
                    wire::encode(&Call(0, Request::Cancel(id)), &mut self.unsent);
                }
            }
        }
    }
}

fn passing(error: &Error) -> bool {
    matches!(error, Error::Unreachable(_))
        || matches!(error.code(), Some(Code::Busy | Code::Storage))
}
