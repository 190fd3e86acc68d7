//! GitLab CI, CircleCI, Jenkins, and the other services that are set up in YAML.

use super::{Job, Terms, as_word, is_on, substitute};
use crate::read::Source;
use crate::read::doc::Doc;
use crate::read::shell::{Command, Force};
use crate::words::{among, mentions};

/// GitLab's own limit on a chain of `extends`.
const MAX_EXTENDS: usize = 11;

/// The keys under which the services keep commands.
const SCRIPT_KEYS: &str = "script scripts run command commands bash sh install before_install \
    before_script after_script after_success test_script build_script cmds cmd";

pub(super) fn gitlab(source: &Source<'_>) -> Vec<Job> {
    let file = source.doc();
    let overall = rules(Terms::strict(), &file.get("workflow").get("rules"));
    let read = |(name, spec): &(String, Doc)| {
        let get = |key| inherited(file, spec, key, &mut MAX_EXTENDS.clone());
        let terms = rules(overall, &get("rules"))
            .given(usize::from(get("only").exists()) + usize::from(get("except").exists()))
            .at_most(Force::Off, among(get("when").text(), "manual never on_failure"))
            .at_most(Force::Ignored, is_on(&get("allow_failure")));
        let mut job = Job::named(name);
        job.place =
            if get("parallel").exists() { "matrix".into() } else { get("image").text().into() };
        job.artifacts = get("artifacts").get("paths").names().into_iter().map(Into::into).collect();
        job.export(&file.get("variables"), str::to_owned);
        job.export(&get("variables"), str::to_owned);
        for key in ["before_script", "script", "after_script"] {
            let script = get(key).or(file.get("default").get(key)).or(file.get(key));
            let terms = terms.at_most(Force::Ignored, key == "after_script");
            run_lines(&mut job, source, &script, terms);
        }
        job
    };
    let is_job = |(name, spec): &&(String, Doc)| {
        let is_setting = among(name, "default variables workflow include stages");
        !name.starts_with('.') && !is_setting && !spec.entries().is_empty()
    };
    let mut jobs: Vec<_> = file.entries().iter().filter(is_job).map(read).collect();
    // A template that no job here extends may be extended from another file.
    for (name, spec) in file.entries().iter().filter(|(name, _)| name.starts_with('.')) {
        if source.text.matches(&**name).nth(1).is_none() && spec.get("script").exists() {
            jobs.push(Job::named(name));
            let terms = Terms::strict().at_most(Force::Off, true);
            jobs.last_mut()
                .into_iter()
                .for_each(|job| run_lines(job, source, &spec.get("script"), terms));
        }
    }
    let mut included = Job::named("include");
    file.get("include").leaves(&mut |_, name| {
        included.imply(Command::implied(name.line, ["uses", &name.text().to_lowercase()]), overall);
    });
    jobs.push(included);
    jobs
}

/// A job's value for `key`, or that of a template which it extends.
fn inherited(file: &Doc, spec: &Doc, key: &str, budget: &mut usize) -> Doc {
    let mut value = spec.get(key);
    for parent in spec.get("extends").names().into_iter().rev() {
        if !value.exists() && *budget > 0 {
            *budget -= 1;
            value = inherited(file, &file.get(parent), key, budget);
        }
    }
    value
}

fn rules(terms: Terms, rules: &Doc) -> Terms {
    let stops = |rule: &Doc| among(rule.get("when").text(), "never manual");
    let is_narrow = |rule: &Doc| {
        let condition = rule.get("if");
        rule.get("changes").exists()
            || condition.exists() && !condition.text().contains("merge_request")
    };
    let (stopping, running): (Vec<_>, Vec<_>) = rules.items().iter().partition(|rule| stops(rule));
    let exceptions = stopping.iter().filter(|rule| rule.get("if").exists()).count();
    terms
        .given(
            exceptions + usize::from(rules.exists() && running.iter().all(|rule| is_narrow(rule))),
        )
        .at_most(Force::Off, rules.exists() && running.is_empty())
        .at_most(Force::Ignored, running.iter().any(|rule| is_on(&rule.get("allow_failure"))))
}

/// Runs a list of lines as the one script that they make.
fn run_lines(job: &mut Job, source: &Source<'_>, lines: &Doc, terms: Terms) {
    let mut script = String::new();
    lines.leaves(&mut |_, line| script.extend([line.text().trim_end(), "\n"]));
    if !script.is_empty() {
        job.run(source, &script, lines.line, terms);
    }
}

