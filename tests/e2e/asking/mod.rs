//! Asking and answering, keys and pins, and the bus's own life.

mod admission;
mod binding;
mod crowd;
mod dependencies;
mod keys;
mod lifetime;
mod questions;
mod repositories;
pub mod support;
