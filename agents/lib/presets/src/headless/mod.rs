//! Running a CLI with nobody at its terminal, in a home of its own and a sandbox that is not its own.
//!
//! A [`SignIn`] says what it needs of the user's, a [`Launch`] how to start it, and a [`Meter`] what it did.

mod launch;
mod meter;
mod sign_in;

pub use self::launch::{Endpoint, Launch, Turn};
pub use self::meter::Meter;
pub use self::sign_in::{Credential, SignIn};

/// The files and folders of a checkout that some CLI loads unasked, as settings, hooks or instructions.
pub const STEERING: [&str; 11] = [
    ".agents",
    ".claude",
    ".codex",
    ".env",
    ".gemini",
    ".mcp.json",
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.local.md",
    "CLAUDE.md",
    "GEMINI.md",
];
