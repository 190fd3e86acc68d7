//! Computes the id that a working file would get, through its attributes and filters.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::attrs::Search;
use gix::attrs::search::{MetadataCollection, Outcome};
use gix::bstr::{BStr, BString};
use gix::filter::plumbing::Pipeline;
use gix::filter::plumbing::pipeline::CrlfRoundTripCheck;
use gix::filter::plumbing::pipeline::convert::ToGitOutcome;
use gix::glob::pattern::Case;
use gix::index::entry::Flags;
use gix::objs::{Kind, compute_hash, encode::loose_header};

use super::index::Index;
use super::{Attempt, Repository, plain_rules};
use crate::paths::{ancestors, as_path, join, read_regular};

/// Keeps the attribute files that it has read, so it must be dropped when one of them changes.
pub(super) struct Hasher {
    pipeline: Pipeline,
    attributes: Attributes,
    hash: gix::hash::Kind,
}

impl Hasher {
    pub(super) fn new(repository: &Repository) -> Attempt<Self> {
        let local = repository.local();
        let mut options = gix::filter::Pipeline::options(&local)?;
        // `core.safecrlf` guards what is written, and nothing is.
        options.crlf_roundtrip_check = CrlfRoundTripCheck::Skip;
        let context = gix::command::Context {
            git_dir: Some(repository.location.git_dir.clone()),
            worktree_dir: Some(repository.location.root.clone()),
            ..Default::default()
        };
        let hash = local.object_hash();
        let pipeline = Pipeline::new(context, hash, options);
        Ok(Self { pipeline, attributes: Attributes::global(repository)?, hash })
    }

    pub(super) fn file(
        &mut self,
        repository: &Repository,
        index: &Index,
        path: &BStr,
        file: File,
    ) -> Attempt<ObjectId> {
        self.attributes.load_for(repository, index, path)?;
        let length = file.metadata()?.len();
        // Line endings are left alone in a file that was committed with CRLF.
        let mut indexed_content = |content: &mut Vec<u8>| {
            let Some(entry) = index.ours(path) else { return Ok(None) };
            *content = repository.local().find_object(entry.id)?.detach().data;
            Ok(Some(()))
        };
        let converted = self.pipeline.convert_to_git(
            file,
            as_path(path),
            &mut |path, outcome| self.attributes.fill(path, outcome),
            &mut indexed_content,
        )?;
        match converted {
            ToGitOutcome::Unchanged(file) => hash_stream(self.hash, file, length),
            ToGitOutcome::Buffer(content) => hash_blob(self.hash, content),
            ToGitOutcome::Process(mut filter) => {
                let mut content = Vec::new();
                filter.read_to_end(&mut content)?;
                hash_blob(self.hash, &content)
            }
        }
    }
}

pub(super) fn hash_blob(hash: gix::hash::Kind, content: &[u8]) -> Attempt<ObjectId> {
    Ok(compute_hash(hash, Kind::Blob, content)?)
}

/// A file that shrinks meanwhile gets an id that matches nothing, which is no error.
fn hash_stream(hash: gix::hash::Kind, file: File, length: u64) -> Attempt<ObjectId> {
    let mut hasher = gix::hash::io::Write::new(io::sink(), hash);
    hasher.hash.update(&loose_header(Kind::Blob, length));
    io::copy(&mut file.take(length), &mut hasher)?;
    Ok(hasher.hash.try_finalize()?)
}

/// gix's own stack would let a folder's file override `info/attributes`, and block on a FIFO.
struct Attributes {
    names: MetadataCollection,
    global: Search,
    by_folder: HashMap<BString, Search>,
    info: Search,
}

impl Attributes {
    fn global(repository: &Repository) -> Attempt<Self> {
        let mut names = MetadataCollection::default();
        let mut global = Search::new_globals([] as [PathBuf; 0], &mut Vec::new(), &mut names)?;
        let mut info = Search::default();
        let mut add = |search: &mut Search, file: PathBuf| -> Attempt {
            let Some(text) = read_regular(&file)? else { return Ok(()) };
            Ok(search.add_patterns_buffer(plain_rules(&text)?, file, None, &mut names, true)?)
        };
        for file in repository.global_attribute_files()? {
            add(&mut global, file)?;
        }
        add(&mut info, repository.info_attributes())?;
        Ok(Self { names, global, by_folder: HashMap::new(), info })
    }

    fn load_for(&mut self, repository: &Repository, index: &Index, path: &BStr) -> Attempt {
        for folder in ancestors(path) {
            if self.by_folder.contains_key(folder) {
                continue;
            }
            let file = join(folder, b".gitattributes");
            let mut search = Search::default();
            if let Some(text) = repository.rule_file(index, file.as_ref(), Flags::empty())? {
                let (source, root) = (as_path(&file).to_owned(), Some(Path::new("")));
                let macros_allowed = folder.is_empty();
                let text = plain_rules(&text)?;
                search.add_patterns_buffer(text, source, root, &mut self.names, macros_allowed)?;
            }
            self.by_folder.insert(folder.to_owned(), search);
        }
        Ok(())
    }

    /// The first value that an attribute is given stands, so the strongest file goes first.
    fn fill(&self, path: &BStr, outcome: &mut Outcome) {
        outcome.initialize(&self.names);
        let folders = ancestors(path).filter_map(|folder| self.by_folder.get(folder));
        for search in [&self.info].into_iter().chain(folders).chain([&self.global]) {
            if !outcome.is_done() {
                search.pattern_matching_relative_path(path, Case::Sensitive, None, outcome);
            }
        }
    }
}
