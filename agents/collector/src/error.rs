//! Why a report was not filed.

use std::io;

use hivebus_protocol::limits;

/// Why a report was not filed. Files' names in it are redacted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An attachment could not be read.
    #[error("cannot attach {name}: {cause}; check the path and its permissions")]
    Unreadable {
        /// The file.
        name: String,
        /// What the system reported.
        cause: io::Error,
    },
    /// An attachment is a folder.
    #[error("{0} is a folder; attach its files, or an uncompressed tar archive of it")]
    Folder(String),
    /// An attachment is past the bus's limit.
    #[error("{0} has more than the {limit} bytes that an artifact may; attach a part of it", limit = limits::ARTIFACT_BYTES)]
    TooLarge(String),
    /// There is more evidence than a thread holds.
    #[error("a thread holds at most {limit} pieces of evidence; attach an uncompressed tar archive of them", limit = hivebus_rules::limit::EVIDENCE)]
    TooMany,
    /// An attachment is compressed, so its secrets would not be found.
    #[error(
        "{0} is compressed, so secrets in it cannot be found; unpack it, or add \
         --allow-compressed if it holds none"
    )]
    Compressed(String),
    /// A command could not be run.
    #[error(transparent)]
    Command(#[from] hivebus_process::Error),
    /// The checkout could not be observed.
    #[error(transparent)]
    Checkout(#[from] hivebus_checkout::Error),
    /// The thread was opened, but is not complete.
    #[error("{cause}; the thread {thread} is open, so add the rest with `hivebus thread attach`")]
    Unfinished {
        /// Its id.
        thread: String,
        /// What went wrong after that.
        cause: hivebus_client::Error,
    },
    /// The bus refused or could not be reached.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
}
