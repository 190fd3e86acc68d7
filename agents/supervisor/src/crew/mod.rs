//! One process for each part that the policy in force calls for.

mod keep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hivebus_client::{Client, Participant};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::role::Part;
use serde::Serialize;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::keep::Keeper;
use crate::raised::Raised;
use crate::{Error, notify, parts};

/// Keeps the fleet's processes running.
pub struct Crew {
    /// The supervisor's own connection.
    pub client: Client,
    /// The command that runs a part. It prints a line of JSON, with a `pid`, once it is ready.
    pub command: Arc<dyn Fn(&Part) -> Command + Send + Sync>,
    /// Parts that run elsewhere.
    pub except: Vec<Part>,
}

/// What a [`Crew`] has to tell.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum News {
    /// Every part has started, or has failed its first try.
    Up {
        /// The processes that started, by name.
        participants: BTreeMap<String, u32>,
    },
    /// A part started after that.
    Started {
        /// Its name.
        participant: String,
        /// Its process.
        pid: u32,
    },
    /// A part ended unasked, and will be started again.
    Died {
        /// Its name.
        participant: String,
        /// How it ended.
        cause: String,
    },
    /// A part wrote a line to its standard error.
    Said {
        /// Its name.
        participant: String,
        /// The line.
        line: String,
    },
    /// An alert was raised.
    Alert(Alert),
}

#[derive(Default, Serialize, serde::Deserialize)]
struct Seen {
    fleet: Fleet,
    alerts: Raised,
}

impl Crew {
    /// Runs until `stop`, and returns once every process has ended.
    pub async fn run(self, stop: impl Future, mut tell: impl FnMut(News)) -> Result<(), Error> {
        let (mut keepers, mut wanted) = (JoinSet::new(), BTreeMap::new());
        let notifier = notify::participant();
        let ended = tokio::select! {
            _ = stop => Ok(()),
            Err(error) = notifier.run(&self.client) => Err(error.into()),
            ended = self.follow(&mut keepers, &mut wanted, &mut tell) => ended,
        };
        drop(wanted);
        keepers.join_all().await;
        ended
    }

    /// A keeper runs for as long as its sender is in `wanted`.
    async fn follow(
        &self,
        keepers: &mut JoinSet<()>,
        wanted: &mut BTreeMap<Part, watch::Sender<()>>,
        tell: &mut impl FnMut(News),
    ) -> Result<(), Error> {
        let mut view = Fleet::track(Participant::new(), |seen: &mut Seen| &mut seen.fleet)
            .on::<Alert>(|seen, event, _| seen.alerts.raise(event.payload))
            .on::<Clear>(|seen, event, _| seen.alerts.clear(&event.payload.key))
            .view(&self.client, "crew")
            .await?;
        let (news, mut incoming) = mpsc::unbounded_channel();
        let (mut muster, mut told) = (Muster::default(), view.state().alerts.clone());
        loop {
            let Seen { fleet, alerts } = view.state();
            let mut called =
                fleet.policy().map_or_else(Vec::new, |in_force| parts(&in_force.policy));
            called.retain(|part| !self.except.contains(part));
            for (gone, _) in Vec::from_iter(wanted.extract_if(.., |part, _| !called.contains(part)))
            {
                muster.awaited.remove(&gone.name());
                let key = keep::alert_key(&gone);
                if alerts.stands(&key) {
                    // A bus that cannot take it must not stop the fleet. A person can dismiss it.
                    _ = self.client.publish(&Clear { key }).await;
                }
            }
            for part in called {
                wanted.entry(part.clone()).or_insert_with(|| {
                    let (hold, held) = watch::channel(());
                    muster.expect(part.name());
                    let alerted = alerts.stands(&keep::alert_key(&part));
                    let (client, command) = (self.client.clone(), self.command.clone());
                    keepers.spawn(
                        Keeper { part, client, command, news: news.clone() }.run(held, alerted),
                    );
                    hold
                });
            }
            muster.finish().into_iter().for_each(&mut *tell);
            let fresh = alerts.iter().filter(|alert| told.is_news(alert));
            fresh.filter_map(|alert| muster.take(News::Alert(alert.clone()))).for_each(&mut *tell);
            told.clone_from(alerts);
            tokio::select! {
                changed = view.changed() => changed?,
                Some(news) = incoming.recv() => muster.take(news).into_iter().for_each(&mut *tell),
                Some(_) = keepers.join_next() => {}
            }
        }
    }
}

/// Holds the news back until each of the first parts has answered, so that `Up` comes first.
#[derive(Default)]
struct Muster {
    awaited: BTreeSet<String>,
    present: BTreeMap<String, u32>,
    held: Vec<News>,
    over: bool,
}

impl Muster {
    fn expect(&mut self, name: String) {
        self.awaited.extend((!self.over).then_some(name));
    }

    fn take(&mut self, news: News) -> Option<News> {
        match news {
            _ if self.over => return Some(news),
            News::Started { ref participant, pid } => {
                self.present.insert(participant.clone(), pid);
                // A restart is told too, or its death would be the last word.
                if !self.awaited.remove(participant) {
                    self.held.push(news);
                }
            }
            News::Died { ref participant, .. } => {
                self.awaited.remove(participant);
                self.held.push(news);
            }
            _ => self.held.push(news),
        }
        None
    }

    fn finish(&mut self) -> Vec<News> {
        if self.over || !self.awaited.is_empty() {
            return Vec::new();
        }
        self.over = true;
        let up = News::Up { participants: std::mem::take(&mut self.present) };
        [up].into_iter().chain(self.held.drain(..)).collect()
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::seeds;

    use super::*;

    /// The processes that run, for all that a listener knows.
    fn running(all: &[News]) -> BTreeMap<String, u32> {
        let mut running = BTreeMap::new();
        for news in all.iter().cloned() {
            match news {
                News::Up { participants } => running = participants,
                News::Started { participant, pid } => _ = running.insert(participant, pid),
                News::Died { participant, .. } => _ = running.remove(&participant),
                _ => {}
            }
        }
        running
    }

    #[test]
    fn any_muster_tells_up_first_once_all_have_answered_and_then_the_truth() {
        let is_plain = |news: &&News| !matches!(news, News::Up { .. } | News::Started { .. });
        seeds(300, |dice| {
            let names = &["relay", "forge", "governor"][..dice.usize(1..=3)];
            let (mut muster, mut silent) = (Muster::default(), names.to_vec());
            names.iter().for_each(|name| muster.expect(name.to_string()));
            let (mut happened, mut told) = (Vec::new(), Vec::new());
            for pid in 0..20 {
                let name = *dice.choice(names).unwrap();
                let (participant, words) = (name.to_owned(), pid.to_string());
                let news = match dice.u8(..3) {
                    0 => News::Said { participant, line: words },
                    1 if !running(&happened).contains_key(name) => {
                        News::Started { participant, pid }
                    }
                    _ => News::Died { participant, cause: words },
                };
                silent.retain(|other| *other != name || matches!(news, News::Said { .. }));
                happened.push(news.clone());
                told.extend(muster.take(news));
                told.extend(muster.finish());
                assert_eq!(told.is_empty(), !silent.is_empty());
                if silent.is_empty() {
                    assert_eq!(told.iter().rposition(|it| matches!(it, News::Up { .. })), Some(0));
                    assert!(told.iter().filter(is_plain).eq(happened.iter().filter(is_plain)));
                    assert_eq!(running(&told), running(&happened), "{told:?}");
                }
            }
        });
    }
}
