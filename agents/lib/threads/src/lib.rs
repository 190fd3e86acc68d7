//! Threads, for a client with a key: report, investigate, verify, promote and recover.
//!
//! Every action is one signed entry, which the bus stores only if the rules accept it, and which
//! is safe to repeat. [`Thread::history`], [`Thread::watch`] and [`Thread::recover`] check every
//! signature and role themselves. Listings, [`Thread::case`] and polls are the bus's word.
//!
//! ```no_run
//! use hivebus_threads::{Attachment, Confidence, Diagnosis, Report, Threads};
//!
//! # async fn run(ada: hivebus_client::Client, verifier: hivebus_client::Client)
//! # -> Result<(), hivebus_client::Error> {
//! let thread = Threads::new(ada).open(Report::new("Export is cut short")).await?;
//! let log = thread.attach(Attachment::new("export.log"), &b"EOF at 2 GiB"[..]).await?;
//! let diagnosis = Diagnosis {
//!     problem: "The export stops at 2 GiB".into(),
//!     likely_cause: "The offset has 32 bits".into(),
//!     proposed_remediation: vec!["Widen it".into()],
//!     missing_info: Vec::new(),
//!     evidence_ids: vec![log.artifact_id],
//!     confidence: Confidence::High,
//!     verified: false,
//! };
//! let proposed = thread.diagnose(diagnosis).await?;
//! Threads::new(verifier).thread(thread.id()).verify(&proposed).await?;
//! let promotion = thread.promote("reports", Vec::new()).await?;
//! println!("{:?}", thread.outcome(promotion.seq).await?);
//! # Ok(()) }
//! ```

mod evidence;
mod thread;
mod watch;
mod work;

use hivebus_client::{Client, Error, now};
use hivebus_contracts::case::{self, AgentIdentity, Opened, Participant};
pub use hivebus_contracts::case::{Actor, Artifact, Confidence, Diagnosis, Event, Status, Tier};
use hivebus_protocol::{Digest, Json, token};
pub use hivebus_rules::{Capsule, Case, Lease, Listed, Offer, Record, kind};
use hivebus_rules::{Listing, Query};
use serde::de::DeserializeOwned;

pub use self::evidence::Attachment;
pub use self::thread::Thread;
pub use self::watch::{History, Watch};

/// The threads of one bus. Clones share the connection.
#[derive(Clone, Debug)]
pub struct Threads(Client);

/// A problem to open a thread for. Start from [`Report::new`] and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The thread's id. A fresh one is short enough to type.
    pub id: String,
    /// The problem in a line.
    pub title: String,
    /// The problem at more length.
    pub summary: String,
    /// What reports it. Empty stands for the client's name.
    pub source: String,
    /// The customer's plan.
    pub tier: Tier,
    /// Who takes part. Empty stands for the client alone.
    pub participants: Vec<Participant>,
}

impl Report {
    /// A report with this title and a fresh id.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            id: format!("thr_{:.10}", Digest::of(token().as_bytes())),
            title: title.into(),
            summary: String::new(),
            source: String::new(),
            tier: Tier::default(),
            participants: Vec::new(),
        }
    }
}

impl Threads {
    /// Acts as `client`.
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// The client that it acts as.
    pub fn client(&self) -> &Client {
        &self.0
    }

    /// A handle to the thread with this id. Nothing is looked up yet.
    pub fn thread(&self, id: impl Into<String>) -> Thread {
        Thread { threads: self.clone(), id: id.into() }
    }

    /// Opens a thread, as `reported`.
    pub async fn open(&self, report: Report) -> Result<Thread, Error> {
        let Report { id, title, summary, source, tier, mut participants } = report;
        let (name, now) = (self.0.name(), now());
        if participants.is_empty() {
            let agent = Some(AgentIdentity { agent_id: name.into(), ..Default::default() });
            let participant_type = "agent".into();
            participants.push(Participant {
                id: name.into(),
                participant_type,
                agent,
                ..Default::default()
            });
        }
        let thread = case::Thread {
            thread_id: id.clone(),
            title,
            status: Status::Reported,
            customer_tier: tier,
            source: if source.is_empty() { name.into() } else { source },
            summary,
            participants,
            evidence: Vec::new(),
            created_at: now,
            updated_at: now,
        };
        let handle = self.thread(id);
        handle.submit(&Opened { thread }).await.map(|_| handle)
    }

    /// The newest `count` threads that `wanted` accepts, the newest first.
    pub async fn list(
        &self,
        count: usize,
        wanted: impl Fn(&Listed) -> bool,
    ) -> Result<Vec<Listed>, Error> {
        let (mut found, mut next) = (Vec::new(), Some(u64::MAX));
        while let Some(before) = next.filter(|_| found.len() < count) {
            let page: Listing = self.ask(Query::List(before)).await?;
            found.extend(page.threads.into_iter().filter(&wanted));
            next = page.before;
        }
        found.truncate(count);
        Ok(found)
    }

    /// Follows every thread, from after entry `after`.
    pub fn watch(&self, after: u64) -> Watch {
        Watch::new(&self.0, None, after)
    }

    async fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T, Error> {
        let answer = self.0.consult(Json::of(&query)).await?;
        answer
            .parse()
            .map_err(|error| Error::Protocol(format!("its answer about threads is odd: {error}")))
    }
}
