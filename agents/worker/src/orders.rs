//! What the log asks of workers: the policy, the pauses, and the attempts that have not ended.

use std::collections::BTreeMap;

use hivebus_client::Participant;
use hivebus_client::participant::Event;
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::role;
use hivebus_contracts::work::{Assign, Cancel, Claim, Finished, Restart, Stop};
use serde::{Deserialize, Serialize};

use crate::alerts::Alerts;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) fleet: Fleet,
    /// By task. Other agents' are here too, since only an attempt's first assignment counts.
    pub(crate) open: BTreeMap<String, Order>,
    pub(crate) alerts: Alerts,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) assign: Assign,
    /// The name that claimed it.
    pub(crate) holder: Option<String>,
    /// Why it has been called off.
    called_off: Option<String>,
}

impl Orders {
    pub(crate) fn participant() -> Participant<Self> {
        let participant = Fleet::track(Participant::new(), |orders: &mut Self| &mut orders.fleet);
        Alerts::track(participant, |orders| &mut orders.alerts)
            .on::<Assign>(|orders, Event { payload: assign, envelope, .. }, _| {
                let task = &envelope.thread_id;
                if orders.open.get(task).is_none_or(|last| last.assign.attempt < assign.attempt) {
                    let order = Order { assign, holder: None, called_off: None };
                    orders.open.insert(task.clone(), order);
                }
            })
            .on::<Claim>(|orders, event, _| {
                if let Some(order) = orders.reported_on(&event, event.payload.attempt) {
                    order.holder.get_or_insert_with(|| event.envelope.from.clone());
                }
            })
            .on::<Finished>(|orders, event, _| {
                if orders.reported_on(&event, event.payload.attempt).is_some() {
                    orders.open.remove(&event.envelope.thread_id);
                }
            })
            .on::<Stop>(|orders, Event { payload, envelope, .. }, _| {
                orders.call_off(&envelope.thread_id, Some(payload.attempt), payload.reason);
            })
            .on::<Restart>(|orders, Event { payload, envelope, .. }, _| {
                // It may have crossed with a freeze.
                if !orders.fleet.is_frozen() {
                    orders.call_off(&envelope.thread_id, Some(payload.attempt), payload.reason);
                }
            })
            // The governor knows who added each task, and turns that one's cancellation into a stop.
            .on::<Cancel>(|orders, Event { envelope, signer, .. }, _| {
                if signer.holds(role::MAINTAINER) {
                    orders.call_off(&envelope.thread_id, None, "the task was cancelled".into());
                }
            })
    }

    /// Why this attempt may not run, or run on.
    pub(crate) fn objection(&self, task: &str, attempt: u32, me: &str) -> Option<String> {
        let order = self.open.get(task).filter(|order| order.assign.attempt == attempt);
        let Some(Order { assign, holder, called_off }) = order else {
            return Some("the task has moved on".into());
        };
        let taken = holder.as_ref().filter(|holder| *holder != me);
        let pause = self.fleet.pause_of(Some(&assign.agent), Some(&assign.task.repo));
        (called_off.clone())
            .or_else(|| taken.map(|holder| format!("{holder} has the task")))
            .or_else(|| pause.map(|pause| format!("{} is paused: {}", pause.scope, pause.reason)))
    }

    fn reported_on<P>(&mut self, event: &Event<P>, attempt: u32) -> Option<&mut Order> {
        self.open.get_mut(&event.envelope.thread_id).filter(|Order { assign, .. }| {
            assign.attempt == attempt && event.signer.holds(&role::agent(&assign.agent))
        })
    }

    fn call_off(&mut self, task: &str, attempt: Option<u32>, reason: String) {
        if let Some(order) = self.open.get_mut(task)
            && attempt.is_none_or(|attempt| attempt == order.assign.attempt)
        {
            order.called_off.get_or_insert(reason);
            // With no claim, no result will come to end it.
            if order.holder.is_none() {
                self.open.remove(task);
            }
        }
    }
}

#[cfg(test)]
mod tests;
