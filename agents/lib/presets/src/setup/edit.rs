//! What is to become of one settings file, and making that so.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hivebus_client::files;
use hivebus_protocol::Digest;
use similar::TextDiff;

use super::disk::{self, Staged};
use super::{Error, Problem};
use crate::merge::Undo;
use crate::{Flaw, Program, SettingsFile};

/// Enough to find the place. Settings files hold secrets, so a diff shows no more than that.
const CONTEXT_LINES: usize = 1;

/// What a CLI's settings should come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// They have our entries, up to date.
    Install,
    /// They have none of our entries.
    Remove,
}

/// A change to one file.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The file.
    pub path: PathBuf,
    /// Its text beforehand, if it existed.
    pub before: Option<String>,
    /// Its text afterwards, if it is to exist.
    pub after: Option<String>,
    note_path: PathBuf,
    note: Note,
}

/// What becomes of a file's [`Undo`].
#[derive(Clone, Debug)]
enum Note {
    Keep,
    Write(Undo),
    Delete,
}

impl Edit {
    /// The change as a unified diff.
    pub fn diff(&self) -> String {
        let side = |text: &Option<String>| match text {
            Some(text) => (self.path.display().to_string(), text.clone()),
            None => ("/dev/null".into(), String::new()),
        };
        let ((old_name, old), (new_name, new)) = (side(&self.before), side(&self.after));
        let diff = TextDiff::from_lines(&old, &new);
        diff.unified_diff().context_radius(CONTEXT_LINES).header(&old_name, &new_name).to_string()
    }

    /// The edit that takes `file` from the text `before` to `goal`, unless it is there.
    pub(super) fn plan(
        goal: Goal,
        file: &SettingsFile,
        before: Option<&str>,
        program: &Program,
        notes: &Path,
    ) -> Result<Option<Self>, Flaw> {
        let digest = Digest::of(file.path.as_os_str().as_encoded_bytes());
        let note_path = notes.join(format!("{}-{digest:.16}.json", file.cli));
        let text = before.unwrap_or_default();
        let stripped = file.remove(text, program)?;
        let (after, note) = match (goal, stripped.changes.is_empty()) {
            (Goal::Install, true) => {
                let after = file.install(text, program)?.text;
                let stripped = file.remove(&after, program)?.text;
                let is_exact = unless_void(file, stripped.clone()).as_deref() == before;
                let undo = before.filter(|_| !is_exact).map(|text| Undo::between(&stripped, text));
                (Some(after), undo.map_or(Note::Delete, Note::Write))
            }
            (Goal::Install, false) => (Some(file.install(text, program)?.text), Note::Keep),
            (Goal::Remove, true) => return Ok(None),
            (Goal::Remove, false) => {
                // Without its note, a file still loses our entries and keeps the user's.
                let undo = fs::read(&note_path).ok();
                let undo = undo.and_then(|json| serde_json::from_slice::<Undo>(&json).ok());
                let original = undo.and_then(|undo| undo.apply(&stripped.text));
                (original.or_else(|| unless_void(file, stripped.text)), Note::Delete)
            }
        };
        let (path, before) = (file.path.clone(), before.map(String::from));
        Ok((before != after).then_some(Self { path, before, after, note_path, note }))
    }
}

/// Makes the edits. Every new file is written out before the first takes its place.
pub(super) fn make_all(edits: &[Edit]) -> Result<(), Error> {
    let mut staged = Vec::new();
    for Edit { path, after, note_path, note, .. } in edits {
        staged.push(Staged::new(path, after.as_deref()).map_err(Error::at(path))?);
        if let Note::Write(undo) = note {
            let json = serde_json::to_vec(undo).map_err(io::Error::from);
            json.and_then(|json| files::replace(note_path, &json)).map_err(Error::at(note_path))?;
        }
    }
    for edit in edits {
        if disk::read(&edit.path)? != edit.before {
            return Err(Error::at(&edit.path)(Problem::Overtaken));
        }
    }
    for (edit, staged) in edits.iter().zip(staged) {
        staged.commit().map_err(Error::at(&edit.path))?;
        if matches!(edit.note, Note::Delete) {
            _ = fs::remove_file(&edit.note_path);
        }
    }
    Ok(())
}

/// A file with nothing left in it is deleted, unless a link leads to it.
fn unless_void(file: &SettingsFile, text: String) -> Option<String> {
    (!matches!(text.trim(), "" | "{}") || file.path.is_symlink()).then_some(text)
}
