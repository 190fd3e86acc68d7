//! Fleets of real processes, with scripted stand-ins for the agents.

mod governor;
mod merging;
pub mod rig;
mod sentinel;
mod settings_page;
mod supervising;
mod worker;
