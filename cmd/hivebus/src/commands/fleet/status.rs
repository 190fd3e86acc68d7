//! `fleet`: who is doing what, what it costs, and what needs a person.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::{Args, Subcommand};
use hivebus_board::{Allowance, Board, Cause, Health, Stage, Standing, Wait};
use hivebus_client::now;
use hivebus_contracts::alert::Clear;
use hivebus_contracts::fleet::Pause;
use hivebus_contracts::policy::{Agent, Level, Mode, QueueMode};
use hivebus_contracts::tool::Open;
use hivebus_contracts::work::Spend;
use hivebus_contracts::{change, role};
use hivebus_protocol::frame::Who;
use hivebus_screen::text::shorten;
use serde::Serialize;
use serde_json::json;

use super::show::{Summary, cost};
use super::{Access, NO_FLEET, NOT_RUNNING, age, calls, check_maintainer, governor_runs, reason};
use crate::output::{Output, Table, one_line};
use crate::{Exit, Outcome};

/// Tasks of each stage that are listed as needing a person.
const LISTED: usize = 10;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Fleet {
    #[command(subcommand)]
    dismiss: Option<Dismiss>,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Dismiss {
    /// Hide an alert, until its trouble has ended and come again
    Dismiss {
        /// The alert's key, or the start of it
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        key: Option<String>,
        /// Every alert
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        access: Access,
    },
}

#[derive(Serialize)]
struct Status<'a> {
    running: bool,
    level: Level,
    queue_mode: QueueMode,
    tasks: BTreeMap<Stage, usize>,
    budget: Allowance,
    unmetered_turns: u32,
    pauses: &'a [Pause],
    frozen: bool,
    agents: Vec<Seat<'a>>,
    needs_person: Vec<Summary<'a>>,
    tool_calls: Vec<Open>,
    alerts: Vec<&'a Standing>,
}

#[derive(Serialize)]
struct Seat<'a> {
    name: &'a str,
    mode: Mode,
    health: Health,
    /// Why it gets no work, unless that is only because it has some.
    unavailable: Option<Wait>,
    restarts: u32,
    spend: Spend,
    unmetered_turns: u32,
    tasks: Vec<Summary<'a>>,
}

impl Fleet {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        if let Some(Dismiss::Dismiss { key, access, .. }) = self.dismiss {
            return dismiss(key.as_deref().map(str::trim), &access, out).await;
        }
        let desk = self.access.desk().await?;
        let (board, now) = (desk.board(), now());
        ensure!(board.fleet().policy().is_some(), NO_FLEET);
        let workers = desk.client.who(Who::Holding(role::WORKER.into())).await?;
        let online = |name: &str| {
            workers.iter().any(|worker| worker.online && worker.roles.contains(&role::agent(name)))
        };
        let stages = [Stage::Running, Stage::Queued, Stage::Proposed, Stage::Held, Stage::Parked];
        let agents = board.policy().agents.iter();
        let status = Status {
            running: governor_runs(&desk.client).await?,
            level: board.policy().level,
            queue_mode: board.queue_mode(),
            tasks: stages.into_iter().map(|stage| (stage, board.tasks().count(stage))).collect(),
            budget: board.allowance(now),
            unmetered_turns: board.spending().sum(now, |_| true).1,
            pauses: board.fleet().pauses(),
            frozen: board.fleet().is_frozen(),
            agents: agents
                .map(|(name, rules)| Seat::of(board, name, rules, online(name)))
                .collect(),
            needs_person: needing_person(board),
            tool_calls: calls::pending(&desk.client).await?,
            alerts: board.alerts().standing().collect(),
        };
        out.show(&status, || status.heading() + &status.agents(board) + &status.attention())?;
        Ok(Exit::Success)
    }
}

