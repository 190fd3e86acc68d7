//! `invite`, `join`, and the QUIC door of `serve`.

pub(super) mod door;
mod invite;
mod join;

pub(crate) use self::invite::Invite;
pub(crate) use self::join::Join;
