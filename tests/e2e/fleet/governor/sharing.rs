//! Who gets which task, and what starts unasked, under virtual time.

use hivebus_board::{Cause, Stage};
use hivebus_contracts::change::Subject;
use hivebus_contracts::policy::{Cadence, Mode, QueueMode};
use hivebus_contracts::work::{Add, Assign, Cancel, Ending, Origin};
use hivebus_protocol::Digest;
use hivebus_protocol::name::OPERATOR;

use super::sim::{Sim, commits, only};

fn on(repo: &str) -> Add {
    Add { repo: repo.into(), ..Add::default() }
}

fn review_of(author: &str) -> Add {
    let (change, head, target) = ("c-1".into(), "a".into(), "main".into());
    let subject = Subject { repo: "app".into(), change, head, target, policy: Digest::default() };
    let origin = Origin::Review { subject, commits: commits("a"), author: Some(author.into()) };
    Add { origin, ..Add::default() }
}

/// Passes these minutes, ending each turn at once, and returns the minutes at which one began.
fn starts(sim: &mut Sim, minutes: u32, tokens: u64) -> Vec<u32> {
    let mut began = Vec::new();
    for minute in 1..=minutes {
        sim.pass(1);
        if let Some(id) = sim.running().first().map(|(id, _)| id.to_string()) {
            began.push(minute);
            sim.end(&id, Ending::Done, Some(tokens), None);
        }
    }
    began
}

#[test]
fn repositories_take_turns_and_each_keeps_its_order() {
    let mut sim = Sim::new("repos.lib = {}\nrepos.web = {}\nagents.coder = {}");
    for id in ["app4", "app3", "app2", "app1", "lib1", "lib2", "web1"] {
        sim.add(&format!("t-{id}"), on(&id[..3]));
    }
    let mut order = Vec::new();
    while let Some(id) = sim.running().first().map(|(id, _)| id.to_string()) {
        sim.end(&id, Ending::Done, None, None);
        order.push(id[2..].to_owned());
    }
    assert_eq!(order, ["app4", "lib1", "web1", "app3", "lib2", "app2", "app1"]);
}

#[test]
fn each_cap_holds_and_is_named() {
    let mut sim = Sim::new(
        "governor.max_running = 3\nrepos.lib.max_running = 1\nagents = { a = {}, b.max_running = 9 }",
    );
    let tasks = [only("a"), only("a"), on("lib"), on("lib"), on("app"), on("app"), on("gone")];
    let mut waits = Vec::new();
    for (n, add) in tasks.into_iter().enumerate() {
        let id = format!("t-{n}");
        sim.add(&id, add);
        waits.extend((sim.stage(&id) == Stage::Queued).then(|| sim.wait(&id).why));
    }
    assert_eq!(sim.running(), [("t-0", "a"), ("t-2", "b"), ("t-4", "b")]);
    let expected = [
        "a is busy with 1 task",
        "lib runs 1 turn, which is its max_running",
        "the fleet runs 3 turns, which is its max_running",
        "hivebus.toml has no repository gone",
    ];
    assert_eq!(waits, expected);
}

#[test]
fn the_level_bounds_the_mode_and_only_a_proposer_proposes() {
    for (level, asked, mode, stage) in [
        (2, "mode = 'merge'", Mode::Advisory, Stage::Done),
        (3, "", Mode::Advisory, Stage::Done),
        (3, "mode = 'merge'", Mode::Prs, Stage::Proposed),
        (4, "", Mode::Issues, Stage::Done),
        (5, "", Mode::Prs, Stage::Proposed),
        (6, "mode = 'merge'", Mode::Merge, Stage::Proposed),
    ] {
        let mut sim = Sim::new(&format!("level = {level}\n[agents.coder]\n{asked}"));
        sim.add("t-1", Add::default());
        sim.end("t-1", Ending::Done, None, Some("a"));
        assert_eq!((sim.last::<Assign>().mode, sim.stage("t-1")), (mode, stage), "L{level}");
    }
    let mut sim = Sim::new("agents.coder = {}");
    sim.add("t-1", Add::default());
    sim.settings("level = 1\nagents.coder = {}");
    let Assign { attempt, mode, .. } = sim.last();
    assert_eq!((attempt, mode), (2, Mode::Advisory), "a lower level takes a turn back");
}

