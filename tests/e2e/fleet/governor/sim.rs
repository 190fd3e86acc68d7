//! A log with a virtual clock, the real governor and watchdog, and workers that do as they are told.

use std::collections::BTreeMap;
use std::time::Duration;

use hivebus_board::steward::{Plan, Planner};
use hivebus_board::{Board, Stage, Task, Wait};
use hivebus_client::Participant;
use hivebus_client::participant::{Machine, State};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::{Policy, SetPolicy};
use hivebus_contracts::role::Part;
use hivebus_contracts::work::{self, Add, Claim, Ending, Finished, Phase, Pulse, Readiness, Spend};
use hivebus_governor::{Draft, Governor};
use hivebus_protocol::control::{self, Charter, Grant, Reason};
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::work::{Fence, Renew, Take};
use hivebus_protocol::{Digest, Envelope, Payload, SecretKey, Time, Verified};
use hivebus_watchdog::Watchdog;

pub const MINUTE: Duration = Duration::from_secs(60);

/// What an agent does to its counters in a minute.
pub type Conduct = fn(&mut Pulse);

pub const TALKS: Conduct = |pulse| pulse.output_bytes += 100;
pub const HANGS: Conduct = |_| {};

pub struct Sim {
    pub now: Time,
    pub log: Vec<Verified>,
    governor: Player<Governor>,
    watchdog: Player<Watchdog>,
    /// The claimed attempts whose workers still report, by task.
    turns: BTreeMap<String, (String, Fence, Pulse, Conduct)>,
    wake: Option<Time>,
}

struct Player<S>(Participant<S>, Machine<S>);

impl<S: State> Player<S> {
    /// As a restart from a snapshot does.
    fn restart(&mut self) {
        self.1 = serde_json::from_str(&serde_json::to_string(&self.1).unwrap()).unwrap();
    }
}

impl Sim {
    /// A fleet with the repository `app` and these settings, whose workers are all ready.
    pub fn new(settings: &str) -> Self {
        let mut sim = Self {
            now: "2027-03-01T08:00:00Z".parse().unwrap(),
            log: Vec::new(),
            governor: Player(Governor::participant(), Machine::new("governor")),
            watchdog: Player(Watchdog::participant(), Machine::new("watchdog")),
            turns: BTreeMap::new(),
            wake: None,
        };
        sim.put(
            BUS,
            "",
            &Charter::new(None, Reason::Created, &key(OPERATOR), key(BUS).public()).unwrap(),
        );
        let workers = read(settings).agents.into_keys().map(Part::Worker);
        for part in
            [Part::Governor, Part::Watchdog, Part::Relay, Part::Forge].into_iter().chain(workers)
        {
            for duty in part.duties() {
                sim.grant(&part.name(), &duty.role, duty.send);
            }
            if let Part::Worker(_) = part {
                sim.put(&part.name(), "", &Readiness { unable: None });
            }
        }
        sim.settings(settings);
        sim
    }

    pub fn settings(&mut self, settings: &str) {
        self.say(OPERATOR, "", &SetPolicy::new(&read(settings), "hivebus.toml"));
    }

    pub fn grant(&mut self, name: &str, role: &str, send: &[&str]) {
        let (registry, key) = (self.governor.1.registry(), key(name).public());
        let bus = registry.charter().unwrap().bus.clone();
        if registry.key_of(name).is_none() {
            self.put(name, "", &control::Claim { key });
        }
        let send = send.iter().map(ToString::to_string).collect();
        self.put(OPERATOR, "", &Grant { bus, key, role: role.into(), send, read: Vec::new() });
    }

    /// Appends, and lets the governor and the watchdog answer.
    pub fn say(&mut self, from: &str, thread: &str, payload: &impl Payload) {
        self.put(from, thread, payload);
        self.settle();
    }

    /// Appends, with nobody answering yet.
    pub fn put(&mut self, from: &str, thread: &str, payload: &impl Payload) {
        let envelope = Envelope::new(from, payload, self.now);
        self.append(if thread.is_empty() { envelope } else { envelope.in_thread(thread) });
    }

    pub fn append(&mut self, envelope: Envelope) {
        let (key, seq) = (key(&envelope.from), self.log.len() as u64 + 1);
        let text = envelope.sign(&key).unwrap().text().clone();
        let entry = Verified::from_text(text.text(), &key.public().verifier().unwrap()).unwrap();
        // What a bus would refuse must not pass for something that the fold ignored.
        self.governor.1.registry().judge(&entry, seq).unwrap();
        self.governor.1.step_verified(&self.governor.0, &entry, seq, self.now);
        self.watchdog.1.step_verified(&self.watchdog.0, &entry, seq, self.now);
        self.log.push(entry);
    }

    pub fn settle(&mut self) {
        for _ in 0..100 {
            let mut watching = Plan::new("watchdog", self.now);
            let mut governing = Plan::new("governor", self.now);
            self.watchdog.1.state.plan(&mut watching);
            self.governor.1.state.plan(&mut governing);
            self.wake = watching.wake.into_iter().chain(governing.wake).min();
            let drafts: Vec<_> = governing.drafts.into_iter().map(|it| self.finish(it)).collect();
            let orders: Vec<_> = [watching.orders, governing.orders, drafts].concat();
            if orders.is_empty() {
                return;
            }
            orders.into_iter().for_each(|order| self.append(order));
        }
        panic!("the orders never end: {:?}", self.log.last());
    }

