//! Observes git checkouts without changing them.
//!
//! [`locate`] names the checkout that holds a path. A [`Checkout`] answers questions about one, and
//! its answers agree with git: what gix cannot read is asked of the `git` program. Only
//! [`branch`] and [`Mirror`] write to a repository or take its locks, and variables such as `GIT_DIR` are ignored.

pub mod branch;
mod checkout;
mod error;
mod expect;
mod history;
mod location;
pub mod log;
mod mirror;
mod native;
mod paths;
mod program;
mod provenance;
mod report;
#[cfg(target_os = "linux")]
mod subtree;
#[cfg_attr(not(target_os = "linux"), path = "watch/unsupported.rs")]
mod watch;
mod worktree;

pub use checkout::Checkout;
pub use error::Error;
pub use expect::expect;
pub use location::{Location, Role, locate, require};
pub use mirror::{Mirror, objects_of, tip};
pub use paths::quote_path;
pub use report::{Base, Changes, Commit, FileState, Head, Method, Provenance, Status};
