//! The protocol's public API: signing vectors, validation, binding, the registry and the audit.
#![allow(clippy::unwrap_used)]

mod vectors;
