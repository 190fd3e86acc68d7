//! The bus. It authenticates, verifies, stores and routes, and decides nothing else.
//!
//! A [`Bus`] serves any byte stream. It installs no signal handlers and keeps no global state, so
//! a program can embed as many as it likes.
//!
//! ```
//! use hivebus_client::{Client, Identity};
//! use hivebus_server::{Bus, Config};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let bus = Bus::open(Config::new(dir.path().join("bus.db")))?;
//! let writer = Client::connect(bus.clone(), Identity::generate("writer")).await?;
//! let reader = Client::connect(bus.clone(), Identity::generate("reader")).await?;
//! writer.say(["reader"], "hello").await?;
//! assert_eq!(reader.inbox().wait().await?[0].text(), Some("hello"));
//! bus.shutdown().await;
//! # Ok(()) }
//! ```

mod artifacts;
pub mod audit;
mod bus;
mod cargo;
mod config;
mod core;
mod error;
pub mod gateway;
mod history;
mod index;
pub mod judge;
mod layout;
mod outbox;
pub mod recovery;
mod session;
mod store;
mod unix;
mod witness;

pub use bus::{Bus, Door};
pub use config::{Clock, Config};
pub use error::Error;
use hivebus_client::lock;
pub use layout::Layout;
