//! Opening, moving and listing threads, and their evidence.

use hivebus_contracts::case::{
    Actor, Artifact, Attached, Declared, Event, Moved, Opened, Proof, Status, Tier, WorkOrderRef,
};
use hivebus_protocol::{Code, Digest, Json, Time, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rows::{at, key};
use super::{Desk, Outcome};
use crate::limit::{self, TierLimits};
use crate::{Case, Record, status, valid};

/// Threads in one page of a listing. Every other request waits while it is made.
const PAGE: usize = 128;

/// A thread in a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its id.
    pub thread_id: String,
    /// Its title.
    pub title: String,
    /// Its status.
    pub status: Status,
    /// Its tier.
    pub customer_tier: Tier,
    /// Who opened it.
    pub opened_by: Actor,
    /// When it was reported.
    pub created_at: Time,
    /// When its status last changed.
    pub updated_at: Time,
    /// Its latest work order.
    pub work_order: Option<WorkOrderRef>,
}

/// Some threads, the newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    /// The threads.
    pub threads: Vec<Listed>,
    /// Where the next page starts, if there may be one.
    pub before: Option<u64>,
}

/// What is known of some bytes that the bus holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// Their SHA-256.
    #[schemars(with = "String")]
    pub sha256: Digest,
    /// How many there are.
    pub size_bytes: u64,
    /// Their media type.
    pub content_type: String,
}

