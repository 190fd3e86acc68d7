//! Finds the shell commands in a file, whichever tool would run them.

mod github;
mod pipelines;
mod programs;
mod recipes;
mod tasks;

pub(crate) use self::github::{SECRET, is_workflow};
use super::Source;
use super::doc::Doc;
use super::shell::{self, Command, Force, Options, Word};
use super::syntax::Language;
use crate::paths::is_prose;
use crate::words::{among, base_name, ends, extension, is_under, mentions, starts};

/// Commands that share variables and files: a CI job, a recipe or a whole script.
#[derive(Default)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) commands: Vec<Command>,
    /// The steps that have names of their own, each with its commands.
    pub(crate) steps: Vec<(String, std::ops::Range<usize>)>,
    /// Where it runs, which tells two jobs with the same commands apart.
    pub(crate) place: String,
    /// Paths that it publishes when it ends.
    pub(crate) artifacts: Vec<String>,
}

/// How a tool runs one script.
#[derive(Clone, Copy, Default)]
struct Terms {
    options: Options,
    force: Force,
    conditions: usize,
}

/// The kinds of file that hold commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    Shell,
    /// A build script in Python or JavaScript.
    Program,
    Actions,
    GitLab,
    CircleCi,
    /// Any other service that is set up in YAML.
    Pipeline,
    Jenkins,
    Make,
    Just,
    Docker,
    /// Named commands in a manifest or a task runner's settings.
    Tasks,
    /// Data that may hold a command anywhere.
    Data,
}

impl Holder {
    pub(crate) fn of(source: &Source<'_>) -> Option<Self> {
        let (path, name) = (source.path, base_name(source.path));
        let is_yaml = among(extension(path), "yml yaml");
        Some(match name {
            _ if is_prose(path) => return None,
            _ if source.language == Some(Language::Shell) => Self::Shell,
            _ if among(extension(path), "py js mjs cjs")
                && (name == "noxfile.py" || is_under(path, "scripts ci")) =>
            {
                Self::Program
            }
            _ if source.language.is_some() => return None,
            _ if is_workflow(path) || among(name, "action.yml action.yaml") => Self::Actions,
            _ if is_yaml && (name.contains("gitlab-ci") || path.starts_with(".gitlab/ci")) => {
                Self::GitLab
            }
            _ if is_yaml && is_under(path, ".circleci") => Self::CircleCi,
            _ if is_yaml && starts(path.trim_start_matches('.'), PIPELINES) => Self::Pipeline,
            _ if name.starts_with("Jenkinsfile") => Self::Jenkins,
            _ if ends(name, "Makefile makefile .mk Makefile.am Makefile.in") => Self::Make,
            _ if ends(name, "Justfile justfile .just") => Self::Just,
            _ if mentions(name, "Dockerfile Containerfile .dockerfile") => Self::Docker,
            _ if among(name, tasks::FILES) => Self::Tasks,
            _ if is_under(path, ".husky githooks .githooks") => Self::Shell,
            _ if among(extension(path), "yml yaml json toml") => Self::Data,
            _ => return None,
        })
    }

    pub(crate) fn is_ci(self) -> bool {
        matches!(
            self,
            Self::Actions | Self::GitLab | Self::CircleCi | Self::Pipeline | Self::Jenkins
        )
    }
}

const PIPELINES: &str = "travis. azure-pipelines bitbucket-pipelines drone. woodpecker buildkite/ \
    cirrus. appveyor. buildspec cloudbuild semaphore/";

pub(super) fn read(source: &Source<'_>) -> Vec<Job> {
    match Holder::of(source) {
        None => Vec::new(),
        Some(Holder::Shell) => {
            let first = source.text.lines().next().filter(|line| line.starts_with("#!"));
            // Husky runs its hooks with `sh -e`.
            let husky = is_under(source.path, ".husky").then_some("sh -e");
            let mut job = Job::default();
            job.run(source, &source.text, 1, Terms::of_shell(husky.or(first).unwrap_or_default()));
            vec![job]
        }
        Some(Holder::Program) => programs::read(source),
        Some(Holder::Actions) => github::read(source),
        Some(Holder::GitLab) => pipelines::gitlab(source),
        Some(Holder::CircleCi) => pipelines::circleci(source),
        Some(Holder::Pipeline) => pipelines::other(source),
        Some(Holder::Jenkins) => pipelines::jenkins(source),
        Some(Holder::Make) => recipes::make(source),
        Some(Holder::Just) => recipes::just(source),
        Some(Holder::Docker) => recipes::docker(source),
        Some(Holder::Tasks) => tasks::read(source),
        Some(Holder::Data) => tasks::anywhere(source),
    }
}

impl Job {
    fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn run(&mut self, source: &Source<'_>, script: &str, line: u32, terms: Terms) {
        let start = self.commands.len();
        shell::read(source, script, line, terms.options, &mut self.commands);
        self.commands[start..].iter_mut().for_each(|command| terms.apply(command));
    }

    fn imply(&mut self, mut command: Command, terms: Terms) {
        terms.apply(&mut command);
        self.commands.push(command);
    }

    /// Sets the variables of a map for the commands that follow.
    fn export(&mut self, variables: &Doc, value_of: impl Fn(&str) -> String) {
        for (name, value) in variables.entries() {
            self.assign(name, value_of(value.text()), value.line);
        }
    }

    fn assign(&mut self, name: &str, text: String, line: u32) {
        let assigns = vec![(name.into(), Word { text, ..Word::default() })];
        self.commands.push(Command { line, assigns, ..Command::default() });
    }
}

impl Terms {
    /// As most CI services run a script: it stops at the first failure, in a pipe too.
    fn strict() -> Self {
        Self::of_shell("bash -eo pipefail")
    }

    /// As this command line starts a shell.
    fn of_shell(command: &str) -> Self {
        let flags =
            || command.split_whitespace().filter(|w| w.starts_with('-') && !w.starts_with("--"));
        let options = Options {
            errexit: flags().any(|flag| flag.contains('e')),
            xtrace: flags().any(|flag| flag.contains('x')),
            pipefail: command.contains("pipefail"),
            depth: 0,
        };
        Self { options, ..Self::default() }
    }

    fn at_most(self, force: Force, when: bool) -> Self {
        if when { Self { force: self.force.min(force), ..self } } else { self }
    }

    fn given(self, conditions: usize) -> Self {
        Self { conditions: self.conditions + conditions, ..self }
    }

    fn apply(self, command: &mut Command) {
        command.force = command.force.min(self.force);
        command.conditions += self.conditions;
    }
}

/// Whether a switch is set to anything but off. An expression may well come out true.
fn is_on(switch: &Doc) -> bool {
    let value = switch.text().trim_matches(|c| "${} ".contains(c)).to_lowercase();
    switch.exists() && !among(&value, "false no off")
}

/// `text` with what `replace` makes of each stretch between `open` and `close`.
fn substitute(text: &str, open: &str, close: &str, replace: impl Fn(&str) -> String) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(open) {
        let Some((inner, after)) = after.split_once(close) else { break };
        done.extend([before, &replace(inner.trim())]);
        rest = after;
    }
    done + rest
}

/// An expression of a template, as one harmless word of shell.
fn as_word(expression: &str) -> String {
    format!("_{}_", expression.replace(|c: char| !c.is_alphanumeric(), "_"))
}
