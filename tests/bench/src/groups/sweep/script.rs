//! The lines of a `.steps` file.
//!
//! `repeat N` begins a section, whose steps are taken N times with `$n` counting the rounds. A step
//! is `[-]VERB REST [=> EXPECTED] [# REMARK]`, and with the `-` it is not timed. It must succeed, and
//! its output, with JSON made compact, must hold EXPECTED. A `<name>` there sets `$name` to what
//! stands in its place. `$output` is the output of the step before.
//!
//! | Step | Does |
//! | --- | --- |
//! | `hivebus ARGS` | Runs a command in the checkout. `guest ARGS` does so with a second home |
//! | `until ARGS` | Runs it until it prints what is expected |
//! | `start ARGS`, `end COMMAND` | Runs it up to the expected line and leaves it, and stops it |
//! | `mcp CLI`, `tool NAME JSON`, `hook CLI EVENT` | Starts an MCP server, calls it, and runs a hook |
//! | `door METHOD PATH [JSON]`, `page METHOD PATH [FORM]` | Calls the HTTP door, or the dashboard |
//! | `sh SCRIPT`, `rest` | Runs a shell in the checkout, and waits until the processes are idle |
//! | `history KIND` | Makes the `mail` or the `attempts` that are too many for a command each |
//! | `skip VERB REST # REASON` | Says why something is not timed |

use anyhow::{Context, Result, ensure};

/// Letters of a step that name its row.
const WORK_LETTERS: usize = 64;

pub(super) struct Section {
    pub(super) rounds: &'static str,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug)]
pub(super) struct Step {
    pub(super) is_timed: bool,
    pub(super) verb: &'static str,
    pub(super) rest: &'static str,
    pub(super) expected: &'static str,
    remark: &'static str,
}

pub(super) fn parse(text: &'static str) -> Result<Vec<Section>> {
    let split = |text: &'static str, at| text.split_once(at).unwrap_or((text, ""));
    let mut sections = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (line, remark) = split(line, " # ");
        let (action, expected) = split(line, " => ");
        let (verb, rest) = split(action.trim_start_matches('-'), " ");
        if verb == "repeat" {
            sections.push(Section { rounds: rest, steps: Vec::new() });
            continue;
        }
        ensure!(verb != "skip" || !remark.is_empty(), "{line} gives no reason");
        let is_timed = !line.starts_with('-') && verb != "skip";
        let section = sections.last_mut().context("a script starts with `repeat`")?;
        section.steps.push(Step { is_timed, verb, rest, expected, remark });
    }
    Ok(sections)
}

impl Step {
    /// The name of its row.
    pub(super) fn work(&self) -> String {
        let Self { verb, rest, remark, .. } = self;
        let shown = rest.split(" {").next().unwrap_or_default().split(" '").next();
        let verb = if *verb == "hivebus" { String::new() } else { format!("{verb} ") };
        let comma = if remark.is_empty() { "" } else { ", " };
        format!("{verb}`{:.WORK_LETTERS$}`{comma}{remark}", shown.unwrap_or_default())
    }
}

/// Looks for `expected` in `output`, and returns the name and text of its `<name>`, if it has one.
pub(super) fn find<'a>(expected: &'a str, output: &'a str) -> Result<Option<(&'a str, &'a str)>> {
    let (before, gap) = expected.split_once('<').unwrap_or((expected, ""));
    let missing = || format!("{expected} is not in: {output:.2000}");
    let (_, from) = output.split_once(before).with_context(missing)?;
    let Some((name, after)) = gap.split_once('>') else { return Ok(None) };
    let found = if after.is_empty() { from.lines().next() } else { from.split(after).next() };
    Ok(Some((name, found.with_context(missing)?)))
}