async fn dismiss(key: Option<&str>, access: &Access, out: Output) -> Outcome {
    let desk = access.desk().await?;
    let standing: Vec<_> = desk.board().alerts().standing().map(|it| &*it.alert.key).collect();
    let mut keys = standing.clone();
    if let Some(key) = key {
        keys.retain(
            |other| if standing.contains(&key) { *other == key } else { other.starts_with(key) },
        );
        match keys.len() {
            1 => {}
            0 => bail!("no alert has the key {key}; `hivebus fleet` shows those that stand"),
            _ => bail!("give more of the key; it could be {}", keys.join(", ")),
        }
    }
    check_maintainer(&desk.client).await?;
    for key in &keys {
        desk.client.publish(&Clear { key: (*key).into() }).await?;
    }
    out.show(&json!({ "dismissed": keys }), || match keys.is_empty() {
        true => "No alert stands.".into(),
        false => one_line(&format!("Dismissed {}.", keys.join(", "))),
    })?;
    Ok(Exit::Success)
}

fn needing_person(board: &Board) -> Vec<Summary<'_>> {
    let tasks = board.tasks();
    let at = |stage| tasks.needing_person(stage).take(LISTED);
    // Only the relay knows what a change needs, so its alert speaks for the task.
    let changes = board.alerts().standing().filter_map(|Standing { alert, .. }| {
        let task = tasks.of_change(change_of(&alert.key)?)?;
        let (why, fix) = (alert.text.clone(), alert.fix.clone());
        let mut summary = Summary::of(board, task);
        summary.waiting = Some(Wait { cause: Cause::Merge, why, fix, until: None });
        (task.stage == Stage::Proposed).then_some(summary)
    });
    let live = tasks.live().map(|(task, ..)| Summary::of(board, task));
    let asking =
        live.filter(|task| task.waiting.as_ref().is_some_and(|w| w.cause == Cause::ToolCall));
    let rest = at(Stage::Parked).chain(at(Stage::Held)).map(|task| Summary::of(board, task));
    asking.chain(rest).chain(changes.take(LISTED)).collect()
}

/// The change that one of the relay's alerts is about.
fn change_of(key: &str) -> Option<&str> {
    ["approval:", "flagged:", "stuck:"].iter().find_map(|kind| key.strip_prefix(kind))
}

impl<'a> Seat<'a> {
    fn of(board: &'a Board, name: &'a str, rules: &Agent, online: bool) -> Self {
        let now = now();
        let own = board.tasks().live().filter(|(_, attempt, _)| attempt.agent == name);
        let tasks: Vec<_> = own.map(|(task, ..)| Summary::of(board, task)).collect();
        let (spend, unmetered_turns) = board.spending().sum(now, |charge| charge.agent == name);
        // Presence is not in the log, so the board cannot know this until a task goes unclaimed.
        let absent = !online && tasks.is_empty();
        Self {
            name,
            mode: board.policy().mode_of(name),
            health: if absent { Health::Down } else { board.health_of(name, now) },
            unavailable: board
                .is_free(name, rules, now)
                .err()
                .filter(|w| w.cause != Cause::Capacity),
            restarts: board.agent(name).restarts_at(now, &board.policy().watchdog),
            spend,
            unmetered_turns,
            tasks,
        }
    }

    /// One for each of its tasks, or one that says why it has none.
    fn rows(&self, board: &Board) -> Vec<[String; 7]> {
        let spend = match (self.spend == Spend::default(), self.unmetered_turns) {
            (true, 0) => String::new(),
            (true, _) => cost(None),
            (false, 0) => cost(Some(self.spend)),
            (false, _) => format!("{}, and some unmetered", cost(Some(self.spend))),
        };
        let row = |state: String, id: &str, since: String, doing: &str| {
            let (name, mode) = (self.name.into(), self.mode.to_string());
            [name, mode, state, spend.clone(), id.into(), since, shorten(doing, 70)]
        };
        let own = board.tasks().live().filter(|(_, attempt, _)| attempt.agent == self.name);
        let working = own.map(|(task, attempt, live)| {
            let step = Some(&live.pulse.step).filter(|step| !step.is_empty());
            let doing =
                shorten(&task.title, 36) + &step.map(|s| format!(": {s}")).unwrap_or_default();
            row(board.health(live, now()).to_string(), &task.id, age(attempt.assigned), &doing)
        });
        let paused = self.unavailable.as_ref().is_some_and(|wait| wait.cause == Cause::Paused);
        let state = if paused { "paused".into() } else { self.health.to_string() };
        let why = self.unavailable.as_ref().filter(|_| !paused).map(reason).unwrap_or_default();
        working.chain(self.tasks.is_empty().then(|| row(state, "", String::new(), &why))).collect()
    }
}

