//! `sentinel check` on a small and a large change, beside `git diff`.

use std::fs;

use anyhow::Result;

use crate::Bench;
use crate::bus::Bus;
use crate::process::run as run_command;
use crate::repo::{Repo, path};
use crate::table::{Goal, Row};
use crate::timing::alternate;

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let files = bench.size(50_000, 600);
    let (repo, bus) = (Repo::create(bench, files)?, Bus::new(bench, "sentinel")?);
    let sizes = [(20, bench.size(50, 3), 0.05), (bench.size(3000, 60), bench.size(7, 2), 2.0)];
    let row = |(changed, count, seconds)| {
        // Every file has tests and is edited within them, so that both its versions are parsed.
        for value in [changed, changed + 1] {
            for n in (0..changed).map(|n| n * (files / changed)) {
                fs::write(repo.dir.join(path(n)), with_tests(n, value))?;
            }
            repo.git(
                "-c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qam Edit",
            )?;
        }
        repo.git("repack -dq")?;
        let ours = |_| {
            let ran = run_command(bus.command("sentinel check HEAD~1 HEAD --repo").arg(&repo.dir))?;
            let report = ran.json()?;
            ran.time_if(report["verdict"] == "clear" && report["files"] == changed)
        };
        let pair = alternate(count, ours, |_| {
            let diff = repo.git("diff HEAD~1...HEAD")?;
            diff.time_if(diff.text.matches("diff --git").count() == changed)
        })?;
        let work = format!("`sentinel check`, {changed} changed files of {files}");
        Ok(Row::times(work, "`git diff`", &pair, Goal::AtMost(seconds)))
    };
    sizes.into_iter().map(row).collect()
}

fn with_tests(n: usize, value: usize) -> String {
    let function =
        |i| format!("pub fn function_{i}(input: &str) -> usize {{\n    input.len() + {n}\n}}\n\n");
    let test = |i| {
        let expected = if i == 0 { value } else { n + i };
        format!(
            "    #[test]\n    fn counts_{i}() {{\n        assert_eq!(function_{i}(\"text\"), {expected});\n    }}\n"
        )
    };
    let (code, tests): (String, String) =
        ((0..4 + n % 50).map(function).collect(), (0..4).map(test).collect());
    format!("{code}#[cfg(test)]\nmod tests {{\n    use super::*;\n\n{tests}}}\n")
}
