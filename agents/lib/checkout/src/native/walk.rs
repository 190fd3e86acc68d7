//! Compares files and folders with the index by what `stat` says, without reading their content.

use std::io;
use std::num::NonZero;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gix::bstr::{BStr, BString, ByteSlice};
use gix::index::Entry;
use gix::index::entry::{self, Flags, Mode, Stage};
use rustix::fs::{AtFlags, CWD, Dir, DirEntry, FileType, OFlags, Stat};
use rustix::io::Errno;

use super::ignore::Ignores;
use super::index::{Checklist, Index, Span};
use super::{Attempt, RULE_FILES, Repository, jobs};
use crate::error::if_present;
use crate::location::Site;
use crate::paths::{as_path, file_name, join};

/// How to go about a walk.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    /// Stop as soon as the checkout is known to be dirty, leaving the findings incomplete.
    pub(crate) first_only: bool,
    /// Whether a large walk may use every core.
    pub(crate) parallel: bool,
    /// Called with each folder's path before the folder is listed.
    pub(crate) before_listing: &'a (dyn Fn(&BStr) -> io::Result<()> + Sync),
}

impl Plan<'_> {
    /// Finds every difference.
    pub(crate) const COMPLETE: Self =
        Self { first_only: false, parallel: true, before_listing: &|_| Ok(()) };
    /// Finds out whether there is one.
    pub(crate) const VERDICT: Self = Self { first_only: true, ..Self::COMPLETE };
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) unstaged: Vec<BString>,
    pub(super) untracked: Vec<BString>,
    /// Tracked files whose content must be read to tell.
    pub(super) doubtful: Vec<BString>,
    /// Submodules, and whether the folder of each is there.
    pub(super) submodules: Vec<(BString, bool)>,
    /// Untracked folders that hold a `.git`, and whether it makes them a repository.
    pub(super) nested: Vec<(BString, bool)>,
    /// Tracked files and rule files that have other names too.
    pub(super) linked: Vec<BString>,
    /// The folders whose entries were examined.
    pub(super) folders: Vec<(BString, Ignores)>,
}

pub(super) struct Walk<'a> {
    repository: &'a Repository,
    index: &'a Index,
    plan: Plan<'a>,
    finished: AtomicBool,
}

/// A folder that has yet to be listed.
struct Folder<'a> {
    path: BString,
    tracked: Span<'a>,
    inherited: Ignores,
}

