//! `report` and `thread attach`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use hivebus_collector::{Assignees, Collector, Filed, Limits, Repo, Sources, Step};
use hivebus_threads::{Case, Threads, Tier};
use indicatif::ProgressBar;

use super::{Target, next_step, progress, screen, show};
use crate::connect::Server;
use crate::flags::{positive_duration, trimmed};
use crate::output::{Output, one_line};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args, Debug)]
pub(crate) struct Report {
    /// The problem, in a line
    #[arg(required = true)]
    title: Vec<String>,
    /// The problem at more length
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    summary: String,
    #[command(flatten)]
    evidence: Evidence,
    /// Leave out the state of the current checkout
    #[arg(long, conflicts_with = "repo")]
    no_checkout: bool,
    /// The thread's id [default: a new one]
    #[arg(long, value_name = "THREAD", value_parser = trimmed)]
    id: Option<String>,
    /// free, pro, teams or enterprise; it sets the work order's priority
    #[arg(long, default_value = "pro")]
    tier: Tier,
    /// Offer the task to this worker; repeat for more
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    to: Vec<String>,
    /// Or else to the workers with this capability
    #[arg(long, value_name = "NAME", value_parser = trimmed, default_value = hivebus_collector::TRIAGE, conflicts_with = "to")]
    capability: String,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args, Debug)]
pub(crate) struct Attach {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    evidence: Evidence,
}

#[derive(Args, Debug)]
struct Evidence {
    /// Attach this file, or with - stdin; repeat for more
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Run this in sh, and attach its output and status; repeat for more
    #[arg(long, value_name = "COMMAND")]
    run: Vec<String>,
    /// Attach the state of this checkout
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Stop a command after this long [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    timeout: Option<Duration>,
    /// Keep this much of a command's output: its start and its end
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().output_bytes)]
    max_output: usize,
    /// Attach compressed files too, although secrets in them are not found
    #[arg(long)]
    allow_compressed: bool,
}

impl Report {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let here = if self.no_checkout { Repo::None } else { Repo::IfAny(".".into()) };
        let sources = self.evidence.sources(here);
        let mut report = hivebus_threads::Report::new(self.title.join(" "));
        (report.summary, report.tier) = (self.summary, self.tier);
        report.id = self.id.unwrap_or(report.id);
        let assignees = match self.to.is_empty() {
            true => Assignees::Capability(self.capability),
            false => Assignees::Names(self.to),
        };
        let threads = Threads::new(self.server.connect(&self.me.name()).await?);
        let collector = Collector::new(screen(), narrator());
        let filed =
            unless_interrupted(collector.report(&threads, report, assignees, sources)).await?;
        tell(&filed, &threads.thread(&filed.thread_id).case().await?, "Opened", out)
    }
}

impl Attach {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let Evidence { attach, run, repo, .. } = &self.evidence;
        let any = !attach.is_empty() || !run.is_empty() || repo.is_some();
        ensure!(any, "say what to add, with --attach FILE, --run COMMAND or --repo DIR");
        let (thread, _) = self.target.connect().await?;
        let collector = Collector::new(screen(), narrator());
        let filed =
            unless_interrupted(collector.add_to(&thread, self.evidence.sources(Repo::None)))
                .await?;
        tell(&filed, &thread.case().await?, "Added to", out)
    }
}

impl Evidence {
    fn sources(self, otherwise: Repo) -> Sources {
        let time = self.timeout.unwrap_or(Limits::default().time);
        Sources {
            files: self.attach,
            commands: self.run,
            repo: self.repo.map_or(otherwise, Repo::At),
            limits: Limits { time, output_bytes: self.max_output },
            allow_compressed: self.allow_compressed,
        }
    }
}

/// A command has its own process group, which Ctrl-C does not reach. Dropping the work ends it.
async fn unless_interrupted(
    work: impl Future<Output = Result<Filed, hivebus_collector::Error>>,
) -> anyhow::Result<Filed> {
    tokio::select! {
        filed = work => Ok(filed?),
        () = super::super::interruption()? => anyhow::bail!("interrupted"),
    }
}

/// Shows on a terminal what the collector is doing.
fn narrator() -> impl FnMut(Step<'_>) {
    let mut bar = ProgressBar::hidden();
    move |step| match step {
        Step::Running(command) => bar = spinner(command),
        Step::Sending { name, size_bytes } => bar = progress(name, size_bytes),
        Step::Sent(bytes) => bar.set_position(bytes),
    }
}

fn spinner(command: &str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(format!("running {}", one_line(command)));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

fn tell(filed: &Filed, case: &Case, done: &str, out: Output) -> Outcome {
    out.show(filed, || {
        let (id, title) = (one_line(&filed.thread_id), one_line(&case.thread.title));
        let mut lines = vec![format!("{done} {id}: {title}")];
        lines.extend(show::evidence(case, &filed.evidence));
        lines.extend(
            filed.commands.iter().map(|ran| format!("$ {}: {ran}", one_line(&ran.command))),
        );
        if filed.redactions.total() > 0 {
            lines.push(format!("Secrets redacted: {}.", filed.redactions));
        }
        lines.push(next_step(case));
        lines.join("\n")
    })?;
    Ok(Exit::Success)
}
