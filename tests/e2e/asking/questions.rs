//! Each type of question, the owner's resolvers, and refusals.

use std::os::unix::fs::symlink;

use hivebus_protocol::ask::QUERY;
use hivebus_protocol::{Envelope, Json, SecretKey};
use serde_json::json;

use super::support::{
    ASK, Library, answering, answering_with, ask, card, failure, is_stored, refusal,
};
use crate::world::{Running, World, eventually};

#[test]
fn both_status_questions_follow_the_checkout_as_it_changes() {
    let (world, _answerer) = answering();
    for kind in ["repo_status", "canonical_worktree_status"] {
        let status = || card(ask(&world, &format!("--repo app --type {kind}")));
        assert_eq!(status()["dirty"], false);
        world.write("app/README", kind);
        assert_eq!(status()["dirty"], true);
        world.git("app", &format!("switch -qc {kind}"));
        world.git("app", "commit -qam Change");
        let card = status();
        assert_eq!([&card["question_type"], &card["branch"]], [kind; 2]);
        assert_eq!(card["git_head_sha"], world.git("app", "rev-parse HEAD"));
    }
}

#[test]
fn changed_files_are_the_uncommitted_ones_and_those_ahead_of_the_base() {
    let (world, _answerer) = answering();
    world.write("app/committed", "");
    for line in ["switch -qc work", "add .", "commit -qm Work"] {
        world.git("app", line);
    }
    world.write("app/README", "edited");
    world.write("app/new/file", "");
    let ask = |flags| ask(&world, &format!("--repo app --type changed_files {flags}"));
    let want = json!({
        "base": { "name": "main", "merge_base": world.git("app", "rev-parse main") },
        "uncommitted": ["README", "new/file"],
        "ahead": ["committed"],
    });
    assert_eq!(card(ask(""))["changed_files"], want);
    assert_eq!(card(ask("--base work"))["changed_files"]["ahead"], json!([]));
    for base in ["--base missing", "--base=--output=written"] {
        assert_eq!(refusal(ask(base)), "unknown_base");
    }
}

#[test]
fn provenance_gives_a_files_blob_state_and_last_commit() {
    let (world, _answerer) = answering();
    world.write("app/README", "edited");
    let file = &card(ask(&world, "--type file_provenance --path README"))["file_provenance"];
    assert_eq!(file["state"], "modified");
    assert_eq!(file["blob"], world.git("app", "hash-object README"));
    assert_eq!(file["head_blob"], world.git("app", "rev-parse HEAD:README"));
    assert_eq!(file["last_commit"]["id"], world.git("app", "rev-parse HEAD"));
    ask(&world, "--type file_provenance").fails("--path");
}

#[test]
fn provenance_never_looks_outside_the_checkout() {
    let (world, _answerer) = answering();
    world.write("outside/secret", "secret");
    symlink(world.path("outside"), world.path("app/link")).unwrap();
    let absolute = world.path("outside/secret").display().to_string();
    for path in ["../outside/secret", &absolute, "link/secret", ".git/config"] {
        let ran = ask(&world, &format!("--type file_provenance --path '{path}'"));
        assert_eq!(refusal(ran), "bad_path", "{path}");
    }
}

#[test]
fn a_resolver_gets_the_question_on_stdin_and_its_answer_is_bound() {
    let (world, _answerer) =
        answering_with("--resolver 'echo=cat README -' --resolver-timeout 50s");
    let question = "$(touch ran); \"é\" <&>";
    let ran = world.pipe(&format!("{ASK} --to me/app --type echo --repo app"), question);
    assert_eq!(card(ran)["answer"], format!("hello\n{question}"));
    assert!(!world.path("app/ran").exists());
    world.repo("other");
    assert_eq!(failure(ask(&world, "--type echo --repo other")), "wrong_checkout");
}

#[test]
fn a_resolver_that_runs_too_long_is_refused() {
    let (world, _answerer) = answering_with("--resolver 'slow=sleep 100' --resolver-timeout 100ms");
    assert_eq!(refusal(ask(&world, "--type slow")), "resolver_failed");
}

