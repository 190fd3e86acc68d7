//! The bus and its client together, with a clock, limits and streams that the tests control.
#![allow(clippy::unwrap_used)]

mod artifacts;
mod asking;
mod authority;
mod delivery;
mod frames;
mod history;
mod leases;
mod limits;
mod machines;
mod mail;
mod models;
mod retention;
mod rig;
mod runner;
mod sites;
mod streams;
mod tasks;
