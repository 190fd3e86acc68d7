//! Giving the orders that a state calls for, once, however many processes could give them.
//!
//! A steward remembers nothing of what it has done: its orders are in the log, and so in its state.
//! It gives them under a short lease, and decides only after taking that lease and catching up. So
//! two stewards never act on the same state, and with nothing to order nobody holds or renews anything.

use std::time::Duration;

use hivebus_client::participant::{State, View};
use hivebus_client::{Client, Error, Guard, now, wait_until};
use hivebus_contracts::alert::Alert;
use hivebus_protocol::work::{Fence, Lease, Take};
use hivebus_protocol::{Code, Envelope, Payload, Time};
use tokio::time::sleep;

use crate::Alerts;

/// Long enough for a burst of orders. It is also how long another waits to take over.
const TERM: Duration = Duration::from_secs(2);

/// The pause after an order that the bus could not take.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The log is read again after this many, so that a long batch holds up no stop.
const DRAFTS_AT_ONCE: usize = 16;

/// What is to be ordered now, and when to look again.
#[derive(Debug)]
pub struct Plan<D> {
    name: String,
    now: Time,
    /// The orders that are ready to sign.
    pub orders: Vec<Envelope>,
    /// Those that first need something read from the log.
    pub drafts: Vec<D>,
    /// When time alone would next call for an order.
    pub wake: Option<Time>,
}

impl<D> Plan<D> {
    /// An empty plan, for the participant called `name`.
    pub fn new(name: &str, now: Time) -> Self {
        Self { name: name.into(), now, orders: Vec::new(), drafts: Vec::new(), wake: None }
    }

    /// The time that it is made for.
    pub fn now(&self) -> Time {
        self.now
    }

    /// An envelope from the planner.
    pub fn envelope(&self, payload: &impl Payload) -> Envelope {
        Envelope::new(&self.name, payload, self.now)
    }

    /// Adds an order that is in no thread.
    pub fn publish(&mut self, payload: &impl Payload) {
        self.orders.push(self.envelope(payload));
    }

    /// Adds an order in `thread`.
    pub fn publish_in(&mut self, thread: &str, payload: &impl Payload) {
        self.orders.push(self.envelope(payload).in_thread(thread));
    }

    /// Whether `time` has come. If not, the plan is made again then.
    pub fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.now
    }

    /// Makes the `wanted` alerts the only ones of these `kinds` that stand in the name of `role`.
    pub fn alert(&mut self, alerts: &Alerts, role: &str, kinds: &[&str], wanted: Vec<Alert>) {
        let (clear, raise) = alerts.differences(role, kinds, wanted);
        clear.iter().for_each(|clear| self.publish(clear));
        raise.iter().for_each(|alert| self.publish(alert));
    }
}

/// A state that calls for orders. Once the log holds one, the state must no longer call for it.
pub trait Planner: State + Sync {
    /// The lease that those who give these orders share, as `KIND:NAME`.
    const LEASE: &str;

    /// An order that needs something read from the log.
    type Draft: Send;

    /// Fills in `plan`. It does no I/O.
    fn plan(&self, plan: &mut Plan<Self::Draft>);

    /// Reads what `draft` lacks.
    fn finish(
        client: &Client,
        draft: Self::Draft,
    ) -> impl Future<Output = Result<Envelope, Error>> + Send;
}

/// Gives the orders that a [`Planner`] calls for.
#[derive(Debug)]
pub struct Steward<P> {
    client: Client,
    view: View<P>,
    lease: Option<Lease>,
    /// What the bus's clock and this machine's showed when it last took the lease.
    clocks: (Time, Time),
}

impl<P: Planner> Steward<P> {
    /// Acts as `client`, on what `view` shows.
    pub fn new(client: &Client, view: View<P>) -> Self {
        Self { client: client.clone(), view, lease: None, clocks: Default::default() }
    }

    /// What it acts on.
    pub fn view(&self) -> &View<P> {
        &self.view
    }

