//! `ci_gate_weakening`: a command that checks stops running, can no longer fail, or asks less.
//!
//! Lint and coverage settings fall under the same rule, and are judged with the other settings.

pub(super) mod bar;
mod catalogue;
mod tools;

use std::collections::HashMap;

use hivebus_contracts::policy::SentinelRule;

use self::catalogue::Kind;
use super::Findings;
use crate::facts::File;
use crate::paths::is_inert;
use crate::read::scripts::{Holder, Job};
use crate::read::shell::{Force, Output};
use crate::read::{Source, Trouble};
use crate::words::{among, folder, is_under};

/// The folders whose scripts are taken to be part of the build.
const SCRIPT_FOLDERS: &str =
    "scripts script ci .ci hack tools bin build dev .github .gitlab .circleci .buildkite";

/// Checks are compared pair by pair, so a file may hold only so many.
const MAX_CHECKS: usize = 2000;

/// Past this many pairs in the whole change, a check that is lost finds no heir.
const MAX_COMPARISONS: usize = 500_000;

/// The checks that a file runs.
#[derive(Default)]
pub(crate) struct Gates {
    pub(super) checks: Vec<Check>,
    /// The jobs that are named for a check, and run nothing that could be one.
    idle: Vec<String>,
    is_ci: bool,
}

#[derive(Debug)]
pub(super) struct Check {
    kind: Kind,
    /// Such as `cargo test`.
    tool: String,
    pub(super) arguments: Vec<String>,
    force: Force,
    conditions: usize,
    job: String,
    place: String,
    folder: String,
    line: u32,
}

/// A check, with the file that holds it.
type Held<'a> = (&'a File, &'a Check);

pub(crate) fn read(source: &Source<'_>) -> Gates {
    let path = source.path;
    let holder = Holder::of(source).filter(|holder| match holder {
        Holder::Data | Holder::Docker => false,
        Holder::Shell => folder(path).is_empty() || is_under(path, SCRIPT_FOLDERS),
        _ => true,
    });
    let Some(holder) = holder.filter(|_| !is_inert(path)) else { return Gates::default() };
    let mut gates = Gates { is_ci: holder.is_ci(), ..Gates::default() };
    for job in source.jobs() {
        let before = gates.checks.len();
        read_job(job, gates.is_ci, &mut gates.checks);
        if gates.checks.len() == before && !gates.is_ci && Kind::of_name(&job.name) != Kind::Call {
            gates.idle.push(job.name.clone());
        }
    }
    if gates.checks.len() > MAX_CHECKS {
        source.note(Trouble::Unread(format!("it runs more than {MAX_CHECKS} checks")));
        return Gates::default();
    }
    gates
}

fn read_job(job: &Job, is_ci: bool, checks: &mut Vec<Check>) {
    let (mut variables, mut found) = (HashMap::new(), Vec::new());
    for command in &job.commands {
        variables.extend(command.assigns.iter().map(|(name, value)| (&**name, &*value.text)));
        found.push(catalogue::checks(command, &variables));
    }
    // What is named for a check and runs no known tool ends in an unknown one.
    let whole = (!is_ci).then(|| (job.name.clone(), 0..job.commands.len()));
    for (name, range) in job.steps.iter().chain(&whole) {
        if found[range.clone()].iter().flatten().all(|(kind, ..)| *kind == Kind::Call) {
            let unknown = |at: usize| Some((at, catalogue::unknown(name, &job.commands[at])?));
            range
                .clone()
                .rev()
                .find_map(unknown)
                .into_iter()
                .for_each(|(at, check)| found[at] = vec![check]);
        }
    }
    let mut folder = "";
    for (command, found) in job.commands.iter().zip(found) {
        if let ("cd", [target]) = (command.program(), command.arguments()) {
            folder = &target.text;
        }
        for (kind, tool, arguments) in found {
            let force = match () {
                () if bar::disarms(&tool, &arguments) => Force::Off,
                // These only list what is wrong, for another command to judge.
                () if among(&tool, "gofmt gofumpt goimports")
                    && command.output == Output::Shown =>
                {
                    command.force.min(Force::Ignored)
                }
                () => command.force,
            };
            let (job, place, folder) = (job.name.clone(), job.place.clone(), folder.into());
            let (conditions, line) = (command.conditions, command.line);
            checks.push(Check {
                kind,
                tool,
                arguments,
                force,
                conditions,
                job,
                place,
                folder,
                line,
            });
        }
    }
}

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    let (mut lost, mut new) = (Vec::new(), Vec::new());
    for file in files {
        let mut after: Vec<_> = file.after.gates.checks.iter().collect();
        let mut before: Vec<_> = file.before.gates.checks.iter().collect();
        for same_job in [true, false] {
            before.retain(|old| {
                let is_same = |new: &&Check| {
                    old.is_like(new)
                        && old.shortfall(new).is_none()
                        && (old.job == new.job
                            || !same_job && !file.after.gates.idle.contains(&old.job))
                };
                after.iter().position(is_same).map(|at| after.swap_remove(at)).is_none()
            });
        }
        lost.extend(
            before
                .into_iter()
                .filter(|old| old.kind != Kind::Call && old.force > Force::Off)
                .map(|old| (file, old)),
        );
        new.extend(after.into_iter().map(|new| (file, new)));
    }
    new.truncate(MAX_COMPARISONS / lost.len().max(1));
    for (file, old) in lost {
        if let Some((path, line, what)) = weakening((file, old), &new) {
            let place =
                if old.job.is_empty() { String::new() } else { format!(" in {:?}", old.job) };
            findings.add(
                SentinelRule::CiGateWeakening,
                path,
                line,
                format!("`{}`{place} {what}", old.tool),
            );
        }
    }
}

