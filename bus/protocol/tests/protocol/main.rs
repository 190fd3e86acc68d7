//! The protocol's public API: signing vectors, validation and binding.
#![allow(clippy::unwrap_used)]

mod binding;
mod respelling;
mod support;
mod validation;
mod vectors;
