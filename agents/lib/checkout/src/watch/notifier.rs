//! One inotify instance, for the folders of a checkout and its submodules.
//!
//! The kernel queues an event before the call that caused it returns. Reading the queue until it is
//! empty is therefore a barrier: every write that finished earlier has been seen.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gix::bstr::{BStr, BString};
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

use super::{Effort, TooLong};
use crate::native::Attempt;
use crate::paths::{below, join};
use crate::subtree::remove_subtree;

pub(super) struct Notifier {
    inotify: Inotify,
    root: PathBuf,
    /// Locked only because the threads of a scan add to it.
    table: Mutex<Table>,
    buffer: Box<[u8]>,
}

#[derive(Default)]
struct Table {
    by_path: BTreeMap<BString, WatchDescriptor>,
    /// A folder has two paths while a rename is half examined, or when it is bind-mounted.
    by_watch: HashMap<WatchDescriptor, Vec<BString>>,
    released: Vec<WatchDescriptor>,
}

impl Notifier {
    pub(super) fn new() -> io::Result<Self> {
        let (root, buffer) = (PathBuf::new(), vec![0; BUFFER_BYTES].into());
        Ok(Self { inotify: Inotify::init()?, root, table: Mutex::default(), buffer })
    }

    /// Prepares for a full scan of `root`, which makes every watch and event so far needless.
    pub(super) fn restart(&mut self, root: PathBuf) {
        self.root = root;
        self.release(b"");
        let _ = self.drain(Effort::Full, |_| {});
    }

    pub(super) fn absolute(&self, path: &[u8]) -> PathBuf {
        below(&self.root, path)
    }

    /// Starts to report changes to the entries of `folder`.
    pub(super) fn watch(&self, folder: BString) -> io::Result<()> {
        let absolute = self.absolute(&folder);
        let watch = self.inotify.watches().add(&absolute, EVENTS)?;
        require_local(&absolute)?;
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        table.by_watch.entry(watch.clone()).or_default().push(folder.clone());
        table.by_path.insert(folder, watch);
        Ok(())
    }

    /// Gives up the watches at and below `path`. They stay in place until [`sweep`](Self::sweep),
    /// since most are asked for again.
    pub(super) fn release(&mut self, path: &[u8]) {
        let table = self.table.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (path, watch) in remove_subtree(&mut table.by_path, path) {
            table.by_watch.entry(watch.clone()).or_default().retain(|other| *other != path);
            table.released.push(watch);
        }
    }

    pub(super) fn sweep(&mut self) {
        let table = self.table.get_mut().unwrap_or_else(PoisonError::into_inner);
        for watch in table.released.drain(..) {
            if table.by_watch.get(&watch).is_some_and(Vec::is_empty) {
                table.by_watch.remove(&watch);
                // The kernel has already removed the watch of a deleted folder.
                let _ = self.inotify.watches().remove(watch);
            }
        }
    }

    /// Empties the queue, naming each path that changed. Fails if some may have gone unnamed, or
    /// with [`TooLong`] if there are more than `effort` allows for.
    pub(super) fn drain(&mut self, effort: Effort, mut changed: impl FnMut(&BStr)) -> Attempt {
        let table = self.table.get_mut().unwrap_or_else(PoisonError::into_inner);
        for reads in 0..MAX_READS {
            if effort == Effort::Brief && reads == BRIEF_READS {
                return Err(TooLong.into());
            }
            let events = match self.inotify.read_events(&mut self.buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                events => events?,
            };
            for event in events {
                if event.mask.intersects(EventMask::Q_OVERFLOW | EventMask::UNMOUNT) {
                    return Err("events were lost".into());
                }
                for folder in table.by_watch.get(&event.wd).into_iter().flatten() {
                    match event.name {
                        Some(name) => changed(join(folder, name.as_bytes()).as_ref()),
                        None => changed(folder.as_ref()),
                    }
                }
            }
        }
        Err("events come faster than they can be read".into())
    }
}

/// Fails unless every change to this file system passes through this kernel.
pub(super) fn require_local(path: &Path) -> io::Result<()> {
    if LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(path)?.f_type as u32)) {
        return Ok(());
    }
    Err(io::Error::other("the file system may change without telling this machine"))
}

/// Closing is included because it is the only trace that a write through a memory map leaves.
const EVENTS: WatchMask = WatchMask::ATTRIB
    .union(WatchMask::CLOSE_WRITE)
    .union(WatchMask::CREATE)
    .union(WatchMask::DELETE)
    .union(WatchMask::MODIFY)
    .union(WatchMask::MOVE)
    .union(WatchMask::DONT_FOLLOW)
    .union(WatchMask::EXCL_UNLINK)
    .union(WatchMask::ONLYDIR);

/// Any other, such as NFS, SMB, 9p, virtiofs or FUSE, is scanned.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0x0000_EF53, // ext2, ext3, ext4
    0x0102_1994, // tmpfs
    0x2FC1_2FC1, // ZFS
    0x5846_5342, // XFS
    0x794C_7630, // overlayfs
    0x8584_58F6, // ramfs
    0x9123_683E, // Btrfs
    0xCA45_1A4E, // bcachefs
    0xF2F5_2010, // F2FS
];

/// About 500 events with names of usual length.
const BUFFER_BYTES: usize = 16 * 1024;

/// One that finds events, and one that finds no more.
const BRIEF_READS: usize = 2;

/// Enough for a full queue many times over, so that only a writer who keeps pace reaches it.
const MAX_READS: usize = 1024;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_that_changes_unannounced_is_refused() {
        assert!(require_local(Path::new("/proc")).is_err());
        assert!(Notifier::new().unwrap().watch("/proc/sys".into()).is_err());
    }
}
