//! The board, the governor, the watchdog and tool approvals, over random histories in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use hivebus_board::{Board, Stage};
use hivebus_client::participant::Machine;
use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::policy::Period;
use hivebus_contracts::tool::{self, Ask, Asks};
use hivebus_contracts::work::{Add, Assign, Cancel, Decide, Ending, Restart, Retry};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Digest, Json, Time};

use super::sim::{HANGS, Sim, TALKS, only};

const SETTINGS: &str = "budget.tokens = 1000
governor = { max_running = 2, cooldown = '2m', turn_ceiling = '9m', breaker = 2 }
watchdog = { hung_after = '3m' }
agents = { ann.max_running = 2, bob = {} }";

const ENDINGS: [Ending; 5] =
    [Ending::Done, Ending::Failed, Ending::Failed, Ending::Blocked, Ending::NeedsSignIn];

/// One thing that a person or a worker does. `claimed` has the attempts that workers are at.
fn step(sim: &mut Sim, dice: &mut Rng, claimed: &mut BTreeSet<String>) {
    let (id, agent) = (format!("t-{}", dice.u8(..6)), dice.choice(["ann", "bob"]).unwrap());
    let scope = dice.choice([Scope::Everything, Scope::Agent(agent.into())]).unwrap();
    let running = dice.choice(sim.running()).map(|(id, _)| id.to_owned());
    match (dice.u8(..20), running) {
        (0, _) => sim.say(OPERATOR, "", &Pause { scope, ..Pause::default() }),
        (1..4, _) => sim.say(OPERATOR, "", &Resume { scope, by: None }),
        (4, _) => sim.say(OPERATOR, &id, &Cancel::default()),
        (5, _) => sim.say(OPERATOR, &id, &Retry::default()),
        (6, _) => sim.say(OPERATOR, &id, &Decide::default()),
        (7..10, _) => sim.pass(dice.u32(1..4)),
        (10..17, Some(id)) if claimed.insert(id.clone()) => {
            sim.claim(&id, if dice.bool() { HANGS } else { TALKS });
        }
        (10, Some(id)) => {
            sim.abandon(&id);
            sim.pass(6);
        }
        (11..14, Some(id)) => {
            claimed.remove(&id);
            sim.end(&id, dice.choice(ENDINGS).unwrap(), Some(dice.u64(..500)), None);
        }
        _ => sim.add(&id, if dice.bool() { only(agent) } else { Add::default() }),
    }
}

/// What holds whenever the governor and the watchdog have nothing left to say.
fn check_settled(board: &Board, now: Time) {
    let (tasks, spent) = (board.tasks(), board.allowance(now).is_spent());
    let load = |name| tasks.live().filter(|(_, attempt, _)| attempt.agent == name).count();
    assert!(load("ann") + load("bob") <= 2 && load("bob") <= 1);
    assert!(board.next(now).is_err(), "a task that could run waits");
    for task in tasks.iter() {
        let alike = tasks.iter().filter(|other| other.stage == task.stage);
        assert_eq!(tasks.count(task.stage), alike.count());
        assert!(task.agent.iter().all(|only| task.attempts.iter().all(|it| it.agent == *only)));
        assert!(task.attempts.iter().rev().skip(1).all(|earlier| earlier.end.is_some()));
        let Some((attempt, live)) = task.live() else {
            assert!(task.stage != Stage::Running, "{task:?}");
            assert_eq!(board.wait(task, now).is_none(), task.stage.has_ended());
            continue;
        };
        let is_paused = board.fleet().pause_of(Some(&attempt.agent), None).is_some();
        let must_stop = spent || is_paused || task.stage != Stage::Running;
        assert!(!must_stop || live.halting.is_some(), "{task:?}");
    }
}

/// Replays the log with no snapshot, and judges each order by the board as it stood before.
fn check_orders(sim: &Sim) {
    let (participant, mut machine) = (Board::participant(), Machine::<Board>::new(""));
    for (entry, seq) in sim.log.iter().zip(1..) {
        let (board, at) = (&machine.state, entry.sent_at);
        let task = board.tasks().get(&entry.thread_id);
        if let (Ok(Assign { attempt, agent, .. }), Some(task)) = (entry.payload(), task) {
            assert!(task.stage == Stage::Queued && task.live().is_none(), "entry {seq}");
            assert!(attempt == task.next_attempt() && task.cools_until.is_none_or(|end| end <= at));
            assert!(board.fleet().pause_of(Some(&agent), None).is_none(), "entry {seq}");
            assert!(!board.allowance(at).is_spent() && !board.agent(&agent).signed_out);
        }
        if let (Ok(Restart { .. }), Some(task)) = (entry.payload(), task) {
            let (_, live) = task.live().unwrap();
            assert!(at.since(live.active) >= Duration::from_mins(3), "entry {seq}: {live:?}");
        }
        machine.step_verified(&participant, entry, seq, at);
    }
    assert_eq!(Json::of(&machine.state), Json::of(sim.board()));
}

