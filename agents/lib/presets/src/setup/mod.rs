//! One CLI's settings on this machine: changing all of its files or none, and examining them.

mod disk;
mod edit;
mod examine;
mod locate;
mod switches;
mod trust;

use std::io;
use std::path::{Path, PathBuf};

pub use self::edit::{Edit, Goal};
pub use self::examine::{Examination, Obstacle};
pub use self::locate::{find_program, lasting_path};
use crate::{Cli, Flaw, Program, SettingsFile};

/// A running CLI rewrites its own files now and then, but not this many times in a row.
const MOST_TRIES: usize = 5;

/// A CLI, its user's settings files as they were read, and the hivebus that they should name.
#[derive(Clone, Debug)]
pub struct Setup {
    cli: Cli,
    program: Program,
    /// Each file and its text, if it exists.
    files: Vec<(SettingsFile, Option<String>)>,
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

    /// The edits that would reach `goal`, which this value then reflects. Nothing is written.
    ///
    /// `notes` is the folder in which an installation leaves what its removal will need.
    pub fn plan(&mut self, goal: Goal, notes: &Path) -> Result<Vec<Edit>, Error> {
        let mut edits = Vec::new();
        for (file, text) in &mut self.files {
            let edit = Edit::plan(goal, file, text.as_deref(), &self.program, notes);
            if let Some(edit) = edit.map_err(Error::at(&file.path))? {
                text.clone_from(&edit.after);
                edits.push(edit);
            }
        }
        Ok(edits)
    }

    /// As [`Setup::plan`], and makes the edits.
    pub fn apply(&mut self, goal: Goal, notes: &Path) -> Result<Vec<Edit>, Error> {
        let mut tries = 1;
        loop {
            let edits = self.plan(goal, notes)?;
            match edit::make_all(&edits) {
                Err(Error { problem: Problem::Overtaken, .. }) if tries < MOST_TRIES => tries += 1,
                made => return made.map(|()| edits),
            }
            *self = Self::read(self.cli, &self.program)?;
        }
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
