//! Whatever ends a turn early. No governor runs.

use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::policy::Period;
use hivebus_contracts::work::{self, Cancel, Claim, Ending, Restart, Stop};
use rustix::process::Signal;

use super::{BARE, Bench, TASK};
use crate::fleet::rig::is_gone;
use crate::world::eventually;

/// Leaves a file uncommitted, and a child that has left its process group.
const LINGERS: &str =
    "touch draft; setsid sleep 600 & echo $! > $WORLD/$HIVEBUS_TASK.pid; exec sleep 600";

fn pause(scope: Scope) -> Pause {
    Pause { reason: "lunch".into(), scope, by: None }
}

#[test]
fn each_order_halts_the_agent_and_its_work_is_kept() {
    let mut bench = Bench::new(BARE, LINGERS);
    let stop = Stop { attempt: 1, reason: "enough".into() };
    let restart = Restart { attempt: 1, reason: "hung".into(), backoff: Period::minutes(1) };
    let scopes = [Scope::Everything, Scope::Agent("coder".into()), Scope::Repo("app".into())];
    for (index, reason) in
        ["lunch", "lunch", "lunch", "enough", "hung", "cancelled", "stopped"].iter().enumerate()
    {
        let task = &format!("t-{index}");
        bench.assign(task, |_| {});
        let child = bench.await_pid(&format!("{task}.pid"));
        match index {
            0..3 => bench.order("pause", &pause(scopes[index].clone())),
            3 => bench.order(task, &stop),
            4 => bench.order(task, &restart),
            5 => bench.order(task, &Cancel::default()),
            _ => drop(bench.end(Signal::TERM)),
        }
        let result = bench.ends(task, 1, Ending::Halted);
        assert!(result.summary.contains(reason) && is_gone(child), "{result:?}");
        assert_eq!(bench.show(&result.commits, "diff --name-only main HEAD_"), "draft");
        if let Some(scope) = scopes.get(index).cloned() {
            bench.order("pause", &Resume { scope, by: None });
        }
    }
    bench.await_tidy();
}

#[test]
fn orders_about_others_or_from_the_wrong_role_do_nothing() {
    let script = "echo $$ > $WORLD/pid; until test -e $WORLD/go; do sleep 0.05; done";
    let bench = Bench::new(BARE, script);
    bench.assign("t-other", |assign| assign.agent = "scribe".into());
    bench.assign("t-other", |_| {});
    bench.assign(TASK, |_| {});
    bench.await_pid("pid");
    bench.ok("inbox --agent mallory");
    bench.ok("grant mallory --role sentinel --send 'work.*' --send 'fleet.*'");
    crate::boardroom::block_on(async {
        let mallory = bench.home().connect("mallory").await.unwrap();
        let stop = mallory.envelope(&Stop { attempt: 1, reason: String::new() });
        let all = mallory.envelope(&pause(Scope::Everything));
        for order in [stop, all, mallory.envelope(&Cancel::default())] {
            mallory.send(order.in_thread(TASK)).await.unwrap();
        }
    });
    bench.order("pause", &pause(Scope::Repo("docs".into())));
    bench.order(TASK, &Stop { attempt: 2, reason: String::new() });
    bench.order("freeze", &hivebus_contracts::fleet::Freeze { frozen: true, by: None });
    bench.order(TASK, &Restart { attempt: 1, reason: String::new(), backoff: Period::minutes(1) });
    // The worker has room for one, so this waits, and shows that the orders before it were read.
    bench.assign("t-2", |_| {});
    assert_eq!(bench.reports::<Claim>("t-2"), []);
    bench.write("go", "");
    bench.ends(TASK, 1, Ending::Done);
    bench.ends("t-2", 1, Ending::Done);
    assert_eq!(bench.reports::<Claim>("t-other"), []);
}

#[test]
fn a_worker_runs_as_many_turns_as_its_agent_may() {
    let meets = "touch $WORLD/$HIVEBUS_TASK; until test -e $WORLD/t-1 -a -e $WORLD/t-2; do sleep 0.05; done";
    let mut bench = Bench::idle(BARE, &format!("command = '{meets}'\nmax_running = 2"));
    bench.start();
    bench.assign("t-2", |_| {});
    bench.work(Ending::Done);
    bench.ends("t-2", 1, Ending::Done);
}

#[test]
fn a_turn_ends_at_its_ceiling() {
    let bench = Bench::new(BARE, "exec sleep 600");
    bench.assign(TASK, |assign| assign.ceiling = "100ms".parse().unwrap());
    assert!(bench.ends(TASK, 1, Ending::Ceiling).summary.contains("100ms"));
}

#[test]
fn a_worker_that_has_lost_its_lease_stops_its_agent_and_reports_nothing() {
    let mut bench = Bench::new(&format!("{BARE}\ngovernor.lease = '3s'"), LINGERS);
    bench.assign(TASK, |_| {});
    let child = bench.await_pid("t-1.pid");
    bench.await_event("lease.renew", |renewal| renewal["seconds"] == 3);
    bench.worker.as_ref().unwrap().signal(Signal::STOP);
    let (lease, term) = (work::lease(TASK), Period::minutes(10).0);
    let take = || bench.operate(async |me| me.take_lease(&lease, term, me.name()).await.ok());
    eventually("the lease runs out", take);
    bench.worker.as_ref().unwrap().signal(Signal::CONT);
    eventually("the agent is stopped", || is_gone(child).then_some(()));
    bench.await_tidy();
    bench.end(Signal::TERM);
    assert_eq!(bench.events("work.result").len(), 0);
    assert_eq!(bench.events("artifact.stored").len(), 1);
}

#[test]
fn a_worker_that_has_lost_its_bus_stops_its_agent_and_reports_later() {
    let bench = Bench::new(&format!("{BARE}\ngovernor.lease = '3s'"), LINGERS);
    bench.assign(TASK, |_| {});
    let child = bench.await_pid("t-1.pid");
    bench.ok("stop");
    eventually("the agent is stopped", || is_gone(child).then_some(()));
    bench.ok("who");
    let result = bench.ends(TASK, 1, Ending::Halted);
    assert!(result.summary.contains("lost its lease") && result.commits.is_some(), "{result:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_worker_appends_nothing_and_is_never_woken() {
    let settings = format!("{BARE}\ngovernor.lease = '3s'\nwatchdog.probe = '50ms'");
    let bench = Bench::new(&settings, ":");
    bench.work(Ending::Done);
    bench.await_tidy();
    let status = format!("/proc/{}/status", bench.worker.as_ref().unwrap().pid().as_raw_nonzero());
    let activity = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let switches: String = status.lines().filter(|line| line.contains("ctxt")).collect();
        (switches, bench.operate(async |me| me.tail(Default::default(), 1).await.unwrap().0[0].seq))
    };
    eventually("a second passes with no activity", || {
        let before = activity();
        std::thread::sleep(std::time::Duration::from_millis(1200));
        (activity() == before).then_some(())
    });
}
