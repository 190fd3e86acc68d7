//! The stream protocol: one JSON value to a line, over any byte stream.
//!
//! 1. The bus sends a [`Greeting`].
//! 2. The client sends a [`Hello`], and gets [`Reply::Welcome`] or a refusal. After a refusal it
//!    may try again, for instance with a claim.
//! 3. The client sends [`Call`]s and gets one [`Response`] to each, in any order.
//!
//! Every request is safe to repeat, so a client that reconnects just sends what is unanswered.
//! Delivery is pushed: a request with `wait` is answered by the commit that gives it something.

mod login;
mod reply;
mod request;

pub use self::login::{Activity, Greeting, Hello, Login, Presence, Relay};
pub use self::reply::{
    Agent, Cursor, Delivery, Page, Receipt, Recipient, Reply, Response, State, Status,
};
pub use self::request::{Call, Chunk, Read, Request, Terms, Who};

/// The version of the stream protocol that this crate speaks.
pub const VERSION: u32 = 1;
