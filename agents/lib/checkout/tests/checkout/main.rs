//! Compares every answer with what real git says about real repositories.
#![allow(clippy::unwrap_used)]

mod changes;
mod locate;
mod provenance;
mod random;
mod read_only;
mod status;
mod submodules;
mod support;
#[cfg(target_os = "linux")]
mod watching;
