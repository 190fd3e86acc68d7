//! One task, for people and for programs.

use hivebus_board::{Allowance, Attempt, Board, Cause, Health, Stage, Task, Wait};
use hivebus_client::now;
use hivebus_contracts::change;
use hivebus_contracts::policy::Mode;
use hivebus_contracts::work::{Add, Ending, Origin, Spend};
use hivebus_protocol::Time;
use hivebus_screen::text::shorten;
use serde::Serialize;

use super::{Desk, NOT_RUNNING, age, governor_runs, reason};
use crate::output::{Output, Table, one_line, quoted, roughly};

/// A task in a list.
#[derive(Serialize)]
pub(super) struct Summary<'a> {
    pub(super) id: &'a str,
    pub(super) state: Stage,
    pub(super) repo: &'a str,
    pub(super) agent: Option<&'a str>,
    pub(super) title: &'a str,
    pub(super) added_at: Time,
    origin: &'a Origin,
    pub(super) note: &'a str,
    pub(super) waiting: Option<Wait>,
    pub(super) step: Option<&'a str>,
    /// None while no attempt has reported any.
    spend: Option<Spend>,
    head: Option<&'a str>,
    change: Option<String>,
}

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    added_by: &'a str,
    task: Add,
    decisions: &'a [String],
    attempts: Vec<Turn<'a>>,
    /// The last words of its last attempt that has any.
    result: Option<String>,
}

#[derive(Serialize)]
struct Turn<'a> {
    attempt: u32,
    agent: &'a str,
    mode: Mode,
    assigned_at: Time,
    ended_at: Option<Time>,
    health: Option<Health>,
    ending: Option<Ending>,
    summary: &'a str,
    spend: Option<Spend>,
}

impl<'a> Summary<'a> {
    pub(super) fn of(board: &Board, task: &'a Task) -> Self {
        let metered = task.attempts.iter().any(|attempt| attempt.spend.is_some());
        let proposes = !task.is_review() && task.attempts.iter().any(|it| it.mode >= Mode::Prs);
        Self {
            id: &task.id,
            state: task.stage,
            repo: &task.repo,
            agent: agent_of(task),
            title: &task.title,
            added_at: task.added,
            origin: &task.origin,
            note: &task.note,
            waiting: board.wait(task, now()),
            step: task.live().map(|(_, live)| &*live.pulse.step).filter(|step| !step.is_empty()),
            spend: metered.then_some(task.spend),
            head: task.commits.as_ref().map(|commits| &*commits.head),
            change: (proposes && task.commits.is_some()).then(|| change::id(&task.id)),
        }
    }
}

/// The agent that has it, had it last or is to get it.
pub(super) fn agent_of(task: &Task) -> Option<&str> {
    task.attempts.last().map(|attempt| &*attempt.agent).or(task.agent.as_deref())
}

/// What was spent. Turns that reported nothing are not shown as free.
pub(super) fn cost(spend: Option<Spend>) -> String {
    match spend {
        None => "unmetered".into(),
        Some(Spend { tokens, micros: 0 }) => format!("{} tokens", Allowance::tokens(tokens)),
        Some(Spend { tokens, micros }) => {
            format!("{} tokens, {}", Allowance::tokens(tokens), Allowance::dollars(micros))
        }
    }
}

/// Prints where a person's word has left a task.
pub(super) async fn moved(desk: &Desk, task: &Task, out: Output) -> anyhow::Result<()> {
    let summary = Summary::of(desk.board(), task);
    let wait = summary.waiting.as_ref().filter(|wait| wait.cause != Cause::Turn);
    let wait = wait.filter(|_| task.stage == Stage::Queued).map(|w| format!(", but {}", reason(w)));
    if !governor_runs(&desk.client).await? {
        tracing::warn!("{NOT_RUNNING}");
    }
    Ok(out
        .show(&summary, || format!("{} is {}{}.", task.id, task.stage, wait.unwrap_or_default()))?)
}

