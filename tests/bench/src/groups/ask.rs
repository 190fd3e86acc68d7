//! A whole `hivebus ask` process beside `git status`, in the same checkout.

use anyhow::Result;

use crate::Bench;
use crate::bus::Bus;
use crate::repo::Repo;
use crate::table::{Goal, Row};
use crate::timing::{Pair, alternate};

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = measure(bench, bench.size(50_000, 600), bench.size(60, 5), Goal::Speed(15.0))?;
    rows.extend(measure(bench, bench.size(1000, 300), bench.size(300, 5), Goal::Speed(1.0))?);
    Ok(rows)
}

fn measure(bench: &Bench, files: usize, count: usize, goal: Goal) -> Result<Vec<Row>> {
    let repo = Repo::create(bench, files)?;
    repo.settle()?;
    let bus = Bus::new(bench, &format!("bus-{files}"))?;
    let _running = (bus.serve()?, bus.answerer("app", &repo.dir)?);
    bench.flush()?;

    let ask = |dirty| bus.ask_status("app", &repo.dir, dirty);
    // Each change is undone and asked about again, so that an old answer is always a wrong one.
    let after = |change: fn(&Repo, bool) -> Result<()>, state, count| -> Result<Pair> {
        let ours = |_| {
            change(&repo, true)?;
            let time = ask(true)?;
            change(&repo, false)?;
            ask(false).and(Ok(time))
        };
        alternate(count, ours, |_| {
            change(&repo, true)?;
            let time = repo.status(Some(state))?;
            change(&repo, false).and(Ok(time))
        })
    };
    let row = |when, pair, goal| {
        Row::times(format!("`ask`, {files} files, {when}"), "`git status`", &pair, goal)
    };
    Ok(vec![
        row("clean", alternate(count, |_| ask(false), |_| repo.status(None))?, goal),
        row("right after an edit", after(Repo::edit, " M", count)?, goal),
        row("right after `git add`", after(Repo::stage, "M ", count / 2)?, Goal::None),
    ])
}