#[test]
fn a_resolver_that_floods_or_fails_is_refused_and_its_stderr_stays_off_the_bus() {
    let resolvers = "--resolver flood=yes --resolver 'broken=echo HUNTER2 >&2; exit 1'";
    let (world, answerer) = answering_with(&format!("{resolvers} --resolver-timeout 100s"));
    for kind in ["flood", "broken"] {
        assert_eq!(refusal(ask(&world, &format!("--type {kind}"))), "resolver_failed");
    }
    answerer.await_stderr("HUNTER2");
    assert!(!is_stored(&world, "HUNTER2"));
}

#[test]
fn a_running_resolver_holds_up_no_other_question() {
    let waiting = "'wait=touch ../begun; until [ -e ../go ]; do sleep 0.05; done; echo went'";
    let (world, _answerer) =
        answering_with(&format!("--resolver {waiting} --resolver-timeout 50s"));
    let slow = world.spawn(&format!("{ASK} --to me/app --type wait"));
    eventually("the resolver runs", || world.path("begun").exists().then_some(()));
    card(ask(&world, "--repo app"));
    world.write("go", "");
    assert_eq!(card(slow.finish())["answer"], "went");
}

#[test]
fn an_answerer_with_unusable_settings_says_so_and_claims_no_name() {
    let world = World::new();
    world.repo("app");
    world.run("answer --repo app --resolver repo_status=true").fails("built in");
    world.run("answer --repo app --resolver tests").fails("TYPE=COMMAND");
    world.run("answer --repo mistyped").fails("mistyped");
    assert!(!world.home().database().exists());
}

#[test]
fn any_other_question_gets_a_signed_refusal_that_lists_what_is_answered() {
    let (world, _answerer) = answering();
    let ran = ask(&world, "--type weather --repo app");
    assert!(ran.json()["refusal_reason"].as_str().unwrap().contains("changed_files"));
    assert_eq!(refusal(ran), "weather");
}

#[test]
fn a_question_to_an_offline_agent_is_unanswered_and_to_a_mistyped_one_an_error() {
    let (world, answerer) = answering();
    drop(answerer);
    assert_eq!(ask(&world, "--timeout 50ms").success().json()["response_status"], "no_answer");
    world.run("ask --to me/ap --type repo_status --timeout 50ms").fails("me/app");
}

#[test]
fn malformed_questions_are_refused_and_block_nothing() {
    let ((world, _answerer), library) = (answering(), Library::new());
    let client = library.connect(&world, "clumsy");
    let payloads = [
        json!(null),
        json!({ "question": 1 }),
        json!({ "question": "?", "question_type": "repo_status" }),
        json!({ "question": "?", "question_type": "repo_status", "read_only": true, "executable": null }),
        json!({ "question": "?", "question_type": "x".repeat(600_000), "read_only": true }),
    ];
    for payload in &payloads {
        let question = Envelope::untyped("clumsy", QUERY, Json::of(payload), hivebus_client::now());
        library.0.block_on(client.send(question.to(["me/app"]))).unwrap();
    }
    card(ask(&world, "--repo app"));
    let (mut inbox, mut refusals) = (client.inbox(), Vec::new());
    eventually("all are refused", || {
        refusals.extend(library.0.block_on(inbox.read()).unwrap());
        (refusals.len() == payloads.len()).then_some(())
    });
    for refusal in refusals {
        assert!(refusal.proof.unwrap().payload.text().contains("unsupported_query_class"));
    }
}

#[test]
fn a_resolver_is_not_handed_the_signing_key() {
    let (world, seed) = (World::new(), SecretKey::generate().reveal());
    world.repo("app");
    let mut answer = world.hivebus("answer --agent me/app --repo app --resolver settings=env");
    let answerer = Running::start(answer.env("HIVEBUS_SIGNING_KEY", &seed));
    answerer.line();
    card(ask(&world, "--type settings"));
    assert!(!is_stored(&world, &seed), "the private key is in the log");
}
