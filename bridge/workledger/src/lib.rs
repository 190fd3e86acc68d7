//! Keeps the work orders that promotions lead to.
//!
//! A [`Ledger`] is either [`Embedded`], one SQLite file, or [`Outside`], a Workledger over HTTP.
//! The [`Keeper`] is the participant that holds one and serves the bus from it, so that no agent
//! needs the file or the key. Others reach it through [`hivebus_contracts::ledger::Desk`].

mod check;
mod embedded;
mod ledger;
pub mod lines;
mod outside;
mod participant;

pub use embedded::Embedded;
pub use ledger::{Author, Ledger, Result};
pub use outside::Outside;
pub use participant::{Files, Keeper, NAME, READS, SENDS, appoint};
