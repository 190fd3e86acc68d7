//! The HTTP protocol of the Go hivebus, which is called v0 here.
//!
//! - [`HttpDoor`] serves it on a [`Bus`](hivebus_server::Bus), to callers that [`Auth`] lets in.
//! - [`Http`] connects a client to a URL, whichever hivebus is behind it.
//! - [`ThreadRules`] gives a bus the threads that the door and keyed clients share.
//! - [`take_over`] carries a Go hivebus's database over.
//!
//! ```
//! use hivebus_server::{Bus, Config};
//! use hivebus_v0::{Auth, HttpDoor, Options};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let bus = Bus::open(Config::new(dir.path().join("bus.db")))?;
//! let door = HttpDoor::new(bus.clone(), Auth::disabled(), Options::default());
//! let serving = door.serve(tokio::net::TcpListener::bind("127.0.0.1:0").await?)?;
//! serving.drain().await?;
//! bus.shutdown().await;
//! # Ok(()) }
//! ```

mod auth;
mod client;
mod door;
mod entry;
mod import;
mod reply;
mod rules;
pub mod wire;

pub use auth::{Auth, AuthError, AuthSources, Minted, Role, Token};
pub use client::{Events, Http, Settings};
pub use door::{HttpDoor, Listener, Options, ServeError, Serving, watch_event};
use hivebus_client::lock;
pub use import::{ImportError, Imported, take_over, take_over_with};
pub use rules::ThreadRules;
