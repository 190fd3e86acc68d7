//! Finds what weakens a project in a proposed change.
//!
//! Each changed file is read whole, before and after, and boiled down to facts: its tests, the
//! checks that it runs, the tokens that it grants. The rules then compare the facts of the whole
//! change, so whatever merely moved, within a file or between files, cancels out.
//!
//! [`Scanner::files`] judges files in memory, [`Scanner::commits`] a range of commits, and [`run`]
//! is the participant that signs a verdict for each proposed change.

mod facts;
mod git;
mod participant;
mod paths;
mod read;
mod report;
mod rules;
mod sarif;
mod scanner;
mod tier;
mod words;

pub use git::Error;
pub use participant::run;
pub use report::Report;
pub use scanner::{Changed, Scanner};
