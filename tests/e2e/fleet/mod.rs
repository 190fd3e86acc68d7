//! Fleets of real processes, with scripted stand-ins for the agents.

pub mod rig;
mod supervising;
mod worker;