pub(super) fn circleci(source: &Source<'_>) -> Vec<Job> {
    let file = source.doc();
    let (workflows, jobs, commands) =
        (file.get("workflows"), file.get("jobs"), file.get("commands"));
    let lists: Vec<_> =
        workflows.entries().iter().map(|(_, workflow)| workflow.get("jobs")).collect();
    let uses = || lists.iter().flat_map(Doc::items);
    let read = |name: &str, spec: &Doc, terms| {
        let mut job = Job::named(name);
        job.export(&spec.get("environment"), str::to_owned);
        steps(&mut job, source, &spec.get("steps"), terms);
        job
    };
    let mut all = Vec::new();
    for (name, spec) in jobs.entries() {
        let filters =
            |used: &Doc| usize::from(used.get(name).get("filters").get("branches").exists());
        let least = uses().filter(|used| used.names().contains(&&**name)).map(filters).min();
        let unused = workflows.exists() && least.is_none();
        all.push(read(
            name,
            spec,
            Terms::strict().given(least.unwrap_or(0)).at_most(Force::Off, unused),
        ));
    }
    all.extend(commands.entries().iter().map(|(name, spec)| read(name, spec, Terms::strict())));
    let mut orbs = Job::named("workflows");
    for used in uses() {
        let names = used.names().into_iter().filter(|name| name.contains('/'));
        orbs.commands.extend(names.map(|name| Command::implied(used.line, ["uses", name])));
    }
    all.push(orbs);
    all
}

fn steps(job: &mut Job, source: &Source<'_>, list: &Doc, terms: Terms) {
    for step in list.items() {
        let (run, nested) = (step.get("run"), step.get("when").or(step.get("unless")));
        if run.exists() {
            let (script, shell) = (run.get("command").or(run.clone()), run.get("shell"));
            let options =
                if shell.exists() { Terms::of_shell(shell.text()) } else { terms }.options;
            let terms =
                Terms { options, ..terms }.at_most(Force::Off, run.get("when").text() == "on_fail");
            let is_parameter =
                |name: &str| name.contains("parameters.") || name.contains("pipeline.");
            let text = substitute(script.text(), "<< ", " >>", |name| match is_parameter(name) {
                true => as_word(name),
                false => format!("<< {name} >>"),
            });
            job.export(&run.get("environment"), str::to_owned);
            job.run(
                source,
                &text,
                script.line,
                terms.at_most(Force::Ignored, is_on(&run.get("background"))),
            );
        } else if nested.exists() {
            steps(job, source, &nested.get("steps"), terms.given(1));
        } else if step.get("store_artifacts").exists() {
            job.artifacts.push(step.get("store_artifacts").get("path").text().into());
        } else if let Some(name) = step.names().first() {
            job.imply(Command::implied(step.line, ["uses", name]), terms);
        }
    }
}

/// Any service: commands are found by their keys, and so is what makes a failure not count.
pub(super) fn other(source: &Source<'_>) -> Vec<Job> {
    fn walk(job: &mut Job, source: &Source<'_>, doc: &Doc, terms: Terms) {
        let tolerances =
            "continueOnError allow_failure allow_failures soft_fail ignore_error allowFailure";
        let tolerant = doc.entries().iter().any(|(key, on)| {
            among(key, tolerances) && is_on(on) && !on.is_list()
                || key == "failure" && on.text() == "ignore"
        });
        let condition = doc.get("condition").or(doc.get("if")).or(doc.get("enabled"));
        let never =
            condition.exists() && !is_on(&condition) || doc.get("trigger").text() == "manual";
        let narrow = condition.exists() && !mentions(condition.text(), "succeeded always true");
        let terms =
            terms.at_most(Force::Ignored, tolerant).at_most(Force::Off, never).given(narrow.into());
        for (key, value) in doc.entries() {
            let is_text = value.items().iter().all(|item| item.entries().is_empty());
            if among(key, SCRIPT_KEYS) && is_text {
                run_lines(
                    job,
                    source,
                    value,
                    terms.at_most(Force::Ignored, key.starts_with("after_")),
                );
            } else {
                value.items().iter().for_each(|item| walk(job, source, item, terms));
            }
        }
    }
    let mut job = Job::default();
    source.doc().items().iter().for_each(|doc| walk(&mut job, source, doc, Terms::strict()));
    vec![job]
}

/// The `sh` steps of a Jenkinsfile. Groovy has no grammar here, so blocks are told by indentation.
pub(super) fn jenkins(source: &Source<'_>) -> Vec<Job> {
    let (mut job, mut offset, mut tolerant_from) = (Job::default(), 0, None);
    for (line, number) in source.text.split_inclusive('\n').zip(1..) {
        let (step, start) = (line.trim_start(), offset);
        let indent = line.len() - step.len();
        offset += line.len();
        tolerant_from = tolerant_from.filter(|from| indent > *from || step.is_empty());
        if mentions(step, "catchError warnError") {
            tolerant_from = tolerant_from.or(Some(indent));
        }
        let Some(at) = ["sh ", "sh("].iter().find_map(|call| line.find(call)) else { continue };
        let Some(quote) = line[at..].find(['\'', '"']) else { continue };
        if step.starts_with("//")
            || !line[..at].trim_end().chars().last().is_none_or(|c| "{=".contains(c))
        {
            continue;
        }
        let rest = &source.text[start + at + quote..];
        let mark = if rest.starts_with("'''") || rest.starts_with("\"\"\"") {
            &rest[..3]
        } else {
            &rest[..1]
        };
        let script = rest[mark.len()..].split(mark).next().unwrap_or_default();
        let tolerant = tolerant_from.is_some() || line.contains("returnStatus");
        job.run(source, script, number, Terms::of_shell("sh -e").at_most(Force::Ignored, tolerant));
    }
    vec![job]
}
