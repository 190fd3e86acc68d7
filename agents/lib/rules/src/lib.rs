//! The rules of threads. Nothing here does I/O or reads a clock.
//!
//! - A [`Record`] is one event of a thread, and a [`Case`] is what a thread's records add up to.
//! - A [`Desk`] decides on requests, whether a key signed them or they came over HTTP.
//! - [`Case::gate`] is the only maker of a [`VerifiedDiagnosis`], and only that makes a [`Draft`].
//! - A [`Docket`] runs the gate again inside a participant, from the log alone.
//! - A [`Capsule`] is what a fresh session needs to take up a promoted thread.
//! - [`merge`] has the state of proposed changes and their gate, and [`evidence`] the proof of a merge.

pub mod capsule;
mod case;
mod desk;
mod docket;
pub mod evidence;
mod gate;
pub mod kind;
pub mod limit;
pub mod merge;
mod passed;
mod query;
mod record;
mod run;
mod spec;
pub mod status;
mod valid;

pub use capsule::Capsule;
pub use case::{Attempt, Case, Promoted, Proposed, Question, Verdict};
pub use desk::{
    Capability, Changes, Desk, Fault, Lease, LeaseStatus, Listed, Listing, Manifest, Offer,
    Outcome, Store, Task, TaskState, WORKERS_THREAD,
};
pub use docket::{Docket, Order};
pub use gate::{Draft, TRACKING_SYSTEM, VerifiedDiagnosis};
pub use query::Query;
pub use record::Record;
pub use spec::{CONTRACT, spec};
