//! A command that runs in a sandbox.

use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::tree;
use crate::egress::{Egress, Traffic};
use crate::job::{GRACE, Output};
use crate::{Error, Limits, Pipe};

/// A running command. All that it started is killed when this is dropped, and when this process dies.
pub struct Confined {
    pub(super) child: Child,
    /// To the forwarder.
    pub(super) control: UnixStream,
    pub(super) meter: Meter,
    pub(super) limits: Limits,
    pub(super) _egress: Egress,
}

/// Signs of life from a [`Confined`] command. Neither count ever falls.
#[derive(Clone, Debug)]
pub struct Meter {
    root: Option<u32>,
    cpu_millis: Arc<AtomicU64>,
    pub(super) traffic: Arc<Traffic>,
}

impl Confined {
    /// A meter that can be read while [`finish`](Self::finish) runs.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Hands the output to `sink` until the command exits. Nothing that it started is left after.
    ///
    /// When `stop` is ready, or a limit is passed, the command gets SIGTERM, and five seconds
    /// later SIGKILL. Death by a signal shows as a status of 128 and its number.
    pub async fn finish(
        mut self,
        stop: impl Future<Output = ()>,
        mut sink: impl FnMut(Pipe, &[u8]),
    ) -> Result<ExitStatus, Error> {
        let (Limits { time, output: limit }, full) = (self.limits, Notify::new());
        let output = Output::of(&mut self.child);
        let ending = async {
            let outcome = tokio::select! {
                status = self.child.wait() => return status.map_err(Error::Io),
                () = stop => Ok(()),
                () = full.notified() => Ok(()),
                () = sleep(time) => Err(Error::TimedOut(time)),
            };
            outcome.and(self.end().await)
        };
        let mut printed = 0_usize;
        let bounded = |pipe, bytes: &[u8]| {
            let kept = &bytes[..bytes.len().min(limit.saturating_sub(printed))];
            printed = printed.saturating_add(bytes.len());
            if !kept.is_empty() {
                sink(pipe, kept);
            }
            if printed > limit {
                full.notify_one();
            }
        };
        let status = output.pass_until(ending, bounded).await?;
        if printed > limit { Err(Error::TooMuchOutput(limit)) } else { Ok(status) }
    }

    /// A write fails only if the forwarder has gone already.
    async fn end(&mut self) -> Result<ExitStatus, Error> {
        _ = self.control.write_u8(Signal::TERM.as_raw() as u8).await;
        if timeout(GRACE, self.child.wait()).await.is_err() {
            _ = self.control.shutdown().await;
        }
        if timeout(GRACE, self.child.wait()).await.is_err() {
            _ = self.child.start_kill();
        }
        self.child.wait().await.map_err(Error::Io)
    }
}

impl Meter {
    pub(super) fn of(child: &Child) -> Self {
        Self { root: child.id(), cpu_millis: Arc::default(), traffic: Arc::default() }
    }

    /// Processor time of the command and all its descendants, ended ones too. Linux only.
    pub fn cpu_millis(&self) -> u64 {
        let now = self.root.map_or(Duration::ZERO, tree::cpu).as_millis() as u64;
        self.cpu_millis.fetch_max(now, Ordering::Relaxed).max(now)
    }

    /// Bytes that have passed the proxy and the gateway, either way.
    pub fn network_bytes(&self) -> u64 {
        self.traffic.bytes.load(Ordering::Relaxed)
    }

    /// Whether it has sent something through them, and waits for the reply on an open connection.
    pub fn awaits_reply(&self) -> bool {
        Arc::strong_count(&self.traffic.waiting) > 1
    }
}
