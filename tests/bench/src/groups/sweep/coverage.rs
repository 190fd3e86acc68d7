//! Fails the sweep if the product has something that it neither times nor skips.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::script::Section;
use super::world::World;
use crate::groups::live::Server;
use crate::process::run;

/// The dashboard does not list its routes, so they are read from where they are written.
const DASHBOARD: [&str; 2] = [
    include_str!("../../../../../bridge/dashboard/src/door/mod.rs"),
    include_str!("../../../../../bridge/dashboard/src/pages/mod.rs"),
];

const HOOK_FILES: [(&str, &str); 3] = [
    ("claude", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("gemini", ".gemini/settings.json"),
];

pub(super) fn check(world: &World, timed: &[Section]) -> Result<()> {
    let all: BTreeSet<_> = offered(world)?.iter().map(|it| words(it)).collect();
    let mut left = all.clone();
    for step in timed.iter().flat_map(|section| &section.steps) {
        let (verb, rest) = (step.verb, step.rest);
        let done = match verb {
            "skip" => vec![rest.into()],
            _ if !step.is_timed => continue,
            "start" | "guest" => vec![format!("hivebus {rest}")],
            _ => vec![format!("{verb} {rest}"), format!("hivebus {verb}")],
        };
        for done in done.iter().map(|it| words(it)) {
            // The last is the longest: `fleet dismiss` does not stand for `fleet`.
            all.iter().rfind(|it| done.starts_with(it)).map(|it| left.remove(it));
        }
    }
    let left: Vec<_> = left.iter().map(|words| words.join(" ")).collect();
    ensure!(left.is_empty(), "timed.steps must time or skip: {}", left.join(", "));
    Ok(())
}

/// Every command, tool, hook and route, as a step would start.
fn offered(world: &World) -> Result<Vec<String>> {
    let manual = run(&mut world.bus.command("manual"))?.text;
    let commands = manual.lines().filter_map(|line| line.strip_prefix('`')?.split_once("`: "));
    let mut all: Vec<String> = commands.map(|(command, _)| command.into()).collect();

    let mut server = Server::start(&world.bus, "claude", "lister", &world.checkout)?;
    let listed: Value = server.call("tools/list", json!({}))?.parse()?;
    let tools = listed["result"]["tools"].as_array().context("no tools")?;
    all.extend(tools.iter().filter_map(|tool| Some(format!("tool {}", tool["name"].as_str()?))));

    run(&mut world.bus.command("init claude codex gemini"))?;
    for (cli, file) in HOOK_FILES {
        let settings: Value = fs::read_to_string(world.bus.home.path().join(file))?.parse()?;
        all.extend(keys(&settings["hooks"])?.map(|event| format!("hook {cli} {event}")));
    }
    let openapi: Value = world.call("door", "GET /openapi.json")?.parse()?;
    for path in keys(&openapi["paths"])? {
        let methods = keys(&openapi["paths"][path])?;
        all.extend(methods.map(|method| format!("door {} {path}", method.to_uppercase())));
    }
    let paths = DASHBOARD.iter().flat_map(|source| source.split("\"/").skip(1));
    all.extend(paths.filter_map(|it| Some(format!("page GET /{}", it.split_once('"')?.0))));
    for kind in ["hivebus", "tool", "hook", "door", "page"] {
        ensure!(all.iter().any(|it| it.starts_with(kind)), "nothing was found for {kind}");
    }
    Ok(all)
}

fn keys(object: &Value) -> Result<impl Iterator<Item = &String>> {
    Ok(object.as_object().with_context(|| format!("{object} is no object"))?.keys())
}

/// With `*` for each part of a path that varies, no query, and no method for a page.
fn words(step: &str) -> Vec<String> {
    let word = |word: &str| {
        let parts = word.split('?').next().unwrap_or_default().split('/');
        Vec::from_iter(parts.map(|it| if it.contains(['$', '{']) { "*" } else { it })).join("/")
    };
    step.replace("page POST", "page GET").split(' ').map(word).collect()
}
