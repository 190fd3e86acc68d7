//! The door, the client transport and the importer, over real sockets.

#![allow(clippy::unwrap_used)]

mod messages;
mod sessions;
mod support;
