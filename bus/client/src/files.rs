//! Private files that are written whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// The most that [`read`] takes. Keys, pins and settings are far smaller, so more is a wrong path.
pub const TEXT_BYTES: usize = 64 << 20;

/// Makes a folder and its parents, with mode 0700.
pub fn make_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The text of a file without its byte-order mark, or `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<String>> {
    read_up_to(path, TEXT_BYTES)
}

/// As [`read`], for a file of at most `limit` bytes.
pub fn read_up_to(path: &Path, limit: usize) -> io::Result<Option<String>> {
    match File::open(path) {
        Ok(file) => text_of(file, limit).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// All the text of `source`, without its byte-order mark. More than `limit` bytes are an error.
pub fn text_of(source: impl Read, limit: usize) -> io::Result<String> {
    let text = String::from_utf8(bytes_of(source, limit)?).map_err(|_| {
        let problem = "it is not UTF-8 text; save it as that, or restore it if it is damaged";
        io::Error::new(io::ErrorKind::InvalidData, problem)
    })?;
    Ok(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text))
}

/// All of `source`. More than `limit` bytes are an error, and the rest is not read.
pub fn bytes_of(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        let problem = format!("it is over the limit of {limit} bytes; use a smaller one");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Replaces a file, or the file that it links to, durably and with mode 0600.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    make_private_dir(parent(path))?;
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_parent(path)
}

/// Makes a new or renamed file's name durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Keeps other writers of `path` out until the result is dropped.
///
/// The lock is on the folder, because [`replace`] gives the file a new inode.
pub fn lock(path: &Path) -> io::Result<File> {
    make_private_dir(parent(path))?;
    let dir = File::open(parent(path))?;
    dir.lock()?;
    Ok(dir)
}
