//! A case: the thread that leads from a reported problem to tracked work.
//!
//! Every event of a case is one log entry with a `case.*` type, in the case's thread. A key signs
//! its own. For a caller without one the bus signs, and adds the payload key `by`, an [`Actor`]
//! that names the token. Every name but a task's guest may read them all.
//!
//! # The ledger's bridge
//!
//! It **reads** [`Opened`], [`Moved`], [`Declared`], [`Attached`], [`Posted`] (for clarifications),
//! [`Proposal`], [`Verification`], [`Promotion`], [`Receipt`] and [`Failure`], and the grants that
//! tell who was a verifier. `hivebus_rules::Docket` takes those records, runs the gate
//! again at each [`Promotion`], and hands over the drafted work order.
//!
//! It **sends** one [`Receipt`] or one [`Failure`] for each promotion, in the case's thread, which
//! takes the role [`LEDGER`](crate::role::LEDGER) and no other grant. The same reply again, under
//! any message id, is a repeat and stores nothing. Any other reply to a promotion that has had
//! one is refused as a conflict.
//!
//! The bus logs a promotion only if the gate passes, none is pending for that thread and project,
//! and the same one has no receipt yet. So there is another only after a failure, or to correct a
//! work order that exists.

mod actor;
mod diagnosis;
mod thread;
mod work;

pub use self::actor::{Actor, Proof};
pub use self::diagnosis::{
    Confidence, Diagnosis, Failure, Promotion, Proposal, Receipt, Verification, WorkOrderRef,
};
pub use self::thread::{
    AgentIdentity, Artifact, Attached, Declared, HumanIdentity, Moved, Opened, Participant,
    ServiceIdentity, Status, Thread, Tier,
};
pub use self::work::{Action, Approval, Held, LeaseReceipt, Posted, Release, Renewal, Work};

macro_rules! events {
    ($($name:ident = $kind:literal $(by $role:expr)?,)*) => {
        $(impl hivebus_protocol::Payload for $name {
            const TYPE: &'static str = $kind;
            $(const ROLE: Option<&'static str> = Some($role);)?
        }

        impl From<$name> for Event {
            fn from(payload: $name) -> Self {
                Self::$name(payload.into())
            }
        })*

        /// Any event of a case. It is written as its payload alone.
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[serde(untagged)]
        pub enum Event {
            $(#[doc = concat!("`", $kind, "`.")] $name(Box<$name>),)*
        }

        impl Event {
            /// The type of every event.
            pub const TYPES: &[&str] = &[$($kind),*];

            /// This event's type.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$name(_) => $kind,)* }
            }

            /// Decodes the envelope's payload.
            pub fn of(
                envelope: &hivebus_protocol::Envelope,
            ) -> Result<Self, hivebus_protocol::EnvelopeError> {
                match envelope.kind.as_str() {
                    $($kind => envelope.payload::<$name>().map(Into::into),)*
                    kind => Err(hivebus_protocol::EnvelopeError::Invalid(format!(
                        "{kind} is no event of a thread"
                    ))),
                }
            }
        }
    };
}

events! {
    Opened = "case.opened",
    Moved = "case.moved",
    Declared = "case.evidence",
    Attached = "case.artifact",
    Posted = "case.message",
    Renewal = "case.renewal",
    Release = "case.release",
    LeaseReceipt = "case.lease",
    Approval = "case.approval",
    Proposal = "case.diagnosis",
    Verification = "case.verification",
    Promotion = "case.promotion",
    Receipt = "case.receipt" by crate::role::LEDGER,
    Failure = "case.failure" by crate::role::LEDGER,
}

words!(Status, Tier, Confidence, Action);
