//! Putting our entries into a settings file and taking them out: text in, text out.
//!
//! A file is read into a plain value, the changes are planned on that, and a format-preserving
//! editor then makes each of them in the text.

mod change;
pub(crate) mod entry;
mod json;
pub(crate) mod plan;
mod toml;
mod undo;

use serde_json::Value;

use self::change::Step;
pub(crate) use self::change::{Action, Change};
use self::plan::Misshapen;
pub(crate) use self::undo::Undo;
use crate::file::Syntax;
use crate::{Program, SettingsFile};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file's new text, and how it differs from the old.
pub(crate) struct Merged {
    pub(crate) text: String,
    /// With no changes, the text is the old one.
    pub(crate) changes: Vec<Change>,
}

/// Why a file's text cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Flaw {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

impl SettingsFile {
    /// Adds our entries to `text`, or brings those that are there up to date.
    pub(crate) fn install(&self, text: &str, program: &Program) -> Result<Merged, Flaw> {
        self.merge(text, |settings| plan::install(self, settings, program))
    }

    /// Takes our entries out of `text`, with the lists and tables that they leave empty.
    pub(crate) fn remove(&self, text: &str, program: &Program) -> Result<Merged, Flaw> {
        self.merge(text, |settings| plan::remove(self, settings, program))
    }

    /// The settings in `text`. A file with nothing in it has an empty object.
    pub(crate) fn parse(&self, text: &str) -> Result<Value, Flaw> {
        let (_, body) = split_mark(text);
        match self.syntax {
            Syntax::Json { .. } => json::read(body),
            Syntax::Toml => toml::read(body),
        }
    }

    /// What we can read and keep in `text`, but the CLI itself cannot read.
    pub(crate) fn unreadable(&self, text: &str) -> Option<Flaw> {
        let Syntax::Json { comments, byte_order_mark } = self.syntax else { return None };
        match split_mark(text) {
            (BYTE_ORDER_MARK, _) if !byte_order_mark => {
                Some(Flaw { line: 1, cause: "it starts with a byte-order mark".into() })
            }
            (_, body) => json::check_strictly(body, comments).err(),
        }
    }

    fn merge(
        &self,
        text: &str,
        plan: impl FnOnce(&Value) -> Result<Vec<Change>, Misshapen>,
    ) -> Result<Merged, Flaw> {
        let (mark, body) = split_mark(text);
        let changes = plan(&self.parse(text)?).map_err(|Misshapen { path, cause }| Flaw {
            line: line_at(body, self.offset_of(body, &path)),
            cause,
        })?;
        let body = match self.syntax {
            Syntax::Json { .. } => json::apply(body, &changes)?,
            Syntax::Toml => changes.iter().try_fold(body.to_owned(), |t, c| toml::apply(&t, c))?,
        };
        Ok(Merged { text: format!("{mark}{body}"), changes })
    }

    fn offset_of(&self, body: &str, path: &[Step]) -> usize {
        match self.syntax {
            Syntax::Json { .. } => json::offset_of(body, path),
            Syntax::Toml => toml::offset_of(body, path),
        }
        .unwrap_or(0)
    }
}

fn split_mark(text: &str) -> (&str, &str) {
    text.strip_prefix(BYTE_ORDER_MARK).map_or(("", text), |body| (BYTE_ORDER_MARK, body))
}

pub(crate) fn line_at(text: impl AsRef<[u8]>, offset: usize) -> usize {
    1 + text.as_ref().iter().take(offset).filter(|byte| **byte == b'\n').count()
}
