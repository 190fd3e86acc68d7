//! Whether each installed CLI's settings connect it to the bus.

use hivebus_client::Home;
use hivebus_presets::{Cli, Examination, Obstacle, Program, Setup, find_program};

use super::finding::{Check, Finding};

pub(super) fn check(home: &Home) -> Vec<Finding> {
    let program = match super::super::this_program() {
        Ok(program) => program,
        Err(error) => return vec![Check::Hooks.error(error, "install hivebus again")],
    };
    let installed = Cli::ALL.into_iter().filter(|cli| cli.is_installed());
    let examine = |cli| (cli, Setup::read(cli, &program).and_then(|setup| setup.examine()));
    let examined: Vec<_> = installed.map(examine).collect();
    if examined.is_empty() {
        return vec![Check::Hooks.skipped("found none of Claude Code, Codex and Gemini CLI")];
    }
    // Whoever has connected one CLI may have left the others out on purpose.
    let any_set_up = examined.iter().flat_map(|(_, found)| found).any(|f| !f.programs.is_empty());
    let mut findings = Vec::new();
    for (cli, found) in examined {
        let (absent, init) = (format!("{} is not set up", cli.title()), init(cli));
        match found {
            Err(error) => findings.push(Check::Hooks.error(error, &init)),
            Ok(found) if !found.programs.is_empty() => findings.extend(judge(cli, found, &program)),
            Ok(_) if any_set_up => findings.push(Check::Hooks.skipped(format!("{absent}; {init}"))),
            Ok(_) => findings.push(Check::Hooks.fault(absent, init)),
        }
    }
    if any_set_up && !hivebus_live::has_room_for_sockets(home) {
        findings.push(Check::Hooks.fault(
            format!("{} is too long a path for the hooks' sockets", home.path().display()),
            "move it, and set HIVEBUS_HOME to the shorter path",
        ));
    }
    findings
}

fn judge(cli: Cli, found: Examination, this: &Program) -> Vec<Finding> {
    let (title, Examination { programs, gaps, obstacles }) = (cli.title(), found);
    let missing = programs.iter().filter(|program| find_program(program).is_none());
    let missing = missing.map(|program| Obstacle {
        problem: format!("{title} starts {program}, which is missing or cannot be run"),
        fix: init(cli),
    });
    let faults = missing.chain(gaps).chain(obstacles);
    let faults = faults.map(|Obstacle { problem, fix }| Check::Hooks.fault(problem, fix)).collect();
    let other = programs.iter().find(|program| *program != this.path());
    let other = other.map(|program| format!(", which run {program}")).unwrap_or_default();
    Check::Hooks.faults_or(faults, format!("{title} has the hooks and the MCP server{other}"))
}

fn init(cli: Cli) -> String {
    format!("run `hivebus init {cli}`")
}
