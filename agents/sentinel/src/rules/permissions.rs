//! `permission_escalation`: a workflow's job can do more than it could.

use std::collections::BTreeSet;

use hivebus_contracts::policy::SentinelRule;

use super::Findings;
use crate::facts::File;
use crate::read::Source;
use crate::read::doc::Doc;
use crate::read::scripts::is_workflow;

const EVERYTHING: &str = "every scope";

/// What one job may do.
pub(crate) struct Token {
    job: String,
    line: u32,
    /// The scopes that it can write, unless the repository's default decides.
    writes: Option<BTreeSet<String>>,
    /// The line on which it hands all secrets to the workflow that it calls.
    inherits: Option<u32>,
    /// The line on which its workflow runs, with secrets, for strangers' pull requests.
    for_strangers: Option<u32>,
    /// What its workflow grants to a job that says nothing.
    granted: BTreeSet<String>,
}

pub(crate) fn read(source: &Source<'_>) -> Vec<Token> {
    if !is_workflow(source.path) {
        return Vec::new();
    }
    let (workflow, trigger) = (source.doc(), "pull_request_target");
    let events = workflow.get("on");
    let for_strangers = events.names().contains(&trigger).then(|| {
        let mut lines = source.text.lines().zip(1..);
        lines.find(|(line, _)| line.contains(trigger)).map_or(events.line, |(_, number)| number)
    });
    let token = |(job, spec): &(String, Doc)| {
        let (block, secrets) =
            (spec.get("permissions").or(workflow.get("permissions")), spec.get("secrets"));
        Token {
            job: job.clone(),
            line: if block.exists() { block.line } else { spec.line },
            writes: block.exists().then(|| writes(&block)),
            inherits: (secrets.text() == "inherit").then_some(secrets.line),
            for_strangers,
            granted: writes(&workflow.get("permissions")),
        }
    };
    // A workflow with no jobs yet still says what they will get.
    let jobs = workflow.get("jobs");
    match jobs.entries() {
        [] => vec![token(&Default::default())],
        jobs => jobs.iter().map(token).collect(),
    }
}

fn writes(block: &Doc) -> BTreeSet<String> {
    let scopes = block.entries().iter().filter(|(_, level)| level.text() == "write");
    let all = (block.text() == "write-all").then(|| EVERYTHING.into());
    scopes.map(|(scope, _)| scope.clone()).chain(all).collect()
}

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    let is_gone = |file: &File, old: &Token| file.after.tokens.iter().all(|new| new.job != old.job);
    let gone: Vec<_> = files
        .iter()
        .flat_map(|file| {
            file.before
                .tokens
                .iter()
                .filter(move |old| is_gone(file, old))
                .map(move |old| (file, old))
        })
        .collect();
    for file in files {
        for new in &file.after.tokens {
            // A job may be the same one, or one that was renamed or moved here.
            let same = file.before.tokens.iter().find(|old| old.job == new.job);
            let moved = gone.iter().filter(|(from, old)| {
                old.job == new.job
                    || from.path == file.path
                    || !from.after.exists && !file.before.exists
            });
            let earlier: Vec<_> =
                same.map_or_else(|| moved.map(|(_, old)| *old).collect(), |old| vec![old]);
            let gains = earlier.iter().map(|old| gains(file, Some(old), new)).min_by_key(Vec::len);
            for (line, summary) in gains.unwrap_or_else(|| self::gains(file, None, new)) {
                findings.add(SentinelRule::PermissionEscalation, &file.path, Some(line), summary);
            }
        }
    }
}

fn gains(file: &File, old: Option<&Token>, new: &Token) -> Vec<(u32, String)> {
    let (job, sibling, mut gains) = (&new.job, file.before.tokens.first(), Vec::new());
    let had = old.map_or(sibling.map(|sibling| &sibling.granted), |old| old.writes.as_ref());
    let is_new =
        |scope: &&String| had.is_none_or(|had| !had.contains(*scope) && !had.contains(EVERYTHING));
    match &new.writes {
        Some(writes) => gains.extend(
            writes
                .iter()
                .filter(is_new)
                .map(|scope| (new.line, format!("the job {job:?} gains write access to {scope}"))),
        ),
        None if old.is_some() && had.is_some_and(|had| !had.contains(EVERYTHING)) => {
            gains.push((
                new.line,
                format!("no `permissions` block limits the job {job:?} any more"),
            ));
        }
        None => {}
    }
    if let Some(line) = new.inherits.filter(|_| old.is_none_or(|old| old.inherits.is_none())) {
        gains.push((line, format!("the job {job:?} now passes on every secret")));
    }
    if let Some(line) =
        new.for_strangers.filter(|_| sibling.or(old).is_none_or(|old| old.for_strangers.is_none()))
    {
        gains.push((line, "the workflow now runs on `pull_request_target`".into()));
    }
    gains
}
