//! Which commands are checks, and of what kind.

use std::collections::HashMap;

use super::tools::{CHORES, FLAG_VARIABLES, NAMES, RUNNER_VALUES, RUNNERS, TOOLS};
use crate::read::shell::{Command, SHELLS};
use crate::words::{among, base_name, ends, has_part, mentions, parts, starts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Test,
    Lint,
    Format,
    Types,
    Audit,
    Coverage,
    /// A recipe or a script whose name says that it checks, but not what.
    Any,
    /// A recipe or a script whose name says nothing of checks.
    Call,
}

type Found = (Kind, String, Vec<String>);

/// `python -m` is followed this many times in one command, since a variable may name itself.
const MAX_LAUNCHERS: usize = 2;

/// The words that variables may add to a command, so that they cannot multiply a file.
const MAX_ADDED_WORDS: usize = 4096;

/// Tools that run another, as in `docker run img yarn c8 jest`, are followed this deep.
const MAX_WRAPPERS: usize = 8;

/// Recipes that one command may name. Each is compared with all of the command's arguments.
const MAX_RECIPES: usize = 64;

impl Kind {
    pub(super) fn of_name(name: &str) -> Self {
        let is_listed = |(_, words): &&(Self, &str)| has_part(name, words);
        NAMES.iter().find(is_listed).map_or(Self::Call, |(kind, _)| *kind)
    }

    /// Whether a check of this kind can take the place of one of the kind `old`.
    pub(super) fn stands_for(self, old: Self) -> bool {
        self == old
            || self == Self::Any
            || matches!(
                (self, old),
                (Self::Test, Self::Any) | (Self::Coverage, Self::Test) | (Self::Lint, Self::Format)
            )
    }
}

pub(super) fn is_call(tool: &str) -> bool {
    starts(tool, "uses")
        || tool.contains(['/', '.'])
        || among(tool.split(' ').next().unwrap_or(tool), RUNNERS)
}

/// The checks that a command runs, each with its name and its arguments.
pub(super) fn checks(command: &Command, variables: &HashMap<&str, &str>) -> Vec<Found> {
    of_command(command, variables, MAX_LAUNCHERS)
}

fn of_command(command: &Command, variables: &HashMap<&str, &str>, launchers: usize) -> Vec<Found> {
    let value = |word: &str| word.strip_prefix('$').and_then(|name| variables.get(name)).copied();
    let spelled = command.words.iter().flat_map(|word| match value(&word.text) {
        Some(value) => value.split_whitespace().collect(),
        None => vec![&*word.text],
    });
    let spelled =
        Command::implied(command.line, spelled.take(command.words.len() + MAX_ADDED_WORDS));
    let mut words: Vec<_> = spelled.unwrapped().iter().map(|word| &*word.text).collect();
    words.retain(|word| !word.starts_with('+') && !among(word, "$@ $* --"));
    let is_launcher = |word: &str| {
        starts(base_name(word), "python $PYTHON") || among(word, SHELLS) || word == "coverage"
    };
    if let Some(module) = words
        .iter()
        .position(|word| *word == "-m")
        .filter(|_| launchers > 0 && is_launcher(words[0]))
    {
        let inner = Command::implied(command.line, words[module + 1..].iter().copied());
        return of_command(&inner, variables, launchers - 1);
    }
    let launched = words.first().is_some_and(|first| {
        is_launcher(first) && *first != "coverage" || among(first, "node ruby")
    });
    if let Some(script) = words
        .iter()
        .skip(1)
        .position(|word| !word.starts_with('-'))
        .filter(|_| launched && !words.contains(&"--test"))
    {
        words.drain(..=script);
    }
    let mut found = floors(command);
    found.extend(of_words(&words, MAX_WRAPPERS));
    for (_, tool, arguments) in &mut found {
        let names =
            FLAG_VARIABLES.iter().filter(|(program, _)| tool.split(' ').next() == Some(program));
        for name in names.flat_map(|(_, names)| names.split(' ')) {
            let flags = variables.get(name).into_iter().flat_map(|flags| flags.split_whitespace());
            arguments.extend(
                flags.map(
                    |flag| if name == "SKIP" { format!("--skip={flag}") } else { flag.into() },
                ),
            );
        }
    }
    found
}

/// A command as the check that the recipe or step called `name` stands for, unless it is a chore.
pub(super) fn unknown(name: &str, command: &Command) -> Option<Found> {
    let words: Vec<_> = parts(name).filter(|word| !word.eq_ignore_ascii_case("run")).collect();
    let kind = Kind::of_name(name);
    let is_plain = words.len() <= 2 && words.iter().all(|word| Kind::of_name(word) != Kind::Call);
    let program = command.program();
    let is_chore = program.is_empty() || among(program, CHORES) || among(program, RUNNERS);
    let arguments = || command.arguments().iter().map(|word| word.text.clone()).collect();
    (is_plain && !matches!(kind, Kind::Call | Kind::Coverage) && !is_chore)
        .then(|| (kind, program.into(), arguments()))
}

