//! `changed_files` and `file_provenance` beside the git commands that tell the same.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::Bench;
use crate::bus::Bus;
use crate::repo::{AHEAD, COMMITS, Repo, path};
use crate::table::{Goal, Row};
use crate::timing::{Pair, alternate};

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (mut rows, count) = (Vec::new(), bench.size(50, 5));
    for files in [bench.size(50_000, 600), bench.size(1000, 300)] {
        let repo = Repo::create(bench, files)?;
        repo.settle()?;
        let bus = Bus::new(bench, &format!("bus-{files}"))?;
        let _running = (bus.serve()?, bus.answerer("app", &repo.dir)?);
        repo.edit(true)?;
        bench.flush()?;
        let row = |kind, peer, pair| {
            Row::times(format!("`ask` for `{kind}`, {files} files"), peer, &pair, Goal::None)
        };
        rows.extend([
            row("changed_files", "`git status` and `diff`", changed(&bus, &repo, count)?),
            row(
                "file_provenance",
                "`git status`, `rev-parse` and `log`",
                provenance(&bus, &repo, count)?,
            ),
        ]);
    }
    Ok(rows)
}

fn changed(bus: &Bus, repo: &Repo, count: usize) -> Result<Pair> {
    let ahead: Vec<_> = (COMMITS - AHEAD + 1..=COMMITS).map(path).collect();
    let ours = |_| {
        let (time, card) = bus.ask("app", &repo.dir, "changed_files --base main")?;
        let found = &card["changed_files"];
        let right = found["uncommitted"] == json!([path(0)]) && found["ahead"] == json!(ahead);
        ensure!(right, "wrong files: {card}");
        Ok(time)
    };
    alternate(count, ours, |_| {
        let diff = repo.git("diff --name-only main...HEAD")?;
        Ok(diff.time_if(diff.text.lines().eq(&ahead))? + repo.status(Some(" M"))?)
    })
}

fn provenance(bus: &Bus, repo: &Repo, count: usize) -> Result<Pair> {
    // A new file each time, from all depths of the history, so that no answer can be reused.
    let target = |sample: usize| {
        let commit = 1 + sample * 77 % COMMITS;
        (path(commit), format!("Change {commit}"))
    };
    let ours = |sample| {
        let (path, subject) = target(sample);
        let (time, card) = bus.ask("app", &repo.dir, &format!("file_provenance --path {path}"))?;
        let found = &card["file_provenance"];
        let clean = found["state"] == "clean" && found["blob"].is_string();
        ensure!(clean && found["last_commit"]["subject"] == subject, "wrong provenance: {card}");
        Ok(time)
    };
    alternate(count, ours, |sample| {
        let (path, subject) = target(sample);
        let state = repo.git(&format!("status --porcelain -- {path}"))?;
        let blob = repo.git(&format!("rev-parse HEAD:{path}"))?;
        let last = repo.git(&format!("log -1 --format=%s%n%H%n%an%n%cI -- {path}"))?;
        let right = last.text.lines().next() == Some(&subject);
        Ok(state.time_if(state.text.is_empty())? + blob.time + last.time_if(right)?)
    })
}
