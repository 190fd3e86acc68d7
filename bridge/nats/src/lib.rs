//! Links a bus to others through NATS JetStream.
//!
//! NATS is trusted with nothing: it may lose, repeat, reorder, alter or invent. So each site has one
//! stream as its inbox, every packet in it is signed for that site, and a bus keeps what it sent
//! until the far bus confirms it. The bus holds all state, so a link can be killed at any point.

mod alerts;
mod carrier;
mod course;
mod error;
mod frame;
mod link;
mod packet;
mod sender;

pub use carrier::{Credentials, Settings, Tls, stream_of, subject_of};
pub use error::Error;
pub use link::{Link, SENDS};
