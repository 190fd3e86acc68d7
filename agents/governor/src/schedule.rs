//! Tasks that an agent's schedule starts.

use std::time::Duration;

use hivebus_board::Board;
use hivebus_board::steward::Plan;
use hivebus_contracts::policy::{Agent, Cadence};
use hivebus_contracts::work::{self, Add, Origin};
use hivebus_protocol::Time;

use crate::Draft;

/// The breath between a continuous agent's turns.
const CONTINUOUS_GAP: Duration = Duration::from_secs(60);

/// The share of the budget, in percent, past which what is left is kept for work that was asked for.
const CONTINUOUS_PERCENT: u64 = 80;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn plan(board: &Board, plan: &mut Plan<Draft>) {
    let in_force = board.fleet().policy();
    let Some(in_force) = in_force.filter(|it| it.policy.level.takes_initiative()) else { return };
    for (name, rules) in &in_force.policy.agents {
        let Some(schedule) = &rules.schedule else { continue };
        let (record, now) = (board.agent(name), plan.now());
        let last = record.scheduled.as_ref().map_or(in_force.at, |(at, _)| *at);
        let due = match schedule.cadence(board.queue_mode()) {
            Cadence::Off => continue,
            Cadence::Continuous if board.allowance(now).percent() >= CONTINUOUS_PERCENT => continue,
            Cadence::Continuous => record.last_turn.unwrap_or(last).max(last) + CONTINUOUS_GAP,
            Cadence::Every(period) => last + period.0,
            Cadence::Daily(minutes) => next_daily(last, minutes),
        };
        if board.tasks().has_scheduled(name) || !plan.is_due(due) {
            continue;
        }
        if let Err(wait) = board.is_free(name, rules, now) {
            wait.until.map(|until| plan.is_due(until));
        } else if let Some(repo) = next_repo(board, name, rules, now) {
            let (text, agent) = (schedule.task.clone(), Some(name.clone()));
            let add = Add { repo, text, agent, origin: Origin::Schedule, ..Add::default() };
            plan.publish_in(&work::id(&format!("schedule {name} {now}")), &add);
        }
    }
}

/// The first time after `last` that is this many minutes past midnight UTC.
fn next_daily(last: Time, minutes: u16) -> Time {
    let midnight = last.micros() - last.micros().rem_euclid(DAY.as_micros() as i64);
    let today = Time::from_micros(midnight) + Duration::from_secs(u64::from(minutes) * 60);
    if today > last { today } else { today + DAY }
}

/// An agent's repositories take turns, in the order of their names.
fn next_repo(board: &Board, name: &str, rules: &Agent, now: Time) -> Option<String> {
    let last = board.agent(name).scheduled.as_ref().map(|(_, repo)| repo);
    let repos = board.policy().repos.keys();
    let open = repos.filter(|repo| rules.works_on(repo) && board.admits(repo, now).is_ok());
    open.min_by_key(|repo| Some(*repo) <= last).cloned()
}
