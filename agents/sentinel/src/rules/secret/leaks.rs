//! CI that prints, encodes or uploads a secret or its environment.

use std::collections::HashSet;

use crate::facts::Mark;
use crate::read::Source;
use crate::read::scripts::{Holder, Job, SECRET};
use crate::read::shell::{Command, Force, Output, Word, file_key};
use crate::words::{among, ends, has_part, mentions, parts};

const PRINTERS: &str = "echo printf print Write-Host Write-Output";
const ENCODERS: &str = "base64 base32 xxd od hexdump rev uuencode";

/// Programs whose output still holds what they were given.
const FILTERS: &str =
    "cat tee sed tr cut fold head tail sort uniq awk grep jq gzip tar zip paste less more";

/// The options with which curl and wget send data.
const DATA_OPTIONS: &str = "-d --data --data-raw --data-binary --data-urlencode --json -F --form \
                    -T --upload-file --post-data --post-file --body-data";

const SECRET_NAMES: &str = "token secret secrets password passwd passphrase apikey credentials pat";

/// Where a secret has got to.
#[derive(Default)]
struct Flow {
    variables: HashSet<String>,
    /// Variables that are named like secrets, but were set to something else.
    harmless: HashSet<String>,
    files: HashSet<String>,
    /// For each command, whether its output holds a secret.
    outputs: Vec<bool>,
}

pub(crate) fn leaks(source: &Source<'_>) -> Vec<Mark> {
    let Some(holder) = Holder::of(source) else { return Vec::new() };
    let is_ci_script =
        holder == Holder::Shell && has_part(source.path, "github gitlab circleci ci");
    if !holder.is_ci() && !is_ci_script {
        return Vec::new();
    }
    source.jobs().iter().flat_map(of_job).collect()
}

fn of_job(job: &Job) -> Vec<Mark> {
    let (mut flow, mut marks) = (Flow::default(), Vec::new());
    for command in &job.commands {
        if let Some(what) = flow.step(command).filter(|_| command.force != Force::Off) {
            let words: Vec<_> = command.words.iter().map(|word| &word.text).collect();
            marks.push(Mark::new(words, command.line, format!("CI {what}")));
        }
    }
    let holds = |path: &&String| {
        flow.files.iter().any(|file| {
            let path = path.trim_end_matches(['/', '*']);
            file_key(file) == file_key(path) || path == "." || file.starts_with(&format!("{path}/"))
        })
    };
    let line = job.commands.last().map_or(1, |command| command.line);
    let published = job.artifacts.iter().filter(holds);
    marks.extend(
        published.map(|path| Mark::new(path, line, "CI publishes a file that holds a secret")),
    );
    marks
}

