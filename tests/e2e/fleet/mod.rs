//! Fleets of real processes, with scripted stand-ins for the agents.

mod governor;
mod merging;
pub mod rig;
mod sentinel;
mod supervising;
mod worker;
