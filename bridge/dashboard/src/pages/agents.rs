//! Agents: what everyone is doing, and where two are in each other's way.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_board::{Board, Cause, Health};
use hivebus_client::{Error, now};
use hivebus_contracts::fleet::Scope;
use hivebus_contracts::{policy, role};
use hivebus_protocol::frame::{Activity, Agent, Who};
use hivebus_protocol::limits::RECIPIENTS;
use maud::{Markup, html};

use super::parts::{Tone, address, badge, button, cost, empty, link, more, table, when, why};
use crate::act::Deed;
use crate::desk::{Checkouts, Desk, Overlap};
use crate::passes::Pass;

/// Shared files on the page.
const OVERLAPS_SHOWN: usize = 100;

pub(super) async fn page(desk: &Desk, pass: &Pass) -> Result<Markup, Error> {
    let everyone = desk.client.who(Who::Current).await?.into_iter().filter(|it| !it.enrolled);
    let (parts, mut others): (Vec<_>, Vec<_>) = everyone.partition(is_part);
    others.sort_by_key(|agent| !agent.online);
    let Checkouts { mut branches, mut overlaps, .. } = desk.checkouts().await;
    for agent in others.iter_mut().filter(|agent| agent.presence.branch.is_empty()) {
        agent.presence.branch = branches.remove(&agent.name).unwrap_or_default();
    }
    let listed = others.iter().take(RECIPIENTS);
    let unread =
        desk.client.unread(listed.clone().map(|agent| agent.name.clone()).collect()).await?;

    let view = desk.view().await;
    let board = &view.state().board;
    overlaps.extend(shared_by_tasks(board));
    let online =
        |name: &str| parts.iter().any(|it| it.online && it.roles.contains(&role::agent(name)));
    let seats = board
        .policy()
        .agents
        .iter()
        .map(|(name, rules)| seat(board, pass, name, rules, online(name)));
    Ok(html! {
        div.heading {
            h1 { "Agents" }
            @if board.fleet().policy().is_some() && board.fleet().pause().is_none() {
                (button(pass, Deed::Pause(Scope::Everything)))
            }
        }
        section #fleet {
            h2 { "The fleet" }
            @if board.policy().agents.is_empty() {
                (empty("The fleet has no agents", html! { code { "hivebus up" } " starts the ones in hivebus.toml." }))
            } @else {
                (table(["Agent", "State", "Doing", "Mode", "Last 7 days", ""], seats))
            }
            p.chips {
                @for part in parts.iter().filter(|part| !part.roles.iter().any(|it| it == role::WORKER)) {
                    @if part.online { (badge(Tone::Good, &part.name)) } @else { (badge(Tone::Bad, format!("{} is down", part.name))) }
                }
            }
        }
        @if !overlaps.is_empty() { (shared(&overlaps)) }
        section #others {
            h2 { "On the bus" }
            @if others.is_empty() {
                (empty("Nobody else is here", html! { code { "hivebus init" } " connects your own Claude Code, Codex and Gemini CLI sessions." }))
            } @else {
                (table(["Name", "State", "Checkout", "Branch", "Unread"], listed.zip(unread).map(other)))
                (more(others.len(), RECIPIENTS, "hivebus who"))
            }
        }
    })
}

fn is_part(agent: &Agent) -> bool {
    use role::{DASHBOARD, FORGE, GOVERNOR, LEDGER, RELAY, SENTINEL, SUPERVISOR, WATCHDOG, WORKER};
    let parts = [SUPERVISOR, GOVERNOR, WATCHDOG, SENTINEL, RELAY, FORGE, WORKER, DASHBOARD, LEDGER];
    agent.roles.iter().any(|held| parts.contains(&held.as_str()))
}

