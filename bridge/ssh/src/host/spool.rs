//! A command's output, on disk until the bus has it.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use hivebus_contracts::task::{Bytes, Output, Stream, Tally, Written};
use tokio::sync::Notify;

use super::folder::Folder;
use super::reporter::Reporter;
use crate::{Error, blocking};

/// What is kept of each stream. It all goes into the bus's log, which a runaway must not fill.
const STREAM_BYTES: u64 = 64 << 20;

/// What a cancelled command's streams may still send, so that a flood ends when it is told to.
const PARTING_BYTES: u64 = 1 << 20;

/// Bytes in one report. Even if every one needs escaping, they fit in an envelope.
const REPORT_BYTES: u64 = 160 << 10;

pub(super) struct Spool {
    streams: [Spooled; 2],
    closed: Cell<bool>,
    changed: Notify,
}

struct Spooled {
    path: PathBuf,
    file: File,
    size: Cell<u64>,
    /// Bytes that the bus has, or that are on their way.
    sent: Cell<u64>,
    /// Bytes that were past the limit, or that the disk would not take.
    dropped: Cell<u64>,
}

impl Spool {
    pub(super) fn open(folder: &Folder) -> Result<Self, Error> {
        let open = |name| {
            let path = folder.file(name);
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let file = file.map_err(Error::at(&path))?;
            let size = file.metadata().map_err(Error::at(&path))?.len().into();
            Ok::<_, Error>(Spooled { path, file, size, sent: Cell::new(0), dropped: Cell::new(0) })
        };
        Ok(Self {
            streams: [open("stdout")?, open("stderr")?],
            closed: false.into(),
            changed: Notify::new(),
        })
    }

    /// Once anything is dropped, so is the rest, so that what is kept has no hole.
    pub(super) fn append(&self, stream: Stream, bytes: &[u8]) {
        let Spooled { file, size, dropped, .. } = &self.streams[stream as usize];
        let count = bytes.len() as u64;
        let fits = dropped.get() == 0 && size.get() + count <= STREAM_BYTES;
        let counter =
            if fits && file.write_all_at(bytes, size.get()).is_ok() { size } else { dropped };
        counter.set(counter.get() + count);
        self.changed.notify_one();
    }

    /// Drops all but the start of what has not been reported yet.
    pub(super) fn cut_short(&self) -> Result<(), Error> {
        for Spooled { path, file, size, sent, dropped } in &self.streams {
            let kept = size.get().min(sent.get() + PARTING_BYTES);
            file.set_len(kept).map_err(Error::at(path))?;
            dropped.set(dropped.get() + size.replace(kept) - kept);
        }
        Ok(())
    }

    /// Says that nothing more will be appended.
    pub(super) fn close(&self) {
        self.closed.set(true);
        self.changed.notify_one();
    }

    pub(super) fn dropped_bytes(&self) -> u64 {
        self.streams.iter().map(|stream| stream.dropped.get()).sum()
    }

    pub(super) async fn sum_up(&self, stream: Stream) -> Result<Written, Error> {
        let Spooled { path, size, .. } = &self.streams[stream as usize];
        let (reading, size) = (path.clone(), size.get());
        let summed = blocking(move || Tally::of(std::io::Read::take(File::open(reading)?, size)));
        summed.await.map_err(Error::at(path))
    }

    /// Reports everything after the `sent` bytes of each stream, until the spool is closed.
    ///
    /// What is written while one report is on its way goes into the next.
    pub(super) async fn report(
        &self,
        reporter: &Reporter<'_>,
        mut sent: [u64; 2],
    ) -> Result<(), Error> {
        loop {
            let before = sent;
            for stream in [Stream::Stdout, Stream::Stderr] {
                let offset = sent[stream as usize];
                let data = self.streams[stream as usize].read(offset)?;
                sent[stream as usize] += data.len() as u64;
                self.streams[stream as usize].sent.set(sent[stream as usize]);
                if !data.is_empty() {
                    let id = format!("output-{}-{offset}", stream as usize);
                    reporter.send(&id, &Output { stream, offset, data: Bytes(data) }).await?;
                }
            }
            match (sent == before, self.closed.get()) {
                (true, true) => return Ok(()),
                (true, false) => self.changed.notified().await,
                (false, _) => {}
            }
        }
    }
}

impl Spooled {
    /// The next report's worth. Text is not cut within a character, so that it stays text.
    fn read(&self, offset: u64) -> Result<Vec<u8>, Error> {
        let mut data = vec![0; self.size.get().saturating_sub(offset).min(REPORT_BYTES) as usize];
        self.file.read_exact_at(&mut data, offset).map_err(Error::at(&self.path))?;
        if let Err(cut) = str::from_utf8(&data)
            && cut.error_len().is_none()
            && cut.valid_up_to() > 0
        {
            data.truncate(cut.valid_up_to());
        }
        Ok(data)
    }
}
