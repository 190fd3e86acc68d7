//! A file, streamed through the redactor on a thread of its own.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hivebus_protocol::limits;
use hivebus_screen::{Redactor, Screen, Tally};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;

use crate::Error;

/// An open file, of which only the start has been read.
pub(crate) struct Source {
    file: File,
    start: Vec<u8>,
    /// Unknown for a pipe.
    pub(crate) size: Option<u64>,
    pub(crate) compressed: bool,
}

/// The redacted bytes of an attachment.
pub(crate) struct Redacted<P> {
    pieces: mpsc::Receiver<io::Result<Piece>>,
    current: Cursor<Vec<u8>>,
    progress: P,
    /// What was removed, once all has been read.
    pub(crate) tally: Option<Tally>,
}

struct Piece {
    clean: Vec<u8>,
    /// Bytes of the file so far.
    read: u64,
    /// Only the last piece has one.
    tally: Option<Tally>,
}

impl Source {
    /// Opens `path`, or for `-` standard input. `name` is what errors call it.
    pub(crate) fn open(path: &Path, name: &str, allow_compressed: bool) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { name: name.into(), cause };
        let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
        let file = if path == "-" { stdin() } else { File::open(path) }.map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(Error::Folder(name.into()));
        }
        if metadata.len() > limits::ARTIFACT_BYTES {
            return Err(Error::TooLarge(name.into()));
        }
        let mut start = Vec::new();
        (&file).take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;
        let compressed = COMPRESSED.iter().any(|magic| start.starts_with(magic));
        if compressed && !allow_compressed {
            return Err(Error::Compressed(name.into()));
        }
        Ok(Self { file, start, size: metadata.is_file().then_some(metadata.len()), compressed })
    }

    pub(crate) fn is_text(&self) -> bool {
        !self.compressed && !self.start.contains(&0)
    }

    /// Starts reading. `progress` is told how much of the file has been taken.
    pub(crate) fn redacted<P: FnMut(u64)>(self, screen: &Screen, progress: P) -> Redacted<P> {
        let ((sender, pieces), redactor) = (mpsc::channel(PIECES_AHEAD), screen.redactor());
        // A log that is still growing is taken as it was. Files in /proc claim to be empty.
        let size = self.size.filter(|size| *size > 0).unwrap_or(u64::MAX);
        let file = Cursor::new(self.start).chain(self.file).take(size);
        std::thread::spawn(move || {
            if let Err(error) = pump(file, redactor, &sender) {
                _ = sender.blocking_send(Err(error));
            }
        });
        Redacted { pieces, current: Cursor::default(), progress, tally: None }
    }
}

fn pump(
    mut file: impl Read,
    mut redactor: Redactor,
    sender: &mpsc::Sender<io::Result<Piece>>,
) -> io::Result<()> {
    let send = |piece| sender.blocking_send(Ok(piece)).map_err(|_| io::ErrorKind::BrokenPipe);
    let (mut raw, mut read) = (Vec::with_capacity(PIECE_BYTES), 0);
    while file.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut raw)? > 0 {
        let mut clean = Vec::new();
        read += raw.len() as u64;
        redactor.push(raw.drain(..).as_slice(), &mut clean);
        send(Piece { clean, read, tally: None })?;
    }
    let tally = Some(redactor.finish(&mut raw));
    Ok(send(Piece { clean: raw, read, tally })?)
}

impl<P: FnMut(u64) + Unpin> AsyncRead for Redacted<P> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.current.position() == self.current.get_ref().len() as u64 && self.tally.is_none()
        {
            let piece = ready!(self.pieces.poll_recv(context));
            let Piece { clean, read, tally } = piece.ok_or(io::ErrorKind::UnexpectedEof)??;
            (self.current, self.tally) = (Cursor::new(clean), tally);
            (self.progress)(read);
        }
        Pin::new(&mut self.current).poll_read(context, buffer)
    }
}

/// How gzip, zip, zstd, xz, bzip2, 7z and lz4 files begin.
const COMPRESSED: [&[u8]; 7] = [
    b"\x1f\x8b\x08",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"BZh91AY",
    b"7z\xbc\xaf",
    b"\x04\x22\x4d\x18",
];

/// Enough to tell what sort of file it is.
const START_BYTES: u64 = 512;

/// Large enough that handing a piece over costs nothing beside searching it.
const PIECE_BYTES: usize = 256 << 10;

/// Keeps the search ahead of the upload, in a megabyte.
const PIECES_AHEAD: usize = 4;
