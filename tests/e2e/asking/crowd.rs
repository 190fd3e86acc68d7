//! Many questions at once, and one question to everyone.

use hivebus_client::{Question, Response};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::{ASK, Library, answering, answering_with, ask, card};
use crate::world::{PATIENCE, Running, World, eventually};

/// Answerers named after the worktrees of one repository that they answer for.
fn team<const N: usize>(world: &World, names: [&str; N]) -> [Running; N] {
    world.repo("app");
    names.map(|name| {
        world.git("app", &format!("worktree add -q ../{name}"));
        world.answerer(name, name)
    })
}

fn statuses(report: &Value) -> Value {
    let results = report["results"].as_array().unwrap().iter();
    results
        .map(|one| (one["recipient"].as_str().unwrap(), one["response_status"].clone()))
        .collect()
}

#[test]
fn two_hundred_asks_under_the_answerers_own_name_each_get_their_own_answer() {
    let ((world, _answerer), library) = (answering(), Library::new());
    let clients = [(); 20].map(|()| library.connect(&world, "me/app"));
    let asks = (0..200).map(|n| {
        let (client, path) = (clients[n % 20].clone(), format!("file{n}"));
        let question = Question::new("file_provenance").path(&path).to(["me/app"]);
        (path, library.0.spawn(async move { client.ask(question.timeout(PATIENCE)).await }))
    });
    for (path, ask) in asks.collect::<Vec<_>>() {
        let report = library.0.block_on(ask).unwrap().unwrap();
        let card = report.answer().unwrap().card().unwrap();
        assert_eq!(card.file_provenance.as_ref().unwrap().path, path);
    }
}

#[test]
fn concurrent_asks_of_a_resolver_each_get_their_own_answer() {
    let (world, _answerer) =
        answering_with("--resolver 'echo=sleep 0.2; cat' --resolver-timeout 50s");
    let ask = |n| world.spawn(&format!("{ASK} --from me/app --to me/app --type echo word{n}"));
    for (n, ask) in (0..40).map(ask).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(card(ask.finish())["answer"], format!("word{n}"));
    }
}

#[test]
fn asking_everyone_reaches_only_live_answerers() {
    let (world, library) = (World::new(), Library::new());
    assert_eq!(world.ok("ask --all")["results"], json!([]));
    let [_ann, _bob, gone] = team(&world, ["ann", "bob", "gone"]);
    library.answer(&world, "unlisted", |_| Response::refusal("none", "none"));
    drop(gone);
    let report = eventually("the bus notices who left", || {
        let online = world.run("who --online").success().stdout;
        (!online.contains("\"gone\"")).then(|| world.ok(&format!("{ASK} --all")))
    });
    assert_eq!(statuses(&report), json!({ "ann": "answered", "bob": "answered" }));
}

#[test]
fn a_silent_agent_has_its_row_in_the_table() {
    let world = World::new();
    let [_ann, frozen] = team(&world, ["ann", "frozen"]);
    frozen.signal(Signal::STOP);
    let table = eventually("ann answers in time", || {
        let table = world.run("ask --all --timeout 1s --format text").success().stdout;
        table.contains("answered").then_some(table)
    });
    let rows = table.lines().map(|row| row.split_whitespace().take(2).collect::<Vec<_>>());
    let want = [["AGENT", "RESULT"], ["ann", "answered"], ["frozen", "no_answer"]];
    assert_eq!(rows.collect::<Vec<_>>(), want, "{table}");
}

#[test]
fn asking_everyone_for_changed_files_shows_who_shares_which() {
    let world = World::new();
    let _team = team(&world, ["ann", "bob", "cy"]);
    for file in ["ann/README", "ann/own", "bob/README", "cy/other"] {
        world.write(file, "changed");
    }
    world.git("bob", "commit -qam Change");
    let line = format!("{ASK} --all --type changed_files");
    assert_eq!(
        world.ok(&line)["overlaps"],
        json!([{ "path": "README", "agents": ["ann", "bob"] }])
    );
    let table = world.run(&format!("{line} --format text")).success().stdout;
    assert!(
        table.lines().any(|row| row.starts_with("README") && row.ends_with("ann, bob")),
        "{table}"
    );
}

#[test]
fn agents_in_unrelated_repositories_share_no_file() {
    let world = World::new();
    let _answerers = ["site", "tool"].map(|name| {
        world.repo(name);
        world.git(name, &format!("commit -q --amend -m {name}"));
        world.write(&format!("{name}/README"), "changed");
        world.answerer(name, name)
    });
    world.git("site", "remote add origin https://example.invalid/site");
    assert_eq!(world.ok(&format!("{ASK} --all --type changed_files"))["overlaps"], json!([]));
}

#[test]
fn a_second_answerer_under_one_name_does_not_leave_the_verdict_to_chance() {
    let (world, _answerer) = answering();
    world.repo("other");
    // It prints a line whether it starts or is turned away.
    let script = r#"-c 'exec "$0" answer --agent me/app --repo other 2>&1'"#;
    let second = Running::start(world.program("sh", script).arg(env!("CARGO_BIN_EXE_hivebus")));
    second.line();
    let codes: Vec<_> = (0..30).map(|_| ask(&world, "--repo app").code).collect();
    assert!(codes.iter().all(|code| *code == codes[0]), "{codes:?}");
}
