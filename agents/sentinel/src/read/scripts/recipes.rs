//! Makefiles, Justfiles and Dockerfiles, each of whose lines goes to a shell of its own.

use std::collections::HashMap;

use super::{Job, Terms, as_word, substitute};
use crate::read::Source;
use crate::read::shell::{Command, Force};
use crate::words::{among, starts};

/// A variable whose value is longer is left as a name, so that variables cannot multiply a file.
const MAX_VALUE_BYTES: usize = 512;

/// Variables are expanded this many times over.
const EXPANSIONS: usize = 2;

type Variables = HashMap<String, String>;

pub(super) fn make(source: &Source<'_>) -> Vec<Job> {
    let lines = joined(&source.text);
    let variables = variables(&lines, '\t');
    let special = |target| lines.iter().find_map(|(_, line)| line.strip_prefix(target));
    let setting = |name: &str| variables.get(name).map_or("", String::as_str);
    let shell = Terms::of_shell(&[setting("SHELL"), setting(".SHELLFLAGS")].join(" "));
    let ignores_all = setting("MAKEFLAGS").split(' ').any(|flag| among(flag, "-i --ignore-errors"));
    let (ignored, one_shell) = (special(".IGNORE:"), special(".ONESHELL:").is_some());
    let terms = |target: &str| {
        let listed = ignored.is_some_and(|list| list.trim().is_empty() || among(target, list));
        shell.at_most(Force::Ignored, ignores_all || listed)
    };
    let (mut jobs, mut conditions) = (vec![Job::default()], 0);
    let mut lines = lines.iter().peekable();
    while let Some((number, line)) = lines.next() {
        let Some(job) = jobs.last_mut() else { break };
        if let Some(recipe) = line.strip_prefix('\t') {
            let mut recipe = recipe.to_owned();
            while let Some((_, more)) =
                lines.next_if(|(_, next)| one_shell && next.starts_with('\t'))
            {
                recipe.extend(["\n", more.trim_start_matches(['\t', '@'])]);
            }
            let terms = terms(&job.name).given(conditions);
            run_line(job, source, &expand_make(&recipe, &variables), *number, terms);
        } else if starts(line.trim_start(), "ifeq ifneq ifdef ifndef") {
            conditions += 1;
        } else if line.trim() == "endif" {
            conditions = conditions.saturating_sub(1);
        } else if let Some((target, needs)) = header(line) {
            let mut job = Job::named(target);
            let (needs, recipe) = needs.split_once(';').unwrap_or((needs, ""));
            let needs = expand_make(needs, &variables);
            for need in needs.split_whitespace().filter(|_| !target.starts_with('.')) {
                job.imply(Command::implied(*number, ["make", need]), Terms::default());
            }
            run_line(&mut job, source, &expand_make(recipe, &variables), *number, terms(target));
            jobs.push(job);
        } else if line.contains("$(shell ") && !line.starts_with('#') {
            job.run(source, &format!(": {}", expand_make(line, &variables)), *number, shell);
        } else if let Some((name, _)) = line.split_once('=') {
            let name = name.trim_end_matches([':', '?', '+']).trim().trim_start_matches("export ");
            jobs[0].assign(name, setting(name).into(), *number);
        }
    }
    jobs
}

pub(super) fn just(source: &Source<'_>) -> Vec<Job> {
    let lines = joined(&source.text);
    let variables = variables(&lines, ' ');
    let shell = lines.iter().find_map(|(_, line)| line.strip_prefix("set shell"));
    let terms = Terms::of_shell(&shell.unwrap_or_default().replace(['"', '\'', ','], " "));
    let expand = |text: &str| {
        substitute(text, "{{", "}}", |name| {
            variables
                .get(name)
                .map_or_else(|| as_word(name), |value| value.trim_matches(['"', '\'']).into())
        })
    };
    let is_body = |line: &str| line.starts_with([' ', '\t']) || line.is_empty();
    let (mut jobs, mut lines) = (vec![Job::default()], lines.iter().peekable());
    while let Some((number, line)) = lines.next() {
        let Some(job) = jobs.last_mut() else { break };
        if is_body(line) && line.trim_start().starts_with("#!") {
            let mut script = String::new();
            while let Some((_, more)) = lines.next_if(|(_, next)| is_body(next)) {
                script.extend(["\n", more.trim_start()]);
            }
            job.run(source, &expand(&script), *number, Terms::of_shell(line));
        } else if is_body(line) {
            run_line(job, source, &expand(line), *number, terms);
        } else if let Some((recipe, needs)) =
            line.split_once(':').filter(|_| !line.contains(":=") && !line.starts_with(['#', '[']))
        {
            let mut job =
                Job::named(recipe.trim_start_matches('@').split(' ').next().unwrap_or_default());
            for need in needs.split('#').next().unwrap_or_default().split([' ', '(', ')']) {
                job.imply(Command::implied(*number, ["just", need]), Terms::default());
            }
            jobs.push(job);
        }
    }
    jobs
}

