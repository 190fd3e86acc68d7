//! hivebus.toml, trust, the signed policy, and keeping the processes alive.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use super::rig::{Rig, is_gone};
use crate::world::{Running, World, eventually};

const PLAIN: &str = r#"sandbox = "none"
[repos.app]
path = "app" # beside this file
[agents.coder]
command = "true"
"#;

const PARTS: [&str; 6] = ["governor", "watchdog", "sentinel", "relay", "forge", "worker-coder"];

#[test]
fn the_starter_finds_the_repository_and_the_clis_and_holds_every_merge() {
    let world = World::new();
    world.run("up --init").fails("run this in a git repository");
    world.write("my app/Cargo.toml", "");
    world.repo("my app");
    for cli in ["codex", "gemini"] {
        world.write(&format!("bin/{cli}"), "#!/bin/sh\n");
        std::fs::set_permissions(
            world.path(&format!("bin/{cli}")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    std::os::unix::fs::symlink(
        hivebus_presets::find_program("git").unwrap(),
        world.path("bin/git"),
    )
    .unwrap();
    let inside = |line: &str| {
        let mut command = world.hivebus(line);
        Running::start(command.current_dir(world.path("my app")).env("PATH", world.path("bin")))
            .finish()
    };
    assert_eq!(inside("up --init").success().json()["clis"], json!(["codex", "gemini"]));
    inside("up --init").fails("it exists");

    let policy = inside("policy apply").success().json()["policy"].take();
    assert_eq!(policy["level"], 5);
    assert!(policy["budget"]["tokens"].as_u64() > Some(0));
    assert_eq!(policy["repos"]["my-app"]["path"], json!(world.path("my app")));
    assert_eq!(policy["repos"]["my-app"]["checks"], json!(["cargo test"]));
    assert_eq!(policy["agents"]["coder"]["cli"], "codex");
    assert_eq!(policy["agents"]["reviewer"]["cli"], "gemini");
}

#[test]
fn a_mistake_is_named_with_its_line_and_nothing_is_signed() {
    let rig = Rig::new("");
    let token = format!("notify = 'curl -u ghp_{}'", "a1B2".repeat(9));
    for (line, wrong, cause) in [
        (1, "level = 9", "there is no level 9"),
        (1, "levle = 5", "unknown field `levle`"),
        (1, "level = ", "must be quoted"),
        (1, "governor.turn_ceiling = \"soon\"", "write a duration"),
        (1, "budget.dollars = -1", "budget.dollars: write 0 or more"),
        (1, &token, "looks like a secret"),
        (3, "path = \"nowhere\"", "is not the top folder of a git repository"),
        (3, "path = \"app/.git/refs\"", "is not the top folder of a git repository"),
        (3, "branch = \"trunk\"\npath = \"app\"", "has no branch \"trunk\""),
        (3, "copy = [\"../.env\"]", "must be a relative path"),
        (3, "checks = [\" \"]", "an empty command"),
        (5, "command = \"\"", "an empty command"),
        (5, "model = \"large\"\ncommand = \"true\"", "only a cli takes this"),
        (4, "[agents.\"a/b\"]", "a name takes"),
        (5, "cli = \"claud\"", "use claude, codex or gemini"),
        (5, "repos = [\"ap\"]\ncommand = \"true\"", "no repository \"ap\"; choose from app"),
    ] {
        let mut lines: Vec<_> = PLAIN.lines().collect();
        lines[line - 1] = wrong;
        rig.settings(&lines.join("\n"));
        let refused = rig.run("up --trust").fails(&format!("hivebus.toml:{line}: ")).fails(cause);
        assert!(!refused.stderr.contains("a1B2"));
    }
    rig.run("policy").fails("no policy is in force");
}

#[test]
fn a_file_needs_trust_once_and_again_when_it_changes() {
    let rig = Rig::new(PLAIN);
    rig.run("up").fails("is new here").fails("--trust");
    let first = rig.ok("policy apply --trust")["hash"].take();
    assert_eq!(rig.ok("policy apply")["hash"], first);

    rig.settings(&format!("level = 6\n{PLAIN}"));
    rig.run("up").fails("has changed since you trusted it");
    rig.run("allow example.com").fails("has changed");
    let shown = rig.ok("policy");
    assert_eq!(
        [&shown["hash"], &shown["policy"]["level"], &shown["file_differs"]],
        [&first, &json!(5), &json!(true)]
    );

    // As Windows saves it, the file means the same.
    rig.settings(&format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")));
    assert_eq!(rig.ok("policy apply --trust")["hash"], first);
    assert_eq!(rig.events("fleet.policy").len(), 1);
}

#[test]
fn the_summary_that_a_person_trusts_shows_all_that_passes_the_sandbox() {
    let rig = Rig::new(
        r#"notify = "tell\u001b[2K\nall"
watchdog.reviewer = "judge"
[repos.app]
path = "app"
setup = "prepare"
read = ["/opt/sdk"]
copy = [".env"]
[repos.app.forge]
kind = "gitea"
url = "https://forge.invalid/ann/app"
api_url = "https://api.invalid"
token_env = "FORGE"
[agents]
coder = { command = "true", env = ["MINE"], gateway = { url = "https://llm.invalid", key_env = "LLM" } }
scribe = { cli = "claude", args = ["--debug"] }
"#,
    );
    let shown = rig.run("policy apply --trust --format text").success().stdout;
    let exposed = shown.split_once("Past the sandbox").unwrap().1;
    for line in [
        "notify runs as you: tell",
        "watchdog.reviewer runs as you: judge",
        "repos.app.read lets tasks read /opt/sdk",
        "repos.app.copy gives tasks a copy of .env",
        "token_env sends $FORGE to https://forge.invalid/ann/app and https://api.invalid",
        "agents.coder.env gives the agent $MINE",
        "agents.coder.gateway sends $LLM to https://llm.invalid",
        "agents.scribe.cli gives your claude sign-in to: claude --debug",
    ] {
        assert!(exposed.contains(line), "{line} is not in {shown}");
    }
    assert!(!exposed.contains("prepare") && !shown.contains('\u{1b}'), "{shown}");
    rig.settings(PLAIN);
    let bare = rig.run("policy apply --trust --format text").success().stdout;
    assert!(bare.contains("agents.coder.command runs as you: true"), "{bare}");
}

#[test]
fn only_the_operator_sets_the_policy() {
    let rig = Rig::new(PLAIN);
    let signed = rig.ok("policy apply --trust")["hash"].take();
    let policy = hivebus_contracts::policy::SetPolicy::new(&Default::default(), "elsewhere");
    rig.ok("inbox --agent mallory");
    rig.ok("grant mallory --role governor --send 'fleet.*'");
    rig.pipe("publish fleet.policy --agent mallory", json!(policy).to_string()).success();
    assert_eq!(rig.events("fleet.policy").len(), 2);
    assert_eq!(rig.ok("policy")["hash"], signed);
}

#[test]
fn allow_adds_a_host_and_keeps_the_rest_of_the_file() {
    let rig = Rig::new(PLAIN);
    rig.ok("policy apply --trust");
    rig.run("allow example.com --repo ap").fails("one of: app");
    rig.ok("allow example.com");
    rig.ok("allow example.com --repo app");
    assert_eq!(rig.ok("policy apply")["policy"]["repos"]["app"]["hosts"], json!(["example.com"]));
    let text = std::fs::read_to_string(rig.path("hivebus.toml")).unwrap();
    assert_eq!(text.replace("hosts = [\"example.com\"]\n", ""), PLAIN);
}

#[test]
fn each_participant_has_its_own_process_and_key_and_is_restarted_and_stopped() {
    let mut rig = Rig::up(PLAIN);
    rig.run("up").fails("a fleet is up already");
    let keys: std::collections::BTreeSet<_> =
        rig.events("role.grant").iter().map(|grant| grant["key"].to_string()).collect();
    // The supervisor and the ledger's keeper have theirs too.
    assert_eq!(keys.len(), PARTS.len() + 2);
    for part in PARTS {
        let before = rig.pid_of(part);
        rig.kill(part);
        assert_ne!(rig.pid_of(part), before);
    }
    let pids = PARTS.map(|part| rig.pid_of(part));
    assert!(!pids.into_iter().any(is_gone));
    rig.stop();
    assert!(pids.into_iter().all(is_gone));

    let grants = rig.events("role.grant").len();
    rig.start("");
    assert_eq!(rig.events("role.grant").len(), grants);
    rig.supervisor().signal(Signal::KILL);
    let pids = PARTS.map(|part| rig.pid_of(part));
    eventually("no participant is left", || pids.into_iter().all(is_gone).then_some(()));
}

#[test]
fn a_running_fleet_follows_a_new_policy() {
    let mut rig = Rig::up(PLAIN);
    let (coder, governor) = (rig.pid_of("worker-coder"), rig.pid_of("governor"));
    rig.settings(&PLAIN.replace("agents.coder", "agents.scribe"));
    rig.ok("policy apply --trust");
    rig.await_start("worker-scribe");
    eventually("the old worker ends", || is_gone(coder).then_some(()));
    assert!(!is_gone(governor));
    assert_eq!(rig.ok("fleet")["alerts"], json!([]));
}

#[test]
fn whatever_waits_for_a_stopped_bus_says_so_once_and_says_when_it_is_back() {
    let mut rig = Rig::up(PLAIN);
    let answerer = rig.answerer("app", "app");
    rig.ok("stop");
    for waiting in [rig.supervisor(), &answerer] {
        waiting.await_stderr("The bus has gone away. Waiting for it");
    }
    rig.ok("who");
    for waiting in [rig.supervisor(), &answerer] {
        waiting.await_stderr("The bus is back.");
    }
    assert_eq!(rig.ok("task add --wait Nothing")["state"], "done");
    assert!(!rig.stop().contains("The bus"));
}

#[test]
fn a_task_that_lacks_a_worker_names_a_step_that_helps() {
    let mut rig = Rig::new(&PLAIN.replace(
        r#"command = "true""#,
        "command = 'true'\ngateway = { url = 'https://gateway.invalid', key_env = 'UNSET' }",
    ));
    rig.start("");
    let id = rig.ok("task add Work")["id"].take();
    let next_step = |rig: &Rig, why: &str| {
        eventually(why, || {
            let mut wait = rig.ok(&format!("task show {id}"))["waiting"].take();
            wait["why"].to_string().contains(why).then(|| wait["fix"].take())
        })
    };
    assert_eq!(next_step(&rig, "set UNSET"), "hivebus fleet");
    rig.stop();
    assert_eq!(next_step(&rig, "its worker has stopped"), "hivebus up");
}

#[test]
fn a_revoked_role_stays_revoked_and_the_notify_command_hears_of_it() {
    let notify = r#"notify = 'cat >> $WORLD/alerts; printf %s "$HIVEBUS_ALERT" > $WORLD/text'"#;
    let mut rig = Rig::new(&format!("{notify}\n{PLAIN}"));
    rig.ok("policy apply --trust");
    rig.ok("revoke sentinel --role sentinel");
    rig.start("");
    let read = |file| std::fs::read_to_string(rig.path(file)).unwrap_or_default();
    eventually("the alert is passed on", || read("text").contains("lacks its role").then_some(()));
    assert!(read("alerts").contains(r#""key":"dying:sentinel""#));
    rig.await_event("alert.raise", |alert| alert["fix"] == "hivebus run sentinel");
    rig.ok("appoint sentinel --as sentinel");
    rig.await_start("sentinel");
}

#[test]
fn the_alert_about_a_dying_worker_goes_when_its_agent_does() {
    let mut rig = Rig::new(PLAIN);
    rig.ok("policy apply --trust");
    rig.ok("revoke worker-coder --role worker");
    rig.start("");
    rig.await_event("alert.raise", |alert| alert["key"] == "dying:worker-coder");
    rig.settings(&PLAIN.replace("agents.coder", "agents.scribe"));
    rig.ok("policy apply --trust");
    rig.await_event("alert.clear", |clear| clear["key"] == "dying:worker-coder");
}

#[test]
fn a_participant_run_by_hand_waits_for_its_role() {
    let rig = Rig::new(PLAIN);
    rig.ok("policy apply --trust");
    rig.run("run janitor").fails("choose governor");
    let spare = rig.spawn("run watchdog --agent spare");
    spare.await_stderr("hivebus appoint spare --as watchdog");
    rig.ok("appoint spare --as watchdog");
    assert!(spare.line().contains("running"));
}
