//! Each check passes what is right and fails what is wrong.
#![allow(clippy::unwrap_used)]

mod broken;
mod door;
mod export;
mod fixtures;
mod schemas;
mod server;
mod support;
mod vectors;
