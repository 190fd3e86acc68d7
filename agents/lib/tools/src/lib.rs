//! Allows, refuses or holds an agent's tool calls.
//!
//! Before each call, the CLI runs a hook that hands it to the worker's [`Desk`] and waits. The
//! desk, outside the sandbox, judges the [`Call`] by the agent's [`Rules`], and asks a person on the
//! bus where they say so. Anything but the desk's yes makes the hook refuse.

mod call;
mod command;
mod desk;
mod hook;
mod rules;
mod settings;
mod shell;

pub use self::call::Call;
pub use self::desk::{Asker, Desk, Scrub};
pub use self::hook::permit;
pub use self::rules::{BadRule, Rules, Verdict};