    fn finish(&self, draft: Draft) -> Envelope {
        let entry = |seq: u64| &self.log[seq as usize - 1];
        match draft {
            Draft::Assign(mut draft) => {
                draft.assign.task = entry(draft.text.seq).payload().unwrap();
                Envelope::new("governor", &draft.assign, self.now).in_thread(&draft.task)
            }
            Draft::Intake(intake) => {
                let add = intake.task(&entry(intake.record.seq).payload().unwrap());
                Envelope::new("governor", &add, self.now).in_thread(&intake.id)
            }
        }
    }

    /// Lets time pass. The two are woken only by an entry, or when they asked to be.
    pub fn pass(&mut self, minutes: u32) {
        self.governor.restart();
        self.watchdog.restart();
        for _ in 0..minutes {
            let next = self.now + MINUTE;
            while let Some(wake) = self.wake.filter(|wake| *wake <= next) {
                self.now = wake;
                self.settle();
            }
            self.now = next;
            self.turns.values_mut().for_each(|(.., pulse, conduct)| conduct(pulse));
            for (id, (worker, lease, pulse, _)) in self.turns.clone() {
                self.put(&worker, &lease.resource.clone(), &Renew { lease, seconds: 300 });
                self.say(&worker, &id, &pulse);
            }
        }
    }

    /// The operator adds a task, to `app` unless it names a repository.
    pub fn add(&mut self, id: &str, add: Add) {
        let repo = if add.repo.is_empty() { "app".into() } else { add.repo };
        self.say(OPERATOR, id, &Add { repo, text: format!("Do {id}"), ..add });
    }

    #[track_caller]
    pub fn claim(&mut self, id: &str, conduct: Conduct) {
        let (live, _) = self.task(id).live().expect("the task was given out");
        let (worker, attempt, resource) =
            (format!("worker-{}", live.agent), live.number, work::lease(id));
        self.put(&worker, &resource, &Take { resource: resource.clone(), seconds: 300 });
        let generation = self.log.len() as u64;
        let pulse = Pulse { attempt, phase: Phase::Working, ..Pulse::default() };
        self.put(&worker, id, &Claim { attempt, generation });
        self.say(&worker, id, &pulse);
        self.turns.insert(id.into(), (worker, Fence { resource, generation }, pulse, conduct));
    }

    /// Its worker says no more.
    pub fn abandon(&mut self, id: &str) {
        self.turns.remove(id);
    }

    /// Ends the task's attempt, claiming it first if need be.
    #[track_caller]
    pub fn end(&mut self, id: &str, ending: Ending, tokens: Option<u64>, head: Option<&str>) {
        if !self.turns.contains_key(id) {
            self.claim(id, TALKS);
        }
        let (worker, _, Pulse { attempt, .. }, _) = self.turns.remove(id).unwrap();
        let spend = tokens.map(|tokens| Spend { tokens, micros: 0 });
        let (summary, commits) = (format!("{ending:?}"), head.map(commits));
        self.say(&worker, id, &Finished { attempt, ending, summary, spend, commits });
    }

    pub fn board(&self) -> &Board {
        &self.governor.1.state.board
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> &Task {
        self.board().tasks().get(id).unwrap()
    }

    #[track_caller]
    pub fn stage(&self, id: &str) -> Stage {
        self.task(id).stage
    }

    #[track_caller]
    pub fn wait(&self, id: &str) -> Wait {
        self.board().wait(self.task(id), self.now).unwrap()
    }

    /// The tasks that have an attempt under way, each with its agent.
    pub fn running(&self) -> Vec<(&str, &str)> {
        self.board().tasks().live().map(|(task, attempt, _)| (&*task.id, &*attempt.agent)).collect()
    }

    pub fn alerts(&self) -> Vec<&str> {
        self.board().alerts().standing().map(|standing| &*standing.alert.key).collect()
    }

    /// Every payload of this type, with its thread.
    pub fn said<P: Payload>(&self) -> Vec<(String, P)> {
        let said = self.log.iter().filter(|entry| entry.kind == P::TYPE);
        said.map(|entry| (entry.thread_id.clone(), entry.payload().unwrap())).collect()
    }

    #[track_caller]
    pub fn last<P: Payload>(&self) -> P {
        self.said().pop().unwrap().1
    }
}

/// A task that only this agent may take.
pub fn only(agent: &str) -> Add {
    Add { agent: Some(agent.into()), ..Add::default() }
}

pub fn commits(head: &str) -> Commits {
    Commits { head: head.into(), bundle: 1, sha256: Digest::default() }
}

pub fn key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
}

fn read(settings: &str) -> Policy {
    toml_edit::de::from_str(&format!("repos.app = {{}}\n{settings}")).unwrap()
}
