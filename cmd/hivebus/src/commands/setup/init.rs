//! `init`.

use std::path::Path;

use anyhow::{bail, ensure};
use clap::Args;
use hivebus_client::Home;
use hivebus_presets::{Cli, Edit, Error, Goal, Obstacle, Program, Setup};
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, one_line};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Init {
    /// Any of claude, codex and gemini [default: those that are installed]
    #[arg(value_name = "CLI")]
    clis: Vec<Cli>,
    /// Show the changes as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Take hivebus out of the settings again
    #[arg(long)]
    remove: bool,
}

/// What became of one CLI's settings.
#[derive(Serialize)]
struct Report {
    cli: Cli,
    status: Status,
    files: Vec<File>,
    /// What only the user may change.
    obstacles: Vec<Obstacle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Added,
    Updated,
    Removed,
    Unchanged,
    Failed,
}

#[derive(Serialize)]
struct File {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

impl Init {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (program, notes) = (super::this_program()?, Home::from_env()?.path().join("init"));
        // One CLI's broken file is no reason to leave the others out.
        let report = |cli| self.change(cli, &program, &notes).unwrap_or_else(|e| failed(cli, &e));
        let reports: Vec<_> = self.chosen()?.into_iter().map(report).collect();
        let next = self.next_steps(&reports);
        let all = json!({
            "dry_run": self.dry_run, "program": program.path(), "clis": reports, "next": next,
        });
        out.show(&all, || self.text(&reports, &next))?;
        let errors: Vec<_> = reports.iter().filter_map(|report| report.error.as_deref()).collect();
        if !errors.is_empty() {
            bail!("{}", errors.join("\nError: "));
        }
        Ok(Exit::Success)
    }

    fn chosen(&self) -> anyhow::Result<Vec<Cli>> {
        let is_chosen = |cli: &Cli| match self.clis.is_empty() {
            true => cli.is_installed(),
            false => self.clis.contains(cli),
        };
        let chosen: Vec<_> = Cli::ALL.into_iter().filter(is_chosen).collect();
        ensure!(
            self.remove || !chosen.is_empty(),
            "found none of Claude Code, Codex and Gemini CLI; install one, or name it, as in \
             `hivebus init claude`"
        );
        Ok(chosen)
    }

    fn change(&self, cli: Cli, program: &Program, notes: &Path) -> Result<Report, Error> {
        let mut setup = Setup::read(cli, program)?;
        let was_there = !setup.examine()?.programs.is_empty();
        let goal = if self.remove { Goal::Remove } else { Goal::Install };
        let edits = if self.dry_run { setup.plan(goal, notes) } else { setup.apply(goal, notes) }?;
        let status = match goal {
            _ if edits.is_empty() => Status::Unchanged,
            Goal::Install if was_there => Status::Updated,
            Goal::Install => Status::Added,
            Goal::Remove => Status::Removed,
        };
        let file = |edit: &Edit| File {
            path: edit.path.display().to_string(),
            diff: self.dry_run.then(|| edit.diff()),
        };
        let obstacles = if self.remove { Vec::new() } else { setup.examine()?.obstacles };
        Ok(Report { cli, status, files: edits.iter().map(file).collect(), obstacles, error: None })
    }

    fn next_steps(&self, reports: &[Report]) -> Vec<String> {
        let changed = reports.iter().filter(|report| !report.files.is_empty());
        let titles: Vec<_> = changed.clone().map(|report| report.cli.title()).collect();
        if self.dry_run {
            let apply = "Nothing was written. Run this without --dry-run to make the changes.";
            return titles.first().map(|_| apply.into()).into_iter().collect();
        }
        let mut steps = Vec::new();
        if !titles.is_empty() {
            steps.push(format!("Restart any running session of {}.", titles.join(" or ")));
        }
        if self.remove {
            return steps;
        }
        steps.extend(changed.filter_map(trust_step).map(String::from));
        let obstacles = reports.iter().flat_map(|report| &report.obstacles);
        steps.extend(obstacles.map(|Obstacle { problem, fix }| format!("{problem}; {fix}.")));
        if !titles.is_empty() {
            steps.push("Run `hivebus doctor` to check it all.".into());
        }
        steps
    }

    fn text(&self, reports: &[Report], next: &[String]) -> String {
        let diffs = reports.iter().flat_map(|report| &report.files).flat_map(|file| &file.diff);
        let mut lines: Vec<_> = diffs.map(|diff| diff.replace("\r\n", "\n")).collect();
        lines.extend(reports.iter().map(|report| one_line(&self.summary(report))));
        if reports.is_empty() {
            lines.push("No CLI has settings here, so there is nothing to remove.".into());
        }
        if !next.is_empty() {
            lines.push("\nNext:".into());
            lines.extend(next.iter().map(|step| format!("  - {}", one_line(step))));
        }
        lines.join("\n")
    }

    fn summary(&self, report: &Report) -> String {
        let what = match (report.status, self.dry_run) {
            (Status::Added, false) => "added hivebus to ",
            (Status::Added, true) => "would add hivebus to ",
            (Status::Updated, false) => "updated hivebus in ",
            (Status::Updated, true) => "would update hivebus in ",
            (Status::Removed, false) => "removed hivebus from ",
            (Status::Removed, true) => "would remove hivebus from ",
            (Status::Unchanged, _) if self.remove => "nothing to remove",
            (Status::Unchanged, _) => "already set up",
            (Status::Failed, _) => "failed; see the error below",
        };
        let paths: Vec<_> = report.files.iter().map(|file| file.path.as_str()).collect();
        format!("{}: {what}{}", report.cli.title(), paths.join(" and "))
    }
}

/// What a CLI will ask before it uses what was just written, unless an obstacle says so already.
fn trust_step(report: &Report) -> Option<&'static str> {
    match report.cli {
        Cli::Claude => Some("In Claude Code, trust the folder and allow the hivebus tools when asked."),
        Cli::Codex => report.obstacles.is_empty().then_some(
            "In Codex, type /hooks and trust any hivebus hook that has changed; it skips them until then.",
        ),
        Cli::Gemini => Some("In Gemini CLI, trust the folder when asked; it starts no MCP server otherwise."),
    }
}

fn failed(cli: Cli, error: &Error) -> Report {
    let error = Some(error.to_string());
    Report { cli, status: Status::Failed, files: Vec::new(), obstacles: Vec::new(), error }
}
