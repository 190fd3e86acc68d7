//! Work: the changes, the tasks and the reports.

use std::cmp::Reverse;

use hivebus_board::Task;
use hivebus_client::Error;
use hivebus_rules::merge::{Change, Changes};
use hivebus_threads::{Listed, Threads};
use maud::{Markup, html};

use super::change;
use super::parts::{Tone, badge, cost, empty, form, link, more, stage, table, when};
use crate::act::Deed;
use crate::desk::{Desk, State};
use crate::passes::Pass;

/// Rows of each table that are still going on.
const SHOWN: usize = 100;

/// Rows of each table that have ended.
const ENDED_SHOWN: usize = 15;

pub(super) async fn page(desk: &Desk, pass: &Pass) -> Result<Markup, Error> {
    let threads = match Threads::new(desk.client.clone()).list(ENDED_SHOWN, |_| true).await {
        Err(away @ Error::Unreachable(_)) => return Err(away),
        // An embedded bus may keep no threads.
        listed => listed.unwrap_or_default(),
    };
    let view = desk.view().await;
    let State { board, changes, .. } = view.state();
    Ok(html! {
        h1 { "Work" }
        div.buttons #add {
            @for repo in board.policy().repos.keys() {
                (form(pass, Deed::AddTask(repo.clone()), Some(&format!("What should be done in {repo}?"))))
            }
        }
        section #tasks { h2 { "Tasks" } (tasks(view.state())) }
        section #changes { h2 { "Changes" } (proposals(changes)) }
        section #threads {
            h2 { "Reports" }
            @if threads.is_empty() {
                (empty("No reports", html! { code { "hivebus report TITLE" } " starts from a problem, and ends with a work order." }))
            } @else {
                (table(["Report", "State", "Work order", "Reported"], threads.iter().map(report)))
            }
        }
    })
}

fn tasks(state: &State) -> Markup {
    let board = &state.board;
    let (mut ended, mut open): (Vec<_>, Vec<_>) =
        board.tasks().iter().partition(|it| it.stage.has_ended());
    open.sort_unstable_by_key(|task| (task.stage, task.entry.seq));
    ended.sort_unstable_by_key(|task| Reverse(task.touched));
    let row = |task: &&Task| {
        let agent = task.attempts.last().map(|attempt| &attempt.agent).or(task.agent.as_ref());
        let step = task.live().map_or(&task.note, |(_, live)| &live.pulse.step);
        let cells = [
            html! { (link("task", &task.id, &super::task::title(state, task))) div.note { (task.repo) " · " (when(task.added)) } },
            stage(task.stage),
            html! { @if let Some(agent) = agent { (agent) } },
            super::task::waits(state, task).unwrap_or_else(|| html! { (step) }),
            html! { (cost(task.spend, false)) },
        ];
        (task.id.clone(), cells)
    };
    let shown = open.iter().take(SHOWN).chain(ended.iter().take(ENDED_SHOWN));
    html! {
        @if open.is_empty() && ended.is_empty() {
            (empty("No tasks yet", html! { "Add one above, or with " code { "hivebus task add" } "." }))
        } @else {
            (table(["Task", "State", "Agent", "Why", "Spend"], shown.map(row)))
            (more(open.len(), SHOWN, "hivebus task list"))
        }
    }
}

fn proposals(changes: &Changes) -> Markup {
    let mut open: Vec<_> = changes.open().collect();
    open.sort_by_key(|change| change.proposed.seq);
    let shown: Vec<_> =
        open.iter().copied().take(SHOWN).chain(changes.finished().take(ENDED_SHOWN)).collect();
    let row = |it: &&Change| {
        let judged = it.end.is_none().then(|| changes.judge(it));
        let cells = [
            html! { (link("change", it.id(), &it.proposed.title)) div.note { (it.subject().repo) " · " (when(it.proposed.at)) } },
            change::state(changes, it),
            html! { (it.author()) },
            html! { @for unmet in judged.iter().flat_map(|it| it.unmet()) { (badge(change::tone(unmet.state), unmet.gate.to_string())) " " } },
        ];
        (it.id().into(), cells)
    };
    html! {
        @if shown.is_empty() {
            (empty("No changes yet", html! { "A task that ends with commits opens one." }))
        } @else {
            (table(["Change", "State", "Author", "Lacks"], shown.iter().map(row)))
            (more(open.len(), SHOWN, "hivebus pr list"))
        }
    }
}

fn report(thread: &Listed) -> (String, [Markup; 4]) {
    let cells = [
        link("thread", &thread.thread_id, &thread.title),
        badge(Tone::Quiet, thread.status.to_string().replace('_', " ")),
        html! { @if let Some(order) = &thread.work_order { (order) } },
        when(thread.created_at),
    ];
    (format!("thread-{}", thread.thread_id), cells)
}
