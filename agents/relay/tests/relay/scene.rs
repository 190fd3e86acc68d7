//! A log that takes whatever it is given, as a dishonest bus would, and the relay that reads it.

use std::collections::VecDeque;

use hivebus_client::Participant;
use hivebus_client::participant::Machine;
use hivebus_contracts::change::{self, Eligible, Scan, Subject, Verdict};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::forge::{Check, CheckState, Checks, Intent};
use hivebus_contracts::policy::{Policy, SetPolicy};
use hivebus_contracts::request::{self, Answer, Approve, Opinion, Review};
use hivebus_contracts::role::Part;
use hivebus_contracts::work::{self, Add, Assign, Ending, Finished};
use hivebus_protocol::control::{BusId, Charter, Claim, Grant, Reason};
use hivebus_protocol::work::{Close, Lent, Open};
use hivebus_protocol::{Body, Digest, Entry, Envelope, Origin, Payload, Route, SecretKey, Time};
use hivebus_relay::Relay;
use hivebus_rules::merge::{Change, Gate, Judgement};
use serde_json::{Value, json};

pub const TASK: &str = "t-0123456789ab";

pub struct Scene {
    pub log: Vec<Entry>,
    pub policy: Policy,
    pub bus: BusId,
    relay: Participant<Relay>,
    machine: Machine<Relay>,
}

pub fn key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
}

pub fn id() -> String {
    change::id(TASK)
}

pub fn commits(digit: char) -> Commits {
    Commits { head: digit.to_string().repeat(40), bundle: 1, sha256: Digest::default() }
}

impl Scene {
    /// A fleet with the agents `coder`, `critic` and `pedant`, and `mallory`, who may send anything
    /// but holds no role of the fleet. `adjust` edits the policy's JSON.
    pub fn new(adjust: impl FnOnce(&mut Value)) -> Self {
        let mut policy = json!({
            "repos": { "app": { "checks": ["make test"] } },
            "agents": { "coder": {}, "critic": { "reviewer": true }, "pedant": { "reviewer": true } },
        });
        adjust(&mut policy);
        let charter = Charter::new(
            None,
            Reason::Created,
            &key("operator"),
            key(hivebus_protocol::name::BUS).public(),
        )
        .unwrap();
        let (relay, machine, bus) =
            (Relay::participant(), Machine::new("relay"), charter.bus.clone());
        let policy = serde_json::from_value(policy).unwrap();
        let mut scene = Self { log: Vec::new(), policy, bus, relay, machine };
        scene.say(hivebus_protocol::name::BUS, "", &charter);
        let workers = ["coder", "critic", "pedant"].map(|agent| Part::Worker(agent.into()));
        for part in
            [Part::Relay, Part::Sentinel, Part::Governor, Part::Forge].into_iter().chain(workers)
        {
            for duty in part.duties() {
                scene.grant(&part.name(), &duty.role, duty.send);
            }
        }
        scene.grant("mallory", "gossip", &["*"]);
        scene.set_policy(|_| {});
        scene
    }

    /// The same, once `coder` has finished [`TASK`] with the head `aaa…`.
    pub fn proposed(adjust: impl FnOnce(&mut Value)) -> Self {
        let mut scene = Self::new(adjust);
        scene.say(
            "operator",
            TASK,
            &Add { repo: "app".into(), text: "Fix it".into(), ..Add::default() },
        );
        scene.assign(TASK, "coder");
        scene.finish(TASK, "coder", Some(commits('a')));
        scene
    }

    pub fn grant(&mut self, name: &str, role: &str, send: &[&str]) {
        let key = key(name).public();
        if self.machine.registry().key_of(name).is_none() {
            self.say(name, "", &Claim { key });
        }
        let (bus, send) = (self.bus.clone(), send.iter().map(ToString::to_string).collect());
        self.say("operator", "", &Grant { bus, key, role: role.into(), send, read: Vec::new() });
    }

