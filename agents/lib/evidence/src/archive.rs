//! Gathers a bundle from the log, stores it, and finds it again.

use std::sync::Arc;

use hivebus_client::{Client, Follower};
use hivebus_contracts::change::Landed;
use hivebus_contracts::forge::Intent;
use hivebus_protocol::control::BusId;
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::work::{Artifact, Close, Open};
use hivebus_protocol::{Checkpoint, Entry, Filter, Payload, Registry};
use hivebus_rules::evidence::{self, ARTIFACT, BACKGROUND};
use hivebus_rules::merge::Stated;

use crate::{Checked, Error, Verdict};

type Entries = Vec<Arc<Entry>>;

/// Makes bundles. Keep one: it remembers the grants, policies and pauses that they share.
#[derive(Debug)]
pub struct Archive {
    client: Client,
    bus: BusId,
    follower: Follower,
    background: Entries,
}

impl Archive {
    /// One that has read nothing yet.
    pub fn new(client: &Client) -> Self {
        let follower = client.follow(Filter::types(BACKGROUND), 0);
        Self { client: client.clone(), bus: client.bus(), follower, background: Vec::new() }
    }

    /// Stores the evidence for a valid intent on the bus, checks it as anyone would, and returns it.
    ///
    /// Called again after a crash, it returns what was stored the first time. The same key must
    /// sign the intent, this, and what landed.
    pub async fn seal(
        &mut self,
        registry: &Registry,
        intent: &Stated<Intent>,
    ) -> Result<String, Error> {
        let (client, id) = (self.client.clone(), &intent.subject.change);
        let checkpoint = client.checkpoint().await?;
        let thread = read(&client, id, &[]).await?;
        let own = |entry: &&Arc<Entry>| {
            entry.seq > intent.seq && entry.origin.key() == Some(client.key())
        };
        let bundle = match thread.iter().filter(own).find(|entry| is_seal(entry)) {
            Some(seal) => download(&client, seal).await?,
            None => {
                let body = self.compose(registry, &thread, intent, checkpoint).await?;
                let seal =
                    client.sign(client.upload(ARTIFACT, body.as_bytes()).await?.in_thread(id))?;
                client.submit(&seal).await?;
                evidence::sealed(&body, seal.text().text())
            }
        };
        evidence::verify(&bundle, registry.key_of(OPERATOR).as_slice())?;
        Ok(bundle)
    }

    /// Fails a proven bundle if the log holds more, or other, entries than it was given.
    pub async fn compare(
        &mut self,
        registry: &Registry,
        checked: &mut Checked,
    ) -> Result<(), Error> {
        if let Verdict::Proven(proof) = &checked.verdict {
            let thread = read(&self.client, &proof.intent.subject.change, &[]).await?;
            let logged =
                self.compose(registry, &thread, &proof.intent, proof.checkpoint.clone()).await?;
            checked.compare(&logged);
        }
        Ok(())
    }

    /// Reads ahead, so that the next bundle is quick to make.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        if self.bus != self.client.bus() {
            *self = Self::new(&self.client);
        }
        drain(&mut self.follower, &mut self.background).await
    }

    async fn compose(
        &mut self,
        registry: &Registry,
        thread: &Entries,
        intent: &Stated<Intent>,
        checkpoint: Checkpoint,
    ) -> Result<String, Error> {
        self.catch_up().await?;
        let mut admissions = Vec::new();
        for guest in evidence::guests(thread.iter().map(|entry| &**entry), registry) {
            admissions.extend(admission(&self.client, guest).await?);
        }
        let log = self.background.iter().chain(thread).chain(&admissions).map(|entry| &**entry);
        Ok(evidence::body(&intent.subject.change, checkpoint, &evidence::select(log, intent.seq)))
    }
}

/// The last bundle that was stored for a change, with what landed if it has. It is not verified.
pub async fn export(client: &Client, change: &str) -> Result<Option<String>, Error> {
    let thread = read(client, change, &[Intent::TYPE, Artifact::TYPE, Landed::TYPE]).await?;
    // Anyone can store an artifact, so only the intent's signer counts.
    let intents = thread.iter().filter(|entry| entry.route.kind == Intent::TYPE);
    let bridges: Vec<_> = intents.map(|entry| &entry.origin).collect();
    let mut theirs = thread.iter().filter(|entry| bridges.contains(&&entry.origin));
    let Some(seal) = theirs.clone().rfind(|entry| is_seal(entry)) else { return Ok(None) };
    let bundle = download(client, seal).await?;
    let landed = theirs.find(|entry| entry.seq > seal.seq && entry.route.kind == Landed::TYPE);
    Ok(Some(match landed.and_then(|entry| entry.body.text()) {
        Some(landed) => evidence::note(&bundle, landed),
        None => bundle,
    }))
}

/// The entries that let `guest` in and shut it out, if it was one.
async fn admission(client: &Client, guest: &str) -> Result<Entries, Error> {
    // A sponsor addresses the admission to its guest, but need not.
    for to in [Some(guest.into()), None] {
        let (opened, _) =
            client.tail(Filter { to, ..Filter::types([Open::TYPE]) }, usize::MAX).await?;
        let names = [guest].into();
        if let Some(thread) = opened.iter().find_map(|entry| evidence::admitting(entry, &names)) {
            return read(client, thread, &[Open::TYPE, Close::TYPE]).await;
        }
    }
    Ok(Vec::new())
}

fn is_seal(entry: &Entry) -> bool {
    let named = |artifact: Artifact| artifact.name == ARTIFACT;
    entry.route.kind == Artifact::TYPE
        && entry.verify().is_ok_and(|it| it.payload().is_ok_and(named))
}

async fn download(client: &Client, seal: &Entry) -> Result<String, Error> {
    let mut body = Vec::new();
    client.download(seal, &mut body).await?;
    Ok(evidence::sealed(&String::from_utf8_lossy(&body), seal.body.text().unwrap_or_default()))
}

async fn read(client: &Client, thread: &str, types: &[&str]) -> Result<Entries, Error> {
    let filter = Filter { thread: Some(thread.into()), ..Filter::types(types.iter().copied()) };
    Ok(client.tail(filter, usize::MAX).await?.0)
}

async fn drain(follower: &mut Follower, into: &mut Entries) -> Result<(), Error> {
    loop {
        let entries = follower.read().await?;
        if entries.is_empty() {
            return Ok(());
        }
        into.extend(entries);
    }
}
