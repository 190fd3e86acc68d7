//! One CLI's settings on this machine: changing all of its files or none, and examining them.

mod disk;
mod examine;
mod locate;
mod switches;
mod trust;

use std::io;
use std::path::{Path, PathBuf};

use hivebus_client::files;
use hivebus_protocol::Digest;

use self::disk::Staged;
pub use self::examine::{Examination, Obstacle};
pub use self::locate::{find_program, lasting_path};
use crate::{Change, Cli, Flaw, Merged, Program, SettingsFile, Undo};

/// A CLI, its user's settings files as they were read, and the hivebus that they should name.
#[derive(Clone, Debug)]
pub struct Setup {
    cli: Cli,
    program: Program,
    /// Each file and its text, if it exists.
    files: Vec<(SettingsFile, Option<String>)>,
}

/// What is to become of one file.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The file.
    pub path: PathBuf,
    /// The settings that change, if any.
    pub changes: Vec<Change>,
    /// Its text now, if it exists.
    pub before: Option<String>,
    /// Its text afterwards, if it is to exist.
    pub after: Option<String>,
    /// Where its [`Undo`] is kept and what that becomes, if it changes.
    undo: Option<(PathBuf, Option<Undo>)>,
}

/// A settings file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}; {}", path.display(), problem.fix())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a settings file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// Its text is at fault.
    #[error(transparent)]
    Flawed(#[from] Flaw),
    /// It cannot be read or replaced.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Another program wrote it after we read it. Reading it again may work.
    #[error("another program keeps changing it")]
    Overtaken,
}

impl Setup {
    /// Reads the files of `cli` for the user of this process.
    pub fn read(cli: Cli, program: &Program) -> Result<Self, Error> {
        let read = |file: SettingsFile| disk::read(&file.path).map(|text| (file, text));
        let files = locate::files(cli)?.into_iter().map(read).collect::<Result<_, _>>()?;
        Ok(Self { cli, program: program.clone(), files })
    }

    /// The edits that put our entries in. `notes` is the folder for what removal will need.
    pub fn install(&self, notes: &Path) -> Result<Vec<Edit>, Error> {
        self.edits(|file, before| {
            let text = before.unwrap_or_default();
            let Merged { text: after, changes } = file.install(text, &self.program)?;
            let mut undo = None;
            if file.remove(text, &self.program)?.changes.is_empty() {
                let stripped = file.remove(&after, &self.program)?.text;
                let is_exact = unless_void(file, stripped.clone()).as_deref() == before;
                let needed = before.filter(|_| !is_exact);
                undo = Some((note_for(notes, file), needed.map(|b| Undo::between(&stripped, b))));
            }
            Ok((changes, Some(after), undo))
        })
    }

    /// The edits that take our entries out.
    pub fn remove(&self, notes: &Path) -> Result<Vec<Edit>, Error> {
        self.edits(|file, before| {
            let Merged { text, changes } =
                file.remove(before.unwrap_or_default(), &self.program)?;
            if changes.is_empty() {
                return Ok((changes, before.map(String::from), None));
            }
            let note = note_for(notes, file);
            // Without its note, a file still loses our entries and keeps the user's.
            let undo = std::fs::read(&note).ok();
            let undo = undo.and_then(|json| serde_json::from_slice::<Undo>(&json).ok());
            let after = undo.and_then(|undo| undo.apply(&text)).or_else(|| unless_void(file, text));
            Ok((changes, after, Some((note, None))))
        })
    }

    /// Makes the edits. Every new file is written out before the first takes its place.
    pub fn apply(&mut self, edits: &[Edit]) -> Result<(), Error> {
        let due: Vec<_> = edits.iter().filter(|edit| edit.before != edit.after).collect();
        let stage = |edit: &&Edit| {
            Staged::new(&edit.path, edit.after.as_deref()).map_err(Error::at(&edit.path))
        };
        let staged = due.iter().map(stage).collect::<Result<Vec<_>, _>>()?;
        for (note, undo) in due.iter().filter_map(|edit| edit.undo.as_ref()) {
            let Some(undo) = undo else { continue };
            let json = serde_json::to_vec(undo).map_err(io::Error::from);
            json.and_then(|json| files::replace(note, &json)).map_err(Error::at(note))?;
        }
        for edit in &due {
            if disk::read(&edit.path)? != edit.before {
                return Err(Error::at(&edit.path)(Problem::Overtaken));
            }
        }
        for (edit, staged) in due.iter().zip(staged) {
            staged.commit().map_err(Error::at(&edit.path))?;
            if let Some((spent, None)) = &edit.undo {
                _ = std::fs::remove_file(spent);
            }
        }
        self.assume(edits);
        Ok(())
    }

    /// Takes the edits as made, without writing anything.
    pub fn assume(&mut self, edits: &[Edit]) {
        for ((_, text), edit) in self.files.iter_mut().zip(edits) {
            text.clone_from(&edit.after);
        }
    }

    fn edits(
        &self,
        plan: impl Fn(&SettingsFile, Option<&str>) -> Result<Planned, Flaw>,
    ) -> Result<Vec<Edit>, Error> {
        let edit = |(file, before): &(SettingsFile, Option<String>)| {
            let (changes, after, undo) =
                plan(file, before.as_deref()).map_err(Error::at(&file.path))?;
            Ok(Edit { path: file.path.clone(), changes, before: before.clone(), after, undo })
        };
        self.files.iter().map(edit).collect()
    }
}

impl Error {
    fn at<P: Into<Problem>>(path: &Path) -> impl FnOnce(P) -> Self {
        move |problem| Self { path: path.into(), problem: problem.into() }
    }
}

impl Problem {
    /// What the user can do about it.
    pub fn fix(&self) -> &'static str {
        match self {
            Self::Flawed(_) => "correct the file and run this again",
            Self::Io(_) => "see that you can read and write it and its folder, and run this again",
            Self::Overtaken => "close that program and run this again",
        }
    }
}

/// An [`Edit`]'s `changes`, `after` and `undo`.
type Planned = (Vec<Change>, Option<String>, Option<(PathBuf, Option<Undo>)>);

/// A file with nothing left in it is deleted, unless a link leads to it.
fn unless_void(file: &SettingsFile, text: String) -> Option<String> {
    (!matches!(text.trim(), "" | "{}") || file.path.is_symlink()).then_some(text)
}

fn note_for(notes: &Path, file: &SettingsFile) -> PathBuf {
    let path = Digest::of(file.path.as_os_str().as_encoded_bytes());
    notes.join(format!("{}-{path:.16}.json", file.cli))
}
