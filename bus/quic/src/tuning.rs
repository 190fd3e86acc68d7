//! The timers and allowances of a connection.

use std::time::Duration;

use quinn::{TransportConfig, VarInt};

/// A client speaks this often. That keeps a NAT open, and finds a bus that crashed and came back.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// A peer is gone after three missed keep-alives. A client then dials again, and repeats its calls.
const IDLE: VarInt = VarInt::from_u32(15_000);

/// Assumed until measured. QUIC's own guess makes a lost first packet cost a whole second.
const ROUND_TRIP: Duration = Duration::from_millis(50);

/// A caller cannot open streams, or send anything but the one that the bus opens.
pub(crate) fn door() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .initial_rtt(ROUND_TRIP)
        .max_idle_timeout(Some(IDLE.into()))
        .max_concurrent_bidi_streams(0_u8.into())
        .max_concurrent_uni_streams(0_u8.into())
        .datagram_receive_buffer_size(None);
    config
}

pub(crate) fn dialer() -> TransportConfig {
    let mut config = door();
    config.max_concurrent_bidi_streams(1_u8.into()).keep_alive_interval(Some(KEEP_ALIVE));
    config
}