/// Something that exists in the working tree.
struct Item<'a> {
    path: BString,
    kind: FileType,
    /// Present whenever `own` is not empty.
    stat: Option<Stat>,
    own: Span<'a>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(repository: &'a Repository, index: &'a Index, plan: Plan<'a>) -> Self {
        Self { repository, index, plan, finished: AtomicBool::new(false) }
    }

    /// Examines each path and all below it, given the ignore rules of the folder that holds it.
    pub(super) fn run(&self, starts: Vec<(BString, Ignores)>) -> Attempt<Vec<Findings>> {
        let all = self.index.all();
        let (mut found, mut folders) = (Findings::default(), Vec::new());
        for (path, ignores) in starts {
            if path.is_empty() {
                folders.push(Folder { path, tracked: all, inherited: ignores });
                continue;
            }
            let (own, mut below) = (all.at(&path), Checklist::of(all.under(&path)));
            let name = self.repository.absolute(&path);
            match look(CWD, &name, FileType::Unknown, path, own)? {
                Some(item) => folders.extend(self.visit(item, &ignores, &mut below, &mut found)),
                None => own.iter().for_each(|(path, entry)| absent(path, entry, &mut found)),
            }
            below.rest().for_each(|(path, entry)| absent(path, entry, &mut found));
        }
        if folders.is_empty() {
            return Ok(vec![found]);
        }
        let tracked: usize = folders.iter().map(|folder| folder.tracked.entries.len()).sum();
        let threads = match tracked / FILES_PER_THREAD {
            wanted @ 2.. if self.plan.parallel => {
                wanted.min(std::thread::available_parallelism().map_or(1, NonZero::get))
            }
            _ => 1,
        };
        let list = |folder, later: &mut _, found: &mut _| self.list(folder, later, found);
        let mut findings = jobs::drain(folders, threads.min(MAX_THREADS), list)?;
        findings.push(found);
        Ok(findings)
    }

    fn list(
        &self,
        folder: Folder<'a>,
        later: &mut Vec<Folder<'a>>,
        found: &mut Findings,
    ) -> Attempt {
        if self.finished.load(Relaxed) {
            return Ok(());
        }
        let mut checklist = Checklist::of(folder.tracked);
        if let Some((handle, names)) = self.read_folder(&folder)? {
            let holds = |wanted: &[u8]| names.iter().any(|n| n.file_name().to_bytes() == wanted);
            if !(holds(b".git") && self.is_nested_repository(&folder, found)?) {
                let ignores = self.ignores_in(&folder, holds(b".gitignore"))?;
                for listed in &names {
                    let name = listed.file_name().to_bytes();
                    if matches!(name, b"." | b".." | b".git") {
                        continue;
                    }
                    let path = join(&folder.path, name);
                    let own = folder.tracked.at(&path);
                    let item = look(handle.fd()?, as_path(name), listed.file_type(), path, own)?;
                    if let Some(item) = item {
                        checklist.tick(own);
                        later.extend(self.visit(item, &ignores, &mut checklist, found));
                    }
                }
                found.folders.push((folder.path, ignores));
            }
        }
        checklist.rest().for_each(|(path, entry)| absent(path, entry, found));

        let untracked = self.repository.settings.show_untracked && !found.untracked.is_empty();
        if self.plan.first_only && (untracked || !found.unstaged.is_empty()) {
            self.finished.store(true, Relaxed);
        }
        Ok(())
    }

    /// `None` if the folder has just gone, or is untracked and closed to us, which git passes over.
    fn read_folder(&self, folder: &Folder<'_>) -> Attempt<Option<(Dir, Vec<DirEntry>)>> {
        let read = || -> io::Result<_> {
            (self.plan.before_listing)(folder.path.as_bstr())?;
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let path = self.repository.absolute(&folder.path);
            let mut handle = Dir::new(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?)?;
            let names = handle.by_ref().collect::<Result<_, Errno>>()?;
            Ok((handle, names))
        };
        let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        match if_present(read()) {
            Err(error) if is_closed(&error) && folder.tracked.is_empty() => Ok(None),
            listing => Ok(listing?),
        }
    }

    /// For a folder that holds a `.git`. Git looks inside if any file there is tracked.
    fn is_nested_repository(&self, folder: &Folder<'_>, found: &mut Findings) -> Attempt<bool> {
        if folder.path.is_empty() || !folder.tracked.is_empty() {
            return Ok(false);
        }
        let nested = Site::rooted_at(&self.repository.absolute(&folder.path))?.is_some();
        found.nested.push((folder.path.clone(), nested));
        if nested && self.index.all().at(&folder.path).is_empty() {
            found.untracked.push(join(&folder.path, b""));
        }
        Ok(nested)
    }

    fn ignores_in(&self, folder: &Folder<'_>, has_file: bool) -> Attempt<Ignores> {
        let file = join(&folder.path, b".gitignore");
        let inherited = folder.inherited.clone();
        if !has_file && folder.tracked.at(&file).is_empty() {
            return Ok(inherited);
        }
        match self.repository.rule_file(self.index, file.as_bstr(), Flags::SKIP_WORKTREE)? {
            Some(text) => inherited.with_file(&text, &file),
            None => Ok(inherited),
        }
    }

    /// Judges one item, and returns it if it is a folder to be listed.
    fn visit(
        &self,
        item: Item<'a>,
        ignores: &Ignores,
        checklist: &mut Checklist<'a>,
        found: &mut Findings,
    ) -> Option<Folder<'a>> {
        let Item { path, kind, stat, own } = item;
        if kind == FileType::RegularFile && stat.is_some_and(|stat| stat.st_nlink > 1) {
            found.linked.push(path.clone());
        }
        if let ([entry], Some(stat)) = (own.entries, &stat) {
            match self.compare(entry, stat) {
                Verdict::Same => {}
                Verdict::Different => found.unstaged.push(path.clone()),
                Verdict::Doubtful => found.doubtful.push(path.clone()),
                Verdict::Submodule => found.submodules.push((path.clone(), true)),
            }
        }
        match kind {
            FileType::Directory => {
                let tracked = checklist.tick(self.index.all().under(&path));
                let is_submodule = own.entries.iter().any(|entry| entry.mode.is_submodule());
                let ignored = ignores.covers(path.as_bstr(), true);
                if tracked.is_empty() && (ignored || is_submodule) {
                    return None;
                }
                let inherited = if ignored { Ignores::Everything } else { ignores.clone() };
                return Some(Folder { path, tracked, inherited });
            }
            FileType::RegularFile | FileType::Symlink
                if own.is_empty() && !ignores.covers(path.as_bstr(), false) =>
            {
                found.untracked.push(path);
            }
            _ => {}
        }
        None
    }

    fn compare(&self, entry: &Entry, stat: &Stat) -> Verdict {
        let settings = &self.repository.settings;
        let skipped = entry.flags.contains(Flags::SKIP_WORKTREE) && !settings.skip_only_absent;
        if skipped || entry.flags.contains(Flags::ASSUME_VALID) || is_conflict(entry) {
            return Verdict::Same;
        }
        let executable = stat.st_mode & 0o100 != 0;
        let same_type = match (FileType::from_raw_mode(stat.st_mode), entry.mode) {
            (FileType::Directory, Mode::COMMIT) => return Verdict::Submodule,
            (FileType::Symlink, Mode::SYMLINK) => true,
            (FileType::RegularFile, Mode::SYMLINK) => !settings.symlinks,
            (FileType::RegularFile, mode @ (Mode::FILE | Mode::FILE_EXECUTABLE)) => {
                !settings.file_mode || executable == (mode == Mode::FILE_EXECUTABLE)
            }
            _ => false,
        };
        // Git records a size of zero when it wants the content read. It takes any other change of
        // size as proof, even where a filter would undo it.
        let now = recorded(stat);
        let resized = entry.stat.size != 0 && entry.stat.size != now.size;
        if !same_type || resized || entry.flags.contains(Flags::INTENT_TO_ADD) {
            return Verdict::Different;
        }
        let smudged = entry.stat.size == 0 && !entry.id.is_empty_blob();
        if smudged || self.index.is_racy(entry) || !entry.stat.matches(&now, settings.stat) {
            return Verdict::Doubtful;
        }
        Verdict::Same
    }
}

