//! The door, the client transport and the importer, over real sockets.

#![allow(clippy::unwrap_used)]

mod asking;
mod auth;
mod go;
mod guards;
mod import;
mod messages;
mod plain;
mod serving;
mod sessions;
mod stream;
mod support;
mod threads;
