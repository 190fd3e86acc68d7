//! GitHub Actions: workflows, and composite actions.

use super::{Job, Terms, as_word, is_on, substitute};
use crate::read::Source;
use crate::read::doc::Doc;
use crate::read::shell::{Command, Force};
use crate::words::{among, extension, folder, mentions, starts};

/// Starts the word that stands in a script for an expression that holds a secret.
pub(crate) const SECRET: &str = "__secret";

/// What a path filter may leave out without letting code go unchecked.
const DOCUMENTS: &str =
    ".md .rst .txt .adoc doc LICENSE README CHANGELOG .png .svg .gitignore ISSUE";

/// Conditions that hold whenever there is something to check.
const HARMLESS: &str = "true always() success() !cancelled() success()||failure()";

pub(crate) fn is_workflow(path: &str) -> bool {
    among(folder(path), ".github/workflows .gitea/workflows .forgejo/workflows")
        && among(extension(path), "yml yaml")
}

pub(super) fn read(source: &Source<'_>) -> Vec<Job> {
    let workflow = source.doc();
    if workflow.get("runs").exists() {
        return vec![job(source, "", &workflow.get("runs"), Terms::default())];
    }
    let (jobs, terms) = (workflow.get("jobs"), triggers(&workflow.get("on")));
    let is_off = |name: &str| conditional(terms, &jobs.get(name)).force == Force::Off;
    let read = |(name, spec): &(String, Doc)| {
        let stranded = spec.get("needs").names().into_iter().any(is_off);
        job(source, name, spec, terms.at_most(Force::Off, stranded))
    };
    jobs.entries().iter().map(read).collect()
}

/// How surely a workflow runs for a proposed change.
fn triggers(on: &Doc) -> Terms {
    let filters = |event: &str| {
        let spec = on.get(event);
        let types = spec.get("types");
        let hides_code = |pattern: &&str| !mentions(pattern, DOCUMENTS);
        usize::from(spec.get("paths").exists())
            + usize::from(types.exists() && !types.names().contains(&"synchronize"))
            + spec.get("paths-ignore").names().into_iter().filter(hides_code).count()
            + usize::from(spec.get("branches-ignore").exists())
    };
    let narrows = |event: &str, key| on.get(event).get(key).names().iter().all(|b| !starts(b, "*"));
    let conditions = |event: &str| match event {
        "pull_request" | "pull_request_target" | "merge_group" | "workflow_call" => {
            let branches = on.get(event).get("branches");
            let is_main = |name: &&str| mentions(name, "main master dev trunk release *");
            Some(
                filters(event)
                    + usize::from(branches.exists() && !branches.names().iter().any(is_main)),
            )
        }
        "push" if on.get(event).get("branches").exists() && narrows(event, "branches") => {
            Some(filters(event) + 1)
        }
        "push" if on.get(event).get("tags").exists() && narrows(event, "branches") => Some(3),
        "push" => Some(filters(event)),
        "workflow_dispatch" => None,
        _ => Some(3),
    };
    let least = on.names().into_iter().filter_map(conditions).min();
    Terms::default().given(least.unwrap_or(0)).at_most(Force::Off, least.is_none())
}

fn job(source: &Source<'_>, name: &str, spec: &Doc, terms: Terms) -> Job {
    let (workflow, terms) = (source.doc(), conditional(terms, spec));
    let default = |key| {
        let of = |doc: &Doc| doc.get("defaults").get("run").get(key);
        of(spec).or(of(workflow))
    };
    let mut job = Job::named(name);
    job.place = match spec.get("strategy").get("matrix").exists() {
        true => "matrix".into(),
        false => spec.get("runs-on").text().into(),
    };
    job.export(&workflow.get("env"), plain);
    job.export(&spec.get("env"), plain);
    for step in spec.get("steps").items() {
        let (terms, script) = (conditional(terms, step), step.get("run"));
        job.export(&step.get("env"), plain);
        let shell = step.get("shell").or(default("shell"));
        let options = match shell.text() {
            "bash" => Terms::strict().options,
            custom if custom.contains("{0}") => Terms::of_shell(custom).options,
            _ => Terms::of_shell("sh -e").options,
        };
        if starts(shell.text(), "python node") {
            let program = if shell.text().starts_with("node") { "node" } else { "python" };
            job.imply(Command::implied(script.line, [program, "-c", &plain(script.text())]), terms);
        } else if script.exists() {
            let folder = step.get("working-directory").or(default("working-directory"));
            job.commands.push(Command::implied(script.line, ["cd", folder.text()]));
            let (start, text) = (job.commands.len(), plain(script.text()));
            job.run(source, &text, script.line, Terms { options, ..terms });
            job.steps.push((step.get("name").text().into(), start..job.commands.len()));
            if among(shell.text(), "pwsh powershell") {
                job.imply(Command::implied(script.line, ["pwsh", "-Command", &text]), terms);
            }
        }
        uses(&mut job, step, terms);
    }
    uses(&mut job, spec, terms);
    job
}

/// An action or a reusable workflow reads as the command `uses NAME --INPUT=VALUE...`.
fn uses(job: &mut Job, spec: &Doc, terms: Terms) {
    let (action, inputs) = (spec.get("uses"), spec.get("with"));
    let Some(name) = action.text().split('@').next().filter(|name| !name.is_empty()) else {
        return;
    };
    let mut words = vec!["uses".to_owned(), name.to_lowercase()];
    for (key, value) in inputs.entries() {
        match &**key {
            "args" | "command" | "options" => {
                words.extend(plain(value.text()).split_whitespace().map(String::from));
            }
            _ => words.push(format!("--{}={}", key.replace('_', "-"), plain(value.text()))),
        }
    }
    if name.contains("upload-artifact") {
        job.artifacts.extend(plain(inputs.get("path").text()).lines().map(String::from));
    }
    job.imply(Command::implied(action.line, words), terms);
}

/// `terms`, under the `if` and `continue-on-error` of a job or a step.
fn conditional(terms: Terms, spec: &Doc) -> Terms {
    let condition =
        spec.get("if").text().replace("${{", "").replace("}}", "").replace([' ', '\n'], "");
    // Leaving out one row of a matrix leaves the others.
    let is_harmless =
        |part: &str| among(part, HARMLESS) || part.starts_with("matrix.") && part.contains("!=");
    let parts = || condition.split("&&").filter(|part| !part.is_empty() && !is_harmless(part));
    let never = parts().any(|part| among(part, "false 0 !true 1==0 0==1 failure() cancelled()"));
    let tolerance = spec.get("continue-on-error");
    // A matrix that marks some of its rows as experimental leaves the others binding.
    let tolerant = is_on(&tolerance) && !tolerance.text().contains("matrix.");
    terms.given(parts().count()).at_most(Force::Off, never).at_most(Force::Ignored, tolerant)
}

/// `text` with a word of shell for each expression.
fn plain(text: &str) -> String {
    substitute(text, "${{", "}}", |expression| {
        let lower = expression.to_lowercase();
        let only_compares = mentions(&lower, "== !=") && !mentions(&lower, "&& ||");
        match expression.strip_prefix("env.") {
            Some(name) if !name.contains(' ') => format!("${{{name}}}"),
            _ if mentions(&lower, "secrets. secrets[ (secrets) github.token") && !only_compares => {
                format!("{SECRET}{}", as_word(expression))
            }
            _ => as_word(expression),
        }
    })
}
