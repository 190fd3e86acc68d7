//! What is made from the commands' own definitions: the overview, completions and the manual.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::connect::Operator;
use crate::output::plain;
use crate::whoami::Me;
use crate::{Cli, Exit, Outcome};

/// Every command that is not hidden, by what it is for.
const JOBS: &[(&str, &str)] = &[
    ("Try it", "demo doctor"),
    ("Ask about checkouts", "ask answer who"),
    ("Talk", "say inbox listen status room publish log"),
    ("Connect coding agents", "init mcp hook"),
    ("Start a fleet", "up run appoint policy allow"),
    ("Give it work", "task fleet dashboard"),
    ("Steer it", "approve deny decide pause resume freeze"),
    ("Check and merge", "pr issue evidence sentinel screen"),
    ("Report a problem", "report thread clarify diagnose verify promote"),
    ("Follow it up", "ledger watch recover"),
    ("Other machines", "dispatch invite join link"),
    ("Keys and roles", "key pin grant revoke order operator token"),
    ("Keep the bus", "serve stop backup restore audit retention"),
    ("Reference", "manual completion version spec sample-case conformance"),
];

#[derive(Args)]
pub(crate) struct Completion {
    /// The shell
    shell: Shell,
}

#[derive(Args)]
pub(crate) struct Manual {
    /// Write man pages into this folder instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

/// `hivebus --help`, which fits on one screen.
pub(crate) fn overview() -> String {
    let jobs: String =
        JOBS.iter().map(|(job, commands)| format!("{job:<22}{commands}\n")).collect();
    format!(
        "A signed message bus for coding agents\n\n\
         Usage: hivebus COMMAND [--format text|json]\n\n\
         {jobs}\n\
         `hivebus COMMAND --help` explains one, and `hivebus manual` all of them.\n\
         Output is text on a terminal and JSON in a pipe.\n\
         Exit status: 0 success, 1 error, 3 failed verification or a refusing verdict.\n"
    )
}

impl Completion {
    pub(super) fn run(self) -> Outcome {
        // The generator panics if its reader goes away.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut all(), "hivebus", &mut script);
        plain(&String::from_utf8_lossy(&script))?;
        Ok(Exit::Success)
    }
}

impl Manual {
    pub(super) fn run(self) -> Outcome {
        match self.man {
            None => plain(&reference(&all()))?,
            Some(dir) => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(all(), &dir))
                .with_context(|| format!("cannot write to {}", dir.display()))?,
        }
        Ok(Exit::Success)
    }
}

fn all() -> Command {
    let mut all = <Cli>::command().disable_help_subcommand(true);
    all.build();
    all
}

/// The commands as Markdown, with the flags that most of them share given once.
fn reference(all: &Command) -> String {
    let commands =
        |names: &'static str| names.split(' ').filter_map(|name| all.find_subcommand(name));
    let mut common = Operator::augment_args(Me::augment_args(Command::new("")));
    common.build();
    let shared: Vec<_> = all.get_arguments().chain(common.get_arguments()).collect();
    let mut page = format!(
        "# Commands\n\n`hivebus manual` prints this page. A command takes these flags wherever they \
         make sense:\n\n{}",
        flags(shared.iter().copied())
    );
    for (job, names) in JOBS {
        page += &format!("\n## {job}\n");
        commands(names).for_each(|command| describe(command, &shared, &mut page));
    }
    page
}

fn describe(command: &Command, shared: &[&clap::Arg], page: &mut String) {
    let own = command.get_arguments().filter(|flag| {
        !shared
            .iter()
            .any(|common| (common.get_id(), common.get_help()) == (flag.get_id(), flag.get_help()))
    });
    let own = flags(own);
    if !own.is_empty() || !command.is_subcommand_required_set() {
        let name = command.get_bin_name().unwrap_or_default();
        let about = command.get_about().unwrap_or_default();
        *page += &format!("\n`{name}`: {about}.\n{}{own}", if own.is_empty() { "" } else { "\n" });
    }
    for subcommand in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        describe(subcommand, shared, page);
    }
}

fn flags<'a>(flags: impl Iterator<Item = &'a clap::Arg>) -> String {
    let shown = flags.filter(|flag| {
        !flag.is_hide_set() && !["help", "version"].contains(&flag.get_id().as_str())
    });
    let line = |flag: &clap::Arg| {
        let defaults = flag.get_default_values().iter().map(|value| value.to_string_lossy());
        let default = defaults.filter(|value| !["", "false"].contains(&&**value));
        let default: String = default.map(|value| format!(" [default: {value}]")).collect();
        let spelling = flag.to_string().replace("[=<BOOL>]", "");
        format!("- `{spelling}`: {}{default}\n", flag.get_help().unwrap_or_default())
    };
    shown.map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overview_has_each_command_once_and_fits_on_one_screen() {
        let all = all();
        let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
        let mut defined: Vec<_> = shown.map(Command::get_name).collect();
        let mut listed: Vec<_> = JOBS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        defined.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, defined);
        let overview = overview();
        assert!(overview.lines().count() < 24 && overview.lines().all(|line| line.len() <= 80));
    }

    #[test]
    fn each_command_keeps_its_own_description_and_explains_each_flag() {
        let mut commands = vec![<Cli>::command().disable_help_subcommand(true)];
        while let Some(mut command) = commands.pop() {
            let (name, about) = (command.get_name().to_owned(), command.get_about().cloned());
            commands.extend(command.get_subcommands().cloned());
            // This adds the deferred flags, whose struct's doc comment would win.
            command.build();
            assert!(about.is_some() && command.get_about() == about.as_ref(), "{name}");
            for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
                assert!(flag.get_help().is_some() || command.is_hide_set(), "{name} {flag}");
            }
        }
    }

    #[test]
    fn the_reference_in_the_docs_is_current() {
        let published = include_str!("../../../../docs/commands.md");
        assert!(reference(&all()) == published, "run `hivebus manual > docs/commands.md`");
    }
}