impl Status<'_> {
    fn heading(&self) -> String {
        let counts = self.tasks.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<_> = counts.map(|(stage, count)| format!("{count} {stage}")).collect();
        let counts = if counts.is_empty() { "none open".into() } else { counts.join(", ") };
        let share = match self.budget.limit == Spend::default() {
            true => "no limit".into(),
            false => format!("{}%", self.budget.percent()),
        };
        let unmetered = match self.unmetered_turns {
            0 => String::new(),
            1 => ", and 1 unmetered turn".into(),
            turns => format!(", and {turns} unmetered turns"),
        };
        let mut text = format!(
            "Fleet   {}, queue {}\nTasks   {counts}\nSpend   {} ({share}){unmetered}\n",
            self.level, self.queue_mode, self.budget
        );
        for wait in self.pauses.iter().map(Wait::paused) {
            let line = format!("{}; `{}` ends that", wait.why, wait.fix.unwrap_or_default());
            text += &format!("Pause   {}\n", one_line(&line));
        }
        if self.frozen {
            text += "Freeze  the watchdog only observes; `hivebus freeze --off` ends that\n";
        }
        if self.running { text } else { format!("{NOT_RUNNING}\n\n{text}") }
    }

    fn agents(&self, board: &Board) -> String {
        let rows = self.agents.iter().flat_map(|seat| seat.rows(board));
        let table = Table::new(["AGENT", "MODE", "STATE", "SPEND", "TASK", "FOR", "DOING"], rows);
        format!("\n{}", table.or("There is no agent; add one to hivebus.toml.\n"))
    }

    fn attention(&self) -> String {
        let item = |head: String, what: &str, fix: &Option<String>| {
            let fix = fix.as_ref().map(|fix| format!("      $ {}\n", one_line(fix)));
            format!("  {}\n      {}\n{}", one_line(&head), one_line(what), fix.unwrap_or_default())
        };
        let tasks = self.needs_person.iter().filter_map(|task| {
            let wait = task.waiting.as_ref().filter(|wait| wait.cause != Cause::ToolCall)?;
            Some(item(format!("{}  {}", task.id, shorten(task.title, 70)), &wait.why, &wait.fix))
        });
        let listed = |key: &str| {
            let id = key.strip_prefix("held:").or(key.strip_prefix("parked:"));
            let merging = |task: &Summary<'_>| {
                task.waiting.as_ref().is_some_and(|wait| wait.cause == Cause::Merge)
                    && change_of(key) == Some(change::id(task.id).as_str())
            };
            self.needs_person.iter().any(|task| Some(task.id) == id || merging(task))
        };
        let alerts = self.alerts.iter().filter(|it| !listed(&it.alert.key)).map(|it| {
            let head = format!("{}  from {}, {} ago", it.alert.key, it.from, age(it.at));
            item(head, &it.alert.text, &it.alert.fix)
        });
        let sections: [(_, String); 2] = [
            (
                "Waiting for a person",
                self.tool_calls.iter().map(calls::item).chain(tasks).collect(),
            ),
            ("Alerts (`hivebus fleet dismiss KEY` hides one)", alerts.collect()),
        ];
        let filled = sections.into_iter().filter(|(_, items)| !items.is_empty());
        filled.map(|(name, items)| format!("\n{name}\n{items}")).collect()
    }
}
