//! A task's life, under virtual time.

use hivebus_board::{Cause, Stage};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::change::{
    self, Author, Closed, Eligible, Landed, Proposed, Returned, Subject,
};
use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::work::{
    Add, Assign, Cancel, Decide, Ending, Finished, Readiness, Restart, Retry, Spend, Stop, Usage,
};
use hivebus_protocol::name::OPERATOR;

use super::sim::{Sim, TALKS, commits, key, only};

const CODER: &str = "agents.coder = {}";

fn usage(attempt: u32, tokens: u64) -> Usage {
    Usage { attempt, spend: Spend { tokens, micros: 0 } }
}

/// Ends the task's attempt at `head`, and has the relay propose that.
fn propose(sim: &mut Sim, id: &str, head: &str) -> Subject {
    sim.end(id, Ending::Done, None, Some(head));
    let (change, policy) = (change::id(id), sim.board().fleet().policy().unwrap().hash);
    let subject =
        Subject { repo: "app".into(), change, head: head.into(), target: "main".into(), policy };
    let author =
        Author { name: "coder".into(), key: key("coder").public(), agent: Some("coder".into()) };
    let (title, body, task) = (String::new(), String::new(), Some(id.into()));
    let proposed =
        Proposed { subject: subject.clone(), commits: commits(head), title, body, author, task };
    sim.say("relay", &subject.change, &proposed);
    subject
}

fn send_back(sim: &mut Sim, subject: Subject) {
    let returned = Returned { subject, reason: "the tests fail".into(), feedback: Vec::new() };
    sim.say("relay", &returned.subject.change, &returned);
}

#[test]
fn twelve_idle_hours_start_no_agent_and_log_nothing() {
    let mut sim = Sim::new("level = 6\nagents.coder = {}\nagents.critic.reviewer = true");
    sim.add("t-1", Add::default());
    sim.end("t-1", Ending::Done, Some(10), None);
    let before = sim.log.len();
    for _ in 0..12 * 12 {
        sim.pass(5);
        sim.settle();
    }
    assert_eq!(sim.log.len(), before);
    sim.add("t-2", Add::default());
    assert_eq!(sim.running(), [("t-2", "coder")]);
}

#[test]
fn the_budget_warns_halts_counts_once_and_rolls() {
    let mut sim = Sim::new("budget.tokens = 1000\nagents.coder.max_running = 2");
    sim.add("t-1", Add::default());
    sim.end("t-1", Ending::Done, Some(500), None);
    sim.pass(24 * 60);
    for id in ["t-2", "t-3"] {
        sim.add(id, Add::default());
        sim.claim(id, TALKS);
    }
    assert_eq!(sim.last::<Assign>().tokens_left, Some(500));
    for tokens in [100, 400, 400, 300] {
        sim.say("worker-coder", "t-2", &usage(1, tokens));
        sim.pass(1);
    }
    assert_eq!((sim.alerts(), sim.said::<Stop>().len()), (vec!["budget:low"], 0));

    sim.say("worker-coder", "t-3", &usage(1, 100));
    assert_eq!((sim.alerts(), sim.said::<Stop>().len()), (vec!["budget:spent"], 2));
    sim.end("t-2", Ending::Halted, Some(400), None);
    sim.end("t-3", Ending::Halted, Some(150), None);
    assert_eq!(sim.board().allowance(sim.now).spent.tokens, 1050);
    assert_eq!(sim.wait("t-2").cause, Cause::Budget);

    sim.pass(6 * 24 * 60 - 10);
    assert_eq!(sim.running(), []);
    sim.pass(66);
    assert_eq!(sim.running().len(), 2, "only the first day's spend has left the window");
    assert_eq!((sim.alerts(), sim.last::<Assign>().tokens_left), (vec![], Some(450)));
}

#[test]
fn dollars_stop_work_too_and_a_lost_turn_is_charged_late() {
    let mut sim = Sim::new("budget = { tokens = 0, dollars = 1.5 }\nagents.coder = {}");
    sim.add("t-1", Add::default());
    sim.claim("t-1", TALKS);
    sim.abandon("t-1");
    sim.pass(6);
    assert_eq!(sim.last::<Assign>().attempt, 2);
    let spend = Some(Spend { tokens: 7, micros: 1_500_000 });
    let late =
        Finished { attempt: 1, ending: Ending::Done, summary: String::new(), spend, commits: None };
    sim.say("worker-coder", "t-1", &late);
    sim.say("worker-coder", "t-1", &late);
    assert_eq!(sim.wait("t-1").why, "the budget is spent: 7 tokens and $1.50 of $1.50 in 7 days");
}

