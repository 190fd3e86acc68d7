use std::path::PathBuf;

/// Why a fleet cannot be set up or kept running.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings are wrong.
    #[error("{}:{line}: {cause}", file.display())]
    Settings {
        /// The file.
        file: PathBuf,
        /// Where, from 1.
        line: usize,
        /// What is wrong, and what to write instead.
        cause: String,
    },
    /// No file was named, and none was found.
    #[error(
        "there is no hivebus.toml here or in a folder above; `hivebus up --init` writes one for \
         this repository"
    )]
    NoSettings,
    /// The starter needs a repository with a commit.
    #[error("{0}; run this in a git repository that has a commit on its main branch")]
    NoRepository(String),
    /// A participant's name is taken.
    #[error(
        "the name {0} belongs to another key; if that one is gone, run `hivebus key release {0}`, \
         and if it runs elsewhere, add `--except {0}`"
    )]
    NameTaken(String),
    /// The bus refused, or a file could not be read or written.
    #[error(transparent)]
    Client(#[from] hivebus_client::Error),
}

impl Error {
    pub(crate) fn file(path: &std::path::Path, problem: impl ToString) -> Self {
        hivebus_client::Error::file(path, problem).into()
    }
}
