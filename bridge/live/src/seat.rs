//! Names that stay with a checkout: `claude/app`, then `claude/app-2`.
//!
//! Each name has a file that says which checkout it is for and who had it last. A running agent
//! holds a lock on that file, so a crash frees the name at once.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hivebus_client::{Home, files};
use hivebus_protocol::Digest;
use serde::{Deserialize, Serialize};

use crate::process::Process;

/// How long a CLI's old server may take to exit after the CLI has started the new one.
const HANDOVER: Duration = Duration::from_secs(1);

/// The characters of a label that go into a name, which keeps even wide ones within its limit.
const LABEL_CHARS: usize = 30;

/// A name that is ours until this is dropped.
#[derive(Debug)]
pub(crate) struct Seat {
    pub(crate) name: String,
    file: File,
    record: Record,
}

/// Who wants a name.
pub(crate) struct Applicant {
    pub(crate) home: Home,
    pub(crate) cli: &'static str,
    pub(crate) root: PathBuf,
    pub(crate) host: Process,
    /// Whether `host` runs several agents, so that it says nothing of which one this is.
    pub(crate) shared: bool,
    pub(crate) session: String,
    /// Names that the bus has refused.
    pub(crate) refused: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Record {
    checkout: String,
    host: Process,
    session: String,
}

/// `text` with whatever a name may not hold replaced.
pub fn as_name(text: &str) -> String {
    let kept = |c: char| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' };
    text.chars().take(LABEL_CHARS).map(kept).collect()
}

impl Applicant {
    /// Takes the name that this conversation or process had, or else the checkout's first free one.
    pub(crate) fn take_seat(&self) -> io::Result<Seat> {
        let _turn = files::lock(&self.file(""))?;
        let ours = Record {
            checkout: Digest::of(self.root.as_os_str().as_bytes()).to_string(),
            host: self.host.clone(),
            session: self.session.clone(),
        };
        let (mut known, mut names) = (Vec::new(), self.names());
        let unused = loop {
            let name = names.next().ok_or(io::ErrorKind::QuotaExceeded)?;
            let Some(text) = files::read(&self.file(&name))? else { break name };
            // A file that a crash left unreadable may have been another checkout's.
            let record: Record = serde_json::from_str(&text).unwrap_or_default();
            if record.checkout == ours.checkout {
                known.extend(self.claim_to(&record).map(|claim| (claim, name)));
            }
        };
        known.sort_by_key(|(claim, _)| *claim);
        for (claim, name) in known.into_iter().chain([(Claim::Vacant, unused)]) {
            let mut open = File::options();
            open.write(true).create(true).truncate(false).mode(0o600);
            let file = open.open(self.file(&name))?;
            if lock(&file, if claim == Claim::Process { HANDOVER } else { Duration::ZERO })? {
                let seat = Seat { name, file, record: ours };
                return seat.save().map(|()| seat);
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    /// A CLI that is restarting its server keeps its name from others meanwhile.
    fn claim_to(&self, record: &Record) -> Option<Claim> {
        match record.host == self.host {
            true if !self.shared => Some(Claim::Process),
            _ if !self.session.is_empty() && record.session == self.session => Some(Claim::Session),
            same => (same || self.shared || !record.host.is_alive()).then_some(Claim::Vacant),
        }
    }

    fn names(&self) -> impl Iterator<Item = String> {
        let folder = self.root.file_name().map(|folder| as_name(&folder.to_string_lossy()));
        let first = format!("{}/{}", self.cli, folder.as_deref().unwrap_or("root"));
        let names = (1..u32::MAX).map(move |n| match n {
            1 => first.clone(),
            n => format!("{first}-{n}"),
        });
        names.filter(|name| !self.refused.contains(name))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.home.path().join("names").join(format!("{:.32}", Digest::of(name.as_bytes())))
    }
}

/// Why a name may be taken, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Process,
    Session,
    Vacant,
}

impl Seat {
    /// Notes the conversation that has the name now, so that resuming it finds the name again.
    pub(crate) fn note_session(&mut self, session: &str) {
        self.record.session = session.into();
        if let Err(error) = self.save() {
            tracing::warn!("cannot note who has the name {}: {error}", self.name);
        }
    }

    /// Writes in place, since the lock is on this inode, and pads so that no old text is left.
    fn save(&self) -> io::Result<()> {
        let (text, width) = (serde_json::to_string(&self.record)?, self.file.metadata()?.len());
        let mut text = text.into_bytes();
        text.resize(text.len().max(width as usize), b' ');
        self.file.write_all_at(&text, 0)
    }
}

fn lock(file: &File, patience: Duration) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(patience / 50),
        }
    }
}