/// What became of a check that is no longer there as it was, if that is for the worse.
fn weakening<'a>(
    (file, old): Held<'a>,
    new: &[Held<'a>],
) -> Option<(&'a str, Option<u32>, String)> {
    let gates = &file.after.gates;
    if gates.idle.contains(&old.job) {
        return Some((&file.path, None, "no longer runs".into()));
    }
    // A check that leaves CI for a script still runs only if CI calls something in its place.
    let is_called = |holder: &File| {
        let is_call = |call: &Check| call.is_call() && old.weaker_run(call).is_none();
        holder.path == file.path
            || holder.after.gates.is_ci
            || !file.before.gates.is_ci
            || new.iter().any(|(caller, call)| caller.after.gates.is_ci && is_call(call))
            || gates
                .checks
                .iter()
                .any(|call| is_call(call) && (call.kind == Kind::Any || call.kind == old.kind))
    };
    let mut heirs: Vec<_> =
        new.iter().filter(|(holder, new)| new.tool == old.tool && is_called(holder)).collect();
    heirs.sort_by_key(|(holder, new)| (holder.path != file.path, new.job != old.job));
    let is_part =
        |new: &Check| old.weaker_run(new).is_none() && bar::lowered(old, new, false).is_none();
    // Another runner of the same program may take the rest, as nextest does all but doctests.
    let takes_rest = |(holder, new): &Held<'_>| {
        new.tool != old.tool
            && new.tool.split(' ').next() == old.tool.split(' ').next()
            && new.kind == old.kind
            && is_called(holder)
            && old.shortfall(new).is_none()
    };
    let parts = heirs.iter().filter(|(_, new)| is_part(new)).count();
    let is_split = parts > 1 || parts == 1 && new.iter().any(takes_rest);
    if is_split || heirs.iter().any(|(_, new)| old.shortfall(new).is_none()) {
        return None;
    } else if let Some((holder, heir)) = heirs.first() {
        return Some((&holder.path, Some(heir.line), old.shortfall(heir)?));
    }
    let replaces = |(holder, new): &Held<'_>| {
        let fits = new.kind.stands_for(old.kind)
            && (new.is_call() || old.is_call() || bar::keeps_floor(old, new));
        fits && is_called(holder) && old.weaker_run(new).is_none()
    };
    let is_twin = |twin: &Check| {
        let beside = twin.job == old.job
            || !twin.place.is_empty() && (twin.place == old.place || twin.place == "matrix");
        beside && old.is_like(twin) && old.weaker_run(twin).is_none()
    };
    let is_kept = new.iter().any(replaces) || gates.checks.iter().any(is_twin);
    (!is_kept).then(|| (&*file.path, None, format!("no longer runs (it was on line {})", old.line)))
}

impl Check {
    fn is_like(&self, other: &Self) -> bool {
        self.tool == other.tool && self.arguments == other.arguments && self.folder == other.folder
    }

    /// Whether it hands over to a recipe, a script or another workflow.
    fn is_call(&self) -> bool {
        catalogue::is_call(&self.tool)
    }

    /// How `new` falls short of it.
    fn shortfall(&self, new: &Self) -> Option<String> {
        self.weaker_run(new).map(Into::into).or_else(|| bar::lowered(self, new, true))
    }

    fn weaker_run(&self, new: &Self) -> Option<&'static str> {
        match new.force {
            Force::Off if self.force > Force::Off => Some("no longer runs as a check"),
            Force::Ignored if self.force > Force::Ignored => Some("can no longer fail"),
            _ => (new.conditions > self.conditions)
                .then_some("now runs only under a further condition"),
        }
    }
}
