//! The QUIC door, `invite` and `join`.
