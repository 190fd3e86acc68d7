//! What hivebus knows about Claude Code, Codex and Gemini CLI.

mod cli;
mod program;
pub mod settings;

pub use crate::cli::{Cli, UnknownCli};
pub use crate::program::{Program, UnusablePath};
