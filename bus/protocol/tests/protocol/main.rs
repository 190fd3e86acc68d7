//! The protocol's public API: signing vectors, validation and binding.
#![allow(clippy::unwrap_used)]

mod binding;
mod chain;
mod history;
mod registry;
mod respelling;
mod signing;
mod support;
mod validation;
mod vectors;
