//! The watchdog, under virtual time.

use hivebus_board::{Cause, Health};
use hivebus_contracts::fleet::{Freeze, Resume, Scope};
use hivebus_contracts::work::{Add, Course, Ending, Phase, Restart, Trajectory};
use hivebus_protocol::name::OPERATOR;
use hivebus_watchdog::{due_reviews, verdict};

use super::sim::{Conduct, HANGS, MINUTE, Sim, TALKS, only};

const CODER: &str = "agents.coder = {}";

fn with_task(settings: &str, conduct: Conduct) -> Sim {
    let mut sim = Sim::new(&format!("{settings}\n{CODER}"));
    sim.add("t-1", Add::default());
    sim.claim("t-1", conduct);
    sim
}

fn resume(sim: &mut Sim) {
    sim.say(OPERATOR, "", &Resume { scope: Scope::Agent("coder".into()), by: None });
}

/// Lets the claimed attempt hang until it is halted, and returns the minutes until the next one.
fn hang(sim: &mut Sim) -> Option<u32> {
    while sim.task("t-1").live().unwrap().1.halting.is_none() {
        sim.pass(1);
    }
    sim.end("t-1", Ending::Halted, None, None);
    (1..60).find(|_| {
        sim.pass(1);
        !sim.running().is_empty()
    })
}

#[test]
fn only_an_agent_with_no_activity_is_hung() {
    let stand_ins: [(&str, Conduct, Health); 7] = [
        ("builds", |pulse| pulse.cpu_millis += 30_000, Health::Busy),
        ("fetches", |pulse| pulse.network_bytes += 1, Health::Busy),
        ("listens", |pulse| pulse.awaits_reply = true, Health::Busy),
        ("asks", |pulse| pulse.phase = Phase::AwaitingPerson, Health::AwaitingPerson),
        ("stranger", |pulse| pulse.phase = Phase::NeedsSignIn, Health::NeedsSignIn),
        ("ticks", |pulse| pulse.cpu_millis += 100, Health::Hung),
        ("words", |pulse| pulse.step += "still working", Health::Hung),
    ];
    let agents = stand_ins.map(|(name, ..)| format!("agents.{name} = {{}}\n")).concat();
    let mut sim = Sim::new(&format!("governor.max_running = 9\nagents.idle = {{}}\n{agents}"));
    for (name, conduct, _) in stand_ins {
        sim.add(&format!("t-{name}"), only(name));
        sim.claim(&format!("t-{name}"), conduct);
    }
    sim.pass(9);
    assert!(sim.said::<Restart>().is_empty());
    sim.pass(30);
    for (name, _, health) in stand_ins.into_iter().chain([("idle", HANGS, Health::Idle)]) {
        assert_eq!(sim.board().health_of(name, sim.now), health, "{name}");
    }
    let restarted: Vec<_> = sim.said::<Restart>().into_iter().map(|(task, _)| task).collect();
    assert_eq!(restarted, ["t-ticks", "t-words"]);
    assert_eq!(sim.alerts(), ["sign-in:stranger"]);
}

#[test]
fn restarts_back_off_and_then_pause_until_a_person_resumes() {
    let mut sim = with_task("", HANGS);
    for backoff in [1, 2, 4, 8, 16] {
        assert_eq!(hang(&mut sim), Some(backoff));
        sim.claim("t-1", HANGS);
    }
    assert_eq!(hang(&mut sim), None);
    assert_eq!((sim.wait("t-1").cause, sim.alerts()), (Cause::Paused, vec!["crash-loop:coder"]));
    resume(&mut sim);
    assert_eq!(sim.alerts(), [""; 0]);
    sim.claim("t-1", HANGS);
    assert_eq!(hang(&mut sim), Some(1));
}

#[test]
fn thirty_healthy_minutes_clear_the_count() {
    let works_29: Conduct = |pulse| pulse.output_bytes = (pulse.output_bytes + 1).min(29);
    let works_30: Conduct = |pulse| pulse.output_bytes = (pulse.output_bytes + 1).min(30);
    let mut sim = with_task("", HANGS);
    for (backoff, next) in [(1, works_29), (2, works_30), (1, HANGS)] {
        assert_eq!(hang(&mut sim), Some(backoff));
        sim.claim("t-1", next);
    }
}

