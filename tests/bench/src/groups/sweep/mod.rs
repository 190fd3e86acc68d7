//! Every command, MCP tool, hook and HTTP route, in a small world and in a large one.
//!
//! `fill.steps` builds each world, and `timed.steps` is then run in both, a step in each in turn.
//! [`script`] describes their lines.

mod coverage;
mod history;
mod script;
mod world;

use std::collections::BTreeMap;

use anyhow::Result;

use self::script::Section;
use self::world::World;
use super::remote::Host;
use crate::Bench;
use crate::table::{Goal, Row};
use crate::timing::Pair;

/// What a team of ten agents has after a month. The small world has a tenth of each, and the large
/// one ten times as much.
const USUAL: [(&str, usize); 20] = [
    ("messages", 10_000),
    ("unread", 50),
    ("message_bytes", 2000),
    ("names", 30),
    ("rooms", 5),
    ("tokens", 5),
    ("grants", 10),
    ("threads", 30),
    ("questions", 30),
    ("attachments", 5),
    ("evidence_bytes", 500_000),
    ("orders", 100),
    ("facts", 30),
    ("attempts", 300),
    ("queued", 20),
    ("merges", 6),
    ("proposals", 2),
    ("dispatches", 2),
    ("files", 2000),
    ("edits", 20),
];

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let fill = script::parse(include_str!("fill.steps"))?;
    let timed = script::parse(include_str!("timed.steps"))?;
    let host = Host::start(bench)?;
    let world = |name, tenths: usize| {
        let sizes = USUAL.map(|(what, usual)| (what, (usual * tenths).div_ceil(10)));
        let mut world = World::new(bench, name, &sizes, &host.config)?;
        for Section { rounds, steps } in &fill {
            for round in 0..world.number(rounds)? {
                steps.iter().try_for_each(|step| world.take(step, round).map(drop))?;
            }
        }
        anyhow::Ok(world)
    };
    let mut worlds = [world("large", bench.size(100, 2))?, world("small", 1)?];
    coverage::check(&worlds[1], &timed)?;
    bench.flush()?;

    let mut times = BTreeMap::<_, Pair>::new();
    for Section { rounds, steps } in &timed {
        for round in 0..bench.size(rounds.parse()?, 1) {
            for step in steps {
                for (side, world) in worlds.iter_mut().enumerate() {
                    let time = world.take(step, round)?;
                    if step.is_timed {
                        times.entry(step.work()).or_default()[side].push(time);
                    }
                }
            }
        }
    }
    let mut times = Vec::from_iter(times);
    let added = |[large, small]: &Pair| large.median() - small.median();
    times.sort_by(|a, b| added(&b.1).total_cmp(&added(&a.1)));
    let row = |(work, pair)| Row::times(work, "the small world", &pair, Goal::Growth);
    Ok(times.into_iter().map(row).collect())
}
