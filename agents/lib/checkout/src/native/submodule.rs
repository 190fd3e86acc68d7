//! Decides whether a submodule counts as changed in the checkout that holds it.

use std::collections::HashMap;

use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::config::File as Config;
use gix::index::entry::Flags;

use super::index::Index;
use super::{Attempt, Repository};

/// What a checkout reports to the one that holds it.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub(super) commit: Option<ObjectId>,
    pub(super) dirt: Dirt,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dirt {
    None,
    /// Only untracked files, which `status.showUntrackedFiles` may hide.
    Untracked,
    Modified,
}

/// The changes that git is told to overlook in a submodule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlook {
    /// Nothing was said.
    Default,
    Nothing,
    Untracked,
    Dirty,
    All,
}

impl Overlook {
    /// How much of `found` counts, when the index expects the commit `expected`.
    pub(super) fn filter(self, found: Summary, expected: Option<ObjectId>) -> Dirt {
        let moved = found.commit.is_some() && found.commit != expected;
        match (self, found.dirt) {
            (Self::All, _) => Dirt::None,
            _ if moved => Dirt::Modified,
            (Self::Dirty, _) | (Self::Untracked, Dirt::Untracked) => Dirt::None,
            (Self::Nothing, Dirt::Untracked) => Dirt::Modified,
            (_, dirt) => dirt,
        }
    }

    fn parse(value: BString) -> Option<Self> {
        match &value[..] {
            b"none" => Some(Self::Nothing),
            b"untracked" => Some(Self::Untracked),
            b"dirty" => Some(Self::Dirty),
            b"all" => Some(Self::All),
            _ => None,
        }
    }
}

/// `submodule.NAME.ignore` from the configuration, else from `.gitmodules`, else
/// `diff.ignoreSubmodules`.
pub(super) struct Policies {
    by_path: HashMap<BString, Overlook>,
    otherwise: Overlook,
}

impl Policies {
    pub(super) fn read(repository: &Repository, index: &Index) -> Attempt<Self> {
        let text = repository.rule_file(index, ".gitmodules".into(), Flags::empty())?;
        let origin = gix::config::file::Metadata::api();
        let modules =
            Config::from_bytes_no_includes(&text.unwrap_or_default(), origin, Default::default())?;
        let local = repository.local();
        let snapshot = local.config_snapshot();
        let config = snapshot.plumbing();

        let sections = modules.sections_by_name("submodule").into_iter().flatten();
        let by_path = sections.filter_map(|section| {
            let name = section.header().subsection_name();
            let value = |file: &Config, key| file.string_by("submodule", name, key);
            let policy = value(config, "ignore").or_else(|| value(&modules, "ignore"))?;
            Some((value(&modules, "path")?, Overlook::parse(policy)?))
        });
        let otherwise = config.string("diff.ignoreSubmodules").and_then(Overlook::parse);
        let otherwise = otherwise.filter(|policy| *policy != Overlook::Nothing);
        Ok(Self { by_path: by_path.collect(), otherwise: otherwise.unwrap_or(Overlook::Default) })
    }

    pub(super) fn of(&self, path: &BStr) -> Overlook {
        self.by_path.get(path).copied().unwrap_or(self.otherwise)
    }
}