enum Verdict {
    Same,
    Different,
    Doubtful,
    Submodule,
}

/// Calls `stat` only where the listing does not say enough. `None` if nothing is there.
fn look<'a>(
    folder: BorrowedFd<'_>,
    name: &Path,
    listed: FileType,
    path: BString,
    own: Span<'a>,
) -> io::Result<Option<Item<'a>>> {
    if own.is_empty() && listed != FileType::Unknown && !RULE_FILES.contains(&file_name(&path)) {
        return Ok(Some(Item { path, kind: listed, stat: None, own }));
    }
    let stat = if_present(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))?;
    Ok(stat.map(|stat| {
        let kind = FileType::from_raw_mode(stat.st_mode);
        let matters = !own.is_empty() || RULE_FILES.contains(&file_name(&path));
        Item { path, kind, stat: matters.then_some(stat), own }
    }))
}

fn absent(path: &BStr, entry: &Entry, found: &mut Findings) {
    if entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID) || is_conflict(entry) {
        return;
    }
    if entry.mode.is_submodule() {
        found.submodules.push((path.to_owned(), false));
    } else {
        found.unstaged.push(path.to_owned());
    }
}

fn is_conflict(entry: &Entry) -> bool {
    entry.stage() != Stage::Unconflicted
}

/// As the index would record it, with every field cut to 32 bits.
fn recorded(stat: &Stat) -> entry::Stat {
    entry::Stat {
        mtime: entry::stat::Time { secs: stat.st_mtime as u32, nsecs: stat.st_mtime_nsec as u32 },
        ctime: entry::stat::Time { secs: stat.st_ctime as u32, nsecs: stat.st_ctime_nsec as u32 },
        dev: stat.st_dev as u32,
        ino: stat.st_ino as u32,
        uid: stat.st_uid,
        gid: stat.st_gid,
        size: stat.st_size as u32,
    }
}

/// About half a millisecond of work, which repays starting a thread.
const FILES_PER_THREAD: usize = 400;

/// Many checkouts may be scanned at once, so no one of them takes a whole large machine.
const MAX_THREADS: usize = 8;
