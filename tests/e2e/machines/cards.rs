//! Answers from another machine. Both worlds share a file system, so every path is on both.

use std::time::Duration;

use hivebus_client::Client;
use hivebus_protocol::Payload;
use hivebus_protocol::ask::{ANSWER, Card};
use hivebus_quic::Hubs;
use serde_json::Value;

use super::{linked, runtime};
use crate::world::World;

const ORIGIN: &str = "https://example.invalid/team/app.git";

#[derive(serde::Serialize, serde::Deserialize)]
struct Answer(Card);

impl Payload for Answer {
    const TYPE: &'static str = ANSWER;
}

fn checkout(world: &World) -> String {
    world.repo("app");
    world.git("app", &format!("remote add origin {ORIGIN}"));
    world.path("app").display().to_string()
}

fn ask(name: &str, repo: &str) -> String {
    format!("ask --timeout 50s --type repo_status --to {name} --repo '{repo}'")
}

#[track_caller]
fn assert_remote(report: &Value) {
    let verdict = ["response_status", "binding_level", "remote_check"].map(|field| &report[field]);
    assert_eq!(verdict, ["answered", "repo_id_only", "match"], "{report:#}");
}

#[test]
fn a_card_from_another_machine_is_bound_by_path_and_remote_though_the_path_is_here_too() {
    let (hub, lab) = linked();
    let repo = checkout(&lab);
    let _answerers = (lab.answerer("app", &repo), hub.answerer("app", &repo));
    assert_remote(&hub.ok(&ask("lab/app", &repo)));
    assert_remote(&lab.ok(&ask("app", &repo)));
    assert_eq!(lab.ok(&ask("lab/app", &repo))["binding_level"], "git_dir_inode");
    let strict = hub.run(&format!("{} --require-binding git_dir_inode", ask("lab/app", &repo)));
    assert_eq!(strict.exits(3).json()["verification_failure"], "weak_binding");
}

#[test]
fn a_wrong_remote_repository_is_refused() {
    let (hub, lab) = linked();
    let repo = checkout(&lab);
    let _answerer = lab.answerer("app", &repo);
    let fork =
        format!("{} --expect-remote https://example.invalid/fork/app", ask("lab/app", &repo));
    for (line, cause) in [(fork, "wrong remote"), (ask("lab/app", &checkout(&hub)), "wrong repo")] {
        let ran = hub.run(&line).exits(3);
        assert_eq!(ran.json()["verification_failure"], "wrong_checkout");
        assert!(ran.stdout.contains(cause), "{ran:#?}");
    }
}

#[test]
fn a_card_verifies_though_its_machines_clock_is_minutes_off() {
    let (hub, lab) = linked();
    let repo = checkout(&lab);
    let answerer = lab.answerer("app", &repo);
    let card = hub.ok(&ask("lab/app", &repo))["answer"]["payload"].take();
    let card: Card = serde_json::from_value(card).unwrap();
    drop(answerer);

    let (home, skew) = (lab.home(), Duration::from_secs(300));
    let dialer = Hubs::of(&home).unwrap().hubs[0].dialer(&home).unwrap();
    let runtime = runtime();
    let client =
        runtime.block_on(Client::connect(dialer, home.options("lab/off").unwrap())).unwrap();
    for there in [hivebus_client::now() - skew, hivebus_client::now() + skew] {
        let asking = hub.spawn(&ask("lab/off", &repo));
        runtime.block_on(async {
            let question = client.questions().wait().await.unwrap().remove(0);
            let expires_at = there + Duration::from_secs(30);
            let mut answer = client.reply(
                &question.entry,
                &Answer(Card { observed_at: there, expires_at, ..card.clone() }),
            );
            (answer.sent_at, answer.deadline) = (there, Some(expires_at));
            client.send(answer).await.unwrap();
        });
        assert_remote(&asking.finish().success().json());
    }
}
