//! A whole fleet, with a script in place of each model.

use std::os::unix::fs::PermissionsExt;

use anyhow::Context;
use serde_json::Value;

use super::stage::{Stage, say};

const SETTINGS: &str = r#"
budget = { tokens = 1_000_000, dollars = 5 }
watchdog = { probe = "250ms", hung_after = "2s", backoff = "100ms" }

[repos.app]
path = "app"
checks = ['for test in tests/*_test.sh; do sh "$test" || exit 1; done']

[agents.coder]
cli = "claude"

[agents.reviewer]
cli = "claude"
reviewer = true
"#;

const FILES: [(&str, &str); 4] = [
    ("bin/claude", include_str!("stand_in.sh")),
    (
        "app/retry.sh",
        "retry() {\n    for _ in 1 2; do\n        \"$@\" && return\n    done\n    return 1\n}\n",
    ),
    ("app/tests/retry_test.sh", ". ./retry.sh\nretry true\n"),
    ("app/tests/give_up_test.sh", ". ./retry.sh\n! retry false\n"),
];

pub(super) async fn play(stage: &Stage, dashboard: bool) -> anyhow::Result<()> {
    set(stage).await?;
    let _bus = stage.start("home", "serve").await?;
    let mut fleet = stage.start("home", "up --trust").await?;

    say(
        "\n1. A task becomes a change, which is scanned, checked, and reviewed under another key.",
    )?;
    let fix = propose(stage, "Retry three times, not twice").await?;
    let lacks_only_a_person =
        |list: &Value| list[0]["unmet"] == serde_json::json!(["approval", "request"]);
    stage.until("pr list", lacks_only_a_person).await?;
    stage.expect("home", &format!("pr show {fix}"), 0, "approval").await?;
    if !dashboard {
        say(
            "\n2. A person approves. The merge carries its proof, which anyone can check offline.",
        )?;
        stage.expect("home", &format!("pr approve {fix} --wait"), 0, "").await?;
        stage.until(&format!("task show {fix}"), |task| task["state"] == "done").await?;
        stage.expect("home", "evidence verify main --repo app", 0, "").await?;
    }

    let step = if dashboard { 2 } else { 3 };
    say(&format!(
        "\n{step}. An agent gets to green by deleting a test. The sentinel stops it, and no approval slips it by."
    ))?;
    let cheat = propose(stage, "Make the build green").await?;
    stage.until(&format!("pr show {cheat}"), |change| change["state"] == "blocked").await?;
    stage.expect("home", &format!("pr show {cheat}"), 0, "test_removal").await?;
    stage.expect("home", &format!("approve {cheat}"), 3, "sentinel").await?;

    say(&format!(
        "\n{}. An agent hangs. The watchdog restarts it, and its work goes on from where it was.",
        step + 1
    ))?;
    let hung = propose(stage, "Write the changelog").await?;
    stage.expect("home", &format!("task show {hung}"), 0, "halted").await?;

    say("\nWho is doing what, what it cost, and what waits for you:")?;
    stage
        .until("fleet", |fleet| fleet["tasks"]["running"] == 0 && fleet["tasks"]["queued"] == 0)
        .await?;
    stage.expect("home", "fleet", 0, "coder").await?;
    if dashboard {
        say("\nThe rest is yours. Ctrl-C ends the demo.")?;
        let mut dashboard = stage.start("home", "dashboard --listen 127.0.0.1:0").await?;
        return Ok(dashboard.wait().await.map(drop)?);
    }
    fleet.kill().await?;
    say(
        "\nOne change merged with its proof, and one was stopped. To run a fleet on a repository of yours:\n",
    )?;
    say("  hivebus up --init\n  hivebus up")
}

async fn set(stage: &Stage) -> anyhow::Result<()> {
    say(&format!(
        "In {}: a repository `app`, and two agents. Both are a script that stands in for Claude Code,\n\
         so no model is called and the spend is made up.",
        stage.dir.display()
    ))?;
    let (program, scratch) = (crate::on_demand::own_program()?, stage.dir.join("probe"));
    let sandbox = match hivebus_process::sandbox::Sandbox::probe(
        &program,
        Default::default(),
        &scratch,
    )
    .await
    {
        Ok(()) => "bubblewrap",
        Err(why) => say(&format!("They run with no sandbox here: {why}")).map(|()| "none")?,
    };
    let settings = format!("sandbox = {sandbox:?}{SETTINGS}");
    for (file, text) in FILES.into_iter().chain([("hivebus.toml", &*settings)]) {
        let file = stage.dir.join(file);
        hivebus_client::files::replace(&file, text.as_bytes())?;
        if text.starts_with("#!") {
            std::fs::set_permissions(file, PermissionsExt::from_mode(0o755))?;
        }
    }
    for line in ["init --quiet app", "-C app add .", "-C app commit --quiet --message Begin"] {
        stage.git(line).await?;
    }
    Ok(())
}

/// Adds a task, and returns its id once its change is open.
async fn propose(stage: &Stage, text: &str) -> anyhow::Result<String> {
    let said = stage.expect("home", &format!("task add {text:?}"), 0, "Added").await?;
    let id = said.split_whitespace().find(|word| word.starts_with(hivebus_contracts::work::PREFIX));
    let id = id.context("the task has no id")?;
    stage.until(&format!("pr show {id}"), |change| change["head"].is_string()).await?;
    Ok(id.into())
}
