//! An open repository: its settings, HEAD, and the files that each was read from.

use std::path::PathBuf;

use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::config::Source;
use gix::index::entry::{Flags, stat};
use gix::refs::Target;
use rustix::fs::{CWD, OFlags};

use super::Attempt;
use super::index::Index;
use crate::location::{common_dir, is_set};
use crate::paths::{below, open_regular, read_opened};
use crate::{Location, Role};

pub(crate) struct Repository {
    pub(crate) location: Location,
    pub(crate) common_dir: PathBuf,
    pub(super) settings: Settings,
    shared: gix::ThreadSafeRepository,
}

/// The configuration that decides whether a file differs.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) file_mode: bool,
    pub(super) symlinks: bool,
    pub(super) stat: stat::Options,
    /// In a sparse checkout, git stops skipping a file that is there after all.
    pub(super) skip_only_absent: bool,
    pub(super) show_untracked: bool,
    /// Whether names on disk may be spelled differently from those in the index.
    pub(super) inexact_names: bool,
    #[cfg(target_os = "linux")]
    pub(super) has_filters: bool,
}

/// Where HEAD leads.
#[derive(Default)]
pub(crate) struct Tip {
    /// The references that were followed after HEAD itself.
    references: Vec<BString>,
    pub(super) commit: Option<ObjectId>,
    pub(super) short: String,
}

impl Tip {
    pub(super) fn branch(&self) -> Option<&[u8]> {
        self.references.last()?.strip_prefix(b"refs/heads/")
    }
}

impl Repository {
    pub(crate) fn open(location: Location) -> Attempt<Self> {
        // gix turns variables such as GIT_WORK_TREE into a section of the configuration.
        let not_redirected = |section: &gix::config::file::Metadata| {
            section.source != Source::EnvOverride && gix::config::section::is_trusted(section)
        };
        let options = gix::open::Options::default()
            .open_path_as_is(true)
            .bail_if_untrusted(true)
            .filter_config_section(not_redirected);
        let mut local = gix::open_opts(&location.git_dir, options)?;
        local.clear_namespace();
        let settings = Settings::of(&local)?;
        let common_dir = common_dir(&location.git_dir)?;
        Ok(Self { location, common_dir, settings, shared: local.into_sync() })
    }

    /// A handle for this thread, with no caches.
    pub(super) fn local(&self) -> gix::Repository {
        self.shared.to_thread_local()
    }

    pub(super) fn is_bare(&self) -> bool {
        self.location.role == Role::Bare
    }

    pub(crate) fn absolute(&self, path: &[u8]) -> PathBuf {
        below(&self.location.root, path)
    }

    pub(crate) fn tip(&self) -> Attempt<Tip> {
        let local = self.local();
        let mut tip = Tip::default();
        let mut target = local.refs.find_loose("HEAD")?.target;
        while let Target::Symbolic(name) = &target {
            if tip.references.len() == MAX_SYMBOLIC_DEPTH {
                return Err("HEAD leads through too many symbolic references".into());
            }
            tip.references.push(name.as_bstr().to_owned());
            match local.refs.try_find(name.as_bstr())? {
                Some(reference) if reference.name == *name => target = reference.target,
                _ => return Ok(tip),
            }
        }
        let commit = gix::prelude::ObjectIdExt::attach(target.into_id(), &local);
        Ok(Tip { commit: Some(commit.detach()), short: commit.shorten()?.to_string(), ..tip })
    }

    /// The text of a rule file in the working tree, or else in the index if its entry there has
    /// the flags `required`. As in git, a symbolic link is not followed.
    pub(super) fn rule_file(
        &self,
        index: &Index,
        path: &BStr,
        required: Flags,
    ) -> Attempt<Option<Vec<u8>>> {
        if let Some(opened) = open_regular(CWD, &self.absolute(path), OFlags::NOFOLLOW)? {
            return Ok(Some(read_opened(opened)?));
        }
        match index.ours(path) {
            Some(entry) if entry.flags.contains(required) && !entry.mode.is_submodule() => {
                Ok(Some(self.local().find_blob(entry.id)?.take_data()))
            }
            _ => Ok(None),
        }
    }

    /// The ignore files outside the working tree, weakest first.
    pub(super) fn ignore_files(&self) -> Attempt<Vec<PathBuf>> {
        let configured = self.local().config_snapshot().trusted_path("core.excludesFile")?;
        let default = || gix::path::env::xdg_config("ignore", &mut gix::path::env::var);
        let global = configured.or_else(default).map(|path| self.location.root.join(path));
        Ok(global.into_iter().chain([self.common_dir.join("info/exclude")]).collect())
    }

