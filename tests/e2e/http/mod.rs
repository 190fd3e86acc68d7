//! The v0 flags and routes.
