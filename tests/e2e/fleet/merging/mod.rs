//! From a task or a person's branch to a merge on plain git, and its evidence.

mod commands;
mod evidence;
mod gates;
mod tasks;

use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::change::Subject;
use hivebus_protocol::Payload;
use serde_json::Value;

use super::rig::Rig;
use crate::boardroom::block_on;
use crate::world::{Ran, Running, eventually};

/// A repository with one check. Further keys for it, and agents, may follow.
const APP: &str = r#"sandbox = "none"
[repos.app]
path = "app"
checks = ["! grep -r BROKEN notes"]
"#;

const CRITIC: &str = r#"
[agents.critic]
reviewer = true
command = "hivebus pr show >/dev/null && hivebus pr review --approve 'It reads well.'"
"#;

/// An agent that adds a line with `word` to a file, and commits it.
fn coder(word: &str) -> String {
    let script = format!(
        "mkdir -p notes; echo {word} >> notes/a.md; git add .; git commit -qsm 'Add a note'"
    );
    format!("\n[agents.coder]\ncommand = \"{script}\"\n")
}

/// Settings with `APP` and these further keys, whose one agent neither works nor reviews.
fn agentless(keys: &str) -> String {
    format!("{APP}{keys}\n[agents.idle]\ncommand = 'true'\n")
}

impl Rig {
    /// Runs a command in a folder of the world.
    fn run_in(&self, dir: &str, line: &str) -> Ran {
        Running::start(self.hivebus(line).current_dir(self.path(dir))).finish()
    }

    /// Lets `name` make requests, in this role.
    fn admit(&self, name: &str, role: &str) {
        self.ok(&format!("inbox --agent {name}"));
        let reads = hivebus_contracts::request::AGENT_READS.join(",");
        self.ok(&format!("grant {name} --role {role} --send {reads} --read {reads}"));
    }

    /// Commits a file on the branch `work` of the clone `dev`, which is made if need be.
    fn commit(&self, file: &str, text: &str) {
        if !self.path("dev").exists() {
            self.git(".", "clone -q app dev");
            self.git("dev", "switch -qc work");
        }
        self.write(&format!("dev/{file}"), text);
        self.git("dev", "add .");
        self.git("dev", &format!("commit -qm 'Write {file}'"));
    }

    /// Has the proposer `dev` commit a file and open its change, and returns the change's id.
    fn propose(&self, file: &str, text: &str) -> String {
        self.admit("dev", "proposer");
        self.commit(file, text);
        text_of(&self.run_in("dev", "pr open --agent dev").success().json()["change"])
    }

    /// Waits until these, and no others, are the gates that the change has yet to pass.
    #[track_caller]
    fn await_unmet(&self, id: &str, gates: &[&str]) {
        eventually(&format!("{id} needs just {gates:?}"), || {
            let listed = self.ok("pr list");
            let ours = |it: &&Value| it["change"] == id || it["task"] == id;
            (listed.as_array()?.iter().find(ours)?["unmet"] == serde_json::json!(gates))
                .then_some(())
        });
    }

    /// Waits until the change has landed, and returns the commit.
    #[track_caller]
    fn await_landing(&self, id: &str) -> String {
        eventually(&format!("{id} lands"), || {
            let shown = self.run(&format!("pr show {id}"));
            (shown.code == Some(0)).then(|| shown.json()["landed"].as_str().map(Into::into))?
        })
    }

    fn subject(&self, id: &str) -> Subject {
        serde_json::from_value(self.ok(&format!("pr show {id}"))).unwrap()
    }

    /// Signs a statement with the stored key of `name`.
    fn sign(&self, name: &str, thread: &str, payload: &impl Payload) {
        let file = match name {
            "operator" => self.path(".hivebus/bus.operator.key"),
            _ => self.home().key_file(name),
        };
        block_on(async {
            let (socket, key) = (UnixSocket(self.home().socket()), Identity::open(&file));
            let client = Client::connect(socket, key.unwrap().unwrap()).await.unwrap();
            client.send(client.envelope(payload).in_thread(thread)).await.unwrap();
        });
    }

    fn tip(&self) -> String {
        self.git("app", "rev-parse main")
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap().into()
}
