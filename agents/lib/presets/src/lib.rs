//! What hivebus knows about Claude Code, Codex and Gemini CLI.
//!
//! [`settings`] is what connects each [`Cli`] to the bus. A [`SettingsFile`] merges that into a
//! text with no I/O, and a [`Setup`] does so for the files of this user.

mod cli;
mod file;
mod merge;
mod program;
pub mod settings;
mod setup;

pub use crate::cli::{Cli, UnknownCli};
pub use crate::file::SettingsFile;
pub use crate::merge::{Action, Change, Flaw, Merged, Undo};
pub use crate::program::{Program, UnusablePath};
pub use crate::setup::{
    Edit, Error, Examination, Obstacle, Problem, Setup, find_program, lasting_path,
};