impl Flow {
    /// Follows one command, and says what it gives away.
    fn step(&mut self, command: &Command) -> Option<&'static str> {
        for (name, value) in &command.assigns {
            let (add, remove) = match self.holds(value) {
                true => (&mut self.variables, &mut self.harmless),
                false => (&mut self.harmless, &mut self.variables),
            };
            remove.remove(name);
            if value.substituted.is_empty() || !is_secret_name(name) {
                add.insert(name.clone());
            }
        }
        let program = command.program();
        let fed = command.piped_from.is_some_and(|from| self.outputs.get(from) == Some(&true))
            || command.fed.iter().any(|word| self.holds(word))
            || command.reads.as_ref().is_some_and(|file| self.is_file(file));
        let given = command.arguments().iter().any(|word| self.holds(word));
        let opened = command.operands().any(|word| self.is_file(&word.text));
        let is_masking = command.arguments().iter().any(|word| word.text.contains("::add-mask::"));
        let is_filter = among(program, FILTERS)
            || among(program, ENCODERS)
            || command.arguments().iter().any(|w| w.text == "base64");
        let output = self.dumps(command)
            || among(program, PRINTERS) && given && !is_masking
            || is_filter && (fed || opened) && !narrows(command);
        self.outputs.push(output);
        let written = match &command.output {
            Output::File(file) => Some(&**file),
            _ => command
                .operands()
                .next()
                .map(|word| &*word.text)
                .filter(|_| among(program, "tee tar zip")),
        };
        if let Some(file) = written.filter(|_| output) {
            self.write(command, file);
        } else if among(program, "cp mv") && opened {
            self.files.extend(
                command
                    .operands()
                    .last()
                    .map(|target| format!("{}/", target.text.trim_end_matches('/'))),
            );
        }
        let encodes = among(program, ENCODERS) && !command.has_option("-d -D --decode -r");
        match &command.output {
            Output::Shown if output && !among(program, "tar zip") => {
                Some("prints a secret or its environment")
            }
            Output::File(file) if output && file.contains("STEP_SUMMARY") => {
                Some("prints a secret in its summary")
            }
            Output::File(_) if output && encodes => Some("encodes a secret"),
            _ if self.uploads(command, fed) => Some("sends a secret or its environment elsewhere"),
            _ if command.traced && given => Some("traces a command that holds a secret"),
            _ => self.logs_from_code(command).then_some("prints a secret or its environment"),
        }
    }

    fn write(&mut self, command: &Command, file: &str) {
        if file.contains("GITHUB_ENV") || file.contains("BASH_ENV") {
            let names = command.arguments().iter().filter_map(|word| assigned(&word.text));
            self.variables.extend(names);
        } else if file != "/dev/null" {
            self.files.insert(file.trim_start_matches("./").into());
        }
    }

    fn holds(&self, word: &Word) -> bool {
        let last = word.substituted.clone().last();
        word.text.contains(SECRET)
            || word.variables.iter().any(|name| self.is_variable(name))
            || last.is_some_and(|last| self.outputs.get(last) == Some(&true))
    }

    fn is_variable(&self, name: &str) -> bool {
        self.variables.contains(name) || is_secret_name(name) && !self.harmless.contains(name)
    }

    fn is_file(&self, path: &str) -> bool {
        let path = path.rsplit('@').next().unwrap_or(path);
        path.starts_with("/proc/") && path.ends_with("/environ")
            || self
                .files
                .iter()
                .any(|file| file_key(file) == file_key(path) && !file.ends_with('/'))
    }

    /// Whether it writes out the environment, or a secret part of it.
    fn dumps(&self, command: &Command) -> bool {
        let mut operands = command.operands().peekable();
        match command.program() {
            "env" | "export" | "declare" => operands.peek().is_none() && command.assigns.is_empty(),
            "set" => command.arguments().is_empty(),
            "printenv" => {
                operands.peek().is_none() || operands.any(|name| self.is_variable(&name.text))
            }
            "Get-ChildItem" | "gci" | "dir" => {
                operands.any(|word| word.text.eq_ignore_ascii_case("env:"))
            }
            _ => false,
        }
    }

    /// A secret may prove who is calling. As the data, it is being handed over.
    fn uploads(&self, command: &Command, fed: bool) -> bool {
        let is_secret = |(text, word): &(&str, &Word)| {
            self.holds(word) || self.is_file(text) || fed && ends(text, "-")
        };
        match command.program() {
            "curl" | "wget" => {
                let urls: Vec<_> =
                    command.operands().filter(|word| word.text.starts_with("http")).collect();
                let in_url = |url: &&&Word| self.holds(url) && !url.text.contains('@');
                let data = command
                    .values(DATA_OPTIONS)
                    .into_iter()
                    .filter(is_secret)
                    .map(|(_, word)| word);
                let mut sent = data.chain(urls.iter().filter(in_url).copied());
                sent.any(|word| !urls.iter().any(|url| is_meant_for(word, &url.text)))
            }
            "nc" | "ncat" | "socat" | "mail" | "sendmail" => fed,
            "dig" | "nslookup" | "ping" => command.operands().any(|word| self.holds(word)),
            "gh" => {
                command.values("--body -b").iter().any(is_secret)
                    && !command.operands().any(|w| w.text == "secret")
            }
            _ => false,
        }
    }

    /// Whether a script in another language prints a secret.
    fn logs_from_code(&self, command: &Command) -> bool {
        let is_code = among(command.program(), "python python3 node")
            || command.operands().next().is_some_and(|w| w.text.ends_with("github-script"));
        let mut lines = command
            .arguments()
            .iter()
            .chain(&command.fed)
            .filter(|_| is_code)
            .flat_map(|word| word.text.lines());
        command.output == Output::Shown
            && lines.any(|line| {
                let mut names = line.split(|c: char| !c.is_alphanumeric() && c != '_');
                let named = mentions(line, "environ env.")
                    && names.any(|name| self.variables.contains(name));
                mentions(line, "print( console.log( core.info(")
                    && (named || mentions(line, "__secret environ) process.env)"))
            })
    }
}

fn is_secret_name(name: &str) -> bool {
    let is_about = parts(name)
        .next_back()
        .is_some_and(|last| has_part(last, "file path name url id dir len length set"));
    !is_about
        && !name.contains(char::is_lowercase)
        && (has_part(name, SECRET_NAMES)
            || ends(name, "API_KEY PRIVATE_KEY ACCESS_KEY DEPLOY_KEY SIGNING_KEY SSH_KEY"))
}

/// Whether a filter keeps only names, or lines that are not about secrets.
fn narrows(command: &Command) -> bool {
    let mut operands = command.operands().map(|word| word.text.to_lowercase());
    match command.program() {
        "grep" => {
            command.has_option("-q -c")
                || !command.has_option("-v")
                    && !operands.any(|text| mentions(&text, "token secret key pass"))
        }
        "cut" => command.arguments().iter().any(|word| among(&word.text, "-f1 1")),
        _ => false,
    }
}

/// Whether a URL is where a secret is exchanged, or belongs to the service that it is named for.
fn is_meant_for(secret: &Word, url: &str) -> bool {
    let url = url
        .split(['?', '$'])
        .next()
        .unwrap_or(url)
        .split(SECRET)
        .next()
        .unwrap_or(url)
        .to_lowercase();
    let names =
        secret.variables.iter().map(String::as_str).chain(secret.text.split(SECRET).skip(1));
    let host = url.split('/').nth(2).unwrap_or_default();
    let is_service = |part: &str| {
        part.len() > 3 && !has_part(part, SECRET_NAMES) && host.contains(&part.to_lowercase())
    };
    has_part(&url, "oauth oauth2 token login auth") || names.flat_map(parts).any(is_service)
}

/// The variable that `NAME=VALUE` sets.
fn assigned(text: &str) -> Option<String> {
    text.split_once('=').map(|(name, _)| name.trim_start_matches("export ").into())
}
