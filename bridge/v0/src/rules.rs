//! Runs the rules of threads inside the bus's transactions, for keyed clients and for the door.

use hivebus_contracts::case::Actor;
use hivebus_protocol::{Code, Json, Registry, Verified, work};
use hivebus_rules::{Changes, Desk, Fault, Outcome, Query, Record, Store};
use hivebus_server::gateway::{Failure, Transaction};
use hivebus_server::judge::{Judge, Ruling, Verdict};

/// The rules of threads, as the [`Judge`] of a bus. Without it, no keyed client can use threads.
///
/// ```
/// let mut config = hivebus_server::Config::new("bus.db");
/// config.judge = Some(std::sync::Arc::new(hivebus_v0::ThreadRules::default()));
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadRules {
    /// Whether to hold each thread to its tier's limits.
    pub enforce_tiers: bool,
}

struct Rows<'a, 'b>(&'a Transaction<'b>);

impl ThreadRules {
    /// Runs `work`, which only reads, so that no tier's limit comes into it.
    pub(crate) fn read<T>(
        bus: &Transaction<'_>,
        work: impl FnOnce(&mut Desk<'_>) -> Outcome<T>,
    ) -> Result<T, Failure> {
        Self::default().decide(bus, work).map(|(found, _)| found)
    }

    /// Runs `work` at a desk, and returns what it would change.
    fn decide<T>(
        self,
        bus: &Transaction<'_>,
        work: impl FnOnce(&mut Desk<'_>) -> Outcome<T>,
    ) -> Result<(T, Changes), Failure> {
        let rows = Rows(bus);
        let mut desk =
            Desk::new(&rows, bus.head(), bus.next_time()).enforcing_tiers(self.enforce_tiers);
        match work(&mut desk) {
            Ok(result) => Ok((result, desk.finish())),
            Err(Fault::Refused(refusal)) => Err(refusal.into()),
            Err(Fault::Storage(problem)) => Err(Failure::Storage(problem)),
            Err(Fault::Damaged(problem)) => Err(Failure::Damaged(problem)),
        }
    }

    /// Runs `work` for `sender`, and has the bus vouch for what it changes.
    pub(crate) fn enact<T>(
        self,
        bus: &mut Transaction<'_>,
        sender: &str,
        work: impl FnOnce(&mut Desk<'_>) -> Outcome<T>,
    ) -> Result<T, Failure> {
        let (result, changes) = self.decide(bus, work)?;
        bus.enact(sender, ruling(changes, 0)).map(|()| result)
    }
}

impl Judge for ThreadRules {
    fn rule(&self, bus: &Transaction<'_>, envelope: &Verified) -> Result<Verdict, Failure> {
        let place = (bus.head() + 1, bus.next_time());
        let Record { by, thread, event, .. } = Record::read(envelope, place, bus.registry())?;
        let (seq, changes) = self.decide(bus, |desk| desk.submit(&by, &thread, event))?;
        Ok(if seq < place.0 { Verdict::Repeat(seq) } else { Verdict::Accept(ruling(changes, 1)) })
    }

    fn answer(&self, bus: &mut Transaction<'_>, name: &str, query: &Json) -> Result<Json, Failure> {
        let unknown = |error| {
            Code::Unsupported.because(format!("the bus cannot read this question: {error}"))
        };
        let query: Query = query.parse().map_err(unknown)?;
        let key = bus.registry().key_of(name);
        let key = key.ok_or_else(|| Code::NotOwner.because(format!("no key owns {name}")))?;
        let by = Actor::key(name, key, bus.registry());
        self.enact(bus, name, |desk| query.answer(desk, &by))
    }
}

/// The first `signed` records are their author's own entries. The bus vouches for the rest.
fn ruling(Changes { records, rows, leases }: Changes, signed: usize) -> Ruling {
    let envelopes = records.iter().skip(signed).map(Record::vouched).collect();
    Ruling { envelopes, rows: rows.into_iter().collect(), leases }
}

impl Store for Rows<'_, '_> {
    fn get(&self, key: &str) -> Outcome<Option<Json>> {
        self.0.row(key).map_err(fault)
    }

    fn between(&self, after: &str, before: &str, limit: usize) -> Outcome<Vec<(String, Json)>> {
        self.0.rows(after, before, limit).map_err(fault)
    }

    fn lease(&self, resource: &str) -> Outcome<Option<work::Lease>> {
        self.0.lease(resource).map_err(fault)
    }

    fn registry(&self) -> &Registry {
        self.0.registry()
    }
}

fn fault(failure: Failure) -> Fault {
    match failure {
        Failure::Refused(refusal) => Fault::Refused(refusal),
        Failure::Storage(problem) => Fault::Storage(problem),
        Failure::Damaged(problem) => Fault::Damaged(problem),
    }
}
