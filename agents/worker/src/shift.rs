//! The attempts that are under way, kept in line with the orders.

use std::collections::BTreeMap;
use std::pin::Pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hivebus_contracts::work::Ending;

use crate::attempt::Attempt;
use crate::brake::{Brake, End};
use crate::folder::{Folder, Plan};
use crate::orders::Orders;
use crate::{Error, Worker};

pub(crate) struct Shift<'a> {
    worker: &'a Worker<'a>,
    /// By task and attempt.
    brakes: BTreeMap<(String, u32), Brake>,
    running: FuturesUnordered<Running<'a>>,
    /// The last attempt begun of each open task. The log shows its end only later, if at all.
    begun: BTreeMap<String, u32>,
}

type Running<'a> = Pin<Box<dyn Future<Output = (String, u32)> + 'a>>;

impl<'a> Shift<'a> {
    pub(crate) fn new(worker: &'a Worker<'a>) -> Self {
        Self {
            worker,
            brakes: BTreeMap::new(),
            running: Default::default(),
            begun: BTreeMap::new(),
        }
    }

    /// Takes up what an earlier life left.
    pub(crate) fn recover(&mut self) -> Result<(), Error> {
        for folder in Folder::left(self.worker.place)? {
            self.start(folder, true);
        }
        Ok(())
    }

    /// Halts what may not go on, and starts what is due.
    pub(crate) fn follow(&mut self, orders: &Orders) {
        let Worker { client, place, agent, .. } = self.worker;
        self.begun.retain(|task, _| orders.open.contains_key(task));
        let policy = orders.fleet.policy().map(|in_force| &in_force.policy);
        let settings = policy.and_then(|policy| policy.agents.get(*agent));
        let room = settings.map_or(1, |agent| agent.max_running.max(1)) as usize;
        for (task, order) in orders.open.iter().filter(|(_, order)| order.assign.agent == *agent) {
            let due = self.begun.get(task).is_none_or(|begun| *begun < order.assign.attempt)
                && order.holder.as_ref().is_none_or(|holder| holder == client.name())
                && !self.brakes.keys().any(|(busy, _)| busy == task);
            // One that is winding up is no longer a turn, and must not delay the next claim.
            let turns = self.brakes.values().filter(|brake| brake.end().is_none()).count();
            if due && turns < room {
                let plan = Plan::new(task, &order.assign, policy.cloned().unwrap_or_default());
                self.start(Folder::new(place, plan), order.holder.is_some());
            }
        }
        for ((task, attempt), brake) in &self.brakes {
            let dismissed = || format!("the policy in force has no agent {agent}");
            let objection = orders.objection(task, *attempt, client.name());
            if let Some(reason) = objection.or_else(|| settings.is_none().then(dismissed)) {
                brake.pull(Ending::Halted, reason);
            }
        }
    }

    /// Drives the attempts until one has ended.
    pub(crate) async fn one_ends(&mut self) {
        match self.running.next().await {
            Some(attempt) => _ = self.brakes.remove(&attempt),
            None => std::future::pending().await,
        }
    }

    /// Halts every attempt, and waits until each is reported.
    pub(crate) async fn end(mut self) {
        self.brakes.values().for_each(|brake| brake.pull(Ending::Halted, "the worker was stopped"));
        while self.running.next().await.is_some() {}
    }

    fn start(&mut self, folder: Folder, lost: bool) {
        let (worker, brake) = (self.worker, Brake::default());
        let (task, number) = (folder.plan.task.clone(), folder.plan.assign.attempt);
        if lost {
            let end = folder.notes.borrow().end.clone();
            let died = || End::new(Ending::Lost, "the worker died during this attempt");
            let End { ending, summary } = end.unwrap_or_else(died);
            brake.pull(ending, summary);
        }
        let begun = self.begun.entry(task.clone()).or_default();
        *begun = number.max(*begun);
        self.brakes.insert((task.clone(), number), brake.clone());
        self.running.push(Box::pin(async move {
            let attempt = Attempt::new(worker, folder, brake);
            let ended = if lost { attempt.salvage().await } else { attempt.run().await };
            if let Err(error) = ended {
                tracing::warn!("attempt {number} of {task}: {error}");
            }
            (task, number)
        }));
    }
}