    /// The attribute files that those of the working tree override, weakest first.
    pub(super) fn global_attribute_files(&self) -> Attempt<Vec<PathBuf>> {
        let system = gix::attrs::Source::System.storage_location(&mut gix::path::env::var);
        let configured = self.local().config_snapshot().trusted_path("core.attributesFile")?;
        let default = || gix::attrs::Source::Git.storage_location(&mut gix::path::env::var);
        let global = configured.or_else(default).map(|path| self.location.root.join(path));
        Ok(system.into_iter().chain(global).collect())
    }

    /// The attribute file that overrides those of the working tree.
    pub(super) fn info_attributes(&self) -> PathBuf {
        self.common_dir.join("info/attributes")
    }
}

/// The files behind each thing that was read, whether or not they exist.
#[cfg(target_os = "linux")]
impl Repository {
    /// Configuration, with its includes, and the rules kept outside the working tree.
    pub(crate) fn settings_files(&self) -> Attempt<Vec<PathBuf>> {
        let git_dir = &self.location.git_dir;
        let mut files = vec![self.common_dir.join("config"), self.info_attributes()];
        files.extend(self.ignore_files()?);
        files.extend(self.global_attribute_files()?);
        for source in [Source::System, Source::Git, Source::User] {
            files.extend(source.storage_location(&mut gix::path::env::var));
        }
        let local = self.local();
        let mut config = local.config_snapshot().plumbing().clone();
        if is_set(&config, "extensions.worktreeConfig") {
            files.push(git_dir.join("config.worktree"));
        }
        let by_branch = config.sections_by_name("includeIf").into_iter().flatten().any(|section| {
            section.header().subsection_name().is_some_and(|name| name.starts_with(b"onbranch:"))
        });
        if by_branch {
            files.push(git_dir.join("HEAD"));
        }
        let branch = local.head_name()?;
        let branch = branch.as_ref().map(|name| name.as_ref());
        let observe = |path: &std::path::Path| files.push(path.to_owned());
        crate::location::follow_includes(&mut config, git_dir, branch, observe)?;
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// What gix reads once and keeps, so that the repository must be opened again to follow it.
    pub(crate) fn store_files(&self) -> Vec<PathBuf> {
        ["objects/pack", "packed-refs", "refs/replace"]
            .map(|name| self.common_dir.join(name))
            .into()
    }

    /// The folders that hold the markers of an operation in progress.
    pub(crate) fn marker_folders(&self) -> Vec<PathBuf> {
        vec![self.location.git_dir.clone(), self.location.git_dir.join("rebase-apply")]
    }

    /// The tip, with its references and the loose objects that could make its short id ambiguous.
    pub(crate) fn tip_and_files(&self) -> Attempt<(Tip, Vec<PathBuf>)> {
        let tip = self.tip()?;
        let references = tip.references.iter().map(|name| below(&self.common_dir, name));
        let rivals = tip.short.get(..2).map(|start| self.common_dir.join("objects").join(start));
        let files = references.chain(rivals).chain([self.location.git_dir.join("HEAD")]).collect();
        Ok((tip, files))
    }
}

impl Settings {
    fn of(local: &gix::Repository) -> Attempt<Self> {
        let snapshot = local.config_snapshot();
        let config = snapshot.plumbing();
        for section in config.sections_by_name("extensions").into_iter().flatten() {
            for name in section.value_names() {
                if !KNOWN_EXTENSIONS.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                    return Err(format!("the repository uses the extension {name}").into());
                }
            }
        }
        if config.string("attr.tree").is_some() {
            return Err("attributes are read from a tree".into());
        }
        let unless_off = |key| !matches!(config.boolean(key), Ok(Some(false)));
        let minimal = config.string("core.checkStat").is_some_and(|value| value == "minimal");
        Ok(Self {
            file_mode: unless_off("core.fileMode"),
            symlinks: unless_off("core.symlinks"),
            stat: stat::Options {
                trust_ctime: unless_off("core.trustCTime") && !minimal,
                check_stat: !minimal,
                use_nsec: !minimal,
                use_stdev: false,
            },
            skip_only_absent: is_set(config, "core.sparseCheckout")
                && !is_set(config, "sparse.expectFilesOutsideOfPatterns"),
            show_untracked: unless_off("status.showUntrackedFiles"),
            inexact_names: is_set(config, "core.ignoreCase")
                || is_set(config, "core.precomposeUnicode"),
            #[cfg(target_os = "linux")]
            has_filters: config.sections_by_name("filter").is_some(),
        })
    }
}

/// The extensions that change nothing read here. Others, such as reftable, are left to `git`.
const KNOWN_EXTENSIONS: [&str; 6] = [
    "noop",
    "objectFormat",
    "partialClone",
    "preciousObjects",
    "relativeWorktrees",
    "worktreeConfig",
];

/// Git's own limit.
const MAX_SYMBOLIC_DEPTH: usize = 5;
