//! The table of targets. A target only reads: it opens no address and runs no command of its input's.

mod agents;
mod bus;
mod git;
mod http;
mod log;
mod protocol;
mod screen;
mod settings;
mod words;

use crate::support::Seeds;

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) seeds: fn() -> Seeds,
    /// Panics if a property fails. It gives `None` if the parser refused the input.
    pub(crate) check: fn(&[u8]) -> Option<()>,
}

macro_rules! targets {
    ($($module:ident::{$($name:ident / $seeds:ident),*}),* $(,)?) => {
        &[$($(Target { name: stringify!($name), seeds: $module::$seeds, check: $module::$name },)*)*]
    };
}

pub(crate) const ALL: &[Target] = targets![
    protocol::{json / documents, envelope / envelopes, frames / streams, answer / cards},
    words::{time / times, address / addresses, remote / remotes, keys / key_files, tokens / token_files},
    log::{export / exports, evidence / bundles, ledger / ledgers},
    bus::{calls / sessions},
    http::{http / exchanges},
    git::{git_files / damaged, git_ignore / rules},
    settings::{policy / policies, cli_settings / cli_files},
    agents::{transcript / transcripts, hook / hook_inputs, tool_call / tool_calls},
    screen::{secrets / leaks, injection / attacks, sentinel / changes},
];
