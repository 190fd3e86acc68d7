//! Buses linked through a real NATS cluster.

mod access;
mod everyday;
mod faults;
mod rig;
