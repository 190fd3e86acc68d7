//! Taking samples from two sides in turn, and the runtimes that clients run on.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

/// How long any one step may take before the run counts as broken.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// Our samples, then the peer's.
pub(crate) type Pair = [Samples; 2];

/// Times in seconds.
#[derive(Default)]
pub(crate) struct Samples(Vec<f64>);

/// A task on a thread and runtime of its own, until it is stopped or dropped.
pub(crate) struct Background {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

/// Takes `count` samples from each side in strict alternation, after a tenth as many to warm up.
///
/// Every sample then follows one of the other side. Mixing the order would mix warm caches with
/// cold ones, and leave the median to fall between the two.
pub(crate) fn alternate(
    count: usize,
    ours: impl FnMut(usize) -> Result<Duration>,
    peer: impl FnMut(usize) -> Result<Duration>,
) -> Result<Pair> {
    rounds(count, 1, ours, peer)
}

/// As [`alternate`], but each side takes `length` samples in a row. Each is told its number.
pub(crate) fn rounds(
    count: usize,
    length: usize,
    mut ours: impl FnMut(usize) -> Result<Duration>,
    mut peer: impl FnMut(usize) -> Result<Duration>,
) -> Result<Pair> {
    let warm_up = count.div_ceil(10);
    let mut pair = Pair::default();
    let mut sides: [(_, &mut dyn FnMut(_) -> _); 2] = [("ours", &mut ours), ("peer", &mut peer)];
    for round in 0..warm_up + count {
        for ((name, side), samples) in sides.iter_mut().zip(&mut pair) {
            for n in round * length..(round + 1) * length {
                let time = side(n).with_context(|| format!("{name}, sample {n}"))?;
                if round >= warm_up {
                    samples.push(time);
                }
            }
        }
    }
    Ok(pair)
}

/// A runtime on the calling thread.
pub(crate) fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

impl Samples {
    pub(crate) fn push(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64());
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl Background {
    /// Runs `prepare` on the new thread, waits for it, and leaves `serve` running with its result.
    pub(crate) fn start<T>(
        prepare: impl AsyncFnOnce() -> Result<T> + Send + 'static,
        serve: impl AsyncFnOnce(T) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let ((stop, stopped), (ready, readied)) = (oneshot::channel(), oneshot::channel());
        let thread = thread::spawn(move || {
            runtime()?.block_on(async {
                let prepared = prepare().await?;
                _ = ready.send(());
                tokio::select! { ended = serve(prepared) => ended, _ = stopped => Ok(()) }
            })
        });
        let started = Self { stop, thread };
        match readied.blocking_recv() {
            Ok(()) => Ok(started),
            Err(closed) => started.stop().and(Err(closed.into())),
        }
    }

    /// Ends the task, and reports if it had failed.
    pub(crate) fn stop(self) -> Result<()> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("a background task panicked"))?
    }
}
