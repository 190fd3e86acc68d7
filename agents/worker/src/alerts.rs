//! The alerts that workers raise, and ending each once its cause is gone.

use std::collections::BTreeMap;

use hivebus_client::participant::{Event, State};
use hivebus_client::{Client, Participant};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::role;
use hivebus_contracts::work::{Assign, Cancel};
use hivebus_process::egress::{Refusal, Rule};
use serde::{Deserialize, Serialize};

use crate::folder::Plan;

/// Agents choose the hosts that they are refused, and so could make this grow without end.
const KEPT: usize = 256;

/// Those that stand, by key.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Alerts(BTreeMap<String, Raised>);

#[derive(Serialize, Deserialize)]
struct Raised {
    from: String,
    seq: u64,
    /// Whether a person has dealt with its task since.
    handled: bool,
}

/// It stands until the task is given out again, or cancelled.
pub(crate) fn blocked(task: &str, text: &str) -> Alert {
    Alert::new(blocked_key(task), text)
}

/// It stands until the host is allowed.
pub(crate) fn refused(plan: &Plan, refusal: &Refusal) -> Alert {
    let (agent, repo) = (&plan.assign.agent, &plan.assign.task.repo);
    let text = format!("{agent} was refused a connection on {}: {refusal}", plan.task);
    let Some(rule) = refusal.rule().map(|rule| rule.to_string()) else {
        return Alert::new(format!("host:{repo}:{}", refusal.target), text);
    };
    let word = if rule.contains('[') { format!("'{rule}'") } else { rule.clone() };
    Alert::new(format!("host:{repo}:{rule}"), text)
        .fixed_by(format!("hivebus allow {word} --repo {repo}"))
}

impl Alerts {
    pub(crate) fn track<S: State>(
        participant: Participant<S>,
        alerts: fn(&mut S) -> &mut Self,
    ) -> Participant<S> {
        participant
            .on::<Alert>(move |state, Event { payload, envelope, signer, seq, .. }, _| {
                if role::agent_of(&signer).is_some() {
                    let raised = Raised { from: envelope.from.clone(), seq, handled: false };
                    alerts(state).add(payload.key, raised);
                }
            })
            .on::<Clear>(move |state, Event { payload, envelope, .. }, _| {
                alerts(state).0.retain(|key, it| *key != payload.key || it.from != envelope.from);
            })
            .on::<Assign>(move |state, event, _| alerts(state).handled(&event.envelope.thread_id))
            .on::<Cancel>(move |state, event, _| alerts(state).handled(&event.envelope.thread_id))
    }

    /// Clears those of the client's whose cause is gone. Doing it twice appends once.
    pub(crate) fn clear_mended(&self, client: &Client, fleet: &Fleet) {
        for (key, raised) in self.0.iter().filter(|(_, raised)| raised.from == client.name()) {
            if raised.handled || is_allowed(key, fleet) == Some(true) {
                let (client, clear) = (client.clone(), Clear { key: key.clone() });
                let clear = client.envelope(&clear).with_id(format!("clear-{}", raised.seq));
                tokio::spawn(async move { client.send(clear).await });
            }
        }
    }

    fn add(&mut self, key: String, raised: Raised) {
        self.0.insert(key, raised);
        if self.0.len() > KEPT {
            let oldest = self.0.values().map(|raised| raised.seq).min();
            self.0.retain(|_, raised| Some(raised.seq) != oldest);
        }
    }

    fn handled(&mut self, task: &str) {
        self.0.entry(blocked_key(task)).and_modify(|raised| raised.handled = true);
    }
}

fn blocked_key(task: &str) -> String {
    format!("blocked:{task}")
}

fn is_allowed(key: &str, fleet: &Fleet) -> Option<bool> {
    let (repo, rule) = key.strip_prefix("host:")?.split_once(':')?;
    let (hosts, rule) =
        (&fleet.policy()?.policy.repos.get(repo)?.hosts, rule.parse::<Rule>().ok()?);
    Some(hosts.iter().any(|host| host.parse().is_ok_and(|host: Rule| host == rule)))
}