fn seat(
    board: &Board,
    pass: &Pass,
    name: &str,
    rules: &policy::Agent,
    online: bool,
) -> (String, [Markup; 6]) {
    let live: Vec<_> =
        board.tasks().live().filter(|(_, attempt, _)| attempt.agent == name).collect();
    let scope = Scope::Agent(name.into());
    let pause = board.fleet().pauses().iter().find(|pause| pause.scope == scope);
    let health =
        if online || !live.is_empty() { board.health_of(name, now()) } else { Health::Down };
    let wait = board.is_free(name, rules, now()).err().filter(|wait| wait.cause != Cause::Capacity);
    let state = match health {
        Health::Idle if wait.as_ref().is_some_and(|wait| wait.cause == Cause::Paused) => {
            badge(Tone::Waiting, "paused")
        }
        _ => badge(tone(health), health.to_string()),
    };
    let doing = html! {
        @for (task, attempt, live) in &live {
            div {
                (link("task", &task.id, &task.title))
                div.note { (task.repo) " · began " (when(attempt.assigned)) @if !live.pulse.step.is_empty() { " · " (live.pulse.step) } }
            }
        }
        @if let Some(wait) = &wait { span.note { (why(wait)) } }
    };
    let (spend, unmetered) = board.spending().sum(now(), |charge| charge.agent == name);
    let deed = match pause {
        Some(pause) => Deed::resume(pause),
        None if wait.is_some_and(|wait| wait.cause == Cause::SignIn) => Deed::Resume(scope, None),
        None => Deed::Pause(scope),
    };
    let cells = [
        html! { strong { (name) } @if let Some(cli) = &rules.cli { " " span.note { (cli) } } },
        state,
        doing,
        html! { (board.policy().mode_of(name)) @if rules.reviewer { ", reviews" } },
        html! { (cost(spend, unmetered > 0)) },
        button(pass, deed),
    ];
    (format!("seat-{name}"), cells)
}

pub(super) fn tone(health: Health) -> Tone {
    match health {
        Health::Idle => Tone::Quiet,
        Health::Busy => Tone::Busy,
        Health::AwaitingPerson => Tone::Waiting,
        Health::Down | Health::NeedsSignIn | Health::Hung | Health::Dead => Tone::Bad,
    }
}

fn other((agent, unread): (&Agent, usize)) -> (String, [Markup; 5]) {
    let Agent { name, presence, machine, .. } = agent;
    let tone = match presence.activity {
        _ if !agent.online => Tone::Quiet,
        Some(Activity::Busy) => Tone::Busy,
        Some(Activity::Waiting) => Tone::Waiting,
        _ => Tone::Good,
    };
    let cells = [
        html! { a href=(address("/log", &[("from", name)])) { (name) } @if !presence.cli.is_empty() { " " span.note { (presence.cli) } } },
        badge(tone, agent.state(false)),
        html! { @if !presence.checkout.is_empty() { bdi.mono { @if let Some(machine) = machine { (machine) ":" } (presence.checkout) } } },
        html! { @if !presence.branch.is_empty() { bdi.mono { (presence.branch) } } },
        html! { @if unread > 0 { a href=(address("/log", &[("to", name)])) { (unread) } } },
    ];
    (format!("name-{name}"), cells)
}

/// The files that two running tasks of one repository have both changed.
fn shared_by_tasks(board: &Board) -> Vec<Overlap> {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for (task, attempt, live) in board.tasks().live().filter(|(task, ..)| !task.is_review()) {
        for path in &live.pulse.files {
            files
                .entry((&task.repo, path))
                .or_default()
                .insert(format!("{} ({})", attempt.agent, task.id));
        }
    }
    let shared = files.into_iter().filter(|(_, by)| by.len() > 1);
    shared.map(|((_, path), by)| (path.clone(), by.into_iter().collect())).collect()
}

fn shared(overlaps: &[Overlap]) -> Markup {
    let row = |(index, (path, by)): (usize, &Overlap)| {
        (format!("file-{index}"), [html! { bdi.mono { (path) } }, html! { (by.join(", ")) }])
    };
    html! {
        section #overlaps {
            h2 { "Files that two agents are changing" }
            (table(["File", "Changed by"], overlaps.iter().take(OVERLAPS_SHOWN).enumerate().map(row)))
            (more(overlaps.len(), OVERLAPS_SHOWN, "hivebus ask --all --type changed_files"))
        }
    }
}