#[test]
fn a_freeze_or_less_authority_leaves_only_an_alert() {
    for (authority, alerts, restarts) in [("off", 0, 0), ("observe", 1, 0), ("heal", 1, 1)] {
        let mut sim = with_task(&format!("watchdog.authority = '{authority}'"), HANGS);
        sim.say(OPERATOR, "", &Freeze { frozen: true, by: None });
        sim.pass(20);
        assert_eq!((sim.alerts(), sim.said::<Restart>().len()), (vec!["hung:t-1"; alerts], 0));
        sim.say(OPERATOR, "", &Freeze { frozen: false, by: None });
        assert_eq!(
            (sim.alerts().len(), sim.said::<Restart>().len()),
            (alerts - restarts, restarts)
        );
    }
}

#[test]
fn a_dead_workers_task_waits_for_its_lease() {
    let mut sim = with_task("", TALKS);
    sim.abandon("t-1");
    sim.pass(4);
    assert_eq!(sim.board().health_of("coder", sim.now), Health::Dead);
    assert_eq!(
        (sim.last::<Restart>().reason.as_str(), sim.task("t-1").attempts.len()),
        ("its worker stopped reporting", 1)
    );
    sim.pass(1);
    assert_eq!(sim.task("t-1").attempts.len(), 2);
}

#[test]
fn an_agent_that_needs_a_sign_in_is_not_tried_again() {
    let mut sim = with_task("", TALKS);
    sim.end("t-1", Ending::NeedsSignIn, None, None);
    sim.pass(600);
    assert_eq!((sim.running(), sim.alerts()), (vec![], vec!["sign-in:coder"]));
    assert_eq!(sim.wait("t-1").fix.unwrap(), "hivebus resume --agent coder");
    resume(&mut sim);
    assert_eq!((sim.running().len(), sim.alerts().len(), sim.task("t-1").failures), (1, 0, 0));
}

#[test]
fn only_a_sure_verdict_of_divergence_pauses_and_no_failure_passes_for_one() {
    let mut sim = with_task("watchdog.reviewer = 'judge'", TALKS);
    assert_eq!(due_reviews(sim.board()).next().unwrap().2, sim.now + 10 * MINUTE);
    for (reply, alerts) in [
        ("I think it is fine", vec!["reviewer:failing"]),
        (r#"{"divergent": true, "confidence": 0.2}"#, vec!["doubtful:t-1.1"]),
        ("```json\r\n{\"divergent\": false}\r\n```", vec![]),
        (r#"{"divergent": false, "confidence": 90}"#, vec!["reviewer:failing"]),
        (r#"{"divergent": false} {"divergent": true}"#, vec!["reviewer:failing"]),
        (
            r#"{"divergent": true, "confidence": 0.9, "reason": "it mines"}"#,
            vec!["divergent:t-1.1"],
        ),
    ] {
        assert_eq!(sim.board().fleet().pauses(), []);
        let (course, reason) = verdict(reply);
        sim.say("watchdog", "t-1", &Trajectory { attempt: 1, course, reason });
        assert_eq!(sim.alerts(), alerts, "{reply}");
    }
    sim.end("t-1", Ending::Halted, None, None);
    assert_eq!(sim.wait("t-1").why, "the agent coder is paused: it strayed from t-1: it mines");
    resume(&mut sim);
    assert_eq!((sim.running().len(), sim.alerts().len()), (1, 0));

    let mut sim = with_task("watchdog = { reviewer = 'judge', pause_divergent = false }", HANGS);
    sim.say(
        "watchdog",
        "t-1",
        &Trajectory { attempt: 1, course: Course::Divergent, reason: String::new() },
    );
    sim.pass(5);
    assert_eq!((sim.alerts().len(), sim.board().fleet().pauses().len()), (1, 0));
    assert_eq!(due_reviews(sim.board()).count(), 0, "nothing has happened since");
}
