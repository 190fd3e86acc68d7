//! A fleet whose relay and bridge the test runs by itself, and the changes that it proposes there.

use std::ops::Deref;

use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::change::{self, Landed};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::request::{Approve, Open};
use hivebus_protocol::Payload;
use hivebus_rules::merge::{Change, Changes, Gate, Standing};
use serde_json::Value;

use super::host::{Host, Kind};
use super::trap::Traps;
use crate::boardroom::block_on;
use crate::fleet::rig::Rig;
use crate::world::{Running, eventually};

/// The bridge's credential.
pub const USUAL_FORGE: &str = "token_env = 'FORGE_TOKEN'";

/// Fails on a file called `red`, and on `one` and `two` together.
pub const CHECK: &str = "test ! -e red && ! { test -e one && test -e two; }";

pub struct Scene {
    bridge: Option<Running>,
    relay: Option<Running>,
    /// Comes before the rig, whose folder it may still be serving from.
    pub host: Option<Host>,
    pub rig: Rig,
    pub traps: Traps,
}

impl Scene {
    /// A running fleet with the usual settings.
    pub fn new(kind: Kind) -> Self {
        Self::of(kind).start(USUAL_FORGE)
    }

    /// The repository, and no fleet yet.
    pub fn of(kind: Kind) -> Self {
        let rig = Rig::new("");
        let traps = Traps::new(&rig.path("traps"));
        let host = (kind != Kind::Plain).then(|| Host::new(kind, &rig, &traps));
        Self { bridge: None, relay: None, rig, host, traps }
    }

    /// Starts it, with these further lines in its `forge` table if it has one.
    pub fn start(self, forge: &str) -> Self {
        let settings = self.settings_for("sandbox = 'none'", "true", forge);
        self.start_with(&settings)
    }

    pub fn settings_for(&self, top: &str, agent: &str, forge: &str) -> String {
        // Each look costs Gitea a dozen processes, so polling it faster only slows it down.
        let usual = if self.host.iter().all(|host| host.github.is_some()) { "400ms" } else { "1s" };
        let poll =
            if forge.contains("poll") { String::new() } else { format!("\npoll = '{usual}'") };
        let forge = format!("{forge}{poll}");
        let forge =
            self.host.as_ref().map(|host| format!("[repos.app.forge]\n{}{forge}", host.settings()));
        format!(
            "{top}\n[agents.coder]\ncommand = '''{agent}'''\n[repos.app]\npath = 'app'\nchecks = ['{CHECK}']\n{}\n",
            forge.unwrap_or_default()
        )
    }

    pub fn start_with(mut self, settings: &str) -> Self {
        self.rig.settings(settings);
        self.ok("policy apply --trust");
        self.restart();
        self.rig.start("--except relay --except forge");
        self
    }

    /// Kills the relay and the bridge.
    pub fn kill(&mut self) {
        (self.bridge, self.relay) = (None, None);
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut bridge = self.hivebus("run forge");
        bridge
            .env("PATH", self.traps.path())
            .envs(self.host.as_ref().map(|host| ("FORGE_TOKEN", host.token("ann"))));
        (self.bridge, self.relay) =
            (Some(Running::start(&mut bridge)), Some(self.spawn("run relay")));
        self.bridge.iter().chain(&self.relay).for_each(|running| _ = running.line());
    }

    pub fn host(&self) -> &Host {
        self.host.as_ref().unwrap()
    }

    /// Where people push to.
    pub fn remote(&self) -> String {
        self.host
            .as_ref()
            .map_or_else(|| self.path("app").display().to_string(), |host| host.remote("ann"))
    }

    pub fn tip(&self, branch: &str) -> String {
        self.git("", &format!("ls-remote {} refs/heads/{branch}", self.remote()))
            .chars()
            .take(40)
            .collect()
    }

    /// Commits `file` in the clone `dir`, which is made if need be, and returns the commit.
    pub fn commit(&self, dir: &str, file: &str) -> String {
        if !self.path(dir).exists() {
            self.git("", &format!("clone -q app {dir}"));
        }
        self.write(&format!("{dir}/{file}"), format!("{file} from {dir}\n"));
        self.git(dir, "add -f .");
        self.git(dir, &format!("commit -qm 'Add {file}'"));
        self.git(dir, "rev-parse HEAD")
    }

    /// Proposes a change that adds `file`, from a clone of that name, and returns the change's id.
    pub fn propose(&self, file: &str) -> String {
        let dir = format!("clones/{}", file.replace('/', "-"));
        self.commit(&dir, file);
        self.propose_clone(&dir, "main")
    }

    /// Proposes what the clone `dir` has, in the name of `dev`.
    pub fn propose_clone(&self, dir: &str, target: &str) -> String {
        let (id, head) = (change::id(dir), self.git(dir, "rev-parse HEAD"));
        self.git(dir, "bundle create -q .git/bundle origin/HEAD..HEAD");
        let file = self.path(&format!("{dir}/.git/bundle"));
        let commits = self
            .as_operator(async |client| Commits::store(client, &id, &head, &file).await.unwrap());
        self.send(
            &id,
            &Open {
                repo: "app".into(),
                target: Some(target.into()),
                commits: Some(commits),
                title: format!("Work in {dir}"),
                body: "It was asked for.".into(),
                pull: None,
                by: Some("dev".into()),
            },
        );
        self.until(&id, "is proposed", |it| {
            it.subject().head == head && it.subject().target == target
        });
        id
    }