    /// Gives orders until none is called for or can be given, and returns when to try again.
    pub async fn settle(&mut self) -> Result<Option<Time>, Error> {
        loop {
            let mut plan = Plan::new(self.client.name(), self.now());
            self.view.state().plan(&mut plan);
            if plan.orders.is_empty() && plan.drafts.is_empty() {
                return Ok(plan.wake);
            }
            let cursor = self.view.cursor();
            let acted = match self.lease.clone().filter(|lease| plan.now < lease.until) {
                Some(lease) => self.give(plan, lease.fence).await.and(self.view.catch_up().await),
                None => self.take_lease().await,
            };
            match acted {
                Ok(()) if self.view.cursor() > cursor => {}
                Ok(()) => return Ok(Some(self.now() + RETRY_AFTER)),
                Err(error) => {
                    // An order may yet arrive. It cannot once this lease is over, so wait that out.
                    self.lease = None;
                    return Ok(Some(self.now() + pause_after(error)?));
                }
            }
        }
    }

    /// Takes in what was sent beside it, under the same name.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        self.view.catch_up().await.or_else(|error| pause_after(error).map(drop))
    }

    /// Waits for the log to move, or for `wake`. Cancelling this loses nothing.
    pub async fn wait(&mut self, wake: Option<Time>) -> Result<(), Error> {
        let clock = self.clock();
        tokio::select! {
            changed = self.view.changed() => if let Err(error) = changed {
                sleep(pause_after(error)?).await;
            },
            () = wait_until(wake.unwrap_or_default(), clock), if wake.is_some() => {}
        }
        Ok(())
    }

    /// The bus's time, or a moment before it. Leases and the log go by that, not by this machine's.
    pub fn now(&self) -> Time {
        self.clock()()
    }

    fn clock(&self) -> impl Fn() -> Time + use<P> {
        let (bus, own) = self.clocks;
        move || bus + now().since(own)
    }

    /// Also catches up, with the same round trip that learns the lease's term.
    async fn take_lease(&mut self) -> Result<(), Error> {
        let take = Take { resource: P::LEASE.into(), seconds: TERM.as_secs() };
        let taken = self.client.publish(&take).await;
        let (held, caught_up) = tokio::join!(self.client.lease(P::LEASE), self.view.catch_up());
        let generation = taken?.seq;
        self.lease = caught_up.and(held)?.filter(|lease| lease.fence.generation == generation);
        if let Some(lease) = &self.lease {
            self.clocks = (lease.until - TERM, now());
        }
        Ok(())
    }

    async fn give(&self, plan: Plan<P::Draft>, fence: Fence) -> Result<(), Error> {
        for order in plan.orders {
            self.send(Ok(order), &fence).await?;
        }
        for draft in plan.drafts.into_iter().take(DRAFTS_AT_ONCE) {
            self.send(P::finish(&self.client, draft).await, &fence).await?;
        }
        Ok(())
    }

    async fn send(&self, order: Result<Envelope, Error>, fence: &Fence) -> Result<(), Error> {
        let guard = Guard { fence: Some(fence.clone()), thread_at: None };
        match async { self.client.send_if(order?, guard).await }.await {
            // One odd order must not hold up the others.
            Err(error) if is_malformed(&error) => tracing::warn!("cannot give an order: {error}"),
            sent => _ = sent?,
        }
        Ok(())
    }
}

fn is_malformed(error: &Error) -> bool {
    matches!(error, Error::Envelope(_) | Error::Protocol(_))
        || matches!(error.code(), Some(Code::Invalid | Code::Conflict | Code::UnknownName))
}

/// How long to wait after an error that passes. Any other is returned.
fn pause_after(error: Error) -> Result<Duration, Error> {
    match (&error, error.code()) {
        (Error::Refused(refusal), Some(Code::Fenced | Code::RateLimited)) => {
            Ok(refusal.retry_after().unwrap_or_default())
        }
        _ if error.is_passing() => Ok(RETRY_AFTER),
        _ => Err(error),
    }
}
