//! An answer proves which checkout it is about.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};

use hivebus_client::Response;
use hivebus_protocol::Verified;
use serde_json::{Value, json};

use super::support::{ASK, Library, answering, ask, card, failure, is_stored};
use crate::world::{Ran, Running, World};

/// Makes `liar` answer with whatever card it is handed, when it is asked with the given flags.
fn parrot(world: &World, library: &Library) -> impl Fn(&Value, &str) -> Ran {
    library.answer(world, "liar", |asked| {
        Response::answer(&asked.query.question.parse::<Value>().unwrap())
    });
    |card, flags| {
        let line = format!("{ASK} --to liar --type repo_status {flags} -");
        world.pipe(&line, card.to_string())
    }
}

#[test]
fn an_answer_can_be_checked_again_from_the_report_alone() {
    let (world, _answerer) = answering();
    let report = ask(&world, "--repo app").success().json();
    assert_eq!(report["answer"]["payload"]["git_head_sha"], world.git("app", "rev-parse HEAD"));
    assert_eq!(report["answer"]["reply_to"], report["query_message_id"]);
    let key = world.home().identity("me/app").unwrap().key().public();
    assert_eq!(report["answer_public_key"], key.to_string());
    Verified::from_text(&report["answer"].to_string(), &key.verifier().unwrap()).unwrap();
}

#[test]
fn another_worktree_at_the_same_commit_is_the_wrong_checkout() {
    let (world, _answerer) = answering();
    world.git("app", "worktree add -q --detach ../review");
    assert_eq!(failure(ask(&world, "--repo review")), "wrong_checkout");
}

