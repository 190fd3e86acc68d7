//! A repository on GitHub or Gitea. The forge runs the checks and makes the merge.

mod address;
mod api;
mod checks;
mod command;
mod comments;
mod credential;
mod dialect;
mod errands;
mod gitea;
mod github;
mod http;
mod issues;
mod memory;
mod merge;
mod meter;
mod notes;
mod people;
mod poll;
mod publish;
mod sight;
mod wire;

use std::collections::BTreeMap;
use std::marker::PhantomData;

use hivebus_contracts::change::Landed;
use hivebus_contracts::forge::{Done, Errand, Intent, Published};
use hivebus_contracts::policy::{Forge, ForgeKind};
use hivebus_protocol::Time;
use hivebus_rules::merge::{Change, Stated};
use tokio::sync::{Mutex, OnceCell, watch};

use self::api::{Access, Api};
pub(crate) use self::credential::Secret;
use self::dialect::Dialect;
use self::gitea::Gitea;
use self::github::GitHub;
use self::memory::Memory;
use self::meter::{Meter, Purpose, Turn};
use self::poll::Poll;
use crate::Fault;
use crate::backend::{Backend, Merge, Sight};
use crate::desk::Desk;
use crate::mirror::{Merged, Mirror};

/// What the branch of each of the fleet's own pull requests starts with.
const BRANCH_PREFIX: &str = "hivebus/";

/// Serves a hosted repository until it is dropped.
pub(crate) async fn serve(desk: &Desk<'_>, mirror: &Mirror, forge: &Forge) {
    match forge.kind {
        ForgeKind::GitHub => Hosted::<GitHub>::serve(desk, mirror, forge).await,
        ForgeKind::Gitea => Hosted::<Gitea>::serve(desk, mirror, forge).await,
    }
}

struct Hosted<'a, D> {
    desk: &'a Desk<'a>,
    mirror: &'a Mirror,
    access: Access<'a>,
    memory: Mutex<Memory>,
    /// The commit of each target, as the policy's folder has it.
    synced: Mutex<BTreeMap<String, String>>,
    /// The labelled issues that did not become tasks, with the time of their last change.
    passed_over: Mutex<BTreeMap<u64, Time>>,
    own_login: OnceCell<String>,
    /// Held while evidence notes are pushed.
    annotating: Mutex<()>,
    polled: watch::Sender<Poll>,
    dialect: PhantomData<D>,
}

/// What is remembered about one proposal.
#[derive(Default)]
struct Work {
    /// A tip, and what merging the head onto it gives.
    merged: Option<(String, Merged)>,
    /// Requests to merge that came to nothing.
    failures: u32,
}

impl<'a, D: Dialect> Hosted<'a, D> {
    async fn serve(desk: &'a Desk<'a>, mirror: &'a Mirror, forge: &Forge) {
        let hosted = desk.persist("forge-settings", async || Self::new(desk, mirror, forge)).await;
        crate::site::serve_with(desk, &hosted).await;
    }

    fn new(desk: &'a Desk<'a>, mirror: &'a Mirror, forge: &Forge) -> Result<Self, Fault> {
        let access = Access::new(forge, Meter::new(desk, forge))?;
        Ok(Self {
            desk,
            mirror,
            memory: Mutex::new(memory::load(&Self::memory_file(desk, &access))),
            access,
            synced: Mutex::default(),
            passed_over: Mutex::default(),
            own_login: OnceCell::new(),
            annotating: Mutex::default(),
            polled: watch::Sender::default(),
            dialect: PhantomData,
        })
    }

    fn api<'s>(&'s self, purpose: &'s Purpose) -> Api<'s> {
        Api { access: &self.access, purpose }
    }

    /// Changes the memory, and its file if need be.
    async fn remember(&self, change: impl FnOnce(&mut Memory)) -> Result<(), Fault> {
        let mut memory = self.memory.lock().await;
        let mut changed = memory.clone();
        change(&mut changed);
        if changed != *memory {
            memory::save(&Self::memory_file(self.desk, &self.access), &changed)?;
            *memory = changed;
        }
        Ok(())
    }

    /// Numbers mean something else on another forge, and nothing was offered to another bus.
    fn memory_file(desk: &Desk<'_>, access: &Access<'_>) -> std::path::PathBuf {
        let of = format!("{} {:?}", access.address.remote, desk.client.bus());
        desk.folder.join(format!("seen-{:.12}.json", hivebus_protocol::Digest::of(of.as_bytes())))
    }
}

impl<D: Dialect> Backend for Hosted<'_, D> {
    type Work = Work;
    type Permit = Turn;

    async fn publish(&self, change: &Change) -> Result<Published, Fault> {
        self.publish_head(self.api(&purpose(change)), change).await
    }

    async fn permit(&self) -> Result<Turn, Fault> {
        self.api(&Purpose::default()).turn().await
    }

    async fn look(&self, change: &Change, work: &mut Work, last: bool) -> Result<Sight, Fault> {
        self.look_at(self.api(&purpose(change)), change, work, last).await
    }

    async fn news(&self, change: &Change) {
        self.await_news(change).await;
    }

    async fn landing(&self, change: &Change, intent: &Intent) -> Result<Option<Landed>, Fault> {
        let Some(number) = change.number else { return Ok(None) };
        let purpose = purpose(change);
        let pull = self.api(&purpose).get(&format!("pulls/{number}")).await?;
        self.landed(self.api(&purpose), &pull, &intent.subject).await
    }

    async fn merge(
        &self,
        change: &Change,
        intent: &Intent,
        work: &mut Work,
        permit: Option<Turn>,
    ) -> Result<Merge, Fault> {
        self.merge_pull(self.api(&purpose(change)), change, intent, work, permit).await
    }

    async fn attach(&self, change: &Change, landed: &Landed, note: &str) -> Result<(), Fault> {
        let purpose = purpose(change);
        self.queue_note(&landed.commit, note)?;
        // The merge is announced even if these fail. The note is then pushed later.
        _ = self.push_notes(self.api(&purpose)).await;
        if change.pull.is_none() {
            let branch = format!("refs/heads/{}", branch_of(change));
            _ = self.api(&purpose).push(&self.mirror.git, &branch, &landed.subject.head, "").await;
        }
        Ok(())
    }

    async fn run(&self, errand: &Stated<Errand>) -> Result<Done, Fault> {
        self.run_errand(self.api(&Purpose::of(errand.seq, &errand.requester)), errand).await
    }

    async fn watch(&self) {
        tokio::join!(self.poll_forever(), self.push_late_notes());
    }
}

/// The last order that stands for `change`.
fn purpose(change: &Change) -> Purpose {
    let land = change.round.land.as_ref().map(|order| Purpose::of(order.seq, &order.requester));
    let publish =
        || change.round.publish.as_ref().map(|order| Purpose::of(order.seq, &order.requester));
    land.or_else(publish).unwrap_or_default()
}

fn branch_of(change: &Change) -> String {
    format!("{BRANCH_PREFIX}{}", change.id())
}
