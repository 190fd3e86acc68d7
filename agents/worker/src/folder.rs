//! An attempt's folder, and the record in it from which a later life can finish the attempt.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hivebus_client::files;
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::{Agent, Policy, Repo};
use hivebus_contracts::work::{self, Assign, Origin, Spend};
use hivebus_presets::Cli;
use hivebus_presets::headless::Credential;
use hivebus_process::sandbox::{self, Sandbox};
use hivebus_protocol::Digest;
use hivebus_screen::Canary;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;
use crate::brake::End;

const ATTEMPTS: &str = "attempts";
const RECORD: &str = "record.json";

/// Longer task ids are shortened, to fit in the names of guests and files.
const LABEL_BYTES: usize = 32;

pub(crate) struct Folder {
    path: PathBuf,
    pub(crate) plan: Plan,
    pub(crate) notes: RefCell<Notes>,
}

/// What is fixed when an attempt begins.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) task: String,
    pub(crate) assign: Assign,
    pub(crate) policy: Arc<Policy>,
    #[serde(serialize_with = "write_canary", deserialize_with = "read_canary")]
    pub(crate) canary: Canary,
}

/// What is learnt on the way.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// The folder of the guest's socket.
    pub(crate) door: Option<PathBuf>,
    /// What the clone began from. It is noted just before the agent starts.
    pub(crate) start: Option<Start>,
    /// The sign-in that was lent, and the digest of the user's file as it was last copied.
    pub(crate) lent: Option<(Credential, Option<Digest>)>,
    pub(crate) spend: Spend,
    pub(crate) end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    /// The real repository.
    pub(crate) source: PathBuf,
    /// The folders whose objects the clone borrows.
    pub(crate) objects: Vec<PathBuf>,
    pub(crate) target: String,
    /// The target's newest commit.
    pub(crate) tip: String,
    /// Where the clone's branch left the target.
    pub(crate) base: String,
}

impl Plan {
    pub(crate) fn new(task: &str, assign: &Assign, policy: Arc<Policy>) -> Self {
        Self { task: task.into(), assign: assign.clone(), policy, canary: Canary::fresh() }
    }

    pub(crate) fn thread(&self) -> String {
        work::attempt_thread(&self.task, self.assign.attempt)
    }

    /// The task's id, fit for the name of a file, a branch or a guest.
    pub(crate) fn label(&self) -> String {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        let fits = self.task.len() <= LABEL_BYTES && self.task.bytes().all(plain);
        if fits { self.task.clone() } else { work::id(&self.task) }
    }

    pub(crate) fn title(&self) -> &str {
        self.assign.task.text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Work")
    }

    pub(crate) fn is_review(&self) -> bool {
        matches!(self.assign.task.origin, Origin::Review { .. })
    }

    pub(crate) fn agent(&self) -> Result<&Agent, Error> {
        let name = &self.assign.agent;
        self.policy.agents.get(name).ok_or_else(|| Error::unknown("agent", name))
    }

    pub(crate) fn repo(&self) -> Result<&Repo, Error> {
        let name = &self.assign.task.repo;
        self.policy.repos.get(name).ok_or_else(|| Error::unknown("repository", name))
    }

    pub(crate) fn cli(&self) -> Option<Cli> {
        self.agent().ok()?.cli.as_ref()?.parse().ok()
    }
}

impl Folder {
    /// Nothing is made yet.
    pub(crate) fn new(place: &Place, plan: Plan) -> Self {
        let name = work::attempt_thread(&plan.label(), plan.assign.attempt);
        Self { path: place.state.join(ATTEMPTS).join(name), plan, notes: RefCell::default() }
    }

    /// The folders that are there now. One without a record has nothing to report, and is removed.
    pub(crate) fn left(place: &Place) -> Result<Vec<Self>, Error> {
        let mut left = Vec::new();
        for entry in place.state.join(ATTEMPTS).read_dir().into_iter().flatten().flatten() {
            let (path, record) = (entry.path(), entry.path().join(RECORD));
            let text = files::read(&record).map_err(Error::at(&record))?;
            match text.and_then(|text| serde_json::from_str(&text).ok()) {
                Some((plan, notes)) => left.push(Self { path, plan, notes }),
                None => sandbox::remove(&path).unwrap_or_else(|error| tracing::warn!("{error}")),
            }
        }
        Ok(left)
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn checkout(&self) -> PathBuf {
        self.join("clone")
    }

    /// A sandbox with the clone and a home in the folder `private`, and nothing else yet.
    pub(crate) fn sandbox(&self, place: &Place, private: &str) -> Sandbox {
        let policy = &self.plan.policy;
        let mut sandbox =
            Sandbox::new(&place.program, policy.sandbox, self.join(private), self.checkout());
        for (name, repo) in &policy.repos {
            sandbox.hide(&place.path_of(name, repo));
        }
        sandbox
    }

    /// Changes the notes, on disk too.
    pub(crate) fn note(&self, change: impl FnOnce(&mut Notes)) -> Result<(), Error> {
        change(&mut self.notes.borrow_mut());
        let (record, text) = (self.join(RECORD), serde_json::to_vec(&(&self.plan, &self.notes)));
        text.map_err(Into::into)
            .and_then(|text| files::replace(&record, &text))
            .map_err(Error::at(&record))
    }

    /// The record goes before the rest, so that half a folder is never taken for an attempt.
    pub(crate) async fn remove(&self) -> Result<(), Error> {
        let door = self.notes.borrow().door.clone();
        let paths = door.into_iter().chain([self.join(RECORD), self.path.clone()]);
        Ok(hivebus_client::blocking(move || {
            paths.into_iter().try_for_each(|path| sandbox::remove(&path))
        })
        .await?)
    }
}

fn write_canary<S: Serializer>(canary: &Canary, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(canary.token())
}

fn read_canary<'de, D: Deserializer<'de>>(from: D) -> Result<Canary, D::Error> {
    Canary::of(&String::deserialize(from)?).ok_or_else(|| de::Error::custom("no canary"))
}
