//! What the program that embeds this crate supplies.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use hivebus_client::{Asked, Client, Home, Response};
use hivebus_presets::Cli;
use hivebus_protocol::frame::Presence;

/// What the methods of [`Bus`] and [`Repository`] return.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Whom an MCP server serves, and where.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Holds the server's private socket and the record of names.
    pub home: Home,
    /// The CLI that started the server, if it is one that hivebus knows.
    pub cli: Option<Cli>,
    /// The folder that the agent works in.
    pub dir: PathBuf,
    /// A name to use instead of one made from the CLI and the folder.
    pub name: Option<String>,
    /// The name of the person who is told when a loop is stopped.
    pub person: String,
}

/// The way to the bus, and to the answers about a checkout.
pub trait Bus: Send + Sync {
    /// Connects as `name`, which the bus may know under a prefix.
    fn join(&self, name: &str, presence: Presence) -> Pending<'_, Result<Client, Unjoined>>;

    /// Whether the bus is on this machine, so that its agents' checkouts can be looked at.
    fn is_here(&self) -> bool;

    /// Opens the checkout at `root`, to answer for it as `name`.
    fn open(&self, name: &str, root: &Path) -> Pending<'_, Result<Arc<dyn Repository>, String>>;
}

/// Why [`Bus::join`] failed.
#[derive(Clone, Debug)]
pub struct Unjoined {
    /// The cause and the next step.
    pub reason: String,
    /// Whether another key or checkout has the name, so that another name may work.
    pub name_taken: bool,
}

/// One checkout.
pub trait Repository: Send + Sync {
    /// Answers a built-in question from what a tool observes.
    fn observed<'a>(&'a self, asked: &'a Asked) -> Pending<'a, Response>;

    /// Binds a model's `words` to the checkout as it is now, as `model_inferred`.
    fn inferred(&self, words: String) -> Pending<'_, Response>;
}
