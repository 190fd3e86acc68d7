//! The tasks, indexed so that no event and no decision has to look at them all.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_contracts::change;
use hivebus_contracts::work::Origin;
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Attempt, Live, Stage, Task};

/// Ended tasks that are kept. An older one is read from its thread.
const ENDED_KEPT: usize = 500;

/// Every open task, and the latest of those that have ended.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Box<Task>>")]
pub struct Tasks {
    all: BTreeMap<String, Box<Task>>,
    /// The queued ones, by when they are ready and then by their entry.
    lanes: BTreeMap<Lane, BTreeSet<(Time, u64, String)>>,
    live: BTreeSet<String>,
    needing_person: BTreeSet<(Stage, u64, String)>,
    ended: BTreeSet<(Option<Time>, String)>,
    /// Agents, each with a scheduled task that it has not seen through.
    scheduled: BTreeSet<(String, String)>,
    by_change: BTreeMap<String, String>,
    counts: BTreeMap<Stage, usize>,
}

/// All that decides who may take a task. Tasks that share it wait for the same reasons.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub(crate) repo: String,
    pub(crate) agent: Option<String>,
    pub(crate) job: Job,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    /// Of a change by this agent.
    Review(Option<String>),
    /// Of a change that came back, so the agent must be able to propose.
    Repair,
    Plain,
}

impl Lane {
    pub(crate) fn of(task: &Task) -> Self {
        let job = match &task.origin {
            Origin::Review { author, .. } => Job::Review(author.clone()),
            _ if task.comeback.is_some() => Job::Repair,
            _ => Job::Plain,
        };
        Self { repo: task.repo.clone(), agent: task.agent.clone(), job }
    }
}

impl Tasks {
    /// The task with this id.
    pub fn get(&self, id: &str) -> Option<&Task> {
        self.all.get(id).map(|task| &**task)
    }

    /// All of them, by id.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.starting_with("")
    }

    /// Those whose id starts so.
    pub fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &Task> {
        let from = self.all.range(prefix.to_owned()..);
        from.take_while(move |(id, _)| id.starts_with(prefix)).map(|(_, task)| &**task)
    }

    /// The attempts that are under way.
    pub fn live(&self) -> impl Iterator<Item = (&Task, &Attempt, &Live)> {
        let tasks = self.live.iter().filter_map(|id| self.get(id));
        tasks.filter_map(|task| task.live().map(|(attempt, live)| (task, attempt, live)))
    }

    /// Those that are held, or those that are parked, the oldest first.
    pub fn needing_person(&self, stage: Stage) -> impl Iterator<Item = &Task> {
        let from = self.needing_person.range((stage, 0, String::new())..);
        from.take_while(move |key| key.0 == stage).filter_map(|(.., id)| self.get(id))
    }

    /// The task whose change has this id.
    pub fn of_change(&self, change: &str) -> Option<&Task> {
        self.get(self.by_change.get(change)?)
    }

    /// How many are at this stage. Of ended ones, only the latest are counted.
    pub fn count(&self, stage: Stage) -> usize {
        self.counts.get(&stage).copied().unwrap_or_default()
    }

    /// The work before the fleet. What waits for a person's decision is left out.
    pub fn depth(&self) -> usize {
        [Stage::Queued, Stage::Running, Stage::Proposed].map(|stage| self.count(stage)).iter().sum()
    }

    /// Whether `agent` has a scheduled task that it has not seen through.
    pub fn has_scheduled(&self, agent: &str) -> bool {
        self.scheduled.iter().any(|(name, _)| name == agent)
    }

    /// The first task of each lane.
    pub(crate) fn heads(&self) -> impl Iterator<Item = (&Lane, &Task)> {
        self.lanes.iter().filter_map(|(lane, queue)| Some((lane, self.get(&queue.first()?.2)?)))
    }

    pub(crate) fn take(&mut self, id: &str) -> Option<Box<Task>> {
        let task = self.all.remove(id)?;
        self.index(&task, false);
        Some(task)
    }

    pub(crate) fn put(&mut self, task: Box<Task>) {
        self.index(&task, true);
        self.all.insert(task.id.clone(), task);
        if self.ended.len() > ENDED_KEPT
            && let Some((_, oldest)) = self.ended.first().cloned()
        {
            self.take(&oldest);
        }
    }

    fn index(&mut self, task: &Task, present: bool) {
        let (id, seq) = (|| task.id.clone(), task.entry.seq);
        let count = self.counts.entry(task.stage).or_default();
        *count = if present { *count + 1 } else { count.saturating_sub(1) };
        if task.live().is_some() {
            set(&mut self.live, id(), present);
        } else if task.stage == Stage::Queued {
            let lane = Lane::of(task);
            let queue = self.lanes.entry(lane.clone()).or_default();
            set(queue, (task.cools_until.unwrap_or(task.added), seq, id()), present);
            if queue.is_empty() {
                self.lanes.remove(&lane);
            }
        } else if task.stage.has_ended() {
            set(&mut self.ended, (task.touched, id()), present);
        }
        if task.stage.needs_person() {
            set(&mut self.needing_person, (task.stage, seq, id()), present);
        }
        if task.origin == Origin::Schedule
            && !task.stage.has_ended()
            && task.stage != Stage::Proposed
        {
            set(&mut self.scheduled, (task.agent.clone().unwrap_or_default(), id()), present);
        }
        if !task.attempts.is_empty() {
            match present {
                true => self.by_change.insert(change::id(&task.id), id()),
                false => self.by_change.remove(&change::id(&task.id)),
            };
        }
    }
}

fn set<T: Ord>(index: &mut BTreeSet<T>, key: T, present: bool) {
    _ = if present { index.insert(key) } else { index.remove(&key) };
}

/// The indexes are built again, which is quicker than reading them.
impl From<Vec<Box<Task>>> for Tasks {
    fn from(saved: Vec<Box<Task>>) -> Self {
        let mut tasks = Self::default();
        saved.into_iter().for_each(|task| tasks.put(task));
        tasks
    }
}

impl Serialize for Tasks {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.all.values())
    }
}
