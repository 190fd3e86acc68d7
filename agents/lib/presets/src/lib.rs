//! What hivebus knows about Claude Code, Codex and Gemini CLI.
//!
//! [`settings`] is what connects each [`Cli`] to the bus. A [`Setup`] merges that into the files of
//! this user, takes it out again, and says what still keeps the CLI off the bus.
//! [`headless`] runs one unattended.

mod cli;
mod file;
pub mod headless;
mod merge;
mod program;
pub mod settings;
mod setup;

pub use crate::cli::{Cli, UnknownCli};
use crate::file::SettingsFile;
pub use crate::merge::Flaw;
pub use crate::program::{Program, UnusablePath};
pub use crate::setup::{
    Edit, Error, Examination, Goal, Obstacle, Problem, Setup, find_program, lasting_path,
};