/// Prints all that is known of a task.
pub(super) async fn task(desk: &Desk, task: &Task, out: Output) -> anyhow::Result<()> {
    let (board, client) = (desk.board(), &desk.client);
    let result = match task.attempts.iter().rev().find_map(|it| it.end.as_ref()?.result.as_ref()) {
        Some(result) => Some(result.fetch(client, &task.id).await?.summary),
        None => None,
    };
    let mut summary = Summary::of(board, task);
    if let Some(wait) = summary.waiting.as_mut().filter(|wait| wait.cause == Cause::Turn)
        && !governor_runs(client).await?
    {
        (wait.why, wait.fix) = ("no governor runs".into(), Some("hivebus up".into()));
    }
    let whole = Whole {
        summary,
        added_by: &task.from,
        task: task.entry.fetch(client, &task.id).await?,
        decisions: &task.decisions,
        attempts: task.attempts.iter().map(|attempt| Turn::of(board, attempt)).collect(),
        result: result.filter(|words| !words.trim().is_empty()),
    };
    Ok(out.show(&whole, || whole.facts() + &whole.words())?)
}

impl Whole<'_> {
    fn facts(&self) -> String {
        let Summary { id, state, repo, title, note, waiting, .. } = &self.summary;
        let explained = waiting.as_ref().is_some_and(|wait| wait.why.contains(note));
        let note = if note.is_empty() || explained { String::new() } else { format!(": {note}") };
        let by = self.task.by.as_ref().map(|person| format!("{person}, as ")).unwrap_or_default();
        let facts = [
            ("State", Some(format!("{state}{note}"))),
            ("Waits", waiting.as_ref().map(reason)),
            ("Next", waiting.as_ref().and_then(|wait| wait.fix.clone())),
            ("Doing", self.summary.step.map(Into::into)),
            ("Repo", Some((*repo).into())),
            ("For", self.task.agent.clone()),
            ("Added", Some(format!("{} ago by {by}{}", age(self.summary.added_at), self.added_by))),
            ("Spend", self.summary.spend.map(|spend| cost(Some(spend)))),
            ("Head", self.summary.head.map(Into::into)),
            ("Change", self.summary.change.clone()),
        ];
        let line =
            |(name, fact): (_, Option<String>)| Some(format!("{name:7} {}\n", one_line(&fact?)));
        format!(
            "{id}  {}\n\n{}",
            one_line(title),
            facts.into_iter().filter_map(line).collect::<String>()
        )
    }

    fn words(&self) -> String {
        let block = |name: &str, text: &str| format!("\n{}\n{}\n", one_line(name), quoted(text));
        let mut text = String::new();
        if !self.attempts.is_empty() {
            let headings = ["ATTEMPT", "AGENT", "MODE", "TOOK", "SPEND", "OUTCOME", "DETAIL"];
            text += &format!("\n{}", Table::new(headings, self.attempts.iter().map(Turn::row)));
        }
        if self.task.text != self.summary.title {
            text += &block("Task", &self.task.text);
        }
        text.extend(
            self.task.quoted.iter().map(|it| block(&format!("From {}", it.source), &it.text)),
        );
        text.extend(self.decisions.iter().map(|decision| block("Decided", decision)));
        text.extend(self.result.as_ref().map(|result| block("Last words", result)));
        text
    }
}

impl<'a> Turn<'a> {
    fn of(board: &Board, attempt: &'a Attempt) -> Self {
        let end = attempt.end.as_ref();
        Self {
            attempt: attempt.number,
            agent: &attempt.agent,
            mode: attempt.mode,
            assigned_at: attempt.assigned,
            ended_at: end.map(|end| end.at),
            health: attempt.live.as_ref().map(|live| board.health(live, now())),
            ending: end.map(|end| end.ending),
            summary: end.map_or("", |end| &end.summary),
            spend: attempt.spend,
        }
    }

    fn row(&self) -> [String; 7] {
        let ending = self.ending.map(|it| it.to_string());
        let unknown = self.spend.is_none() && self.ending.is_none();
        [
            self.attempt.to_string(),
            self.agent.into(),
            self.mode.to_string(),
            roughly(self.ended_at.unwrap_or_else(now).since(self.assigned_at)),
            if unknown { String::new() } else { cost(self.spend) },
            ending.or(self.health.map(|health| health.to_string())).unwrap_or_default(),
            if self.ending == Some(Ending::Done) {
                String::new()
            } else {
                shorten(self.summary, 80)
            },
        ]
    }
}