    pub fn set_policy(&mut self, edit: impl FnOnce(&mut Policy)) {
        edit(&mut self.policy);
        self.say("operator", "", &SetPolicy::new(&self.policy, "hivebus.toml"));
    }

    /// Appends a statement and all that the relay does about it, and returns the statement's entry.
    pub fn say(&mut self, name: &str, thread: &str, payload: &impl Payload) -> u64 {
        let (seq, envelope) = (self.log.len() as u64 + 1, Envelope::new(name, payload, self.now()));
        let mut queue =
            VecDeque::from([if thread.is_empty() { envelope } else { envelope.in_thread(thread) }]);
        while let Some(envelope) = queue.pop_front() {
            queue.extend(self.append(envelope));
        }
        seq
    }

    /// Appends one entry, and returns the relay's actions without carrying them out.
    pub fn append(&mut self, envelope: Envelope) -> Vec<Envelope> {
        let key = key(&envelope.from);
        let signed = envelope.sign(&key).unwrap();
        let (previous, seq) =
            self.log.last().map_or_else(Default::default, |last| (last.hash, last.seq));
        let (origin, body) = (Origin::Key(key.public()), Body::Envelope(signed.text().clone()));
        self.log.push(Entry::new(previous, seq + 1, self.now(), origin, Route::of(&signed), body));
        self.machine.step(&self.relay, self.log.last().unwrap())
    }

    pub fn now(&self) -> Time {
        Time::from_micros(1_800_000_000_000_000 + self.log.len() as i64)
    }

    /// Makes a request about the task's change, and returns the relay's answer.
    pub fn ask(&mut self, name: &str, request: &impl Payload) -> Answer {
        self.ask_in(name, &id(), request)
    }

    pub fn ask_in(&mut self, name: &str, thread: &str, request: &impl Payload) -> Answer {
        let seq = self.say(name, thread, request);
        self.said::<Answer>().into_iter().find(|answer| answer.request == seq).unwrap()
    }

    pub fn said<P: Payload>(&self) -> Vec<P> {
        self.entries(P::TYPE).map(|entry| entry.verify().unwrap().payload().unwrap()).collect()
    }

