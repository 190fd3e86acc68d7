//! Puts a running Claude Code, Codex or Gemini CLI on the bus.
//!
//! The CLI starts [`serve`] as its MCP server, and that process holds the agent's name, key and
//! connection. The CLI's [hooks](hook()) and shell commands find it through their common ancestor, and
//! speak to it over a private socket.
//!
//! 1. Mail arrives, and stays on the bus.
//! 2. A hook announces it, or the CLI's own route wakes the agent. A notice holds only a count.
//! 3. The agent calls `read`. Once the result is written out, the mail is acknowledged.

mod agent;
mod attention;
mod desk;
mod frame;
mod hook;
mod line;
mod loops;
mod mcp;
mod process;
pub mod roster;
mod seat;
mod wake;
mod wiring;

use hivebus_client::lock;

pub use crate::hook::hook;
pub use crate::line::{Shell, has_room_for_sockets, shell};
pub use crate::mcp::{ServeError, serve};
pub use crate::seat::as_name;
pub use crate::wiring::{Bus, Pending, Repository, Settings, Unjoined};

/// Puts `item` first, and forgets all but the newest `limit`.
fn remember<T>(memory: &mut std::collections::VecDeque<T>, item: T, limit: usize) {
    memory.truncate(limit - 1);
    memory.push_front(item);
}