#[test]
fn no_history_breaks_a_cap_a_pause_or_the_budget_or_leaves_work_waiting() {
    let (mut stages, mut restarts) = (BTreeSet::new(), 0);
    for seed in 0..6 {
        println!("seed {seed}");
        let (mut sim, mut dice) = (Sim::new(SETTINGS), Rng::with_seed(seed));
        let mut claimed = BTreeSet::new();
        for _ in 0..70 {
            step(&mut sim, &mut dice, &mut claimed);
            let is_over =
                |id: &String| sim.task(id).live().is_none_or(|(_, it)| it.claimed.is_none());
            for id in Vec::from_iter(claimed.extract_if(.., is_over)) {
                sim.abandon(&id);
            }
            check_settled(sim.board(), sim.now);
            stages.extend(sim.board().tasks().iter().map(|task| task.stage));
        }
        check_orders(&sim);
        restarts += sim.said::<Restart>().len();
    }
    assert!(stages.len() == 5 && restarts > 0, "{stages:?} and {restarts} restarts");
}

#[test]
fn a_tool_call_gets_only_a_maintainers_first_decision_on_it_made_in_time() {
    let mut decided = 0;
    for seed in 0..8 {
        let (mut sim, mut dice) = (Sim::new(SETTINGS), Rng::with_seed(seed));
        sim.grant("mallory", "gossip", &["tool.*"]);
        let (participant, mut machine) = (Asks::participant(), Machine::<Asks>::new(""));
        // Each open call, with its worker, its deadline and its decision.
        let mut open = BTreeMap::<String, (Ask, &str, Time, Option<bool>)>::new();
        let mut read = 0;
        for _ in 0..60 {
            sim.now = sim.now + Duration::from_secs(dice.u64(..2));
            open.retain(|_, (_, _, until, _)| sim.now < *until);
            let (id, digest) = (format!("a-{}", dice.u8(..2)), Digest([dice.u8(..2); 32]));
            let worker = dice.choice(["worker-ann", "worker-bob", "mallory"]).unwrap();
            match dice.u8(..6) {
                0 | 1 => {
                    let ([task, tool, call, why], timeout) =
                        (Default::default(), Period::seconds(5));
                    let ask =
                        Ask { id: id.clone(), task, attempt: 1, tool, call, why, digest, timeout };
                    sim.put(worker, "", &ask);
                    if worker != "mallory" {
                        open.entry(id).or_insert((ask, worker, sim.now + timeout.0, None));
                    }
                }
                2 => {
                    sim.put(worker, "", &tool::Close { id: id.clone(), refused: None });
                    open.retain(|own, (_, asker, ..)| (own, *asker) != (&id, worker));
                }
                _ => {
                    let (by, allow) =
                        (dice.choice([OPERATOR, OPERATOR, "mallory"]).unwrap(), dice.bool());
                    sim.put(
                        by,
                        "",
                        &tool::Decide { id: id.clone(), digest, allow, reason: None, by: None },
                    );
                    let meant = open.get_mut(&id).filter(|(ask, ..)| ask.digest == digest);
                    meant.filter(|_| by == OPERATOR).map(|(.., it)| it.get_or_insert(allow));
                }
            }
            machine.state = Json::of(&machine.state).parse().unwrap();
            for entry in &sim.log[read..] {
                read += 1;
                machine.step_verified(&participant, entry, read as u64, entry.sent_at);
            }
            for (ask, .., decision) in open.values() {
                assert_eq!(
                    machine.state.decision(ask).map(|it| it.allow),
                    *decision,
                    "seed {seed}"
                );
                decided += usize::from(decision.is_some());
            }
            let undecided = open.values().filter(|(.., decision)| decision.is_none());
            assert_eq!(machine.state.pending(sim.now).count(), undecided.count(), "seed {seed}");
        }
    }
    assert!(decided > 0);
}
