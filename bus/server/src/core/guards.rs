//! The two guards on an append: a lease's generation, and a thread's last entry.

use hivebus_protocol::frame::Terms;
use hivebus_protocol::work::{Lease, Open, stands_alone};
use hivebus_protocol::{Code, Envelope, Payload};

use super::{Core, Failure};

impl Core {
    pub(super) fn check_guards(&self, envelope: &Envelope, terms: &Terms) -> Result<(), Failure> {
        if let Some(fence) = &terms.fence {
            fence.check(self.lease(&fence.resource)?.as_ref(), &envelope.from, self.now)?;
        }
        // Or anyone could make itself a party to others' work, and take its lease.
        if envelope.kind == Open::TYPE {
            Code::Conflict.unless(self.store.thread_end(&envelope.thread_id)? == 0, || {
                format!("the thread {} has begun already; choose a new one", envelope.thread_id)
            })?;
        }
        if let Some(expected) = terms.thread_at {
            let last = self.store.thread_end(&envelope.thread_id)?;
            Code::Outdated.unless(last == expected, || {
                format!("the thread has moved on to entry {last}; read it, and decide again")
            })?;
        }
        Ok(())
    }

    /// The lease that `envelope` would leave, if it takes or renews one.
    pub(super) fn lease_after(&self, envelope: &Envelope) -> Result<Option<Lease>, Failure> {
        let Some(resource) = Lease::resource_of(envelope)? else { return Ok(None) };
        Code::Invalid
            .unless(stands_alone(&resource) || self.store.thread_end(&resource)? > 0, || {
                format!("{resource} is no thread; write any other resource as KIND:NAME")
            })?;
        Ok(Some(Lease::after(
            self.lease(&resource)?.as_ref(),
            envelope,
            self.log.head + 1,
            self.now,
        )?))
    }

    /// The latest holding of a lease. A restore, or the release of its holder's name, voids it.
    pub(crate) fn lease(&self, resource: &str) -> Result<Option<Lease>, Failure> {
        let lease = self.store.lease(resource, self.epoch(), self.now)?;
        Ok(lease.filter(|lease| lease.fence.generation > self.released(&lease.holder)))
    }
}
