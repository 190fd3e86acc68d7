//! A fleet of scripted agents that merges into a plain git repository, and the person who runs it.

use std::collections::BTreeSet;
use std::fs;
use std::thread::Scope;

use anyhow::Result;
use serde_json::Value;

use super::{Client, string};
use crate::door::Site;
use crate::journal::Event;
use crate::stage::{Stage, output_of, pause};

pub(crate) const PARTICIPANTS: [&str; 7] =
    ["governor", "watchdog", "sentinel", "relay", "forge", "worker-coder", "worker-critic"];

/// Each task writes to a file of its own. The reviewer rejects those that are unwanted.
const SETTINGS: &str = r#"
level = 6
sandbox = "none"

[governor]
lease = "10s"
cooldown = "100ms"
breaker = 100

[watchdog]
backoff = "200ms"

[repos.app]
path = "PATH"
checks = ["true"]

[agents.coder]
command = "echo $HIVEBUS_AGENT >> $HIVEBUS_TASK"

[agents.critic]
reviewer = true
command = "if grep -q Unwanted; then v=reject; else v=approve; fi; hivebus pr review --$v 'I read it.'"
"#;

/// Tasks under way at once, so that changes queue for the branch.
const OPEN_TASKS: usize = 2;

/// One task in so many is one that must never merge.
const UNWANTED: u64 = 6;

pub(super) fn start<'s>(stage: &'s Stage, scope: &'s Scope<'s, '_>) -> Result<()> {
    fs::create_dir(stage.repository())?;
    output_of(&mut stage.git("init --initial-branch main"))?;
    output_of(
        &mut stage.git("-c user.name=A -c user.email=a@localhost commit --allow-empty -m Begin"),
    )?;
    let settings = SETTINGS.replace("PATH", &stage.repository().to_string_lossy());
    fs::write(stage.home(Site::Hub.name()).join("hivebus.toml"), settings)?;
    stage.serve(scope, "hub/up".into(), stage.at(Site::Hub, "up"));
    Ok(())
}

/// Keeps the fleet in work, notes what it finishes, and does what it asks of a person.
pub(super) fn direct(mut client: Client) {
    let (stage, mut open) = (client.stage, BTreeSet::new());
    let run = |line: &str| stage.attempt("hub/person", &mut stage.at(Site::Hub, line));
    while stage.is_running() {
        if open.len() < OPEN_TASKS && stage.is_sending() {
            let wanted = client.count % UNWANTED != 1;
            let title = if wanted { "Write" } else { "Unwanted" };
            let task = run(&format!("task add {title} {}", client.next_id())).unwrap_or_default();
            if let (id, Some(seq)) = (string(&task["id"]), task["seq"].as_u64()) {
                open.extend(wanted.then(|| id.clone()));
                stage.journal.note(Event::Task { id, seq, wanted });
            }
        }
        for id in open.clone() {
            let task = run(&format!("task show {id}")).unwrap_or_default();
            if task["state"] == "done" {
                open.remove(&id);
                stage.journal.note(Event::Done(id));
            }
        }
        for line in asked_of_a_person(&run("fleet").unwrap_or_default()) {
            if run(line).is_some() {
                stage.journal.note(Event::Helped(line.into()));
            }
        }
        if !stage.is_sending()
            && open.is_empty()
            && run("task list").is_some_and(|tasks| is_at_rest(stage, &tasks))
        {
            return stage.journal.note(Event::FleetAtRest);
        }
        pause(800);
    }
}

/// Whether no merge is under way. A task may have been added whose receipt never came, and a
/// commit gets its note only after its task is done.
fn is_at_rest(stage: &Stage, tasks: &Value) -> bool {
    let unfinished =
        |task: &Value| string(&task["title"]).starts_with("Write") && task["state"] != "done";
    tasks.as_array().is_some_and(|tasks| !tasks.iter().any(unfinished))
        && output_of(&mut stage.git("notes --ref hivebus list main")).is_ok()
}

/// The commands that alerts suggest, once kills have used up a change's reviews or paused an agent.
fn asked_of_a_person(fleet: &Value) -> impl Iterator<Item = &str> {
    let alerts = fleet["alerts"].as_array().into_iter().flatten();
    alerts
        .filter(|alert| !string(&alert["text"]).contains("Unwanted"))
        .filter_map(|alert| alert["fix"].as_str()?.strip_prefix("hivebus "))
        .filter(|line| line.starts_with("approve") || line.starts_with("resume"))
}
