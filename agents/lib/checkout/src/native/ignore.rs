//! The ignore rules in force in one folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::bstr::{BStr, ByteSlice};
use gix::glob::pattern::Case;
use gix::glob::search::pattern::List;
use gix::ignore::search::{Ignore, pattern_matching_relative_path};

use super::{Attempt, Repository, plain_rules};
use crate::paths::{as_path, read_regular};

/// Cheap to clone and to send, as each folder shares its parent's rules.
#[derive(Clone)]
pub(super) enum Ignores {
    /// The strongest file's rules, which lead on to the weaker ones.
    Rules(Option<Arc<Layer>>),
    /// The folder is itself ignored, and no rule can take anything in it back.
    Everything,
}

pub(super) struct Layer {
    patterns: List<Ignore>,
    weaker: Option<Arc<Layer>>,
}

impl Ignores {
    /// The rules that come from outside the working tree.
    pub(super) fn global(repository: &Repository) -> Attempt<Self> {
        let mut rules = Self::Rules(None);
        for file in repository.ignore_files()? {
            if let Some(text) = read_regular(&file)? {
                rules = rules.with(&text, file, None)?;
            }
        }
        Ok(rules)
    }

    /// These rules, overridden by `text` from the file at `path` in the working tree.
    pub(super) fn with_file(self, text: &[u8], path: &[u8]) -> Attempt<Self> {
        self.with(text, as_path(path).to_owned(), Some(Path::new("")))
    }

    pub(super) fn covers(&self, path: &BStr, is_folder: bool) -> bool {
        let Self::Rules(strongest) = self else { return true };
        let name = path.rfind_byte(b'/').map(|slash| slash + 1);
        std::iter::successors(strongest.as_deref(), |layer| layer.weaker.as_deref())
            .find_map(|Layer { patterns, .. }| {
                pattern_matching_relative_path(
                    patterns,
                    path,
                    name,
                    Some(is_folder),
                    Case::Sensitive,
                )
            })
            .is_some_and(|found| !found.pattern.is_negative())
    }

    fn with(self, text: &[u8], source: PathBuf, root: Option<&Path>) -> Attempt<Self> {
        let Self::Rules(weaker) = self else { return Ok(self) };
        let patterns = List::from_bytes(plain_rules(text)?, source, root, Ignore::default())?;
        Ok(Self::Rules(Some(Arc::new(Layer { patterns, weaker }))))
    }
}
