//! Puts a running coding agent on the bus.
