//! One repository's settings, and the bridge's voice about it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hivebus_client::{Client, Guard, files};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::{Repo, Sandbox};
use hivebus_protocol::{Code, Envelope, Payload};
use hivebus_rules::merge::Tested;
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use crate::fault::{Fault, Streak};
use crate::lease::Lease;
use crate::log::Log;

pub(crate) struct Desk<'a> {
    pub(crate) log: &'a Log,
    pub(crate) client: &'a Client,
    pub(crate) place: &'a Place,
    pub(crate) sandbox: Sandbox,
    /// The repository's name in the policy.
    pub(crate) name: &'a str,
    pub(crate) repo: &'a Repo,
    /// The bridge's own folder for it.
    pub(crate) folder: PathBuf,
    pub(crate) lease: Lease,
    /// Rung when the forge has news.
    pub(crate) bell: Arc<Notify>,
    /// The alerts that stand but have no file, since the folder or its disk is what they are about.
    unfiled: Mutex<BTreeMap<String, String>>,
}

impl<'a> Desk<'a> {
    pub(crate) fn new(
        log: &'a Log,
        place: &'a Place,
        sandbox: Sandbox,
        name: &'a str,
        repo: &'a Repo,
    ) -> Self {
        let (client, folder) = (&log.client, place.state.join(name));
        Self {
            log,
            client,
            place,
            sandbox,
            name,
            repo,
            folder,
            lease: Lease::new(client, name),
            bell: Arc::default(),
            unfiled: Mutex::default(),
        }
    }

    /// Appends `envelope` under the repository's lease, and takes it into the state.
    ///
    /// One with the same id that is there already counts as sent.
    pub(crate) async fn send(&self, envelope: Envelope) -> Result<(), Fault> {
        let guard = Guard { fence: Some(self.lease.hold().await?), thread_at: None };
        match self.client.send_if(envelope, guard).await {
            Err(error) if error.code() != Some(Code::Conflict) => {
                self.lease.doubt(&error).await;
                Err(error.into())
            }
            _ => Ok(self.log.catch_up().await?),
        }
    }

    pub(crate) async fn say(&self, thread: &str, payload: &impl Payload) -> Result<(), Fault> {
        self.send(self.client.envelope(payload).in_thread(thread)).await
    }

    pub(crate) async fn say_tested(&self, change: &str, tested: &Tested) -> Result<(), Fault> {
        match tested {
            Tested::Checks(checks) => self.say(change, checks).await,
            Tested::Conflict(conflict) => self.say(change, conflict).await,
            Tested::Failed(failed) => self.say(change, failed).await,
        }
    }

    /// Raises the alert `key` with this text, or without one clears it, unless it stands so.
    ///
    /// A file remembers it, so that a later run clears it.
    pub(crate) async fn alert(&self, key: &str, text: Option<&str>) {
        let file = self.folder.join("alerts").join(key);
        let unfiled = self.unfiled.lock().await.get(key).cloned();
        if unfiled.or_else(|| files::read(&file).ok().flatten()).as_deref() == text {
            return;
        }
        let sent = match text {
            Some(text) => {
                self.client.publish(&Alert::new(key, format!("{}: {text}", self.name))).await
            }
            None => self.client.publish(&Clear { key: key.into() }).await,
        };
        // The next call tries again.
        if sent.is_err() {
            return;
        }
        let mut unfiled = self.unfiled.lock().await;
        unfiled.remove(key);
        match text {
            Some(text) if files::replace(&file, text.as_bytes()).is_err() => {
                unfiled.insert(key.into(), text.into());
            }
            Some(_) => {}
            None => _ = std::fs::remove_file(&file),
        }
    }

    /// Tries `step` until it succeeds. Meanwhile the alert `KIND:REPOSITORY` says why it does not.
    pub(crate) async fn persist<T>(
        &self,
        kind: &str,
        mut step: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> T {
        let (key, mut streak) = (format!("{kind}:{}", self.name), Streak::default());
        loop {
            let fault = match step().await {
                Ok(done) => {
                    self.alert(&key, None).await;
                    return done;
                }
                Err(fault) => fault,
            };
            let pause = streak.add(&fault);
            if streak.is_news(&fault) {
                self.alert(&key, Some(&fault.text)).await;
            }
            sleep(pause).await;
        }
    }
}
