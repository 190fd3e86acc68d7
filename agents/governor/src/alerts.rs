//! What the governor tells people.

use hivebus_board::steward::Plan;
use hivebus_board::{Allowance, Stage};
use hivebus_contracts::alert::Alert;
use hivebus_contracts::role::GOVERNOR;

use crate::{Draft, Governor};

const KINDS: [&str; 5] = ["budget", "held", "parked", "unclaimed", "work-order"];

/// Tasks that have an alert of their own at once. A thousand imported work orders must not ring a thousand times.
const TASK_ALERTS: usize = 20;

const RAISE_BUDGET: &str = "To go on, raise [budget] in hivebus.toml";

pub(crate) fn plan(Governor { board, orders }: &Governor, plan: &mut Plan<Draft>) {
    let now = plan.now();
    let (allowance, warn) = (board.allowance(now), board.policy().budget.warn_percent);
    let mut wanted: Vec<_> = budget(allowance, warn.into()).into_iter().collect();
    // Continuous schedules resume, and alerts end, as old spend leaves the window.
    board.spending().next_relief(now).map(|relief| plan.is_due(relief));

    for (kind, stage) in [("parked", Stage::Parked), ("held", Stage::Held)] {
        for task in board.tasks().needing_person(stage).take(TASK_ALERTS) {
            wanted.extend(board.wait(task, now).map(|wait| Alert {
                key: format!("{kind}:{}", task.id),
                text: format!("{} ({}) waits for a person: {}", task.id, task.title, task.note),
                fix: wait.fix,
            }));
        }
    }
    for name in board.policy().agents.keys().filter(|name| board.agent(name).unclaimed > 0) {
        let text = format!("No worker of {name} claims the tasks that it is given");
        wanted.push(Alert {
            key: format!("unclaimed:{name}"),
            text,
            fix: Some(format!("hivebus run worker-{name}")),
        });
    }
    wanted.extend(orders.alerts().take(TASK_ALERTS));
    plan.alert(board.alerts(), GOVERNOR, &KINDS, wanted);
}

fn budget(allowance: Allowance, warn_percent: u64) -> Option<Alert> {
    let percent = allowance.percent();
    let (key, text) = if allowance.is_spent() {
        (
            "budget:spent",
            format!("The budget is spent, and work has stopped: {allowance}. {RAISE_BUDGET}"),
        )
    } else if percent >= warn_percent.max(1) {
        ("budget:low", format!("{percent}% of the budget is spent: {allowance}"))
    } else {
        return None;
    };
    let fix = allowance.is_spent().then(|| "hivebus policy apply".into());
    Some(Alert { key: key.into(), text, fix })
}
