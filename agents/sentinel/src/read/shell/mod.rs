//! A shell script as the simple commands that it runs: what feeds each, where its output goes, and
//! whether anyone notices when it fails.

mod flow;
mod walk;

use std::ops::Range;

use super::syntax::{self, Code, Language};
use super::{Source, Trouble};
use crate::words::{among, base_name, fingerprint, mentions};

pub(crate) const SHELLS: &str = "sh bash zsh dash ksh ash fish $SHELL";

/// A line that does not parse matters only if it has one of these words.
pub(crate) const RISKY: &str = "curl wget base64 /dev/tcp";

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: &str = "sudo doas env time nice nohup exec command builtin timeout xvfb-run \
    stdbuf npx bunx pnpx uvx cross-env dotenv retry setsid busybox xargs chronic";

/// The same, in two words.
const RUNNERS: &str = "uv:run poetry:run pipenv:run pdm:run hatch:run pipx:run rye:run pixi:run \
    bundle:exec pnpm:exec pnpm:dlx npm:exec yarn:exec yarn:dlx coverage:run go:tool";

/// Options of those that take the next word as their value.
const WRAPPER_VALUES: &str = "-u -g --user --with --group --extra --python --source --from -I \
    --only-group --no-group --project --directory --package --with-requirements";

/// The state of the shell in which a script starts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) errexit: bool,
    pub(crate) pipefail: bool,
    pub(crate) xtrace: bool,
    /// How many shells it is inside.
    pub(crate) depth: u8,
}

/// What a command's failure comes to, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Force {
    /// It never runs.
    Off,
    /// It runs, and its failure is ignored.
    Ignored,
    /// Its failure fails the whole.
    #[default]
    Binding,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Command {
    pub(crate) line: u32,
    pub(crate) words: Vec<Word>,
    /// The variables that it sets, for itself or, if it has no words, for the script.
    pub(crate) assigns: Vec<(String, Word)>,
    /// The command whose output it reads.
    pub(crate) piped_from: Option<usize>,
    /// Text that it is given on its standard input.
    pub(crate) fed: Vec<Word>,
    /// The file on its standard input.
    pub(crate) reads: Option<String>,
    pub(crate) output: Output,
    pub(crate) force: Force,
    /// How many conditions must hold for it to run.
    pub(crate) conditions: usize,
    /// The function that it is in, if any.
    pub(crate) function: String,
    /// Whether the shell prints it first.
    pub(crate) traced: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Output {
    #[default]
    Shown,
    /// Into a pipe or a substitution.
    Passed,
    File(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Word {
    /// Without quotes, and with `${NAME}` as `$NAME`.
    pub(crate) text: String,
    /// The variables whose values it holds.
    pub(crate) variables: Vec<String>,
    /// The commands whose output it holds.
    pub(crate) substituted: Range<usize>,
}

/// Adds the commands of `script`, which starts on `line`, each after those that feed it.
pub(crate) fn read(
    source: &Source<'_>,
    script: &str,
    line: u32,
    options: Options,
    commands: &mut Vec<Command>,
) {
    let Some(tree) = source.parse(Language::Shell, script) else { return };
    let (root, code) = (tree.root_node(), Code(script));
    for error in syntax::errors(root).into_iter().map(|node| code.text(node)) {
        let risky = error.lines().filter(|line| mentions(line, RISKY));
        risky.for_each(|line| source.note(Trouble::Unclear(fingerprint(line.trim()))));
    }
    walk::Walk::new(source, code, line, options, commands).script(root);
}

impl Command {
    /// A command that a file implies without spelling it out, such as a prerequisite.
    pub(crate) fn implied(line: u32, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let word = |text: String| Word { text, ..Word::default() };
        Self { line, words: words.into_iter().map(|w| word(w.into())).collect(), ..Self::default() }
    }

    /// Its words from the real program on, without `sudo`, `npx` and the like.
    pub(crate) fn unwrapped(&self) -> &[Word] {
        let mut words = &self.words[..];
        loop {
            let text = |at: usize| words.get(at).map_or("", |word| &*word.text);
            let mut skip = match base_name(text(0)) {
                "command" if text(1).starts_with('-') => return words,
                first if among(first, WRAPPERS) => 1,
                first if among(&format!("{first}:{}", text(1)), RUNNERS) => 2,
                _ => return words,
            };
            let is_setting = |word: &str| {
                word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=')
            };
            while is_setting(text(skip)) {
                skip += if among(text(skip), WRAPPER_VALUES) { 2 } else { 1 };
            }
            match words.get(skip..) {
                Some(rest @ [_, ..]) => words = rest,
                _ => return words,
            }
        }
    }

    /// The program's name, without its folder.
    pub(crate) fn program(&self) -> &str {
        self.unwrapped().first().map_or("", |word| base_name(&word.text))
    }

    pub(crate) fn arguments(&self) -> &[Word] {
        self.unwrapped().get(1..).unwrap_or_default()
    }

    /// The arguments that are not options.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Word> {
        self.arguments().iter().filter(|word| !word.text.starts_with('-'))
    }

    /// Whether it has one of these options, also as `--long=VALUE` or among other letters.
    pub(crate) fn has_option(&self, options: &str) -> bool {
        self.arguments().iter().any(|word| {
            let name = word.text.split('=').next().unwrap_or_default();
            among(name, options) || letters(name).any(|c| among(&format!("-{c}"), options))
        })
    }

    /// The values that it gives to these options, each with the word that holds it.
    pub(crate) fn values<'a>(&'a self, options: &str) -> Vec<(&'a str, &'a Word)> {
        let arguments = self.arguments();
        let value = |(at, word): (usize, &'a Word)| {
            let last = letters(&word.text).last().map(|c| format!("-{c}"));
            match word.text.split_once('=') {
                Some((name, value)) if among(name, options) => Some((value, word)),
                _ if among(&word.text, options) || last.is_some_and(|c| among(&c, options)) => {
                    arguments.get(at + 1).map(|next| (&*next.text, next))
                }
                _ => None,
            }
        };
        arguments.iter().enumerate().filter_map(value).collect()
    }
}

/// The letters of a bundle of short options.
fn letters(word: &str) -> impl Iterator<Item = char> {
    let bundle = word.strip_prefix('-').filter(|rest| rest.chars().all(char::is_alphanumeric));
    bundle.unwrap_or_default().chars()
}

/// A file's name, as two mentions of one file both give it.
pub(crate) fn file_key(path: &str) -> String {
    base_name(path.trim_start_matches('@')).into()
}