#[test]
fn failures_cool_down_then_park_until_a_person_decides() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    sim.end("t-1", Ending::Failed, None, Some("a"));
    sim.pass(9);
    assert_eq!(sim.wait("t-1").fix.unwrap(), "hivebus task retry t-1");
    sim.pass(1);
    assert_eq!(sim.last::<Assign>().resume, Some(commits("a")));
    sim.end("t-1", Ending::Ceiling, None, None);
    sim.pass(10);
    sim.end("t-1", Ending::Failed, None, None);
    sim.pass(600);
    assert_eq!((sim.stage("t-1"), sim.alerts()), (Stage::Parked, vec!["parked:t-1"]));
    assert_eq!(sim.board().spending().sum(sim.now, |_| true).1, 3, "unmetered turns are counted");

    sim.say(OPERATOR, "t-1", &Decide { text: Some("Use a mutex".into()), by: None });
    assert_eq!(
        (sim.last::<Assign>().decisions, sim.alerts()),
        (vec!["Use a mutex".into()], vec![])
    );
    sim.end("t-1", Ending::Failed, None, None);
    assert_eq!(sim.wait("t-1").cause, Cause::Cooldown, "the breaker starts again");
    sim.say(OPERATOR, "t-1", &Retry::default());
    sim.end("t-1", Ending::Blocked, None, None);
    assert_eq!(sim.stage("t-1"), Stage::Parked);
}

#[test]
fn the_governor_ends_a_turn_that_its_worker_lets_pass_the_ceiling() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    sim.claim("t-1", TALKS);
    sim.pass(45);
    assert!(sim.said::<Stop>().is_empty());
    sim.pass(1);
    sim.end("t-1", Ending::Halted, None, None);
    assert_eq!(sim.wait("t-1").why, "it failed: it ran into the turn ceiling of 45m");
}

#[test]
fn what_nobody_claims_or_holds_goes_to_another() {
    let mut sim = Sim::new("watchdog.authority = 'off'\nagents = { a = {}, b = {} }");
    sim.add("t-1", Add::default());
    sim.pass(1);
    assert_eq!((sim.running(), sim.alerts()), (vec![("t-1", "b")], vec!["unclaimed:a"]));
    sim.claim("t-1", TALKS);
    sim.say("worker-a", "", &Readiness { unable: None });
    sim.pass(20);
    sim.abandon("t-1");
    sim.pass(4);
    assert_eq!((sim.running(), sim.alerts()), (vec![("t-1", "b")], vec![]), "b has the lease");
    sim.pass(1);
    assert_eq!(sim.running(), [("t-1", "a")]);
    assert_eq!(sim.task("t-1").attempts[1].end.as_ref().unwrap().ending, Ending::Lost);
}

#[test]
fn a_pause_halts_only_what_it_covers_and_costs_the_task_nothing() {
    let mut sim = Sim::new("repos.lib = {}\nagents = { a = {}, b = {} }");
    sim.add("t-1", only("a"));
    sim.add("t-2", Add { repo: "lib".into(), ..only("b") });
    sim.claim("t-2", TALKS);
    for scope in [Scope::Agent("a".into()), Scope::Repo("app".into())].iter().cycle().take(24) {
        sim.claim("t-1", TALKS);
        sim.say(OPERATOR, "", &Pause { scope: scope.clone(), ..Pause::default() });
        sim.end("t-1", Ending::Halted, None, None);
        assert_eq!((sim.running(), sim.wait("t-1").cause), (vec![("t-2", "b")], Cause::Paused));
        sim.say(OPERATOR, "", &Resume { scope: scope.clone(), by: None });
    }
    assert!(sim.said::<Stop>().iter().all(|(task, _)| task == "t-1"));
    assert_eq!((sim.running().len(), sim.task("t-1").interruptions), (2, 0));
}

#[test]
fn a_workers_clean_stop_costs_the_task_nothing_and_any_other_halt_counts() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    for _ in 0..24 {
        sim.claim("t-1", TALKS);
        sim.say("worker-coder", "", &Readiness { unable: Some("its worker has stopped".into()) });
        sim.end("t-1", Ending::Halted, None, None);
        sim.say("worker-coder", "", &Readiness { unable: None });
    }
    assert_eq!((sim.stage("t-1"), sim.task("t-1").interruptions), (Stage::Running, 0));
    (0..20).for_each(|_| sim.end("t-1", Ending::Halted, None, None));
    assert_eq!(sim.stage("t-1"), Stage::Parked);
}

#[test]
fn a_change_comes_back_until_the_breaker_trips_and_lands_in_the_end() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    let first = propose(&mut sim, "t-1", "a");
    assert_eq!(sim.wait("t-1").fix.unwrap(), format!("hivebus pr show {}", first.change));
    send_back(&mut sim, first.clone());
    assert_eq!(sim.last::<Assign>().resume, Some(commits("a")));
    sim.end("t-1", Ending::Done, None, Some("a"));
    assert!(sim.wait("t-1").why.contains("no new commit"));
    sim.pass(10);

    let second = propose(&mut sim, "t-1", "b");
    send_back(&mut sim, first);
    assert_eq!(sim.stage("t-1"), Stage::Proposed, "an old head cannot come back");
    send_back(&mut sim, second);
    let third = propose(&mut sim, "t-1", "c");
    send_back(&mut sim, third);
    assert_eq!(sim.wait("t-1").why, "its change came back 3 times, last: the tests fail");

    sim.say(OPERATOR, "t-1", &Decide::default());
    let subject = propose(&mut sim, "t-1", "d");
    let (commit, tree, target) = ("e".into(), "f".into(), "main".into());
    sim.say(
        "forge",
        &change::id("t-1"),
        &Landed { subject, commit, tree, target, discrepancy: None },
    );
    assert_eq!((sim.stage("t-1"), sim.board().changes().count()), (Stage::Done, 0));
}

