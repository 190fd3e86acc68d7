//! Needs you: whatever waits for a person, each with its context and its button.

use hivebus_board::{Board, Stage, Standing, Task};
use hivebus_client::now;
use hivebus_contracts::fleet::{Pause, Scope};
use hivebus_contracts::{role, tool};
use hivebus_rules::merge::{self, Change, Gate};
use maud::{Markup, html};

use super::parts::{
    Tone, badge, button, commit, cost, empty, form, link, more, prose, quote, stage, when,
};
use super::{change, task};
use crate::act::Deed;
use crate::desk::State;
use crate::passes::Pass;

/// Cards of each kind on the page.
const SHOWN: usize = 25;

pub(super) struct Needs<'a> {
    calls: Vec<&'a tool::Open>,
    changes: Vec<&'a Change>,
    tasks: Vec<&'a Task>,
    pauses: Vec<&'a Pause>,
    alerts: Vec<&'a Standing>,
}

impl<'a> Needs<'a> {
    pub(super) fn of(State { board, changes, asks, .. }: &'a State) -> Self {
        let calls: Vec<_> = asks.pending(now()).collect();
        let mut changes: Vec<_> = changes.open().filter(|it| is_for_a_person(board, it)).collect();
        changes.sort_by_key(|change| change.proposed.seq);
        let stages = [Stage::Parked, Stage::Held].into_iter();
        let tasks: Vec<_> = stages.flat_map(|stage| board.tasks().needing_person(stage)).collect();
        // What a person paused waits for nobody.
        let pauses = board.fleet().pauses().iter();
        let pauses: Vec<_> =
            pauses.filter(|it| it.by.is_none() && matches!(it.scope, Scope::Agent(_))).collect();
        let has_card = |standing: &&Standing| {
            let (kind, id) = standing.alert.key.split_once(':').unwrap_or_default();
            board.tasks().get(id).is_some_and(|task| task.stage.needs_person())
                || (standing.role == role::RELAY && changes.iter().any(|change| change.id() == id))
                || calls.iter().any(|open| open.ask.id == id)
                || (kind == "crash-loop"
                    && pauses.iter().any(|it| it.scope == Scope::Agent(id.into())))
        };
        let alerts = board.alerts().standing().filter(|it| !has_card(it)).collect();
        Self { calls, changes, tasks, pauses, alerts }
    }

    pub(super) fn count(&self) -> usize {
        self.calls.len()
            + self.changes.len()
            + self.tasks.len()
            + self.pauses.len()
            + self.alerts.len()
    }
}

/// The relay knows when a person's word is the next thing that a change lacks, and raises an alert.
fn is_for_a_person(board: &Board, change: &Change) -> bool {
    let is_about_it =
        |it: &Standing| it.alert.key.split_once(':').is_some_and(|(_, id)| id == change.id());
    let asked = board.alerts().standing().any(|it| it.role == role::RELAY && is_about_it(it));
    change.end.is_none() && (asked || !change.holds.is_empty())
}

pub(super) fn page(state: &State, pass: &Pass) -> Markup {
    let needs = Needs::of(state);
    html! {
        h1 { "Needs you" }
        (glance(&state.board))
        @if state.board.fleet().policy().is_none() {
            (empty("No fleet has run on this bus", html! { "In a repository, run " code { "hivebus up --init" } " and then " code { "hivebus up" } "." }))
        } @else if needs.count() == 0 {
            (empty("Nothing needs you", html! { "Approvals, parked tasks, the sentinel's flags and crash loops appear here." }))
        }
        @for open in needs.calls { (call(open, &state.board, pass)) }
        @for change in needs.changes.iter().take(SHOWN) { (proposal(state, change, pass)) }
        (more(needs.changes.len(), SHOWN, "hivebus pr list"))
        @for task in needs.tasks.iter().take(SHOWN) { (waiting(task, pass)) }
        (more(needs.tasks.len(), SHOWN, "hivebus task list"))
        @for pause in needs.pauses { (paused(pause, pass)) }
        @for standing in needs.alerts.iter().take(SHOWN) { (alert(standing, pass)) }
        (more(needs.alerts.len(), SHOWN, "hivebus fleet"))
    }
}