#[test]
fn reviews_go_first_and_never_to_their_author() {
    let mut sim = Sim::new(
        "agents.both = { reviewer = true, mode = 'prs' }\nagents.idle = { repos = ['lib'] }",
    );
    sim.add("t-1", Add::default());
    sim.add("t-2", Add::default());
    sim.add("t-own", review_of("both"));
    sim.add("t-review", review_of("idle"));
    sim.end("t-1", Ending::Done, None, None);
    assert_eq!(
        (sim.running(), sim.last::<Assign>().mode),
        (vec![("t-review", "both")], Mode::Advisory)
    );
    let why = "hivebus.toml has no agent with reviewer = true for app, other than both";
    assert_eq!(sim.wait("t-own").why, why);

    let mut sim = Sim::new(
        "[agents]\ncoder.cli = 'claude'\nalike = { cli = 'claude', reviewer = true }\nother = { cli = 'codex', reviewer = true }",
    );
    sim.add("t-1", review_of("coder"));
    sim.add("t-2", Add::default());
    sim.add("t-3", Add::default());
    assert_eq!(sim.running(), [("t-1", "other"), ("t-2", "coder")]);
    assert_eq!(sim.wait("t-3").cause, Cause::Capacity, "a reviewer does nothing else");
}

#[test]
fn a_schedule_follows_the_queue_mode() {
    let schedule =
        "agents.scout.schedule = { task = 'Look', idle = '30m', busy = '1h', surge = 'off' }";
    let mut sim = Sim::new(&format!(
        "repos.lib = {{}}\ngovernor.depth = {{ busy = 5, surge = 6 }}\n{schedule}"
    ));
    assert_eq!(starts(&mut sim, 60, 0), [30, 60]);
    let repos: Vec<_> = sim.said::<Add>().into_iter().map(|(_, add)| add.repo).collect();
    assert_eq!(repos, ["app", "lib"]);

    let modes = (1..=7).map(|n| {
        sim.add(&format!("t-{n}"), only("nobody"));
        sim.board().queue_mode()
    });
    let [.., four, five, six, seven] = modes.collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(
        [four, five, six, seven],
        [QueueMode::Idle, QueueMode::Quiet, QueueMode::Busy, QueueMode::Surge]
    );
    assert_eq!(starts(&mut sim, 90, 0), [0; 0]);
    sim.put(OPERATOR, "t-7", &Cancel::default());
    sim.settle();
    let id = sim.running()[0].0.to_owned();
    sim.end(&id, Ending::Done, None, None);
    assert_eq!(starts(&mut sim, 70, 0), [60], "missed runs are not made up");
}

#[test]
fn daily_and_continuous_schedules_keep_their_limits() {
    let scout =
        |cadence| format!("agents.scout.schedule = {{ task = 'Look', idle = '{cadence}' }}");
    assert_eq!(starts(&mut Sim::new(&scout("09:30")), 26 * 60, 0), [90, 90 + 24 * 60]);
    let mut sim = Sim::new(&format!("budget.tokens = 1000\n{}", scout("continuous")));
    assert_eq!(starts(&mut sim, 10, 200), [1, 2, 3, 4]);
    assert_eq!(starts(&mut Sim::new(&format!("level = 1\n{}", scout("1m"))), 10, 0), [0; 0]);
    for text in ["25:00", "0", "often", "-1h"] {
        assert!(Cadence::try_from(text.to_owned()).is_err(), "{text}");
    }
}
