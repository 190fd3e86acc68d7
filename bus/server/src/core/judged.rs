//! Running the embedder's judge, and storing what it rules.

use std::sync::Arc;

use hivebus_protocol::name::BUS;
use hivebus_protocol::work::{JUDGED, Lease};
use hivebus_protocol::{
    Body, Code, Json, Origin, Refusal, Route, Scope, Signed, Time, Verified, type_matches,
};

use super::{Core, Failure, Topic};
use crate::Door;
use crate::gateway::Transaction;
use crate::judge::{Judge, Ruling, Verdict};

/// A ruling that nothing but the disk can stop any more.
#[derive(Default)]
pub(super) struct Sealed {
    envelopes: Vec<Signed>,
    rows: Vec<(String, Option<Json>)>,
    leases: Vec<Lease>,
}

impl Core {
    /// What follows from storing `envelope`, or else the entry that it only repeats.
    pub(super) fn rule(&mut self, envelope: &Verified) -> Result<Result<Sealed, u64>, Failure> {
        if !type_matches(JUDGED, &envelope.kind) {
            return Ok(Ok(Sealed::default()));
        }
        match self.judge()?.rule(&Transaction(self), envelope)? {
            Verdict::Repeat(first) => Ok(Err(first)),
            Verdict::Accept(ruling) => {
                self.check_disk()?;
                self.waiting.stir(Topic::Thread(envelope.thread_id.clone()));
                self.seal(ruling).map(Ok)
            }
        }
    }

    pub(super) fn enact(
        &mut self,
        Sealed { envelopes, rows, leases }: Sealed,
    ) -> Result<(), Failure> {
        for signed in envelopes {
            let body = Body::Envelope(signed.text().clone());
            self.append(Origin::Bus(self.key.public()), Route::of(&signed), body)?;
            self.waiting.stir(Topic::Thread(signed.thread_id.clone()));
        }
        rows.iter().try_for_each(|(key, row)| self.store.put_row(key, row.as_ref()))?;
        Ok(leases
            .iter()
            .try_for_each(|lease| self.store.put_lease(lease, self.epoch(), self.now))?)
    }

    pub(crate) fn enact_for(&mut self, sender: &str, ruling: Ruling) -> Result<(), Failure> {
        let sealed = self.seal(ruling)?;
        if !sealed.envelopes.is_empty() {
            self.check_disk()?;
            self.rates.spend(sender, self.now)?;
        }
        self.enact(sealed)
    }

    pub(super) fn consult(
        &mut self,
        connection: u64,
        name: &str,
        query: &Json,
    ) -> Result<Json, Failure> {
        Code::Forbidden.unless(
            self.reads_judged(connection, name),
            || "threads are closed to a task's guest and to a worker token's stream",
        )?;
        self.judge()?.answer(&mut Transaction(self), name, query)
    }

    /// What this connection may read.
    pub(super) fn scope(&self, connection: u64, name: &str) -> Scope {
        let mut scope = self.registry.scope(name);
        scope.types.extend(self.reads_judged(connection, name).then(|| JUDGED.into()));
        scope
    }

    pub(crate) fn next_time(&self) -> Time {
        Time::from_micros(self.now.max(self.log.at).micros())
    }

    /// A worker's token can claim any free name, and must gain no reach by that.
    fn reads_judged(&self, connection: u64, name: &str) -> bool {
        let reader =
            matches!(self.roster.door_of(connection), Some(Door::Token { may_send: false, .. }));
        !reader && self.registry.task_of(name).is_none()
    }

    fn judge(&self) -> Result<Arc<dyn Judge>, Refusal> {
        let none =
            || Code::Unsupported.because("this bus was embedded without the rules for threads");
        self.config.judge.clone().ok_or_else(none)
    }

    fn seal(&self, Ruling { envelopes, rows, leases }: Ruling) -> Result<Sealed, Failure> {
        let own = envelopes.iter().all(|own| own.from == BUS && type_matches(JUDGED, &own.kind));
        Code::Forbidden
            .unless(own, || format!("a judge has the bus sign only its own {JUDGED}"))?;
        let signed = envelopes.into_iter().map(|envelope| envelope.sign(&self.key));
        Ok(Sealed { envelopes: signed.collect::<Result<_, _>>()?, rows, leases })
    }
}
