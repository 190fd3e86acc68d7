//! Key-pinned QUIC streams to a bus, for standing links between machines.
//!
//! Both ends show an Ed25519 raw public key, and there are no certificates.
//!
//! 1. The bus opens a [`Door`], and its operator hands out an [`Invitation`], which holds the
//!    bus's key and a secret.
//! 2. A machine [accepts](Invitation::accept) it, which enrols a key of its own under a prefix.
//! 3. From then on a [`Dialer`] with that key is a transport for any name below the prefix.
//!
//! A connection carries one stream. The bus opens it, since it speaks first, so a client that has
//! a stream knows that its key was taken.

mod address;
mod dialer;
mod door;
mod hubs;
mod invitation;
mod tls;
mod tuning;

pub use address::Address;
pub use dialer::{Dialer, hang_up};
pub use door::{Door, Host, STRANGERS};
pub use hubs::{Hub, Hubs};
pub use invitation::Invitation;

/// The UDP port of an address that names none: HIVE on a telephone's keys.
pub const DEFAULT_PORT: u16 = 4483;

/// Text that is not what it should be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    /// It is no address.
    #[error("write an address as HOST:PORT or quic://HOST:PORT, with an IPv6 host in brackets")]
    Address,
    /// It is no invitation, or only part of one.
    #[error("that is not a whole invitation; paste the line that `hivebus invite` printed")]
    Invitation,
}
