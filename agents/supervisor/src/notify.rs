//! Passes each new alert to the operator's command.

use std::time::Duration;

use hivebus_client::Participant;
use hivebus_client::participant::{Actions, Event, Intent, Outcome};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::fleet::Fleet;
use hivebus_process::Limits;
use hivebus_protocol::{Payload, json};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::raised::Raised;

/// Enough for a web request. A command that hangs must not pile up.
const LIMITS: Limits = Limits { time: Duration::from_secs(30), output: 1024 * 1024 };

/// The alert about the command itself, which is not passed to it.
const FAILING: &str = "notify:failing";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Notifier {
    fleet: Fleet,
    standing: Raised,
}

#[derive(Serialize, Deserialize)]
struct Notify {
    command: String,
    alert: Alert,
}

impl Payload for Notify {
    const TYPE: &str = "supervisor.notify";
}

pub(crate) fn participant() -> Participant<Notifier> {
    Fleet::track(Participant::new(), |notifier: &mut Notifier| &mut notifier.fleet)
        .on(raised)
        .on::<Clear>(|notifier, event, _| notifier.standing.clear(&event.payload.key))
        .on::<Outcome>(|notifier, event, act| match event.payload.error {
            Some(error) => act.publish(&Alert::new(FAILING, format!("notify: {error}"))),
            None if notifier.standing.stands(FAILING) => {
                act.publish(&Clear { key: FAILING.into() });
            }
            None => {}
        })
        .perform(notify)
}

fn raised(notifier: &mut Notifier, event: Event<Alert>, act: &mut Actions) {
    let alert = event.payload;
    let is_news = notifier.standing.is_news(&alert);
    notifier.standing.raise(alert.clone());
    let command = notifier.fleet.policy().and_then(|in_force| in_force.policy.notify.clone());
    if let Some(command) = command.filter(|_| is_news && alert.key != FAILING) {
        act.intend(&Notify { command, alert });
    }
}

/// The alert may quote anyone, so it reaches the shell only as data.
async fn notify(intent: Intent<Notify>) -> Result<(), String> {
    let Notify { command, alert } = intent.effect;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &command]).env("HIVEBUS_ALERT", alert.text.replace('\0', ""));
    let input = json::compact(&alert) + "\n";
    let ran = hivebus_process::run(shell, input.as_bytes(), LIMITS).await;
    ran.map(drop).map_err(|error| Alert::new(FAILING, error.to_string()).text)
}
