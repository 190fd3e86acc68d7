//! Key-pinned QUIC streams to a bus.
