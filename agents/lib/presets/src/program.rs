//! The path by which a CLI's settings name hivebus.

use std::path::{Path, PathBuf};

/// A path to hivebus that every CLI will read as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    path: String,
    quoted: String,
}

/// A path that cannot be written into a CLI's settings.
#[derive(Debug, thiserror::Error)]
#[error(
    "settings cannot name hivebus as {path:?}, since {reason}; move or link hivebus to a plainer \
     path and run it from there"
)]
pub struct UnusablePath {
    path: PathBuf,
    reason: &'static str,
}

impl Program {
    /// Checks that `path` survives the way through a settings file and a shell.
    pub fn new(path: &Path) -> Result<Self, UnusablePath> {
        let unusable = |reason| UnusablePath { path: path.into(), reason };
        let text = path.to_str().ok_or_else(|| unusable("that is not UTF-8"))?;
        // Claude Code and Gemini CLI expand variables in their settings, and have no escape for it.
        if text.contains('$') {
            return Err(unusable("a CLI would take the $ for a variable"));
        }
        let quoted = shlex::try_quote(text).map_err(|_| unusable("that holds a NUL"))?;
        Ok(Self { path: text.into(), quoted: quoted.into() })
    }

    /// The path, for a CLI that starts the program itself.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path as one word, for a CLI that hands a command line to a shell.
    pub fn quoted(&self) -> &str {
        &self.quoted
    }
}
