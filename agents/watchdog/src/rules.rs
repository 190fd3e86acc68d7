//! What the watchdog does about each state.

use std::convert::Infallible;
use std::time::Duration;

use hivebus_board::steward::Plan;
use hivebus_board::{Attempt, Board, Finding, Health, Live, Task};
use hivebus_contracts::alert::Alert;
use hivebus_contracts::fleet::{Pause, Scope};
use hivebus_contracts::policy::{Period, Powers};
use hivebus_contracts::role::WATCHDOG;
use hivebus_contracts::work::{Course, Restart};

const KINDS: [&str; 7] =
    ["hung", "dead", "crash-loop", "sign-in", "divergent", "doubtful", "reviewer"];

/// Restarts in a row that may fail. The backoff doubles at each, which makes 1 to 16 minutes.
const RESTARTS: u32 = 5;

/// An older finding pauses nobody: the end of a freeze must not act on what is long past.
const FINDING_LIFE: Duration = Duration::from_secs(10 * 60);

struct Round<'a> {
    board: &'a Board,
    plan: &'a mut Plan<Infallible>,
    heals: bool,
    alerts: Vec<Alert>,
}

pub(crate) fn plan(board: &Board, plan: &mut Plan<Infallible>) {
    let rules = &board.policy().watchdog;
    let heals = rules.authority == Powers::Heal && !board.fleet().is_frozen();
    let mut round = Round { board, plan, heals, alerts: Vec::new() };
    if rules.authority != Powers::Off {
        board.tasks().live().for_each(|(task, attempt, live)| round.attempt(task, attempt, live));
        board.policy().agents.keys().for_each(|name| round.agent(name));
        if let Some(fault) = board.reviewer_fault().filter(|_| rules.reviewer.is_some()) {
            let text = format!("Nobody's trajectory is being reviewed: {fault}");
            round.alert("reviewer:failing".into(), text, None);
        }
    }
    let alerts = round.alerts;
    plan.alert(board.alerts(), WATCHDOG, &KINDS, alerts);
}

impl Round<'_> {
    fn attempt(&mut self, task: &Task, attempt: &Attempt, live: &Live) {
        let (board, agent, id) = (self.board, &attempt.agent, &task.id);
        if live.halting.is_some() || board.fleet().pause_of(Some(agent), Some(&task.repo)).is_some()
        {
            return;
        }
        board.dead_at(live).map(|dead| self.plan.is_due(dead));
        let (rules, health) = (&board.policy().watchdog, board.health(live, self.plan.now()));
        let reason = match health {
            Health::Hung => {
                format!("it showed no output, processor time or traffic for {}", rules.hung_after)
            }
            Health::Dead => "its worker stopped reporting".into(),
            _ => return,
        };
        let restarts = board.agent(agent).restarts_at(live.active, rules);
        if !self.heals {
            let text = format!("{agent} is {health} on {id}, and would be restarted: {reason}");
            self.alert(format!("{health}:{id}"), text, Some(format!("task cancel {id}")));
        } else if restarts < RESTARTS {
            let backoff = Period(rules.backoff.0.saturating_mul(1 << restarts));
            self.plan.publish_in(id, &Restart { attempt: attempt.number, reason, backoff });
        } else {
            self.pause(agent, format!("{RESTARTS} restarts in a row failed: {reason}"));
        }
    }

    fn agent(&mut self, name: &str) {
        let (board, record) = (self.board, self.board.agent(name));
        let resume = || Some(format!("resume --agent {name}"));
        let asks = |live: &Live| board.health(live, self.plan.now()) == Health::NeedsSignIn;
        let mut live = board.tasks().live();
        if record.signed_out || live.any(|(_, attempt, live)| attempt.agent == name && asks(live)) {
            self.alert(format!("sign-in:{name}"), Board::sign_in_wait(name).why, resume());
        }
        let divergent = record.finding.as_ref().is_some_and(|it| it.course == Course::Divergent);
        if record.paused_by_watchdog && record.restarts >= RESTARTS && !divergent {
            let text = format!("{name} is paused, since {RESTARTS} restarts in a row did not help");
            self.alert(format!("crash-loop:{name}"), text, resume());
        }
        let Some(Finding { task, attempt, reason, at, .. }) = &record.finding else { return };
        if !divergent {
            let text = format!("The reviewer cannot tell whether {name} keeps to {task}: {reason}");
            let logs = Some(format!("task logs {task}"));
            return self.alert(format!("doubtful:{task}.{attempt}"), text, logs);
        }
        let pauses = self.heals && board.policy().watchdog.pause_divergent;
        if pauses && !record.paused_by_watchdog && self.plan.now() < *at + FINDING_LIFE {
            self.pause(name, format!("it strayed from {task}: {reason}"));
        }
        let text =
            format!("{name} has strayed from {task} (see `hivebus task logs {task}`): {reason}");
        self.alert(format!("divergent:{task}.{attempt}"), text, resume());
    }

    fn pause(&mut self, agent: &str, reason: String) {
        self.plan.publish(&Pause { reason, scope: Scope::Agent(agent.into()), by: None });
    }

    fn alert(&mut self, key: String, text: String, fix: Option<String>) {
        self.alerts.push(Alert {
            key,
            text,
            fix: fix.map(|arguments| format!("hivebus {arguments}")),
        });
    }
}