pub(super) fn docker(source: &Source<'_>) -> Vec<Job> {
    let (mut job, lines) = (Job::default(), joined(&source.text));
    let mut lines = lines.iter();
    while let Some((number, line)) = lines.next() {
        let (instruction, rest) = line.trim_start().split_once(' ').unwrap_or_default();
        let options: Vec<_> = rest.split_whitespace().take_while(|w| w.starts_with("--")).collect();
        let rest =
            options.last().and_then(|last| rest.split_once(last)).map_or(rest, |(_, r)| r).trim();
        match &*instruction.to_uppercase() {
            "RUN" | "CMD" | "ENTRYPOINT" => {
                let words = serde_json::from_str::<Vec<String>>(rest);
                let script = match (rest.strip_prefix("<<"), words) {
                    (Some(marker), _) => {
                        let marker = crate::words::parts(marker).next().unwrap_or_default();
                        let body = lines.by_ref().take_while(|(_, line)| line.trim() != marker);
                        body.flat_map(|(_, line)| ["\n", line]).collect()
                    }
                    (_, Ok(words)) => quoted(&words),
                    _ => rest.to_owned(),
                };
                job.run(source, &script, *number, Terms::default());
            }
            "ADD" if rest.starts_with("http") && !line.contains("--checksum") => {
                let (url, target) = rest.split_once(' ').unwrap_or_default();
                let option = if target.ends_with('/') { "-P" } else { "-O" };
                job.commands.push(Command::implied(*number, ["wget", url, option, target.trim()]));
            }
            _ => {}
        }
    }
    vec![job]
}

/// A list of arguments as a line of shell.
pub(super) fn quoted(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| format!("'{}' ", word.as_ref().replace('\'', "\""))).collect()
}

/// A recipe's line, where a leading `-` has its failure ignored.
pub(super) fn run_line(job: &mut Job, source: &Source<'_>, line: &str, number: u32, terms: Terms) {
    let script = line.trim_start_matches(['@', '-', '+', ' ', '\t']);
    if !script.is_empty() {
        let tolerant = line[..line.len() - script.len()].contains('-');
        job.run(source, script, number, terms.at_most(Force::Ignored, tolerant));
    }
}

/// The lines, each with its number, joined where a backslash continues one.
pub(super) fn joined(text: &str) -> Vec<(u32, String)> {
    let (mut lines, mut continued) = (Vec::<(u32, String)>::new(), false);
    for (line, number) in text.lines().zip(1..) {
        if continued && line.trim_start().starts_with('#') {
            continue;
        }
        let content = line.trim_end().strip_suffix('\\');
        match lines.last_mut().filter(|_| continued) {
            Some((_, last)) => last.extend([" ", content.unwrap_or(line).trim_start()]),
            None => lines.push((number, content.unwrap_or(line).into())),
        }
        continued = content.is_some();
    }
    lines
}

fn variables(lines: &[(u32, String)], indent: char) -> Variables {
    let mut variables = Variables::new();
    for (_, line) in lines.iter().filter(|(_, line)| !line.starts_with([indent, '#'])) {
        let Some((left, value)) = line.split_once('=') else { continue };
        let name = left.trim_end_matches([':', '?', '+']).trim().trim_start_matches("export ");
        let known = variables.entry(name.into()).or_default();
        if !left.ends_with('+') {
            known.clear();
        }
        known.extend([
            if known.is_empty() { "" } else { " " },
            value.split(" #").next().unwrap_or(value).trim(),
        ]);
    }
    variables.retain(|_, value| value.len() <= MAX_VALUE_BYTES && !value.contains("$(shell"));
    variables
}

/// A rule's first target, and what follows its colon.
fn header(line: &str) -> Option<(&str, &str)> {
    let (targets, needs) = line.split('#').next()?.split_once(':')?;
    let is_rule = !targets.contains('=') && !needs.split(';').next()?.contains('=');
    is_rule.then_some((targets.split_whitespace().next()?, needs.trim_start_matches(':')))
}

fn expand_make(text: &str, variables: &Variables) -> String {
    let mut text = text.replace("$$", "\0").replace("$(shell ", "\0(");
    for _ in 0..EXPANSIONS {
        for (open, close) in [("$(", ")"), ("${", "}")] {
            let room = text.len() < crate::read::MAX_PARSE_BYTES / MAX_VALUE_BYTES;
            text = substitute(&text, open, close, |name| match variables.get(name) {
                Some(value) if room => value.clone(),
                _ if among(name, "MAKE GO CARGO PYTHON NPM") => name.to_lowercase(),
                _ if name.contains(' ') => as_word(name),
                _ => format!("\0{{{name}}}"),
            });
        }
    }
    text.replace('\0', "$")
}
