//! Starts one part, and starts it again whenever it dies.

use std::sync::Arc;
use std::time::Duration;

use hivebus_client::Client;
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::role::Part;
use hivebus_process::{Job, Pipe};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::News;

/// The pause after a first death. It doubles with each early death that follows.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Long enough to cost nothing, and short enough that a mended cause is soon noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A process that lives this long was not failing at its start.
const SETTLED: Duration = Duration::from_secs(10);

/// Early deaths in a row that are worth a person's attention.
const DEATHS_TO_ALERT: u32 = 5;

pub(super) struct Keeper {
    pub(super) part: Part,
    pub(super) client: Client,
    pub(super) command: Arc<dyn Fn(&Part) -> Command + Send + Sync>,
    pub(super) news: mpsc::UnboundedSender<News>,
}

#[derive(Deserialize)]
struct Ready {
    pid: u32,
}

pub(super) fn alert_key(part: &Part) -> String {
    format!("dying:{}", part.name())
}

/// Counts a death among the `deaths` in a row, and returns the pause before the next start.
fn note_death(deaths: &mut u32, lived: Duration) -> Duration {
    *deaths = if lived < SETTLED { *deaths + 1 } else { 1 };
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(*deaths - 1)).min(LONGEST_PAUSE)
}

impl Keeper {
    /// Runs until the sender of `wanted` is dropped. `alerted` says that its alert stands.
    pub(super) async fn run(self, mut wanted: watch::Receiver<()>, mut alerted: bool) {
        let (name, key, mut deaths) = (self.part.name(), alert_key(&self.part), 0);
        loop {
            let began = Instant::now();
            let cause = {
                let mut living = std::pin::pin!(self.live(wanted.clone()));
                loop {
                    tokio::select! {
                        cause = &mut living => break cause,
                        () = sleep(SETTLED), if alerted => {
                            self.publish(Clear { key: key.clone() });
                            alerted = false;
                        }
                    }
                }
            };
            if wanted.has_changed().is_err() {
                return;
            }
            let pause = note_death(&mut deaths, began.elapsed());
            if deaths == DEATHS_TO_ALERT {
                let alert = Alert::new(&key, format!("{name} keeps dying: {cause}"));
                self.publish(alert.fixed_by(format!("hivebus run {name}")));
                alerted = true;
            }
            _ = self.news.send(News::Died { participant: name.clone(), cause });
            tokio::select! {
                () = sleep(pause) => {}
                _ = wanted.changed() => return,
            }
        }
    }

    /// Runs the process once, and says how it ended.
    async fn live(&self, mut wanted: watch::Receiver<()>) -> String {
        let job = match Job::start((self.command)(&self.part)) {
            Ok(job) => job,
            Err(error) => return error.to_string(),
        };
        let (mut partial, mut last_words) = ([Vec::new(), Vec::new()], String::new());
        let hear = |pipe: Pipe, bytes: &[u8]| {
            let partial = &mut partial[pipe as usize];
            partial.extend_from_slice(bytes);
            let whole = partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in String::from_utf8_lossy(partial.drain(..whole).as_slice()).lines() {
                let participant = self.part.name();
                _ = self.news.send(match (pipe, serde_json::from_str(line)) {
                    (Pipe::Stdout, Ok(Ready { pid })) => News::Started { participant, pid },
                    _ => {
                        last_words = format!(", after saying: {line}");
                        News::Said { participant, line: line.into() }
                    }
                });
            }
        };
        match job.finish(async { _ = wanted.changed().await }, hear).await {
            Ok(status) => format!("{status}{last_words}"),
            Err(error) => error.to_string(),
        }
    }

    /// A bus that is away must not hold up a restart.
    fn publish(&self, payload: impl hivebus_protocol::Payload) {
        let (client, envelope) = (self.client.clone(), self.client.envelope(&payload));
        tokio::spawn(async move { client.send(envelope).await });
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::seeds;

    use super::*;

    #[test]
    fn any_run_of_early_deaths_doubles_the_pause_and_a_long_life_resets_it() {
        seeds(200, |dice| {
            let (mut deaths, mut in_a_row, mut due, odds) = (0, 0, FIRST_PAUSE, dice.u8(2..100));
            for _ in 0..100 {
                let lived = if dice.u8(..odds) == 0 {
                    (in_a_row, due) = (0, FIRST_PAUSE);
                    SETTLED * dice.u32(1..3)
                } else {
                    SETTLED * dice.u32(..100) / 100
                };
                in_a_row += 1;
                assert_eq!((note_death(&mut deaths, lived), deaths), (due, in_a_row));
                due = LONGEST_PAUSE.min(2 * due);
            }
        });
    }
}
