//! From a change's last statement to its merge on plain git, and verifying the evidence of many.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hivebus_client::{Client, Identity, UnixSocket};
use hivebus_contracts::alert::Alert;
use hivebus_contracts::change::{Landed, Proposed};
use hivebus_contracts::request::Approve;
use hivebus_contracts::work::Finished;
use hivebus_protocol::{Filter, Payload};

use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process};
use crate::repo::Repo;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{PATIENCE, Samples, runtime};

/// Each change is a task's, with a reviewer's verdict and a person's approval, as most are.
const SETTINGS: &str = r#"
[repos.app]
path = "PATH"
checks = ["true"]
[agents.coder]
command = "echo $HIVEBUS_TASK > note.md; git add note.md; git commit -qm Note"
[agents.critic]
reviewer = true
command = "hivebus pr review --approve 'It does what the task asks.'"
"#;

/// How often one command is given the range. It remembers nothing from one range to the next, so
/// this costs more than as many different merges would, and those take minutes to make.
const PASSES: usize = 10;

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (files, merges) = (bench.size(200, 50), bench.size(100, 5));
    let (repo, bus) = (Repo::create(bench, files)?, Bus::new(bench, "bus")?);
    repo.git("switch --quiet main")?;
    let begun = repo.git("rev-parse main")?.text;
    let settings = SETTINGS.replace("PATH", &repo.dir.to_string_lossy());
    std::fs::write(bus.home.path().join("hivebus.toml"), format!("sandbox = 'none'{settings}"))?;
    let server = bus.serve()?;
    let mut fleet = Process::start(&mut bus.command("up"))?;
    fleet.line_with("participants")?;

    let mut merging = Samples::default();
    runtime()?.block_on(async {
        let key = Identity::open(&bus.home.path().join("bus.operator.key"))?;
        let operator =
            Client::connect(UnixSocket(bus.home.socket()), key.context("no key")?).await?;
        for n in 0..merges {
            let merged = tokio::time::timeout(PATIENCE, merge(&bus, &operator)).await;
            merging.push(merged.with_context(|| format!("change {n} did not merge"))??);
        }
        anyhow::Ok(())
    })?;
    fleet.stop()?;
    server.stop()?;

    let (mut verifying, range) = (Samples::default(), format!("{}..main", begun.trim()));
    let (ranges, bundles) = ([range.as_str(); PASSES].join(" "), merges * PASSES);
    for _ in 0..bench.size(9, 1) {
        let mut command = bus.command(&format!("evidence verify {ranges} --format text --repo"));
        let ran = process::run(command.arg(&repo.dir))?;
        verifying
            .push(ran.time_if(ran.text.contains(&format!("{bundles} of {bundles} verified")))?);
    }
    let seconds = |samples: Samples| Figure(samples.median(), Unit::Seconds);
    let first = format!("Approval to landed, on plain git with {files} files checked out");
    let second =
        format!("`evidence verify` of {bundles} notes: {merges} merges, {PASSES} times over");
    Ok(vec![
        Row::alone(first, seconds(merging), Goal::AtMost(0.1)),
        Row::alone(second, seconds(verifying), Goal::AtMost(1.0)),
    ])
}

/// Takes a task as far as it goes without a person, and times the rest.
async fn merge(bus: &Bus, operator: &Client) -> Result<Duration> {
    let (_, mut alerts) = operator.tail(Filter::types([Alert::TYPE]), 1).await?;
    process::run(&mut bus.command("task add Write a note"))?;
    let alert: Alert = alerts.wait().await?[0].verify()?.payload()?;
    let change = alert.key.strip_prefix("approval:").with_context(|| alert.text.clone())?;
    let about = |kind| Filter { thread: Some(change.into()), ..Filter::types([kind]) };
    let (proposals, _) = operator.tail(about(Proposed::TYPE), 1).await?;
    let Proposed { subject, .. } = proposals.first().context("no proposal")?.verify()?.payload()?;
    // The reviewer's turn is still being cleared away, which is no part of the merge.
    let reviewed = Filter { from: Some("worker-critic".into()), ..Filter::types([Finished::TYPE]) };
    operator.follow(reviewed, proposals[0].seq).wait().await?;

    let start = Instant::now();
    let sent =
        operator.send(operator.envelope(&Approve { subject, by: None }).in_thread(change)).await?;
    let landed: Landed =
        operator.follow(about(Landed::TYPE), sent.seq).wait().await?[0].verify()?.payload()?;
    let time = start.elapsed();
    ensure!(landed.discrepancy.is_none(), "{landed:?}");
    Ok(time)
}
