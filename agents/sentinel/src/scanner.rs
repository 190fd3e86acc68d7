//! Reads a change's files on every core, and puts the rules to them.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use hivebus_contracts::policy::Sentinel;
use hivebus_screen::Screen;

use crate::facts::File;
use crate::git::{Error, Range};
use crate::paths::Patterns;
use crate::rules::{self, Findings};
use crate::{Report, tier};

/// Each reader holds one file's syntax trees, so this bounds memory on a large machine.
const MAX_THREADS: usize = 8;

/// Readers recurse over syntax trees, whose depth is bounded to fit in this.
const STACK_BYTES: usize = 64 << 20;

/// Files that are still unread after this long are reported as such.
const MAX_TIME: Duration = Duration::from_secs(120);

/// What to scan for, and whose change it is.
#[derive(Clone, Debug, Default)]
pub struct Scanner {
    /// The operator's settings.
    pub settings: Sentinel,
    /// The author's logins and addresses. Commits supply them if there are none.
    pub authors: Vec<String>,
    /// Whether the commits' authors count as well as those given.
    pub with_commit_authors: bool,
    /// Patterns of the paths to list in [`Report::reserved`].
    pub reserved: Vec<String>,
}

/// A file that differs. A rename is one that goes and one that comes.
#[derive(Clone, Debug, Default)]
pub struct Changed {
    /// Its path from the root, with `/` between folders.
    pub path: String,
    /// Its bytes, unless it is new.
    pub before: Option<Vec<u8>>,
    /// Its bytes, unless it is deleted.
    pub after: Option<Vec<u8>>,
}

impl Scanner {
    /// Judges a change that is given as files.
    pub fn files(&self, changed: &[Changed]) -> Report {
        let read = |(): &mut (), Changed { path, before, after }: &Changed| {
            File::read(path, before.clone().map(Ok), after.clone().map(Ok), &self.authors)
        };
        match each(changed, || (), read) {
            Ok(files) => self.judge(&files, Findings::default(), Vec::new()),
            Err(error) => Report::failed(error),
        }
    }

    /// Judges what `head` adds to its merge base with `base`, in the repository that holds `dir`.
    ///
    /// It writes nothing, and runs nothing that the repository's settings name.
    pub fn commits(&self, dir: &Path, base: &str, head: &str) -> Result<Report, Error> {
        let range = Range::open(dir, base, head)?;
        let history = range.history()?;
        let mut authors = self.authors.clone();
        if authors.is_empty() || self.with_commit_authors {
            authors.extend(history.authors.iter().cloned());
        }
        let entries = range.entries()?;
        let files = each(
            &entries,
            || range.reader(),
            |reader, entry| {
                let (before, after) = (reader.content(entry.before), reader.content(entry.after));
                File::read(&entry.path, before, after, &authors)
            },
        )?;
        let (findings, unscanned) = rules::secret::in_history(&range, &history, &entries, &files)?;
        Ok(Report {
            base: Some(range.base.to_string()),
            head: Some(range.head.to_string()),
            signed_off: history.signed_off,
            ..self.judge(&files, findings, unscanned)
        })
    }

    fn judge(&self, files: &[File], mut findings: Findings, mut unscanned: Vec<String>) -> Report {
        rules::judge(files, &self.settings, &mut findings);
        let tier = tier::of(files, &findings);
        // Commits can name any author, so only a name that was given can be exempt.
        let is_exempt = |author: &String| {
            self.settings.exempt.iter().any(|exempt| exempt.eq_ignore_ascii_case(author))
        };
        let findings = match self.authors.first().is_some_and(is_exempt) {
            true => Vec::new(),
            false => findings.without(&self.settings.disable),
        };
        let unread = |file: &File| Some(format!("{}: {}", file.path, file.unscanned()?));
        unscanned.extend(files.iter().filter_map(unread));
        let reserved = Patterns::new(self.reserved.iter().map(String::as_str));
        let reserved = files.iter().map(|file| &file.path).filter(|path| reserved.matches(path));
        let redacted = |text: &String| Screen::default().redact(text);
        Report {
            findings,
            unscanned: unscanned.iter().map(redacted).collect(),
            files: files.len(),
            tier,
            reserved: reserved.map(redacted).collect(),
            ..Report::default()
        }
    }
}

/// The result of `work` for each item, in order. Each thread has a state of its own.
pub(crate) fn each<T: Sync, S, R: Send>(
    items: &[T],
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Result<Vec<R>, Error> {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let worker = || {
        let (mut state, mut done) = (state(), Vec::new());
        while started.elapsed() < MAX_TIME {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            done.push((index, work(&mut state, item)));
        }
        done
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut done: Vec<_> = thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        let threads: Vec<_> = (0..threads.min(items.len())).flat_map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    });
    if done.len() < items.len() {
        return Err(Error::Unfinished { read: done.len(), of: items.len() });
    }
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
