//! The rules of threads. Nothing here does I/O or reads a clock.
//!
//! - A [`Record`] is one event of a thread, and a [`Case`] is what a thread's records add up to.
//! - [`Case::gate`] is the only maker of a [`VerifiedDiagnosis`], and only that makes a [`Draft`].
//! - A [`Docket`] runs the gate again inside a participant, from the log alone.

mod case;
mod docket;
mod gate;
mod record;

pub use case::{Attempt, Case, Promoted, Proposed, Question, Verdict};
pub use docket::{Docket, Order};
pub use gate::{Draft, TRACKING_SYSTEM, VerifiedDiagnosis};
pub use record::Record;