    pub fn entries<'a>(&'a self, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.log.iter().filter(move |entry| entry.route.kind == kind)
    }

    fn attempts(&self, task: &str) -> u32 {
        self.entries(Assign::TYPE).filter(|entry| entry.route.thread == task).count() as u32
    }

    /// Starts the task's next attempt, and returns the name of its guest.
    pub fn assign(&mut self, task: &str, agent: &str) -> String {
        let attempt = self.attempts(task) + 1;
        let assign = json!({
            "attempt": attempt, "agent": agent, "mode": self.policy.mode_of(agent), "ceiling": "1h",
            "policy": Digest::default(), "task": { "text": "Fix it\n\nIt is broken." },
        });
        self.say("governor", task, &serde_json::from_value::<Assign>(assign).unwrap());
        let (worker, thread) = (format!("worker-{agent}"), work::attempt_thread(task, attempt));
        let guest = format!("{worker}/{thread}");
        let lent = Lent { send: vec!["pr.*".into(), "issue.*".into()], read: Vec::new() };
        self.say(&worker, &thread, &Open { key: key(&guest).public(), guest: guest.clone(), lent });
        guest
    }

    pub fn finish(&mut self, task: &str, agent: &str, commits: Option<Commits>) {
        let (worker, attempt) = (format!("worker-{agent}"), self.attempts(task));
        self.say(&worker, &work::attempt_thread(task, attempt), &Close {});
        let summary = "I fixed it.".into();
        self.say(
            &worker,
            task,
            &Finished { attempt, ending: Ending::Done, summary, spend: None, commits },
        );
    }

    /// The review tasks that the relay has queued.
    pub fn review_tasks(&self) -> Vec<String> {
        let theirs = self.entries(Add::TYPE).filter(|entry| entry.route.from == "relay");
        theirs.map(|entry| entry.route.thread.clone()).collect()
    }

    /// Has `agent` do a review task.
    pub fn review_in(&mut self, task: &str, agent: &str, review: &Review) -> Answer {
        let guest = self.assign(task, agent);
        let answer = self.ask_in(&guest, &review.subject.change, review);
        self.finish(task, agent, None);
        answer
    }

    /// Has `critic` do the latest review task.
    pub fn review(&mut self, verdict: Opinion) {
        let (task, review) = (self.review_tasks().pop().unwrap(), self.verdict(verdict));
        assert_eq!(self.review_in(&task, "critic", &review).outcome, request::Outcome::Done);
    }

    /// Makes every statement that a merge at level 5 needs, but for these gates'.
    pub fn satisfy(&mut self, except: &[Gate]) {
        let wanted = |gate| !except.contains(&gate);
        if wanted(Gate::Sentinel) {
            self.say("sentinel", &id(), &self.scan(Verdict::Clear));
        }
        if wanted(Gate::Eligible) {
            self.say("governor", &id(), &Eligible { subject: self.subject(), unless: None });
        }
        if wanted(Gate::Checks) {
            self.say("forge", &id(), &self.checks(CheckState::Passed));
        }
        if wanted(Gate::Review) && wanted(Gate::Sentinel) {
            self.review(Opinion::Approve);
        }
        if wanted(Gate::Approval) {
            self.ask("operator", &self.approval());
        }
    }

    pub fn change(&self) -> &Change {
        self.changes().get(&id()).unwrap()
    }

    pub fn changes(&self) -> &hivebus_rules::merge::Changes {
        self.machine.state.changes()
    }

    pub fn subject(&self) -> Subject {
        self.change().subject().clone()
    }

    pub fn gates(&self) -> Judgement {
        self.changes().judge(self.change())
    }

    pub fn unmet(&self) -> Vec<Gate> {
        self.gates().unmet().map(|finding| finding.gate).collect()
    }

    pub fn scan(&self, verdict: Verdict) -> Scan {
        let found =
            json!([{ "rule": "test_removal", "path": "t.rs", "line": 3, "summary": "gone" }]);
        let findings = if verdict == Verdict::Flagged { found } else { json!([]) };
        let scan = json!({
            "subject": self.subject(), "verdict": verdict, "findings": findings, "tier": 1, "signed_off": false,
        });
        serde_json::from_value(scan).unwrap()
    }

    pub fn checks(&self, state: CheckState) -> Checks {
        let runs = vec![Check { name: "make test".into(), state, output: "it broke".into() }];
        Checks { subject: self.subject(), tip: "1".repeat(40), tree: "2".repeat(40), runs }
    }

    pub fn verdict(&self, verdict: Opinion) -> Review {
        Review { subject: self.subject(), verdict, text: "Name it better.".into(), by: None }
    }

    pub fn approval(&self) -> Approve {
        Approve { subject: self.subject(), by: None }
    }

    pub fn intent(&self) -> Intent {
        let Checks { subject, tip, tree, .. } = self.checks(CheckState::Passed);
        Intent { subject, tip, tree }
    }

    /// Logs the bridge's intent, and says whether it counts.
    pub fn commits_to_merge(&mut self) -> bool {
        let seq = self.say("forge", &id(), &self.intent());
        self.change().intent.as_ref().is_some_and(|intent| intent.seq == seq)
    }

    /// The kinds of the alerts that stand.
    pub fn alerts(&self) -> Vec<String> {
        let mut standing = std::collections::BTreeSet::new();
        for entry in self.log.iter().filter(|entry| entry.route.kind.starts_with("alert.")) {
            let alert: Value = entry.verify().unwrap().payload.parse().unwrap();
            let kind = alert["key"].as_str().unwrap().split(':').next().unwrap().to_owned();
            _ = if entry.route.kind == "alert.raise" {
                standing.insert(kind)
            } else {
                standing.remove(&kind)
            };
        }
        standing.into_iter().collect()
    }
}