impl Desk<'_> {
    /// The threads that were opened before entry `before`.
    pub fn list(&self, before: u64) -> Outcome<Listing> {
        let range = key("list", []);
        let ids: Vec<String> = self.after(&range, &at(&range, !before), PAGE)?;
        let cases = ids.iter().map(|id| self.case(id)).collect::<Outcome<Vec<_>>>()?;
        let before = cases.get(PAGE - 1).map(|last| last.opened);
        Ok(Listing { threads: cases.into_iter().map(Listed::from).collect(), before })
    }

    /// The thread's next entries after entry `after`, as many as a page takes, each with its
    /// author as that was then.
    pub fn entries(&self, thread: &str, after: u64) -> Outcome<Vec<(u64, Actor)>> {
        let range = key("log", [thread]);
        self.after(&range, &at(&range, after), limits::PAGE_ENTRIES)
    }

    /// Refuses a worker's token unless it has held a lease in the thread.
    pub fn check_may_read(&self, by: &Actor, thread: &str) -> Outcome<()> {
        self.case(thread)?;
        Ok(Code::Forbidden.unless(
            self.may_read(by, thread)?,
            || "a worker's token reads only the threads that it has worked in; claim a task there",
        )?)
    }

    /// The manifest of these bytes, if they are in a thread that `by` may read.
    pub fn manifest(&self, by: &Actor, sha256: Digest) -> Outcome<Manifest> {
        let digest = sha256.to_string();
        let manifest = self.find("artifact", &digest)?;
        let wanted = if worker_token(by).is_some() { usize::MAX } else { 1 };
        for thread in self.first::<String>(&key("cited", [&digest]), wanted)? {
            if self.may_read(by, &thread)? {
                return Ok(manifest);
            }
        }
        Err(Code::Forbidden
            .because("the artifact is in no thread that this token has worked in")
            .into())
    }

    pub(super) fn open(&mut self, by: &Actor, thread: &str, opened: Opened) -> Outcome<u64> {
        valid::thread(&opened.thread)?;
        valid::rule(opened.thread.thread_id == thread, "thread_id differs from the thread's")?;
        let digest = Digest::of(Json::of(&(&by.proof, &opened)).text().as_bytes());
        if let Some(case) = self.get::<Case>(key("case", [thread]))? {
            Code::Conflict.unless(self.get(key("opening", [thread]))? == Some(digest), || {
                format!("the thread {thread:?} already exists; use a new id")
            })?;
            return Ok(case.opened);
        }
        opened.thread.evidence.iter().try_for_each(|artifact| self.check_size(artifact))?;
        self.put(key("opening", [thread]), &digest);
        self.record(by, thread, opened)
    }

    pub(super) fn move_on(&mut self, by: &Actor, thread: &str, moved: Moved) -> Outcome<u64> {
        let case = self.case(thread)?;
        Code::Forbidden.unless(by.verifier || by.is(&case.opened_by), || {
            format!("only {}, a verifier or the operator may move this thread", case.opened_by.name)
        })?;
        valid::rule(moved.updated_at.is_none(), "updated_at is the bus's to set")?;
        valid::fits("the reason", &moved.reason, limit::DESCRIPTION_BYTES)?;
        let (from, to) = (case.thread.status, moved.status);
        Code::Conflict.unless(from == to || status::next(from).contains(&to), || {
            let allowed: Vec<_> = status::next(from).iter().map(Status::to_string).collect();
            match allowed.is_empty() {
                true => format!("the thread is {from}, which is final"),
                false => format!("a thread that is {from} can only become {}", allowed.join(", ")),
            }
        })?;
        let seq = self.record(by, thread, moved)?;
        if status::is_closed(to) {
            self.cancel_tasks_in(thread)?;
        }
        Ok(seq)
    }

    /// Takes the thread to `to` by the legal steps, if it is in one of the statuses in `from`.
    pub(super) fn advance(&mut self, thread: &str, from: &[Status], to: Status) -> Outcome<()> {
        let present = self.case(thread)?.thread.status;
        for status in status::way(present, to).into_iter().filter(|_| from.contains(&present)) {
            let moved = Moved { status, reason: String::new(), updated_at: None };
            self.record(&Actor::bus(), thread, moved)?;
        }
        Ok(())
    }

    pub(super) fn add_evidence(
        &mut self,
        by: &Actor,
        thread: &str,
        artifact: Artifact,
        held: bool,
    ) -> Outcome<u64> {
        let (case, id) = (self.case(thread)?, &artifact.artifact_id);
        valid::artifact(&artifact)?;
        valid::rule(id.trim() == id, "artifact_id must not start or end with white space")?;
        self.check_size(&artifact)?;
        match case.artifact(id) {
            Some(known) if *known == artifact && !held => return Ok(case.opened),
            Some(known)
                if held && known.sha256 == artifact.sha256 && case.held.contains_key(id) =>
            {
                return Ok(case.held[id]);
            }
            // Bytes that were only described can be handed in later.
            Some(known) => Code::Conflict.unless(
                held && !case.held.contains_key(id) && known.sha256 == artifact.sha256,
                || format!("the thread already has another artifact {id:?}; use a new id"),
            )?,
            None => valid::at_most("evidence", case.thread.evidence.len() + 1, limit::EVIDENCE)?,
        }
        if let Some(token) = worker_token(by) {
            Code::Forbidden.unless(self.token_holds_lease(token, thread)?, || {
                "a worker's token uploads only while it holds a lease in the thread; claim a task"
            })?;
        }
        if self.enforce_tiers {
            let limit = TierLimits::of(case.thread.customer_tier).max_artifact_bytes;
            valid::at_most(
                "the artifact's bytes, for the thread's tier",
                artifact.size_bytes,
                limit,
            )?;
        }
        let event: Event = if held { Attached(artifact).into() } else { Declared(artifact).into() };
        let seq = self.record(by, thread, event)?;
        if by.has_key() {
            self.advance(thread, &[Status::Reported], Status::Collecting)?;
        }
        Ok(seq)
    }

    pub(super) fn index_thread(&mut self, record: &Record) -> Outcome<()> {
        let Record { seq, thread, event, .. } = record;
        if let Some(case) = Case::open(record) {
            self.put(at(&key("list", []), !seq), thread);
            self.put(key("case", [thread]), &case);
        } else {
            let mut case = self.case(thread)?;
            if case.apply(record) {
                self.put(key("case", [thread]), &case);
            }
        }
        if let Event::Attached(attached) = event {
            let digest = attached.0.sha256.to_string();
            if self.get::<Manifest>(key("artifact", [&digest]))?.is_none() {
                self.put(key("artifact", [&digest]), &Manifest::from(&attached.0));
            }
            self.put(key("cited", [&digest, thread]), thread);
        }
        self.put(at(&key("log", [thread]), *seq), &(seq, &record.by));
        Ok(())
    }

    /// A description must fit the bytes that the bus already has under its digest.
    fn check_size(&self, artifact: &Artifact) -> Outcome<()> {
        let known = self.get::<Manifest>(key("artifact", [&artifact.sha256.to_string()]))?;
        let fits = known.is_none_or(|known| known.size_bytes == artifact.size_bytes);
        Ok(valid::rule(fits, "size_bytes is not the size of the bytes with that sha256")?)
    }

    fn may_read(&self, by: &Actor, thread: &str) -> Outcome<bool> {
        let Some(token) = worker_token(by) else { return Ok(true) };
        Ok(self.get::<bool>(key("member", [token, thread]))?.is_some())
    }
}

fn worker_token(by: &Actor) -> Option<&str> {
    match &by.proof {
        Proof::Token(token) if !by.operator => Some(token),
        _ => None,
    }
}

impl From<&Artifact> for Manifest {
    fn from(Artifact { sha256, size_bytes, content_type, .. }: &Artifact) -> Self {
        Self { sha256: *sha256, size_bytes: *size_bytes, content_type: content_type.clone() }
    }
}

impl From<Case> for Listed {
    fn from(case: Case) -> Self {
        Self {
            work_order: case.last_promoted().map(|promoted| promoted.work_order.clone()),
            thread_id: case.thread.thread_id,
            title: case.thread.title,
            status: case.thread.status,
            customer_tier: case.thread.customer_tier,
            opened_by: case.opened_by,
            created_at: case.thread.created_at,
            updated_at: case.thread.updated_at,
        }
    }
}