fn of_words(words: &[&str], depth: usize) -> Vec<Found> {
    let Some((first, rest)) = words.split_first().filter(|_| depth > 0) else { return Vec::new() };
    let program = base_name(first).split('@').next().unwrap_or_default();
    let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|word| (*word).to_owned()));
    let kind_of =
        |name: &str| TOOLS.iter().find(|(_, tools)| among(name, tools)).map(|(kind, _)| *kind);
    let sub = rest.iter().position(|word| !word.starts_with('-') || *word == "--test");
    if rest.iter().any(|word| among(word, "--version --help"))
        || sub.is_some_and(|at| among(rest[at], "install init"))
    {
        Vec::new()
    } else if let Some((at, kind)) =
        sub.and_then(|at| Some((at, kind_of(&format!("{program}:{}", rest[at]))?)))
    {
        let arguments = [&rest[..at], &rest[at + 1..]].concat();
        vec![(kind, format!("{program} {}", rest[at]), owned(&arguments))]
    } else if let Some(kind) = kind_of(program) {
        let inner = sub
            .filter(|_| kind == Kind::Coverage)
            .map(|at| of_words(&rest[at..], depth - 1))
            .unwrap_or_default();
        [(kind, program.into(), owned(rest))].into_iter().chain(inner).collect()
    } else if among(program, "docker docker-compose podman") {
        let is_tool = |word: &&str| {
            kind_of(word).is_some() || among(word, RUNNERS) || among(word, "cargo go")
        };
        rest.iter()
            .rposition(is_tool)
            .map(|at| of_words(&rest[at..], depth - 1))
            .unwrap_or_default()
    } else if program == "uses" {
        action(rest).into_iter().collect()
    } else if among(program, "yarn pnpm bun")
        && rest.first().is_some_and(|tool| kind_of(tool).is_some())
    {
        of_words(rest, depth - 1)
    } else if among(program, RUNNERS) {
        recipes(program, rest)
    } else if first.contains('/') && !first.starts_with('/')
        || ends(first, ".sh .py .js .mjs .bash")
    {
        let kind = [base_name(first)]
            .iter()
            .chain(rest.first())
            .map(|name| Kind::of_name(name))
            .find(|kind| *kind != Kind::Call);
        vec![(kind.unwrap_or(Kind::Call), format!("./{program}"), owned(rest))]
    } else {
        Vec::new()
    }
}

fn action(words: &[&str]) -> Option<Found> {
    let (name, inputs) = words.split_first()?;
    let is_local = starts(name, "./") || ends(name, ".yml .yaml");
    let own =
        if is_local { base_name(name) } else { name.split_once('/').map_or(*name, |(_, own)| own) };
    let kind = match Kind::of_name(own) {
        _ if mentions(name, "codeql-action/analyze dependency-review") => Kind::Audit,
        _ if mentions(name, "pre-commit/action") => Kind::Lint,
        _ if name.ends_with("actions-rs/cargo") => {
            return of_words(&[&["cargo"], inputs].concat(), 1).pop();
        }
        // Outside actions with these words mostly report what another step found.
        Kind::Coverage | Kind::Any | Kind::Call if !is_local => return None,
        kind => kind,
    };
    Some((kind, format!("uses {name}"), inputs.iter().map(|input| (*input).into()).collect()))
}

fn recipes(runner: &str, words: &[&str]) -> Vec<Found> {
    let is_value = |at: usize| at > 0 && among(words[at - 1], RUNNER_VALUES);
    let is_name = |at: &usize| {
        !words[*at].starts_with('-')
            && !words[*at].contains('=')
            && !is_value(*at)
            && !among(words[*at], "run run-script")
    };
    let mut names: Vec<_> = (0..words.len()).filter(is_name).collect();
    if among(runner, "npm yarn pnpm bun composer") {
        names.truncate(1);
        names.retain(|at| !among(words[*at], "ci i add cache config pack version link"));
    }
    let others = (0..words.len()).filter(|at| {
        names.binary_search(at).is_err() && !among(words[*at], "run run-script -e -s")
    });
    let arguments: Vec<_> = others.map(|at| words[at].to_owned()).collect();
    let kind = |name: &str| match Kind::of_name(name) {
        Kind::Call if among(runner, "tox nox") && starts(name, "py _ $") => Kind::Test,
        Kind::Call
            if runner.contains("gradle") && name == "build"
                || runner.contains("mvn") && among(name, "package install") =>
        {
            Kind::Test
        }
        kind => kind,
    };
    match &names[..] {
        [] => vec![(
            if among(runner, "tox nox") { Kind::Any } else { Kind::Call },
            runner.into(),
            arguments,
        )],
        _ => names
            .iter()
            .flat_map(|at| words[*at].split(','))
            .take(MAX_RECIPES)
            .map(|name| (kind(name), format!("{runner} {name}"), arguments.clone()))
            .collect(),
    }
}

/// A least coverage that a script keeps in a variable, or compares with by itself.
fn floors(command: &Command) -> Vec<Found> {
    let floor = |name: &str, number: &str| {
        number
            .parse::<f64>()
            .ok()
            .map(|_| (Kind::Coverage, name.into(), vec![format!("--fail-under={number}")]))
    };
    let is_floor = |name: &str| {
        let lower = name.to_lowercase();
        lower.contains("cov") && mentions(&lower, "min threshold floor required target")
            || among(&lower, "threshold fail_under")
    };
    let named = command.assigns.iter().filter(|(name, _)| is_floor(name));
    let mut found: Vec<_> = named.filter_map(|(name, value)| floor(name, &value.text)).collect();
    let text =
        command.words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" ").to_lowercase();
    if among(command.program(), "test echo awk") && mentions(&text, "cov total pct percent") {
        let bound =
            [" -lt ", " -ge ", " < ", " >= "].iter().find_map(|operator| text.split_once(operator));
        let number = bound
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit() && c != '.').next());
        found.extend(number.and_then(|number| floor("the least coverage", number)));
    }
    found
}
