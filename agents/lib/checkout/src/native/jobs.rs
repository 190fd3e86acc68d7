//! Works through jobs that give rise to more jobs, on several threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::Attempt;

/// Calls `work` for each job, and for each that it adds, until none is left. A thread stops at its
/// first failure.
///
/// The caller's thread is one of the `threads`. Each has a result of its own to add to.
pub(super) fn drain<J: Send, R: Default + Send>(
    jobs: Vec<J>,
    threads: usize,
    work: impl Fn(J, &mut Vec<J>, &mut R) -> Attempt + Sync,
) -> Attempt<Vec<R>> {
    let queue = Queue { state: Mutex::new(State { jobs, busy: 0, idle: 0 }), wake: Condvar::new() };
    let worker = || {
        let mut result = R::default();
        while let Some((job, mut turn)) = queue.take() {
            work(job, &mut turn.added, &mut result)?;
        }
        Ok(result)
    };
    thread::scope(|scope| {
        // A helper that cannot be started only makes this slower.
        let start = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads).filter_map(start).collect();
        let own = worker();
        let join = |helper: thread::ScopedJoinHandle<'_, _>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        helpers.into_iter().map(join).chain([own]).collect()
    })
}

struct Queue<J> {
    state: Mutex<State<J>>,
    wake: Condvar,
}

struct State<J> {
    jobs: Vec<J>,
    busy: usize,
    idle: usize,
}

impl<J> Queue<J> {
    /// Waits while the queue is empty but a busy thread may still add to it.
    fn take(&self) -> Option<(J, Turn<'_, J>)> {
        let mut state = self.lock();
        while state.jobs.is_empty() && state.busy > 0 {
            state.idle += 1;
            state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
        }
        let job = state.jobs.pop()?;
        state.busy += 1;
        Some((job, Turn { queue: self, added: Vec::new() }))
    }

    fn lock(&self) -> MutexGuard<'_, State<J>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a job on drop, so that neither an error nor a panic leaves the other threads waiting.
struct Turn<'a, J> {
    queue: &'a Queue<J>,
    added: Vec<J>,
}

impl<J> Drop for Turn<'_, J> {
    fn drop(&mut self) {
        let mut state = self.queue.lock();
        state.jobs.append(&mut self.added);
        state.busy -= 1;
        if state.idle > 0 {
            self.queue.wake.notify_all();
        }
    }
}
