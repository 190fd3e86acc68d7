//! Tells whether a file has changed since it was read, by asking `stat` at question time.
//!
//! This serves the few files outside the working tree. Unlike a watch, it follows symbolic links,
//! and works for a file whose folder does not exist yet.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::native::Attempt;
use crate::paths::open_regular;

/// What `stat` says about a file; all zeros if it says nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mark {
    dev: u64,
    ino: u64,
    size: u64,
    changed: Timespec,
}

impl Mark {
    pub(super) fn of(path: &Path) -> Self {
        rustix::fs::stat(path).map_or(Self::default(), |stat| Self {
            dev: stat.st_dev,
            ino: stat.st_ino,
            size: stat.st_size as u64,
            changed: Timespec { tv_sec: stat.st_ctime as _, tv_nsec: stat.st_ctime_nsec as _ },
        })
    }

    pub(super) fn is_of(self, found: &Metadata) -> bool {
        (self.dev, self.ino) == (found.dev(), found.ino())
    }

    /// Whether any change after `now` will give another mark. File times move in ticks, and a
    /// second change within a tick can leave the same mark.
    pub(super) fn is_settled(self, now: Timespec) -> bool {
        match self.changed.tv_nsec {
            0 => self.changed.tv_sec + COARSEST_TICK_SECONDS <= now.tv_sec,
            _ => self.changed < now,
        }
    }
}

/// The clock that file times come from.
pub(super) fn file_clock() -> Timespec {
    clock_gettime(ClockId::RealtimeCoarse)
}

/// The state of some files, taken before they are read.
pub(super) struct Stamps(Vec<Stamp>);

impl Stamps {
    pub(super) fn take(files: Vec<PathBuf>) -> Self {
        Self(files.into_iter().map(Stamp::take).collect())
    }

    /// For something whose files are known only once it has been read: `read` returns them too,
    /// and is repeated until they are the ones that were stamped beforehand.
    pub(super) fn around<T>(
        mut files: Vec<PathBuf>,
        mut read: impl FnMut() -> Attempt<(T, Vec<PathBuf>)>,
    ) -> Attempt<(T, Self)> {
        for _ in 0..MAX_READS {
            let stamps = Self::take(files);
            let value;
            (value, files) = read()?;
            if stamps.files() == files {
                return Ok((value, stamps));
            }
        }
        Err("the repository keeps changing".into())
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.0.iter().map(|stamp| stamp.path.clone()).collect()
    }

    /// May err towards yes, but never towards no.
    pub(super) fn changed(&mut self) -> bool {
        !self.0.iter_mut().all(Stamp::holds)
    }

    /// Whether they changed. If so they are taken anew, and the caller must read the files again.
    pub(super) fn renew(&mut self) -> bool {
        let changed = self.changed();
        if changed {
            *self = Self::take(self.files());
        }
        changed
    }
}

struct Stamp {
    path: PathBuf,
    mark: Mark,
    proof: Proof,
}

/// Why an unchanged mark means an unchanged file.
enum Proof {
    Settled,
    /// The file is held open, so that a replacement cannot get its inode, and its end is kept to
    /// show a change in place.
    Held(File, Vec<u8>),
    /// A folder that has only just changed offers none.
    None,
}

impl Stamp {
    fn take(path: PathBuf) -> Self {
        let now = file_clock();
        let mark = Mark::of(&path);
        let hold = || {
            let (file, _) = open_regular(CWD, &path, OFlags::empty()).ok()??;
            let tail = tail(&file, mark.size)?;
            Some(Proof::Held(file, tail))
        };
        let proof =
            if mark.is_settled(now) { Proof::Settled } else { hold().unwrap_or(Proof::None) };
        Self { path, mark, proof }
    }

    fn holds(&mut self) -> bool {
        let (file, kept) = match &self.proof {
            Proof::Settled => return Mark::of(&self.path) == self.mark,
            Proof::Held(file, kept) => (file, kept),
            Proof::None => return false,
        };
        let now = file_clock();
        let holds =
            Mark::of(&self.path) == self.mark && tail(file, self.mark.size).as_ref() == Some(kept);
        if holds && self.mark.is_settled(now) {
            self.proof = Proof::Settled;
        }
        holds
    }
}

fn tail(file: &File, size: u64) -> Option<Vec<u8>> {
    let length = size.min(TAIL_BYTES);
    let mut tail = vec![0; length as usize];
    file.read_exact_at(&mut tail, size - length).ok().map(|()| tail)
}

/// All of any file that is edited in place, and the checksum of an index.
const TAIL_BYTES: u64 = 64 * 1024;

/// Assumed of a file system whose times have no fraction.
const COARSEST_TICK_SECONDS: i64 = 2;

/// Two are usual: one to learn the files, and one with them stamped.
const MAX_READS: usize = 8;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_leaves_the_same_mark_is_seen() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("HEAD");
        let mut stamp = std::iter::repeat_with(|| {
            std::fs::write(&path, "one").unwrap();
            Stamp::take(path.clone())
        })
        .find(|stamp| matches!(stamp.proof, Proof::Held(..)))
        .unwrap();
        std::fs::write(&path, "two").unwrap();
        // As if both writes had fallen within one tick.
        stamp.mark = Mark::of(&path);
        assert!(!stamp.holds());
    }
}
