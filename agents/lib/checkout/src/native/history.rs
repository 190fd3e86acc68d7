//! Reads commits and trees.

use std::io;

use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use gix::diff::tree::recorder::Change;
use gix::diff::tree::{Recorder, State};
use gix::objs::TreeRefIter;
use gix::objs::tree::EntryKind;

use super::{Attempt, Repository};
use crate::history::{History, commit_time};
use crate::{Commit, Error, Location};

/// A repository's history, as gix reads it.
pub(crate) struct Commits {
    local: gix::Repository,
}

/// What a tree has under one name, if anything.
type Step = Option<(EntryKind, ObjectId)>;

impl Commits {
    pub(crate) fn open(location: &Location) -> Attempt<Self> {
        let repository = Repository::open(location.clone())?;
        if ["shallow", "info/grafts"].iter().any(|name| repository.common_dir.join(name).exists()) {
            return Err("some commits have other parents than they say".into());
        }
        let mut local = repository.local();
        local.object_cache_size(OBJECT_CACHE_BYTES);
        Ok(Self { local })
    }

    fn attempt<T>(&self, read: impl FnOnce() -> Attempt<T>) -> Result<T, Error> {
        read().map_err(|cause| Error::io(self.local.git_dir(), io::Error::other(cause)))
    }

    /// What `commit` has at each step along `path`, starting with its root. It stops reading at a
    /// folder that it shares with `known`, since the rest is then the same.
    fn trail(&self, commit: ObjectId, path: &BStr, known: &[Step]) -> Attempt<Vec<Step>> {
        let root = self.local.find_commit(commit)?.tree_id()?.detach();
        let mut trail = vec![Some((EntryKind::Tree, root))];
        for (depth, name) in path.split_str("/").enumerate() {
            if known.get(depth) == Some(&trail[depth]) {
                trail.extend(&known[depth + 1..]);
                break;
            }
            let folder = trail[depth].filter(|(kind, _)| *kind == EntryKind::Tree);
            let folder = folder.map(|(_, id)| self.local.find_tree(id)).transpose()?;
            let found = folder.as_ref().and_then(|folder| folder.find_entry(name));
            trail.push(found.map(|entry| (entry.mode().kind(), entry.object_id())));
        }
        Ok(trail)
    }

    /// Git's simplification of history: follow the first parent that has the same content at
    /// `path`, and stop at the commit that has none.
    fn last_change(&self, head: ObjectId, path: &BStr) -> Attempt<Option<gix::Commit<'_>>> {
        let mut trail = self.trail(head, path, &[])?;
        let content = trail.last().copied().flatten();
        let mut commit = self.local.find_commit(head)?;
        for _ in 0..MAX_COMMITS {
            let parents: Vec<_> = commit.parent_ids().map(gix::Id::detach).collect();
            let mut same = None;
            for &parent in &parents {
                let theirs = self.trail(parent, path, &trail)?;
                if theirs.last() == Some(&content) {
                    (same, trail) = (Some(parent), theirs);
                    break;
                }
            }
            match same {
                Some(parent) => commit = self.local.find_commit(parent)?,
                None if parents.is_empty() && content.is_none() => return Ok(None),
                None => return Ok(Some(commit)),
            }
        }
        Err("the history is long".into())
    }
}

impl History for Commits {
    fn resolve(&self, revision: &str) -> Result<Option<ObjectId>, Error> {
        let found = self.local.rev_parse_single(format!("{revision}^{{commit}}").as_str());
        Ok(found.ok().map(gix::Id::detach))
    }

    fn merge_base(&self, one: ObjectId, other: ObjectId) -> Result<Option<ObjectId>, Error> {
        self.attempt(|| Ok(self.local.merge_base(one, other)?.map(gix::Id::detach)))
    }

    fn differing(&self, old: ObjectId, new: ObjectId) -> Result<Vec<BString>, Error> {
        self.attempt(|| {
            let old = self.local.find_commit(old)?.tree()?;
            let new = self.local.find_commit(new)?.tree()?;
            let [old, new] = [&old, &new].map(|t| TreeRefIter::from_bytes(&t.data, t.id.kind()));
            let mut recorder = Recorder::default();
            gix::diff::tree(old, new, State::default(), &self.local.objects, &mut recorder)?;
            let files = recorder.records.into_iter().filter_map(|change| {
                let (Change::Addition { path, entry_mode, .. }
                | Change::Deletion { path, entry_mode, .. }
                | Change::Modification { path, entry_mode, .. }) = change;
                (!entry_mode.is_tree()).then_some(path)
            });
            Ok(files.collect())
        })
    }

    fn file_id(&self, commit: ObjectId, path: &BStr) -> Result<Option<ObjectId>, Error> {
        let entry = self.attempt(|| self.trail(commit, path, &[]))?.pop().flatten();
        Ok(entry.filter(|(kind, _)| *kind != EntryKind::Tree).map(|(_, id)| id))
    }

    fn last_commit(&self, head: ObjectId, path: &BStr) -> Result<Option<Commit>, Error> {
        self.attempt(|| {
            let Some(commit) = self.last_change(head, path)? else { return Ok(None) };
            if commit.decode()?.encoding.is_some() {
                return Err("the commit is not in UTF-8".into());
            }
            let author = commit.author()?;
            let lines = commit.message_raw()?.lines().map(<[u8]>::trim_ascii_end);
            let title =
                lines.skip_while(|line| line.is_empty()).take_while(|line| !line.is_empty());
            Ok(Some(Commit {
                id: commit.id.to_string(),
                author: author.name.trim_ascii().to_str_lossy().into_owned(),
                time: commit_time(author.seconds()),
                subject: title.collect::<Vec<_>>().join(&b' ').to_str_lossy().into_owned(),
            }))
        })
    }
}

/// Neighbouring commits share most of their trees.
const OBJECT_CACHE_BYTES: usize = 4 << 20;

/// Past this, `git` is worth starting: it can skip commits by the commit graph's path filters.
const MAX_COMMITS: usize = 1000;
