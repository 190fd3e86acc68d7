//! `kill -9` of the worker.

use std::time::Duration;

use hivebus_contracts::work::{Claim, Ending, Finished, Spend};
use rustix::process::{Pid, Signal};

use super::{BARE, Bench, TASK};
use crate::fleet::rig::is_gone;
use crate::world::eventually;

/// Has Codex's record of one reply of 130 tokens.
pub const SPENDS: &str = r#"mkdir -p ~/.codex/sessions
echo '{"type":"token_usage_record","payload":{"response_id":"a","usage":{"input_tokens":123,"output_tokens":7}}}' \
    > ~/.codex/sessions/turn.jsonl
"#;

#[test]
fn the_next_life_salvages_commits_and_spend_and_shuts_the_guest_out() {
    let mut bench = Bench::idle(BARE, "cli = 'codex'\nprice = 2.0");
    let works = "touch one; git add one; git commit -qm One; touch two .git/index.lock";
    bench.stand_in("codex", &format!("{works}\n{SPENDS}echo $$ > $WORLD/pid; exec sleep 600"));
    bench.start();
    bench.assign(TASK, |_| {});
    let agent = bench.await_pid("pid");
    bench.end(Signal::KILL);
    eventually("the agent is gone", || is_gone(agent).then_some(()));
    bench.start();
    let result = bench.ends(TASK, 1, Ending::Lost);
    assert_eq!(result.spend, Some(Spend { tokens: 130, micros: 260 }));
    let subjects = bench.show(&result.commits, "log --format=%s main..HEAD_");
    assert_eq!(subjects, "Unfinished: Mend the fence\nOne");
    assert_eq!(bench.events("thread.close").len(), 1);
    bench.await_tidy();
}

#[test]
fn a_second_process_stands_by_until_the_first_is_gone() {
    let mut bench = Bench::new(BARE, "echo $$ > $WORLD/pid; exec sleep 600");
    bench.assign(TASK, |_| {});
    let agent = bench.await_pid("pid");
    let second = crate::world::Running::start(&mut bench.command());
    second.await_stderr("already runs");
    assert!(!is_gone(agent));
    bench.end(Signal::KILL);
    bench.worker = Some(second);
    bench.ends(TASK, 1, Ending::Lost);
}

#[test]
fn a_kill_at_any_point_loses_no_task_holds_none_twice_and_orphans_no_child() {
    let seed = std::env::var("HIVEBUS_TEST_SEED").map_or(9, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let script = "sleep 600 & echo $! >> $WORLD/children; touch done; touch $WORLD/$HIVEBUS_TASK";
    let mut bench = Bench::new(&format!("{BARE}\nrepos.app.setup = ':'"), script);
    // Each kill follows one of an attempt's steps by a little, and so falls within the next.
    let steps = ["work.assign", "lease.take", "thread.open", "artifact.stored", "thread.close"];
    for (index, step) in steps.iter().cycle().take(15).enumerate() {
        let task = &format!("t-{index}");
        let head = bench.operate(async |me| me.checkpoint().await.unwrap().seq);
        bench.assign(task, |_| {});
        let filter = hivebus_protocol::Filter::types([*step]);
        bench.operate(async |me| me.follow(filter, head).wait().await.unwrap());
        let scale = random.u32(8..17);
        std::thread::sleep(Duration::from_micros(random.u64(..1 << scale)));
        bench.end(Signal::KILL);
        bench.start();

        let mut last = bench.result(task, 1);
        if last.ending == Ending::Lost {
            let worked = bench.path(task).exists();
            assert!(!worked || last.commits.is_some(), "seed {seed}, {task}: {last:?}");
            bench.assign(task, |assign| (assign.attempt, assign.resume) = (2, last.commits));
            last = bench.result(task, 2);
        }
        assert_eq!(last.ending, Ending::Done, "seed {seed}, {task}: {last:?}");
        assert_eq!(bench.show(&last.commits, "diff --name-only main HEAD_"), "done");
        let counts = [bench.reports::<Claim>(task).len(), bench.reports::<Finished>(task).len()];
        assert_eq!(counts, [last.attempt as usize; 2], "seed {seed}, {task}");
        bench.await_tidy();
    }
    assert_eq!(bench.events("thread.open").len(), bench.events("thread.close").len());
    for child in std::fs::read_to_string(bench.path("children")).unwrap().lines() {
        assert!(is_gone(Pid::from_raw(child.parse().unwrap()).unwrap()), "seed {seed}");
    }
}
