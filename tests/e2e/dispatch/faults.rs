//! Lost connections, killed processes and cancellation.

use std::os::unix::fs::MetadataExt;

use rustix::process::{Signal, kill_process};

use super::site::{HOLD, Site, printed, result};
use crate::world::{Running, eventually};

/// Counts its runs, prints on both sides of a hold, and says when it is through.
fn begin(site: &Site) -> (Running, String) {
    site.begin("", &format!("echo run >>runs; echo one; {HOLD}; echo two; touch through; exit 5"))
}

fn await_file(site: &Site, path: &str) {
    eventually(path, || site.path(path).exists().then_some(()));
}

#[track_caller]
fn assert_once(site: &Site) {
    assert_eq!(site.read("far/runs"), "run\n");
    for kind in ["task.accepted", "task.result", "thread.open", "thread.close"] {
        assert_eq!(site.logged(kind).len(), 1, "{kind}");
    }
    site.await_tidy();
}

/// Starts a command whose child ignores SIGTERM, and returns that child's folder in /proc.
fn begin_stubborn(site: &Site) -> (Running, String, String) {
    let child = format!(r#"sh -c 'trap "" TERM; echo $$ >child; echo up; {HOLD}' & wait"#);
    let (running, task) = site.begin("", &child);
    (running, task, format!("/proc/{}", site.read("far/child").trim()))
}

/// An orphan stays listed until init collects it, but without a command line.
fn await_death(process: &str) {
    let gone = || std::fs::read(format!("{process}/cmdline")).unwrap_or_default().is_empty();
    eventually("the child dies", || gone().then_some(()));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_cut_connection_that_the_server_never_notices_loses_and_repeats_nothing() {
    let site = Site::new();
    let (running, _) = begin(&site);
    site.configure("ProxyCommand false");
    site.cut();
    running.await_stderr("keeps trying");
    site.release();
    await_file(&site, "far/through");
    site.configure("");
    assert_eq!(printed(&running.finish().exits(5)), "two\n");
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_killed_dispatcher_is_carried_on_by_attach() {
    let site = Site::new();
    let (running, task) = begin(&site);
    drop(running);
    site.release();
    await_file(&site, "far/through");
    assert_eq!(site.ok("dispatch list")["tasks"][0]["state"], "unattended");
    let other = site.start("serve --db other/bus.db");
    site.run(&format!("dispatch attach {task} --server other/bus.sock")).fails("another bus");
    drop(other);
    let attach = format!("dispatch attach {task}");
    for attached in [site.spawn(&attach), site.spawn(&attach)] {
        assert_eq!(printed(&attached.finish().exits(5)), "one\ntwo\n");
    }
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_crash_of_the_bus_loses_and_repeats_nothing() {
    let site = Site::new();
    let bus = site.start("serve");
    let (running, _) = begin(&site);
    drop(bus);
    site.release();
    assert_eq!(printed(&running.finish().exits(5)), "two\n");
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_command_whose_runner_died_is_reported_lost_and_never_run_again() {
    let site = Site::new();
    let (running, task) = begin(&site);
    kill_process(site.runner(&task).unwrap(), Signal::KILL).unwrap();
    assert_eq!(result(&running.finish().exits(255))["ending"], "lost");
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_killed_runner_takes_its_whole_process_group_with_it() {
    let site = Site::new();
    let (running, task, child) = begin_stubborn(&site);
    drop(running);
    kill_process(site.runner(&task).unwrap(), Signal::KILL).unwrap();
    await_death(&child);
    assert_eq!(site.ok(&format!("dispatch cancel {task}"))["ending"], "lost");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_passing_fault_on_the_host_does_not_close_its_task() {
    let site = Site::new();
    let (running, task) = begin(&site);
    drop(running);
    let (turn, attach) =
        (site.path(&format!("far/.hivebus/tasks/{task}/turn")), format!("dispatch attach {task}"));
    std::fs::remove_file(&turn).and_then(|()| std::fs::create_dir(&turn)).unwrap();
    site.run(&attach).fails("still open");
    std::fs::remove_dir(&turn).unwrap();
    site.release();
    assert_eq!(printed(&site.run(&attach).exits(5)), "one\ntwo\n");
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_task_that_is_cancelled_before_its_host_heard_back_never_starts() {
    let site = Site::new();
    // The host gets its request with the command, and then none of the session's input.
    site.configure_server(&format!(r#"ForceCommand ({HOLD}) | eval "$SSH_ORIGINAL_COMMAND""#));
    let running = site.spawn("dispatch -F config far -- touch ran");
    eventually("the task is admitted", || site.logged("thread.open").pop());
    drop(running);
    site.configure_server("");
    let task = site.ok("dispatch list")["tasks"][0]["task"].take();
    let cancelled = site.ok(&format!("dispatch cancel {}", task.as_str().unwrap()));
    assert_eq!(cancelled["exit_status"], 130);
    assert!(!site.path("far/ran").exists());
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_task_that_its_host_has_forgotten_is_not_run_again() {
    let site = Site::new();
    let (running, task) = begin(&site);
    drop(running);
    kill_process(site.runner(&task).unwrap(), Signal::KILL).unwrap();
    std::fs::remove_dir_all(site.path("far/.hivebus/tasks")).unwrap();
    site.run(&format!("dispatch attach {task}")).fails("no longer has this task");
    assert_eq!(site.ok("dispatch list")["tasks"][0]["state"], "failed");
    assert_eq!(site.read("far/runs"), "run\n");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn cancel_ends_the_whole_process_group_even_of_an_unattended_task() {
    let site = Site::new();
    let (running, task, child) = begin_stubborn(&site);
    drop(running);
    let cancelled = site.ok(&format!("dispatch cancel {}", &task[..4]));
    assert_eq!(
        (&cancelled["ending"], &cancelled["exit_status"]),
        (&"cancelled".into(), &143.into())
    );
    await_death(&child);
    site.run(&format!("dispatch cancel {task}")).fails("already ended");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_interrupt_cancels_a_dispatch_but_not_an_attach() {
    let site = Site::new();
    let (running, task, child) = begin_stubborn(&site);
    let attached = site.spawn(&format!("dispatch attach {task}"));
    attached.line();
    attached.signal(Signal::INT);
    attached.finish().exits(130);
    assert!(site.logged("task.cancel").is_empty());
    running.signal(Signal::INT);
    assert_eq!(result(&running.finish().exits(143))["ending"], "cancelled");
    await_death(&child);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_abandoned_task_stops_once_it_hears_of_it() {
    let site = Site::new();
    let (running, task, child) = begin_stubborn(&site);
    site.ok(&format!("dispatch cancel --abandon {task}"));
    running.finish().fails("closed before it gave a result");
    assert!(site.logged("task.cancel").is_empty());
    await_death(&child);
    site.await_tidy();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_unattended_task_goes_back_to_the_background_only_once_its_host_lets_us_in() {
    let site = Site::new();
    let (running, task) = begin(&site);
    drop(running);
    let (attach, known) = (format!("dispatch attach --detach {task}"), site.read("known"));
    site.write("known", "");
    site.run(&attach).fails("is unknown");
    site.write("known", known);
    assert_eq!(site.ok(&attach)["event"], "detached");
    site.run(&attach).fails("already");
    site.release();
    let ended = || site.ok("dispatch list")["tasks"][0]["exit_status"].as_u64();
    assert_eq!(eventually("the task ends", ended), 5);
    assert_once(&site);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn output_that_differs_from_the_attested_digest_is_not_believed() {
    let site = Site::new();
    let (running, task) = begin(&site);
    let folder = format!("far/.hivebus/tasks/{task}");
    assert_eq!(site.path(&folder).metadata().unwrap().mode() & 0o777, 0o700);
    site.write(&format!("{folder}/stdout"), "ONE\n");
    site.release();
    let ran = running.finish().exits(3);
    assert!(ran.stderr.contains("attested digest") && !ran.stdout.contains("result"), "{ran:#?}");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn cancelling_a_flood_does_not_wait_for_all_of_it() {
    let site = Site::new();
    let flood =
        format!("echo up; {HOLD}; yes flooding | head -c 30000000; touch through; sleep 60");
    let (running, task) = site.begin("", &flood);
    drop(running);
    site.release();
    await_file(&site, "far/through");
    let cancelled = site.ok(&format!("dispatch cancel {task}"));
    assert!(cancelled["stdout"]["size_bytes"].as_u64().unwrap() < 15_000_000, "{cancelled}");
    assert!(cancelled["notes"][0].as_str().unwrap().contains("dropped"));
}
