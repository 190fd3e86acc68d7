//! Runs tasks on other machines over SSH, and reaches their buses.
//!
//! One SSH session runs one fixed command, which becomes the far machine's hivebus. Everything
//! else is data on that session:
//!
//! 1. This end sends one request, and the far end, [`host::serve`], sends one reply.
//! 2. For a [`Bus`], the session then is a stream to the bus over there.
//! 3. For a [`Dispatcher`], it becomes a tunnel that carries streams the other way: from the task's
//!    detached runner, and its command, to the bus over here.

mod bus;
mod connection;
mod dispatch;
mod error;
mod exchange;
pub mod host;
mod key_file;
mod launch;
mod saved;
mod tunnel;

pub use bus::Bus;
pub use connection::{Console, Destination};
pub use dispatch::{Dispatcher, Record, Records, State};
pub use error::Error;
pub use exchange::Work;
use hivebus_client::{blocking, lock};
pub use key_file::KeyFile;

/// The release of hivebus that this is.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
