//! Drives a [`Machine`] from a bus, and carries out what it asks for.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use hivebus_protocol::frame::{Request, Terms};
use hivebus_protocol::{Code, Entry, Envelope, Payload};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::actions::action_prefix;
use super::reader::Reader;
use super::{Intent, Machine, Outcome, Participant, State};
use crate::client::replied;
use crate::{Client, Error, now, wait_until};

/// How soon after a change the snapshot is saved. It bounds the replay after a crash.
const SAVE_AFTER: Duration = Duration::from_secs(1);

/// The pause before repeating an action that the bus could not take just now.
const RETRY_AFTER: Duration = Duration::from_secs(1);

struct Runner<'a, S> {
    participant: &'a Participant<S>,
    client: &'a Client,
    reader: Reader<S>,
    /// The id of the last action of earlier runs. Actions up to it are replay.
    acted: String,
    /// The head when this run began. An intent up to it may have been carried out.
    inherited: u64,
    /// The keys of the intents, and the ids of the ticks, that this run has taken up.
    started: HashSet<String>,
    effects: JoinSet<Outcome>,
    save_at: Option<Instant>,
}

impl<S: State> Participant<S> {
    /// Runs under the client's name until the bus refuses it, for example for lack of a grant.
    ///
    /// It starts from the beginning of the log, or from where an earlier run stopped. Dropping
    /// the future at any point is as safe as a crash.
    pub async fn run(&self, client: &Client) -> Result<Infallible, Error> {
        loop {
            let mut runner = Runner::start(self, client).await?;
            // After a restore the log is another one, and the state must be built again.
            while runner.reader.is_current() {
                runner.turn().await?;
            }
        }
    }
}

impl<'a, S: State> Runner<'a, S> {
    async fn start(participant: &'a Participant<S>, client: &'a Client) -> Result<Self, Error> {
        let file = client.0.snapshot.clone();
        let (reader, inherited) = Reader::start(participant, client, file, None).await?;
        let last = client.call(Request::LastId { prefix: action_prefix(client.name()) }).await?;
        Ok(Self {
            participant,
            client,
            reader,
            acted: replied!(Id, last)?.unwrap_or_default(),
            inherited,
            started: HashSet::new(),
            effects: JoinSet::new(),
            save_at: None,
        })
    }

    async fn turn(&mut self) -> Result<(), Error> {
        let replaying = self.reader.events.cursor() < self.inherited;
        if !replaying {
            self.start_effects();
        }
        let tick = self.reader.machine.timer.map(|tick| (tick.id(), tick));
        let tick = tick.filter(|(id, _)| !replaying && !self.started.contains(id));
        let due = tick.as_ref().map(|(_, tick)| tick.due);

        tokio::select! {
            page = self.reader.events.page(!replaying) => {
                for entry in page?.entries {
                    self.step(&entry).await?;
                }
                self.save_at.get_or_insert(Instant::now() + SAVE_AFTER);
            }
            () = wait_until(due.unwrap_or_default(), now), if tick.is_some() => {
                if let Some((id, tick)) = tick {
                    self.note_to_self(&id, &tick).await?;
                    self.started.insert(id);
                }
            }
            Some(done) = self.effects.join_next() => {
                let outcome = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                self.note_to_self(&format!("done-{}", outcome.key), &outcome).await?;
            }
            () = sleep_until(self.save_at.unwrap_or_else(Instant::now)), if self.save_at.is_some() => {
                self.save_at = None;
                self.reader.save();
            }
        }
        Ok(())
    }

    async fn step(&mut self, entry: &Entry) -> Result<(), Error> {
        self.reader.check(entry).await?;
        for action in self.reader.step(self.participant, entry) {
            if action.message_id > self.acted {
                self.act(action).await?;
            }
        }
        Ok(())
    }

    fn start_effects(&mut self) {
        let Machine { intents, timer, .. } = &self.reader.machine;
        let tick = timer.map(|tick| tick.id());
        self.started.retain(|id| intents.contains_key(id) || Some(id) == tick.as_ref());
        for (key, (seq, intended)) in
            intents.iter().filter(|(key, _)| self.started.insert((*key).clone()))
        {
            let (key, recovered) = (key.clone(), *seq <= self.inherited);
            let intent = Intent { effect: intended.effect.clone(), key: key.clone(), recovered };
            let performing =
                self.participant.effects.get(intended.kind.as_str()).map(|effect| effect(intent));
            let unknown = format!("this participant cannot perform {}", intended.kind);
            self.effects.spawn(async move {
                let error = match performing {
                    Some(performing) => performing.await.err(),
                    None => Some(unknown),
                };
                Outcome { key, error }
            });
        }
    }

    async fn note_to_self(&self, id: &str, payload: &impl Payload) -> Result<(), Error> {
        self.act(self.client.envelope(payload).to([self.client.name()]).with_id(id)).await
    }

    async fn act(&self, action: Envelope) -> Result<(), Error> {
        let terms = Terms { queue: true, epoch: Some(self.reader.bus().epoch), ..Terms::default() };
        loop {
            let Err(error) = self.client.deliver(action.clone(), terms.clone()).await else {
                return Ok(());
            };
            let pause = match (&error, error.code()) {
                (Error::Refused(refusal), Some(Code::RateLimited)) => refusal.retry_after(),
                (Error::Unreachable(_), _)
                | (_, Some(Code::Busy | Code::Storage | Code::MailboxFull)) => None,
                // No retry can mend these, and stopping would let one odd event wedge the participant.
                (Error::Envelope(_) | Error::KeyChanged { .. }, _)
                | (
                    _,
                    Some(
                        Code::Invalid
                        | Code::Conflict
                        | Code::UnknownName
                        | Code::Finished
                        | Code::Fenced,
                    ),
                ) => {
                    tracing::warn!("dropped the action {}: {error}", action.message_id);
                    return Ok(());
                }
                _ => return Err(error),
            };
            sleep(pause.unwrap_or(RETRY_AFTER)).await;
        }
    }
}
