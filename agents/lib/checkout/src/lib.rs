//! Observes git checkouts without changing them.
//!
//! [`locate`] names the checkout that holds a path. A [`Checkout`] answers questions about one, and
//! its answers agree with git: what gix cannot read is asked of the `git` program. Nothing here
//! writes to a repository or takes its locks, and variables such as `GIT_DIR` are ignored.

mod checkout;
mod error;
mod history;
mod location;
mod paths;
mod program;
mod provenance;
mod report;
mod worktree;

pub use checkout::Checkout;
pub use error::Error;
pub use location::{Location, Role, locate};
pub use paths::quote_path;
pub use report::{Base, Changes, Commit, FileState, Head, Method, Provenance, Status};