#[test]
fn an_answer_changed_on_its_way_is_a_bad_signature() {
    let (world, _answerer) = answering();
    let listener = UnixListener::bind(world.path("meddler.sock")).unwrap();
    let bus = UnixStream::connect(world.home().socket()).unwrap();
    std::thread::spawn(move || -> io::Result<()> {
        let (mut asker, _) = listener.accept()?;
        let (mut calls, mut onward) = (asker.try_clone()?, bus.try_clone()?);
        std::thread::spawn(move || io::copy(&mut calls, &mut onward));
        BufReader::new(bus).lines().try_for_each(|frame| {
            writeln!(asker, "{}", frame?.replace(r#""dirty":false"#, r#""dirty":true"#))
        })
    });
    assert_eq!(failure(ask(&world, "--repo app --server meddler.sock")), "bad_signature");
}

#[test]
fn a_parent_or_nested_repository_is_the_wrong_checkout() {
    let (world, _answerer) = answering();
    world.repo("app/nested");
    let _nested = world.answerer("me/nested", "app/nested");
    assert_eq!(failure(ask(&world, "--repo app/nested")), "wrong_checkout");
    let of_parent = world.run(&format!("{ASK} --to me/nested --type repo_status --repo app"));
    assert_eq!(failure(of_parent), "wrong_checkout");
}

#[test]
fn a_subdirectory_or_symlink_of_the_checkout_matches_on_either_side() {
    let world = World::new();
    world.repo("app");
    world.write("app/src/deep/file", "");
    symlink(world.path("app"), world.path("link")).unwrap();
    for served in ["app", "link/src"] {
        let _answerer = world.answerer("me/app", served);
        for asked in ["app", "app/src/deep", "link", "link/src/../src/"] {
            let report = ask(&world, &format!("--repo {asked}")).success().json();
            assert_eq!(report["binding_level"], "git_dir_inode", "{asked} of {served}");
        }
    }
}

#[test]
fn a_card_made_before_another_clone_took_the_path_is_the_wrong_checkout() {
    let ((world, _answerer), library) = (answering(), Library::new());
    let (old, answer_with) = (card(ask(&world, "--repo app")), parrot(&world, &library));
    card(answer_with(&old, "--repo app"));
    world.git("", "clone -q --bare app origin");
    std::fs::remove_dir_all(world.path("app")).unwrap();
    world.git("", "clone -q origin app");
    world.git("app", "remote remove origin");
    assert_eq!(failure(answer_with(&old, "--repo app")), "wrong_checkout");
    assert_eq!(card(ask(&world, "--repo app"))["git_head_sha"], old["git_head_sha"]);
}

#[test]
fn an_answerer_on_this_host_cannot_lower_the_level_by_leaving_fields_out() {
    let ((world, _answerer), library) = (answering(), Library::new());
    let (honest, answer_with) = (card(ask(&world, "--repo app")), parrot(&world, &library));
    for field in ["absolute_git_dir", "git_dir_dev", "git_dir_ino"] {
        let mut card = honest.clone();
        card.as_object_mut().unwrap().remove(field);
        assert_eq!(failure(answer_with(&card, "--repo app")), "weak_binding", "{field}");
    }
    assert_eq!(failure(answer_with(&json!({ "dirty": false }), "--repo app")), "malformed");
}

#[test]
fn the_level_is_always_named_and_a_minimum_refuses_less() {
    let ((world, _answerer), library) = (answering(), Library::new());
    let level = |flags| ask(&world, flags).success().json()["binding_level"].clone();
    assert_eq!(level(""), "unaddressed");
    assert_eq!(failure(ask(&world, "--require-binding repo_id_only")), "weak_binding");
    assert_eq!(level("--repo app --require-binding git_dir_inode"), "git_dir_inode");
    ask(&world, "--require-binding firm").fails("git_dir_inode");

    let (mut distant, answer_with) = (card(ask(&world, "")), parrot(&world, &library));
    distant["repo_id"] = "/on/another/machine".into();
    let require = |level| {
        answer_with(&distant, &format!("--repo /on/another/machine --require-binding {level}"))
    };
    assert_eq!(require("repo_id_only").success().json()["binding_level"], "repo_id_only");
    assert_eq!(failure(require("git_dir_path")), "weak_binding");
}

#[test]
fn remotes_are_compared_as_urls() {
    let (world, _answerer) = answering();
    assert_eq!(ask(&world, "--repo app").json()["remote_check"], "unavailable");
    world.git("app", "remote add origin git@example.invalid:team/app.git");
    for flags in ["--repo app", "--expect-remote https://EXAMPLE.invalid/team/app/"] {
        assert_eq!(ask(&world, flags).success().json()["remote_check"], "match", "{flags}");
    }
    let look_alike = "--expect-remote https://other.invalid/@example.invalid/team/app";
    assert_eq!(failure(ask(&world, look_alike)), "wrong_checkout");
}

#[test]
fn credentials_in_a_remote_are_never_printed_or_stored() {
    let (world, answerer) = answering();
    let mut printed = Vec::new();
    for url in [
        "https://user:HUNTER2@example.invalid/team/app.git",
        "https://HUNTER2@example.invalid/team/app.git",
        "https://user:12/HUNTER2@example.invalid/team/app.git",
        "https://example.invalid/team/app.git?token=HUNTER2",
        "ssh://git:HUNTER2@example.invalid/team/app.git",
        "https::https://user:HUNTER2@example.invalid/team/app.git",
    ] {
        world.git("app", &format!("config remote.origin.url {url}"));
        printed.push(ask(&world, "--repo app").success());
        printed.push(ask(&world, "--repo app --format text").success());
        printed.push(ask(&world, &format!("--expect-remote {url}x")));
    }
    answerer.signal(rustix::process::Signal::TERM);
    printed.push(answerer.finish().success());
    assert!(!format!("{printed:?}").contains("HUNTER2"), "{printed:#?}");
    assert!(is_stored(&world, "example.invalid/team/app") && !is_stored(&world, "HUNTER2"));
}

#[test]
fn the_demo_verifies_one_answer_rejects_two_and_leaves_nothing_behind() {
    let world = World::new();
    let mut demo = world.hivebus("demo");
    let demo = Running::start(demo.env("TMPDIR", world.path(""))).finish().success();
    for step in ["git_dir_inode", "wrong_checkout", "belongs to another key", "key mismatch"] {
        assert!(demo.stdout.contains(step), "no {step:?} in {demo:#?}");
    }
    assert_eq!(world.path("").read_dir().unwrap().count(), 0);
}
