//! Gathers what the run left behind, for the checker.

use std::fs;

use anyhow::{Context, Result};

use crate::check::{Commit, Record};
use crate::door::Site;
use crate::journal::Event;
use crate::stage::{Stage, output_of};

pub(crate) fn gather(stage: &Stage) -> Result<Record> {
    let mut journal = stage.journal.take();
    for file in fs::read_dir(stage.scratch.join("errors"))? {
        let path = file?.path();
        let errors = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
        let panics = errors.lines().filter(|line| line.contains("panicked at"));
        journal.extend(panics.map(|line| Event::Crashed(format!("{}: {line}", path.display()))));
    }
    let lines = journal.iter().map(|event| serde_json::to_string(event).map(|line| line + "\n"));
    fs::write(stage.scratch.join("journal.jsonl"), lines.collect::<Result<String, _>>()?)?;

    let history = history(stage)?;
    let mut audits = Vec::from(Site::BOTH.map(|site| stage.hivebus(site.name(), "audit verify")));
    if let Some(first) = history.first() {
        let line = format!("evidence verify {}..main --repo", first.parent);
        audits.push(stage.hivebus(Site::Hub.name(), &line));
        audits[Site::BOTH.len()].arg(stage.repository());
    }
    let objections = audits.iter_mut().filter_map(|audit| output_of(audit).err());
    Ok(Record {
        objections: objections.map(|error| error.to_string()).collect(),
        hub: export(stage, Site::Hub)?,
        far: export(stage, Site::Far)?,
        journal,
        history,
    })
}

fn export(stage: &Stage, site: Site) -> Result<String> {
    let file = stage.scratch.join(site.name()).with_extension("jsonl");
    output_of(stage.hivebus(site.name(), "audit export").arg(&file))?;
    Ok(fs::read_to_string(file)?)
}

/// Every commit of the branch but the first, oldest first.
fn history(stage: &Stage) -> Result<Vec<Commit>> {
    let log = output_of(stage.git("log --reverse --min-parents=1 main").arg("--format=%H %T %P"))?;
    let commit = |line: &str| {
        let mut words = line.splitn(3, ' ').map(String::from);
        let mut word = || words.next().context("git printed too little");
        let (id, tree, parent) = (word()?, word()?, word()?);
        let files =
            output_of(&mut stage.git(&format!("diff-tree -r --name-only --no-commit-id {id}")))?;
        let note = output_of(&mut stage.git(&format!("notes --ref hivebus show {id}"))).ok();
        Ok(Commit { id, tree, parent, files: files.lines().map(String::from).collect(), note })
    };
    log.lines().map(commit).collect()
}