fn glance(board: &Board) -> Markup {
    let (tasks, allowance) = (board.tasks(), board.allowance(now()));
    let unmetered = board.spending().sum(now(), |_| true).1 > 0;
    html! {
        div.tiles #glance {
            a href="/agents" { strong { (tasks.count(Stage::Running)) } "running" }
            a href="/work" { strong { (tasks.count(Stage::Queued)) } "queued" }
            a href="/work" { strong { (board.changes().count()) } "open changes" }
            a href="/spend" title=(cost(allowance.spent, unmetered)) { strong { (allowance.percent()) "%" } "of the budget" }
        }
    }
}

fn card(id: &str, kind: Markup, title: Markup, context: Markup, buttons: Markup) -> Markup {
    html! { article.card id={ "card-" (id) } { h2 { (kind) span { (title) } } (context) div.buttons { (buttons) } } }
}

pub(super) fn call(open: &tool::Open, board: &Board, pass: &Pass) -> Markup {
    let tool::Ask { id, task, tool, call, why, digest, .. } = &open.ask;
    let title = board.tasks().get(task).map_or(task, |task| &task.title);
    let context = html! {
        p.note { "For " (link("task", task, title)) " · " (why) " · refused " (when(open.until)) }
        (quote(call))
    };
    let buttons = html! {
        (button(pass, Deed::Allow(id.clone(), *digest)))
        (form(pass, Deed::Deny(id.clone(), *digest), Some("What to tell the agent (optional)")))
    };
    card(
        id,
        badge(Tone::Waiting, "tool call"),
        html! { (open.agent) " wants to use " (tool) },
        context,
        buttons,
    )
}

fn proposal(state: &State, it: &Change, pass: &Pass) -> Markup {
    let (subject, judged) = (it.subject(), state.changes.judge(it));
    let kind = match (it.flag(), it.holds.first()) {
        (Some(_), _) => badge(Tone::Bad, "flagged"),
        (_, Some(_)) => badge(Tone::Waiting, "held"),
        _ => badge(Tone::Waiting, "approval"),
    };
    let context = html! {
        p.note {
            (it.author()) " · " (commit(&subject.head)) " onto " bdi { (subject.target) } " of " (subject.repo) " · " (when(it.proposed.at))
        }
        (change::findings(it))
        (change::held(it))
        ul.gates {
            @for finding in judged.findings() {
                @if [Gate::Sentinel, Gate::Checks, Gate::Review].contains(&finding.gate) || (finding.state == merge::Standing::Refused && finding.gate != Gate::Hold) {
                    li { (badge(change::tone(finding.state), finding.gate.to_string())) " " (finding.detail) }
                }
            }
        }
    };
    let buttons =
        html! { (change::buttons(it, &judged, pass)) (link("change", it.id(), "Read the diff")) };
    card(it.id(), kind, link("change", it.id(), &it.proposed.title), context, buttons)
}

fn waiting(it: &Task, pass: &Pass) -> Markup {
    let last = it.attempts.last().and_then(|attempt| attempt.end.as_ref());
    let context = html! {
        p.note { (it.repo) " · from " (it.from) " · " (when(it.added)) }
        p { (prose(&it.note)) }
        @if let Some(end) = last.filter(|end| !it.note.contains(&end.summary)) { (quote(&end.summary)) }
    };
    card(&it.id, stage(it.stage), link("task", &it.id, &it.title), context, task::buttons(it, pass))
}

fn paused(pause: &Pause, pass: &Pass) -> Markup {
    let (scope, resume) = (pause.scope.to_string(), button(pass, Deed::resume(pause)));
    let title = html! { "Work has stopped for " (scope) };
    card(&scope, badge(Tone::Bad, "paused"), title, html! { p { (pause.reason) } }, resume)
}

fn alert(Standing { alert, from, at, .. }: &Standing, pass: &Pass) -> Markup {
    let context = html! {
        p.note { "From " (from) " · " (when(*at)) }
        @if let Some(fix) = &alert.fix { p { "To mend it, run " code { (fix) } } }
    };
    let signed_out = alert.key.strip_prefix("sign-in:").map(|agent| Scope::Agent(agent.into()));
    let buttons = html! {
        @if let Some(scope) = signed_out { (button(pass, Deed::Resume(scope, None))) }
        (button(pass, Deed::Dismiss(alert.key.clone())))
    };
    card(
        &alert.key,
        badge(Tone::Bad, alert.kind().replace('-', " ")),
        prose(&alert.text),
        context,
        buttons,
    )
}
