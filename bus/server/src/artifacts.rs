//! Artifacts: files beside the database, named by their digest. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_client::files;
use hivebus_protocol::frame::Chunk;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Code, Digest, Hasher, Refusal, limits};

use crate::layout::create_private;
use crate::{Config, Layout};

/// An upload that has been left this long will not be finished.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug)]
pub(crate) struct Artifacts {
    dir: PathBuf,
    disk_reserve: u64,
}

impl Artifacts {
    pub(crate) fn of(config: &Config) -> Self {
        Self { dir: Layout::of(&config.database).artifacts(), disk_reserve: config.disk_reserve }
    }

    /// Writes part of what `sender` uploads under `id`. Repeating it changes nothing.
    pub(crate) fn write(
        &self,
        sender: &str,
        id: &str,
        offset: u64,
        Chunk(bytes): &Chunk,
    ) -> Result<(), Refusal> {
        let path = self.incoming(sender, id);
        // A stream shows its length only now, and what came before can never be kept.
        check_size(offset.saturating_add(bytes.len() as u64))
            .inspect_err(|_| _ = fs::remove_file(&path))?;
        files::make_private_dir(files::parent(&path)).map_err(failed)?;
        check_disk(&self.dir, self.disk_reserve)?;
        create_private(&path).map_err(failed)?;
        File::options()
            .write(true)
            .open(path)
            .and_then(|file| file.write_all_at(bytes, offset))
            .map_err(failed)
    }

    /// Checks an upload against what its sender signed, and syncs it. It then waits to be
    /// [kept](Self::keep).
    ///
    /// Knowing a digest is not enough to claim its bytes. The mark that an upload leaves lets its
    /// sender, and nobody else, repeat this.
    pub(crate) fn seal(&self, sender: &str, id: &str, artifact: &Artifact) -> Result<(), Refusal> {
        if self.is_sealed(sender, id, artifact) {
            return Ok(());
        }
        let upload = self.incoming(sender, id);
        let file = File::open(&upload).map_err(|_| not_uploaded(id))?;
        if !holds(&file, artifact).map_err(failed)? {
            _ = fs::remove_file(upload);
            return Err(Code::Invalid.because("the upload is not what was signed; upload it again"));
        }
        let (sealed, _) = self.sealed(sender, id, artifact);
        file.sync_all().and_then(|()| fs::rename(upload, sealed)).map_err(failed)
    }

    /// Whether the upload waits to be kept, or has been.
    pub(crate) fn is_sealed(&self, sender: &str, id: &str, artifact: &Artifact) -> bool {
        let whole = |path: &Path| path.metadata().is_ok_and(|f| f.len() == artifact.size_bytes);
        let (sealed, mark) = self.sealed(sender, id, artifact);
        whole(&sealed) || (mark.exists() && whole(&self.path(artifact.sha256)))
    }

    /// Makes a sealed upload an artifact, durably. Do so before its entry is committed.
    pub(crate) fn keep(&self, sender: &str, id: &str, artifact: &Artifact) -> io::Result<()> {
        let ((sealed, mark), kept) =
            (self.sealed(sender, id, artifact), self.path(artifact.sha256));
        if !sealed.exists() {
            return Ok(());
        }
        create_private(&mark)?;
        fs::rename(sealed, &kept)?;
        [&kept, &self.dir].into_iter().try_for_each(|path| files::sync_parent(path))
    }

    /// Removes a sealed upload. If that fails, the [sweep](Self::sweep) has it later.
    pub(crate) fn discard(&self, sender: &str, id: &str, artifact: &Artifact) {
        _ = fs::remove_file(self.sealed(sender, id, artifact).0);
    }

    /// The bytes from `offset` on, as many as one frame takes. None means the end.
    pub(crate) fn read(&self, digest: Digest, offset: u64) -> Result<Chunk, Refusal> {
        let mut bytes = Vec::with_capacity(limits::CHUNK_BYTES);
        let mut file = File::open(self.path(digest)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Code::NotFound
                .because(format!("the bus has lost the artifact {digest}; have it sent again")),
            _ => failed(error),
        })?;
        file.seek(SeekFrom::Start(offset)).map_err(failed)?;
        file.take(limits::CHUNK_BYTES as u64).read_to_end(&mut bytes).map_err(failed)?;
        Ok(Chunk(bytes))
    }

    /// Removes abandoned uploads and old marks. What it cannot remove waits for the next start.
    pub(crate) fn sweep(&self) {
        for file in self.incoming_dir().read_dir().into_iter().flatten().flatten() {
            let age = file
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age > Some(ABANDONED) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        self.dir.join(digest.to_string())
    }

    /// Where a checked upload waits, and the mark that it leaves once it is kept.
    fn sealed(
        &self,
        sender: &str,
        id: &str,
        Artifact { sha256, .. }: &Artifact,
    ) -> (PathBuf, PathBuf) {
        let upload = self.incoming(sender, id);
        (
            upload.with_extension(format!("{sha256}.sealed")),
            upload.with_extension(sha256.to_string()),
        )
    }

    /// Where uploads wait, on the same file system as what they become.
    pub(crate) fn incoming_dir(&self) -> PathBuf {
        self.dir.join("incoming")
    }

    fn incoming(&self, sender: &str, id: &str) -> PathBuf {
        self.incoming_dir().join(Digest::of(format!("{sender} {id}").as_bytes()).to_string())
    }
}

/// Whether the rest of `file` is the bytes that were signed.
pub(crate) fn holds(file: &File, artifact: &Artifact) -> io::Result<bool> {
    Ok(measure(file)? == (artifact.sha256, artifact.size_bytes))
}

/// The digest and the size of the rest of `file`.
pub(crate) fn measure(file: &File) -> io::Result<(Digest, u64)> {
    let mut hasher = Hasher::default();
    let size = io::copy(&mut io::BufReader::with_capacity(1 << 16, file), &mut hasher)?;
    Ok((hasher.finish(), size))
}

pub(crate) fn check_size(bytes: u64) -> Result<(), Refusal> {
    Code::Invalid.unless(bytes <= limits::ARTIFACT_BYTES, || {
        format!("an artifact can have at most {} bytes", limits::ARTIFACT_BYTES)
    })
}

/// Refuses if the disk that holds `path` has less than `reserve` bytes free.
pub(crate) fn check_disk(path: &Path, reserve: u64) -> Result<(), Refusal> {
    let disk = rustix::fs::statvfs(path).map_err(|error| failed(error.into()))?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Code::Storage.unless(free >= reserve, || {
        format!(
            "the bus's disk has only {} MiB free, so it takes no new mail; free some",
            free >> 20
        )
    })
}

pub(crate) fn not_uploaded(id: &str) -> Refusal {
    Code::NotFound.because(format!("nothing was uploaded under the id {id:?}"))
}

pub(crate) fn failed(error: io::Error) -> Refusal {
    Code::Storage.because(format!("the bus cannot use its files: {error}; check its disk"))
}
