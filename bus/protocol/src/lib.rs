//! Envelopes, log entries, frames and the checks on them.