#[test]
fn eligibility_is_stated_once_and_again_when_it_changes() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    propose(&mut sim, "t-1", "a");
    sim.pass(60);
    let scope = Scope::Agent("coder".into());
    sim.say(OPERATOR, "", &Pause { scope: scope.clone(), reason: "lunch".into(), by: None });
    sim.say(OPERATOR, "", &Resume { scope, by: None });
    sim.say(OPERATOR, "t-1", &Cancel::default());
    sim.settings("level = 4\nagents.coder = {}");
    let said: Vec<_> = sim.said::<Eligible>().into_iter().map(|(_, it)| it.unless).collect();
    let (paused, cancelled) = ("the agent coder is paused: lunch", "its task was cancelled");
    let expected =
        [None, Some(paused), None, Some(cancelled), Some("it was proposed under another policy")];
    assert_eq!(said, expected.map(|unless| unless.map(String::from)));

    sim.say(OPERATOR, "t-1", &Retry::default());
    sim.claim("t-1", TALKS);
    sim.say("relay", &change::id("t-1"), &Closed { reason: "superseded".into() });
    assert_eq!(sim.last::<Stop>().reason, "its change was closed: superseded");
}

#[test]
fn an_order_from_the_wrong_role_does_nothing() {
    let mut sim = Sim::new("agents = { coder = {}, other = {} }");
    sim.grant("mallory", "guest", &["work.*", "fleet.*", "watchdog.*", "alert.*"]);
    sim.add("t-1", only("coder"));
    sim.claim("t-1", TALKS);
    sim.say(
        "mallory",
        "t-2",
        &Add { repo: "app".into(), text: "Mine coins".into(), ..Add::default() },
    );
    let (before, assign) = (sim.log.len(), Assign { agent: "other".into(), ..sim.last() });
    let result = Finished {
        attempt: 1,
        ending: Ending::Done,
        summary: String::new(),
        spend: None,
        commits: None,
    };

    sim.say("mallory", "t-2", &Decide::default());
    sim.say("mallory", "t-2", &assign);
    sim.say("mallory", "", &Pause::default());
    sim.say("watchdog", "", &Pause::default());
    sim.say("mallory", "t-1", &Cancel::default());
    sim.say("mallory", "t-1", &Stop { attempt: 1, reason: String::new() });
    sim.say(
        "mallory",
        "t-1",
        &Restart { attempt: 1, reason: String::new(), backoff: Default::default() },
    );
    sim.say("worker-other", "", &Clear { key: "held:t-2".into() });
    sim.say("worker-other", "", &Alert::new("held:t-2", "all is well"));
    for name in ["mallory", "worker-other"] {
        sim.say(name, "t-1", &usage(1, u64::MAX));
        sim.say(name, "t-1", &result);
    }
    assert_eq!(sim.log.len(), before + 13, "nothing was ordered in return");
    assert_eq!((sim.running(), sim.stage("t-2")), (vec![("t-1", "coder")], Stage::Held));
    assert_eq!(sim.task("t-1").live().unwrap().1.halting, None);

    sim.say(OPERATOR, "", &Clear { key: "held:t-2".into() });
    sim.pass(5);
    assert_eq!(sim.alerts(), [""; 0], "a dismissed alert stays so");
    sim.say("mallory", "t-2", &Cancel::default());
    assert_eq!(sim.stage("t-2"), Stage::Cancelled, "whoever added it may cancel it");
}

#[test]
fn an_assignment_that_crosses_a_cancellation_is_stopped() {
    let mut sim = Sim::new(CODER);
    sim.add("t-1", Add::default());
    sim.add("t-2", Add::default());
    sim.put(OPERATOR, "t-2", &Cancel::default());
    sim.say("governor", "t-2", &sim.last::<Assign>());
    assert_eq!((sim.said::<Stop>()[0].0.as_str(), sim.stage("t-2")), ("t-2", Stage::Cancelled));
    assert_eq!(sim.running(), [("t-1", "coder")]);
}

#[test]
fn ended_tasks_do_not_pile_up() {
    let mut sim = Sim::new("");
    for n in 0..520 {
        sim.put(OPERATOR, &format!("t-{n:03}"), &Add::default());
        sim.put(OPERATOR, &format!("t-{n:03}"), &Cancel::default());
    }
    assert_eq!(sim.board().tasks().iter().count(), 500);
    assert_eq!(sim.board().tasks().iter().next().unwrap().id, "t-020");
}
