//! Many senders and a few readers, driven in the same way over any broker.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hivebus_client::{Client, Inbox, now};
use hivebus_protocol::Envelope;
use hivebus_protocol::mail::Message;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::bus::{Bus, key};
use crate::timing::PATIENCE;

pub(crate) const SENDERS: usize = 64;

/// Several, so that one reader's signature checks are not what limits every broker.
pub(crate) const READERS: usize = 4;

const ENVELOPE_BYTES: usize = 700;

pub(crate) trait Sender: Send + 'static {
    /// Signs and sends, and waits for the broker's receipt.
    fn send(&self, envelope: Envelope) -> impl Future<Output = Result<()>> + Send;
}

pub(crate) trait Reader: Send + 'static {
    /// Waits for messages, verifies them, has their acknowledgement confirmed, and gives their ids.
    fn take(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send;

    /// How many messages the broker still holds as unacknowledged.
    fn unread(&mut self) -> impl Future<Output = Result<usize>>;
}

/// One connection for each sender and reader.
pub(crate) struct Load<S, R> {
    pub(crate) senders: Vec<S>,
    pub(crate) readers: Vec<R>,
}

pub(crate) fn sender_name(n: usize) -> String {
    format!("sender-{n:02}")
}

pub(crate) fn reader_name(n: usize) -> String {
    format!("reader-{n}")
}

impl Load<Client, (Client, Inbox)> {
    pub(crate) async fn on(bus: &Bus) -> Result<Self> {
        Self::between(bus, bus).await
    }

    /// With the senders on one bus and the readers on another.
    pub(crate) async fn between(near: &Bus, far: &Bus) -> Result<Self> {
        let mut load = Self { senders: Vec::new(), readers: Vec::new() };
        for n in 0..SENDERS {
            load.senders.push(near.connect(&sender_name(n)).await?);
        }
        for n in 0..READERS {
            let client = far.connect(&reader_name(n)).await?;
            load.readers.push((client.clone(), client.inbox()));
        }
        Ok(load)
    }
}

impl<S: Sender, R: Reader> Load<S, R> {
    /// Times `each` messages from every sender, until the last one is acknowledged.
    pub(crate) async fn deliver(&mut self, round: usize, each: usize) -> Result<Duration> {
        let (length, start) = (text_length()?, Instant::now());
        let (mut sending, mut reading) = (JoinSet::new(), JoinSet::new());
        for (n, sender) in self.senders.drain(..).enumerate() {
            sending.spawn(async move {
                let mut random = fastrand::Rng::with_seed((round * SENDERS + n) as u64);
                for _ in 0..each {
                    sender.send(message(n, words(&mut random, length))).await?;
                }
                anyhow::Ok((n, sender))
            });
        }
        for reader in self.readers.drain(..) {
            reading.spawn(read(reader, each * SENDERS / READERS));
        }
        let (mut senders, readers) = tokio::try_join!(all(sending), all(reading))?;
        let time = start.elapsed();

        senders.sort_by_key(|(n, _)| *n);
        self.senders.extend(senders.into_iter().map(|(_, sender)| sender));
        self.readers = readers;
        for reader in &mut self.readers {
            ensure!(reader.unread().await? == 0, "a message is left unacknowledged");
        }
        Ok(time)
    }
}

impl Sender for Client {
    async fn send(&self, envelope: Envelope) -> Result<()> {
        Client::send(self, envelope).await?;
        Ok(())
    }
}

impl Reader for (Client, Inbox) {
    async fn take(&mut self) -> Result<Vec<String>> {
        let letters = self.1.wait().await?;
        self.0.ack(letters.iter().map(|letter| &*letter.entry)).await?;
        letters.into_iter().map(|letter| Ok(letter.proof?.message_id.clone())).collect()
    }

    async fn unread(&mut self) -> Result<usize> {
        Ok(self.0.inbox().read().await?.len())
    }
}

async fn read<R: Reader>(mut reader: R, expected: usize) -> Result<R> {
    let mut seen = HashSet::with_capacity(expected);
    while seen.len() < expected {
        for id in timeout(PATIENCE, reader.take()).await.context("a message never came")?? {
            ensure!(seen.insert(id), "a message came twice");
        }
    }
    Ok(reader)
}

/// Every task's result, or the first error as soon as it happens.
async fn all<T: 'static>(mut tasks: JoinSet<Result<T>>) -> Result<Vec<T>> {
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result??);
    }
    Ok(results)
}

fn message(sender: usize, text: String) -> Envelope {
    let to = reader_name(sender % READERS);
    Envelope::new(&sender_name(sender), &Message { text }, now()).to([to])
}

/// How much text makes an envelope of the wanted size.
fn text_length() -> Result<usize> {
    let empty = message(0, String::new()).sign(&key("any"))?;
    Ok(ENVELOPE_BYTES.saturating_sub(empty.text().text().len()))
}

/// Text in which a few words are common and thousands are not, as a search index would meet it.
fn words(random: &mut fastrand::Rng, length: usize) -> String {
    let mut text = String::new();
    while text.len() < length {
        let bits = random.u32(3..16);
        text += &format!("w{:x} ", random.u32(..1 << bits));
    }
    text.truncate(length);
    text
}
