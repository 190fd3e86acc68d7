//! Typed payloads and the role that may sign each.
