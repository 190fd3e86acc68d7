//! Answers from one scan and the changes that the kernel has reported since.
//!
//! Nothing runs between questions. Each question empties the event queue, checks the repository's
//! own files with `stat`, and examines only the paths that changed. Whenever that cannot be
//! trusted, it scans in full.

mod links;
mod notifier;
mod stamp;
mod tracker;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gix::bstr::BString;
use rustix::io::Errno;

use crate::Method;
use crate::location::Site;
use crate::native::{Attempt, Survey};
use notifier::Notifier;
use tracker::Tracker;

/// Watches whichever checkout holds a path.
pub(crate) struct Watcher {
    path: PathBuf,
    /// Shared with the background scan, which replaces it whole.
    state: Arc<Mutex<State>>,
    /// When the watcher was made, or a background scan last started.
    last_rescan: Instant,
    rescan: Option<JoinHandle<()>>,
}

enum State {
    Watching(Box<Watch>),
    /// Watching this checkout failed, so questions do not spend time on trying again.
    Unwatchable(Site),
    /// The next question scans and starts to watch.
    Lost,
}

impl Watcher {
    pub(crate) fn start(path: PathBuf) -> Self {
        let state = Arc::new(Mutex::new(State::Lost));
        let watcher = Self { path, state, last_rescan: Instant::now(), rescan: None };
        watcher.with_current(|_| ());
        watcher
    }

    /// Calls `read` with a survey that is up to date; `None` if the checkout cannot be watched.
    pub(crate) fn with_current<T>(&self, read: impl FnOnce(&mut Survey) -> T) -> Option<T> {
        let site = Site::holding(&self.path).ok().flatten();
        let mut state = lock(&self.state);
        let old = std::mem::replace(&mut *state, State::Lost);
        let site = site?;
        let watch = match old {
            State::Watching(mut watch) => match watch.update(&site, Effort::Full) {
                Ok(()) => Ok(watch),
                Err(_) => Watch::start(&site, Some(watch.notifier), Effort::Full),
            },
            State::Unwatchable(same) if same == site => Err("it failed before".into()),
            _ => Watch::start(&site, None, Effort::Full),
        };
        *state = watch.map_or(State::Unwatchable(site), State::Watching);
        match &mut *state {
            State::Watching(watch) => Some(read(&mut watch.tracker.survey)),
            _ => None,
        }
    }

    /// Like [`with_current`](Self::with_current), but `None` rather than do long work.
    pub(crate) fn try_with_current<T>(&self, read: impl FnOnce(&mut Survey) -> T) -> Option<T> {
        let mut state = self.state.try_lock().ok()?;
        let State::Watching(watch) = &mut *state else { return None };
        watch.update(&Site::holding(&self.path).ok()??, Effort::Brief).ok()?;
        Some(read(&mut watch.tracker.survey))
    }

    /// Starts a scan on another thread, unless one is running or started within `age`.
    pub(crate) fn rescan_if_older_than(&mut self, age: Duration) {
        let running = self.rescan.as_ref().is_some_and(|thread| !thread.is_finished());
        if running || self.last_rescan.elapsed() < age {
            return;
        }
        self.last_rescan = Instant::now();
        let (path, state) = (self.path.clone(), Arc::clone(&self.state));
        let thread = thread::Builder::new().name("checkout-rescan".into());
        self.rescan = thread.spawn(move || rescan(&path, &state)).ok();
    }
}

/// Builds a second watch, with its own queue, and swaps it in. That queue holds every change since
/// its scan began, so nothing has to be merged and nothing falls between the two.
fn rescan(path: &Path, state: &Mutex<State>) {
    // On Linux this lowers the calling thread alone.
    let _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
    let Ok(Some(site)) = Site::holding(path) else { return };
    let fresh = Watch::start(&site, None, Effort::Background).and_then(|mut watch| {
        // Spares the next question what has changed during the scan.
        watch.update(&site, Effort::Background)?;
        Ok(watch)
    });
    let mut state = lock(state);
    let old = match (fresh, &mut *state) {
        (Ok(watch), state) => std::mem::replace(state, State::Watching(watch)),
        // With no room for a second set of watches, the next question scans with the first.
        (Err(error), State::Watching(watch)) if is_out_of_room(&*error) => {
            watch.trusted = false;
            return;
        }
        // The checkout changed under the scan, and questions notice that for themselves.
        (Err(_), _) => return,
    };
    // Closing an inotify instance takes milliseconds, which no question should wait for.
    drop(state);
    drop(old);
}

fn is_out_of_room(error: &(dyn std::error::Error + 'static)) -> bool {
    let errno = error.downcast_ref().and_then(Errno::from_io_error);
    matches!(errno, Some(Errno::NOSPC | Errno::MFILE | Errno::NFILE))
}

/// A panic while the lock was held left the state in doubt, so it is given up.
fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(|poisoned| {
        state.clear_poison();
        let mut guard = poisoned.into_inner();
        *guard = State::Lost;
        guard
    })
}

/// A survey, and the queue of everything that has happened since.
struct Watch {
    notifier: Notifier,
    tracker: Tracker,
    trusted: bool,
}

impl Watch {
    /// Scans in full. Reusing the `old` notifier keeps its instance and most of its watches.
    fn start(site: &Site, old: Option<Notifier>, effort: Effort) -> Attempt<Box<Self>> {
        let mut notifier = old.map_or_else(Notifier::new, Ok)?;
        notifier.restart(site.location()?.root);
        let tracker = Tracker::start(site.clone(), BString::default(), &mut notifier, effort)?;
        notifier.sweep();
        Ok(Box::new(Self { notifier, tracker, trusted: true }))
    }

    fn update(&mut self, site: &Site, effort: Effort) -> Attempt {
        if !self.trusted {
            return Err("changes may have been missed".into());
        }
        let updated = self
            .notifier
            .drain(effort, |path| self.tracker.note(path))
            .and_then(|()| self.tracker.update(site, &mut self.notifier, effort));
        self.notifier.sweep();
        self.tracker.survey.method = Method::Watched;
        self.trusted = updated.as_ref().err().is_none_or(|error| error.is::<TooLong>());
        updated
    }
}

/// How much work a question may do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    /// No more than suits an async thread.
    Brief,
    /// Whatever it takes, on every core.
    Full,
    /// Whatever it takes, on one core.
    Background,
}

/// The answer needs more than [`Effort::Brief`]. The work is kept for the next question.
#[derive(Debug, thiserror::Error)]
#[error("the answer needs more work than was allowed")]
struct TooLong;

/// The nice value of a background scan, so that it yields to questions.
const LOWEST_PRIORITY: i32 = 19;