    /// Waits until the change is published, has its CI pass, and waits until the bridge says so.
    #[track_caller]
    pub fn green(&self, id: &str) -> Change {
        let change = self.until(id, "is published", |change| change.round.published.is_some());
        self.host.iter().for_each(|host| host.status(&change.subject().head, "ci", "success"));
        self.await_gate(id, Gate::Checks, Standing::Passed);
        self.change(id)
    }

    /// Approves the change as it is now, in the name of `ann`.
    pub fn approve(&self, id: &str) {
        self.send(
            id,
            &Approve { subject: self.change(id).subject().clone(), by: Some("ann".into()) },
        );
    }

    /// Takes a published change through to its merge.
    #[track_caller]
    pub fn land(&self, id: &str) -> Landed {
        self.green(id);
        self.approve(id);
        self.landed(id)
    }

    #[track_caller]
    pub fn landed(&self, id: &str) -> Landed {
        self.until(id, "lands", |change| change.landed().is_some()).landed().unwrap().clone()
    }

    /// Waits until a gate stands so, and returns why.
    #[track_caller]
    pub fn await_gate(&self, id: &str, gate: Gate, state: Standing) -> String {
        self.watch(&format!("{id} is {state} at {gate}"), |all| {
            let finding = all.judge(all.get(id)?).at(gate).cloned();
            finding.filter(|finding| finding.state == state).map(|finding| finding.detail)
        })
    }

    #[track_caller]
    pub fn until(&self, id: &str, what: &str, holds: impl Fn(&Change) -> bool) -> Change {
        self.watch(&format!("{id} {what}"), |all| {
            all.get(id).filter(|change| holds(change)).cloned()
        })
    }

    #[track_caller]
    pub fn change(&self, id: &str) -> Change {
        self.until(id, "exists", |_| true)
    }

    #[track_caller]
    pub fn watch<T>(&self, what: &str, find: impl Fn(&Changes) -> Option<T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut view = runtime.block_on(async {
            Changes::participant().view(&self.operator().await, "test").await.unwrap()
        });
        eventually(what, || {
            runtime.block_on(view.catch_up()).unwrap();
            find(view.state())
        })
    }

    /// Sends `payload` with the operator's key, and returns its entry.
    pub fn send(&self, thread: &str, payload: &impl Payload) -> u64 {
        self.as_operator(async |client| {
            client.send(client.envelope(payload).in_thread(thread)).await.unwrap().seq
        })
    }

    /// The events of this type that are about the change `id`.
    pub fn about(&self, id: &str, kind: &str) -> Vec<Value> {
        self.events(kind).into_iter().filter(|event| event["subject"]["change"] == id).collect()
    }

    #[track_caller]
    pub fn await_alert(&self, words: &str) -> Value {
        self.await_event("alert.raise", |alert| alert["text"].as_str().unwrap().contains(words))
    }

    /// Checks that a fresh clone, with nothing but the operator's key, finds proof for these commits.
    #[track_caller]
    pub fn verify(&self, commits: &str) {
        _ = std::fs::remove_dir_all(self.path("fresh"));
        self.git("", &format!("clone -q --no-local {} fresh", self.remote()));
        self.git("fresh", "fetch -q origin refs/notes/hivebus:refs/notes/hivebus");
        let key = self.as_operator(async |client| client.key());
        let mut verify =
            self.hivebus(&format!("evidence verify {commits} --repo fresh --operator={key}"));
        let ran = Running::start(verify.env("HIVEBUS_HOME", self.path("elsewhere"))).finish();
        assert_eq!(ran.success().json()["verified"], true);
    }

    fn as_operator<T>(&self, act: impl AsyncFnOnce(&Client) -> T) -> T {
        block_on(async { act(&self.operator().await).await })
    }

    async fn operator(&self) -> Client {
        let identity = Identity::open(&self.path(".hivebus/bus.operator.key")).unwrap().unwrap();
        Client::connect(UnixSocket(self.home().socket()), identity).await.unwrap()
    }
}

impl Deref for Scene {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Drop for Scene {
    /// A failing test shows what the bridge made of things.
    fn drop(&mut self) {
        if std::thread::panicking() {
            for kind in [
                "alert.raise",
                "forge.failed",
                "forge.aborted",
                "forge.observed",
                "forge.checks",
                "change.answer",
            ] {
                let output = self.hivebus(&format!("log --type {kind} --format json")).output();
                eprintln!(
                    "{}",
                    String::from_utf8_lossy(
                        &output.map(|it| [it.stdout, it.stderr].concat()).unwrap_or_default()
                    )
                );
            }
        }
    }
}
