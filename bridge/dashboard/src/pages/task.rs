//! One task: what was asked, each attempt, and what the agent printed.

use hivebus_board::{Attempt, Board, Cause, Stage, Task, reading};
use hivebus_client::{Error, now};
use hivebus_contracts::change;
use hivebus_contracts::work::{Ending, Origin};
use hivebus_rules::merge::Change;
use maud::{Markup, html};

use super::parts::{
    Tone, address, badge, button, cost, empty, facts, form, link, quote, stage, table, when, why,
};
use crate::act::Deed;
use crate::desk::{Desk, State};
use crate::passes::Pass;

/// Pieces of output that are read from the end, in steps. Large ones soon give enough lines.
const PIECES: [usize; 3] = [2, 6, 32];

/// Lines of them that are shown.
const LINES: usize = 200;

pub(super) async fn page(desk: &Desk, pass: &Pass, id: &str) -> Result<Markup, Error> {
    let known = desk.view().await.state().board.tasks().get(id).cloned();
    let task = match known {
        Some(task) => Some(task),
        None => reading::recall(&desk.client, id).await?,
    };
    let Some(task) = task else {
        return Ok(empty(
            "There is no such task",
            html! { a href="/work" { "Work" } " lists them." },
        ));
    };
    let asked = task.entry.fetch(&desk.client, id).await?;
    let output = output(desk, &task).await?;
    let view = desk.view().await;
    let state = view.state();
    let (board, change) = (&state.board, change_of(state, &task));
    Ok(html! {
        div.heading { h1 { bdi { (title(state, &task)) } } (stage(task.stage)) }
        (facts([
            ("Task", Some(html! { a.mono href=(address("/log", &[("thread", id)])) { (id) } })),
            ("Repository", Some(html! { (task.repo) })),
            ("Added", Some(html! { (when(task.added)) " by " (asked.by.as_ref().unwrap_or(&task.from)) })),
            ("Waits", waits(state, &task)),
            ("Outcome", (task.stage.has_ended() && !task.note.is_empty()).then(|| html! { (task.note) })),
            ("Change", change.map(|change| link("change", change.id(), &change.proposed.title))),
        ]))
        div.buttons #steer { (buttons(&task, pass)) }
        @for open in state.asks.pending(now()).filter(|open| open.ask.task == id) { (super::needs::call(open, board, pass)) }
        section #asked {
            h2 { "What was asked" }
            (quote(&asked.text))
            @for quoted in &asked.quoted { p.note { "From outside: " (quoted.source) } (quote(&quoted.text)) }
            @for decision in &task.decisions { p.note { "A person decided:" } (quote(decision)) }
        }
        @if !task.attempts.is_empty() {
            section #attempts {
                h2 { "Attempts" }
                (table(["Attempt", "Agent", "State", "Said", "Spend"], task.attempts.iter().map(|it| attempt(board, it))))
            }
        }
        @if !output.trim().is_empty() {
            section #output { h2 { "Latest output" } (quote(&output)) p.note { code { "hivebus task logs " (id) } " has all of it." } }
        }
    })
}

/// The change that a task made or reviews.
fn change_of<'a>(state: &'a State, task: &Task) -> Option<&'a Change> {
    match &task.origin {
        Origin::Review { subject, .. } => state.changes.get(&subject.change),
        _ => state.changes.get(&change::id(&task.id)),
    }
}

/// A review's own title is only an id.
pub(super) fn title(state: &State, task: &Task) -> String {
    let reviewed = change_of(state, task).filter(|_| task.is_review());
    reviewed.map_or_else(|| task.title.clone(), |it| format!("Review: {}", it.proposed.title))
}

/// Why it waits. For its merge, the gate knows more than the board.
pub(super) fn waits(state: &State, task: &Task) -> Option<Markup> {
    let wait = state.board.wait(task, now())?;
    let judged = change_of(state, task)
        .filter(|_| wait.cause == Cause::Merge)
        .map(|it| state.changes.judge(it));
    Some(match judged.as_ref().and_then(|judged| judged.unmet().next()) {
        Some(unmet) => html! { (unmet.gate) ": " (unmet.detail) },
        None => why(&wait),
    })
}

pub(super) fn buttons(task: &Task, pass: &Pass) -> Markup {
    let id = || task.id.clone();
    html! {
        @if task.stage.needs_person() {
            (form(pass, Deed::Decide(id(), task.next_attempt()), Some("Direction for the next attempt (optional)")))
        } @else if task.can_retry(now()) {
            (button(pass, if task.stage == Stage::Closed { Deed::Reopen(id()) } else { Deed::Retry(id()) }))
        }
        @if !task.stage.has_ended() {
            (button(pass, if task.stage == Stage::Proposed { Deed::Withdraw(id()) } else { Deed::Cancel(id()) }))
        }
    }
}

fn attempt(board: &Board, attempt: &Attempt) -> (String, [Markup; 5]) {
    let (state, said) = match (&attempt.live, &attempt.end) {
        (Some(live), _) => {
            let health = board.health(live, now());
            (badge(super::agents::tone(health), health.to_string()), &*live.pulse.step)
        }
        (_, Some(end)) => {
            let tone = if end.ending == Ending::Done { Tone::Good } else { Tone::Bad };
            (badge(tone, end.ending.to_string()), &*end.summary)
        }
        _ => Default::default(),
    };
    let spend = cost(attempt.spend.unwrap_or_default(), attempt.spend.is_none());
    let first = html! { (attempt.number) " " span.note { (when(attempt.assigned)) } };
    (
        format!("attempt-{}", attempt.number),
        [first, html! { (attempt.agent) }, state, html! { (said) }, html! { (spend) }],
    )
}

/// The end of what the last attempt printed.
async fn output(desk: &Desk, task: &Task) -> Result<String, Error> {
    let Some(last) = task.attempts.last() else { return Ok(String::new()) };
    let (filter, mut before) = (reading::output_of(&task.id, last.number), u64::MAX);
    let mut bytes = Vec::new();
    for count in PIECES {
        let entries = desk.client.before(filter.clone(), before, count).await?;
        let view = desk.view().await;
        let pieces = entries.iter().filter_map(|entry| reading::output_in(entry, view.registry()));
        let own = pieces.filter(|(agent, _)| *agent == last.agent);
        bytes.splice(..0, own.flat_map(|(_, it)| it.data.0));
        if entries.len() < count || bytes.iter().filter(|byte| **byte == b'\n').count() > LINES {
            break;
        }
        before = entries[0].seq;
    }
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(LINES)..].join("\n"))
}
