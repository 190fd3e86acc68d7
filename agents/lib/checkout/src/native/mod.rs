//! Reads repositories in this process, with gix.
//!
//! gix parses the index, objects, references, ignore rules and attributes. The comparison is done
//! here rather than by its status, so that one path can be examined again in time that does not
//! grow with the repository.

mod content;
mod history;
mod ignore;
mod index;
mod jobs;
mod repository;
mod staged;
mod submodule;
mod survey;
mod walk;

pub(crate) use history::Commits;
#[cfg(target_os = "linux")]
pub(crate) use index::Change;
pub(crate) use repository::Repository;
pub(crate) use survey::Survey;
pub(crate) use walk::Plan;

/// An outcome whose failure is no verdict on the repository, since `git` may yet read it.
pub(crate) type Attempt<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Files in the working tree that change how the folder holding them is judged.
pub(crate) const RULE_FILES: [&[u8]; 3] = [b".gitattributes", b".gitignore", b".gitmodules"];

/// Ignore or attribute rules, if gix reads them as git does. Git ends a line at a NUL, which a
/// file has in every line once PowerShell has written it as UTF-16.
fn plain_rules(text: &[u8]) -> Attempt<&[u8]> {
    if text.contains(&0) { Err("a file of rules holds a NUL".into()) } else { Ok(text) }
}
