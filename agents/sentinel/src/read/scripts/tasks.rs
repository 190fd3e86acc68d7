//! Named commands in manifests and task runners' settings, and commands in any other data.

use super::recipes::{joined, quoted, run_line};
use super::{Job, Terms, is_on, pipelines, substitute};
use crate::read::doc::Doc;
use crate::read::shell::{Command, Force, RISKY};
use crate::read::{Source, Trouble};
use crate::words::{among, base_name, mentions, parts};

pub(super) const FILES: &str = "package.json composer.json deno.json deno.jsonc pyproject.toml \
    tox.ini tox.toml Taskfile.yml Taskfile.yaml Makefile.toml mise.toml .mise.toml Pipfile \
    pixi.toml";

pub(super) fn read(source: &Source<'_>) -> Vec<Job> {
    match base_name(source.path) {
        "tox.ini" => return tox(source),
        "Taskfile.yml" | "Taskfile.yaml" => return pipelines::other(source),
        _ => {}
    }
    let mut jobs = Vec::<Job>::new();
    source.doc().leaves(&mut |keys, script| {
        let is_table = |key: &&str| among(key, "scripts tasks");
        let Some(at) = keys.iter().position(is_table).filter(|_| keys[0] != "project") else {
            return;
        };
        let (name, detail) = (keys.get(at + 1).unwrap_or(&""), keys.get(at + 2));
        if detail.is_some_and(|key| !among(key, "cmd shell run script command composite")) {
            return;
        }
        if jobs.last().is_none_or(|job| job.name != *name) {
            jobs.push(Job::named(name));
        }
        if let Some(job) = jobs.last_mut() {
            run_line(job, source, script.text(), script.line, Terms::default());
        }
    });
    let tox = source.doc().get("tool").get("tox").or(source.doc().clone());
    let (base, named) = ([(String::new(), tox.get("env_run_base"))], tox.get("env"));
    jobs.extend(base.iter().chain(named.entries()).map(|(name, spec)| tox_toml(name, spec)));
    jobs
}

/// A tox environment in TOML, where each command is a list of words.
fn tox_toml(name: &str, spec: &Doc) -> Job {
    let mut job = Job::named(name);
    for command in spec.get("commands").items() {
        let words: Vec<_> =
            command.items().iter().map(Doc::text).filter(|word| !word.is_empty()).collect();
        let tolerant = is_on(&spec.get("ignore_outcome")) || words.first() == Some(&"-");
        let words = words.into_iter().skip_while(|word| *word == "-");
        job.imply(
            Command::implied(command.line, words),
            Terms::default().at_most(Force::Ignored, tolerant),
        );
    }
    job
}

fn tox(source: &Source<'_>) -> Vec<Job> {
    let (file, mut jobs) = (source.doc(), Vec::new());
    for (name, section) in file.entries() {
        let mut job = Job::named(name.trim_start_matches("testenv:"));
        let terms = Terms::default().at_most(Force::Ignored, is_on(&section.get("ignore_outcome")));
        for (_, commands) in section.entries().iter().filter(|(key, _)| key.starts_with("commands"))
        {
            for (offset, line) in joined(commands.text()) {
                let default =
                    |inner: &str| inner.strip_prefix("posargs:").unwrap_or_default().into();
                let line = substitute(&line, "{", "}", default);
                run_line(&mut job, source, &line, commands.line + offset - 1, terms);
            }
        }
        let listed = section.get("envlist").or(section.get("env_list"));
        let environments = parts(listed.text()).map(|name| ["tox", "-e", name]);
        job.commands.extend(environments.map(|words| Command::implied(listed.line, words)));
        jobs.push(job);
    }
    jobs
}

/// The values that are run as commands, in a file of no known kind.
pub(super) fn anywhere(source: &Source<'_>) -> Vec<Job> {
    fn walk(job: &mut Job, source: &Source<'_>, key: &str, value: &Doc) {
        let is_run = mentions(
            &key.to_lowercase().replace("description", ""),
            "command cmd script run args entry exec shell hook build",
        );
        let texts: Vec<_> = value.items().iter().map(Doc::text).filter(|t| !t.is_empty()).collect();
        if is_run && texts.contains(&"-c") && texts[0] != "-c" {
            job.run(source, &quoted(&texts), value.line, Terms::default());
        } else if is_run {
            texts.iter().for_each(|text| job.run(source, text, value.line, Terms::default()));
        }
        for (key, inner) in value.items().iter().flat_map(Doc::entries) {
            walk(job, source, key, inner);
        }
    }
    let (mut job, earlier) = (Job::default(), source.troubles());
    walk(&mut job, source, "", source.doc());
    // Templates are often named like data. Their lines are then read one by one.
    let (invalid, others): (Vec<_>, _) =
        source.troubles().into_iter().partition(|trouble| matches!(trouble, Trouble::Invalid(_)));
    earlier.into_iter().chain(others).for_each(|trouble| source.note(trouble));
    for (line, number) in source.text.lines().zip(1..).filter(|_| !invalid.is_empty()) {
        let value = line.trim_start_matches([' ', '-']);
        let value =
            value.split_once(": ").filter(|(key, _)| !key.contains(' ')).map_or(value, |(_, v)| v);
        if mentions(value, RISKY) {
            let script = substitute(value.trim_matches(['"', '\'']), "{{", "}}", super::as_word);
            job.run(source, &script, number, Terms::default());
        }
    }
    vec![job]
}
