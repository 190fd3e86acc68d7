//! Paths as git keeps them: bytes, relative to the root, with `/` between the parts.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::bstr::{BStr, BString, ByteSlice};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::error::if_present;

/// Writes a path as text: unchanged if it is valid UTF-8, else with git's C-style quoting.
///
/// ```
/// assert_eq!(hivebus_checkout::quote_path("café au lait".as_bytes()), "café au lait");
/// assert_eq!(hivebus_checkout::quote_path(b"caf\xe9"), r#""caf\351""#);
/// ```
pub fn quote_path(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => gix::quote::ansi_c::quote(bytes.as_bstr()).to_string(),
    }
}

/// Undoes [`quote_path`]. Text that it would not have produced is a name that has quotes in it.
pub(crate) fn unquote_path(text: &str) -> BString {
    match gix::quote::ansi_c::undo(text.into()) {
        Ok((bytes, _)) if quote_path(&bytes) == text => bytes.into_owned(),
        _ => text.into(),
    }
}

pub(crate) fn quote_sorted<'a>(paths: impl IntoIterator<Item = &'a BString>) -> Vec<String> {
    let mut quoted: Vec<_> = paths.into_iter().map(|path| quote_path(path)).collect();
    quoted.sort_unstable();
    quoted.dedup();
    quoted
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The absolute form of `path`. The root is the empty path, and gets no trailing slash.
pub(crate) fn below(root: &Path, path: &[u8]) -> PathBuf {
    if path.is_empty() { root.to_owned() } else { root.join(as_path(path)) }
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat().into() }
}

/// The folder that holds `path`; `None` for the root.
pub(crate) fn parent(path: &[u8]) -> Option<&BStr> {
    (!path.is_empty()).then(|| path[..path.rfind_byte(b'/').unwrap_or(0)].as_bstr())
}

/// The folders that hold `path`, innermost first and ending with the root.
pub(crate) fn ancestors(path: &[u8]) -> impl Iterator<Item = &BStr> {
    std::iter::successors(parent(path), |&folder| parent(folder))
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// Opens a regular file and gives its length. `None` for anything else, without blocking on a FIFO.
pub(crate) fn open_regular(
    folder: impl AsFd,
    path: &Path,
    flags: OFlags,
) -> io::Result<Option<(File, u64)>> {
    let flags = flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match rustix::fs::openat(folder, path, flags, Mode::empty()) {
        // A socket. A link that was not to be followed fails like a loop, and so counts as absent.
        Err(Errno::NXIO) => None,
        opened => if_present(opened)?.map(File::from),
    };
    let Some(file) = file else { return Ok(None) };
    let found = file.metadata()?;
    Ok(found.is_file().then_some((file, found.len())))
}

/// The content of a small file, following links; `None` if there is no regular file.
pub(crate) fn read_regular(path: &Path) -> io::Result<Option<Vec<u8>>> {
    open_regular(CWD, path, OFlags::empty())?.map(read_opened).transpose()
}

pub(crate) fn read_opened((file, length): (File, u64)) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    content.try_reserve_exact(length as usize)?;
    file.take(length).read_to_end(&mut content)?;
    Ok(content)
}
