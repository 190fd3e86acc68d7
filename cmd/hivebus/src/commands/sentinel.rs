//! `sentinel check`: the sentinel's rules, with no bus.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hivebus_contracts::change::{Finding, Verdict};
use hivebus_contracts::policy::{self, SentinelRule};
use hivebus_sentinel::{Error, Report, Scanner};
use serde::Serialize;
use serde::de::IntoDeserializer;

use crate::flags::trimmed;
use crate::output::{Format, Output, one_line};
use crate::{Exit, Outcome};

#[derive(Subcommand)]
pub(crate) enum Sentinel {
    /// Scan what HEAD adds to BASE; exits 3 unless it is clear
    Check(Check),
}

#[derive(Args)]
pub(crate) struct Check {
    /// The branch or commit that the change is for, such as origin/main
    base: String,
    /// The change's newest commit
    head: String,
    /// A folder of the repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// The author's login [default: the commits' authors]
    #[arg(long, value_name = "LOGIN", value_parser = trimmed)]
    author: Option<String>,
    /// Switch rules off
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rule)]
    disable: Vec<SentinelRule>,
    /// Print SARIF 2.1.0, as `--format sarif` does
    #[arg(long)]
    sarif: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    verdict: Verdict,
    #[serde(flatten)]
    report: &'a Report,
}

impl Sentinel {
    pub(super) fn run(self, out: Output) -> Outcome {
        let Self::Check(Check { base, head, repo, author, disable, sarif }) = self;
        let settings = policy::Sentinel { disable, ..Default::default() };
        let scanner = Scanner { settings, authors: Vec::from_iter(author), ..Scanner::default() };
        let report = match scanner.commits(&repo, &base, &head) {
            Ok(report) => report,
            Err(mistake @ (Error::Checkout(_) | Error::UnknownRevision(_))) => Err(mistake)?,
            Err(error) => Report::failed(error),
        };
        if sarif || out.chosen == Some(Format::Sarif) {
            Output::new(Some(Format::Json)).show(&report.sarif(), String::new)?;
        } else {
            out.show(&Shown { verdict: report.verdict(), report: &report }, || text(&report))?;
        }
        Ok(Exit::verified(report.verdict() == Verdict::Clear))
    }
}

fn text(report: &Report) -> String {
    let finding = |Finding { rule, path, line, summary }: &Finding| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{path}{line}: {rule}: {summary}")
    };
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let files = counted(report.files, "changed file");
    let conclusion = match report.verdict() {
        Verdict::Clear => format!("Clear: nothing found in {files}."),
        Verdict::Flagged => {
            format!("Flagged: {} in {files}.", counted(report.findings.len(), "finding"))
        }
        Verdict::CouldNotScan => "Could not scan: the change is not known to be clear.".into(),
    };
    let unscanned = report.unscanned.iter().map(|reason| format!("not scanned: {reason}"));
    let lines = report.findings.iter().map(finding).chain(unscanned).chain([conclusion]);
    lines.map(|line| one_line(&line) + "\n").collect()
}

fn rule(name: &str) -> Result<SentinelRule, serde::de::value::Error> {
    serde::Deserialize::deserialize(name.into_deserializer())
}
