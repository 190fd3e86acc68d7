//! What the watcher does with what the kernel tells it, and with what the kernel does not.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hivebus_checkout::{Checkout, Method};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::{Subject, isolated, sh};

#[test]
fn a_write_is_seen_by_the_very_next_question() {
    isolated(|folder| {
        let Subject { root, mut watching, .. } = Subject::new(folder);
        for round in 0..300 {
            let dirty = round % 2 == 0;
            fs::write(root.join("dir/b"), if dirty { "dir/x\n" } else { "dir/b\n" }).unwrap();
            if round % 7 == 0 {
                watching.rescan_if_older_than(Duration::ZERO);
            }
            assert_eq!(watching.status().unwrap().dirty, dirty, "round {round}");
        }
    });
}

#[test]
fn questions_asked_during_changes_leave_nothing_stale() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        let (root, done) = (subject.root.clone(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let churn = "put x/y/$i; mv x dir/x$i; put dir/x$i/y/more; rm -rf dir/x$((i - 2))";
                let outcome = std::panic::catch_unwind(|| {
                    sh(&root, &format!("for i in $(seq 40); do {churn}; git add dir; done"))
                });
                done.store(true, Ordering::Relaxed);
                outcome.unwrap();
            });
            while !done.load(Ordering::Relaxed) {
                subject.watching.status().unwrap();
            }
        });
        subject.dirty_after("put dir/x40/y/last; put dir/x39/y/more changed");
    });
}

#[test]
fn only_short_work_is_done_without_blocking() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        assert_eq!(subject.scanning.try_status(), None);
        let many_events = "for i in $(seq 999); do echo > a; echo > dir/b; done";
        for long_work in
            ["put new/file", "git add -A", "save", "put .gitignore", "seq 99999 > a", many_events]
        {
            settle(&mut subject.watching);
            subject.sh(long_work);
            assert_eq!(subject.watching.try_status(), None, "{long_work}");
            subject.agrees_after("");
        }
        subject.clean_after("save");
        settle(&mut subject.watching);
        subject.sh("put dir/b dir/x");
        let status = subject.watching.try_status().unwrap();
        assert_eq!((status.dirty, status.method), (true, Method::Watched));
    });
}

#[test]
fn an_overflowing_queue_leads_to_a_scan() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        subject.clean_after("put .git/info/exclude 'noise*'");
        let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        // Two files in turn, since the kernel merges an event with an identical one before it.
        let files = ["noise1", "noise2"].map(|name| fs::File::create(subject.root.join(name)));
        for file in files.iter().cycle().take(capacity.trim().parse().unwrap()) {
            file.as_ref().unwrap().set_len(0).unwrap();
        }
        assert_eq!(subject.dirty_after("put dir/new/lost").method, Method::Scanned);
        assert_eq!(subject.clean_after("rm dir/new/lost").method, Method::Watched);
    });
}

#[test]
fn ignored_folders_use_no_watches() {
    isolated(|folder| {
        let mut subject = Subject::new(folder);
        assert_eq!(watches(), 3);
        subject.dirty_after("for d in $(seq 10); do put target/$d/file; done");
        assert_eq!(watches(), 14);
        subject.clean_after("put .gitignore target; save");
        assert_eq!(watches(), 3);
        subject.clean_after("git add -f target/1/file; save");
        assert_eq!(watches(), 5);
        subject.clean_after("git rm -q --cached target/1/file; save");
        subject.dirty_after("mv dir/deep ../away");
        assert_eq!(watches(), 2);
    });
}

#[test]
fn files_with_several_links_are_always_examined() {
    isolated(|folder| {
        sh(folder, "project repo; ln repo/a a; put rules .gitignore; ln rules repo/.gitignore");
        let mut subject = Subject::at(folder.join("repo"));
        subject.clean_after("");
        subject.dirty_after("put ../a x");
        subject.clean_after("put ../a a");
        subject.dirty_after("put ../rules other");
        subject.clean_after("put ../rules '.gitignore\ntwin'; ln dir/b twin");
        subject.dirty_after("put twin changed");
    });
}

#[test]
fn a_background_scan_finds_what_the_kernel_does_not_report() {
    isolated(|folder| {
        let Subject { mut watching, .. } = Subject::new(folder);
        sh(folder, "ln repo/a outside; put outside changed");
        watching.rescan_if_old();
        assert!(!watching.status().unwrap().dirty, "the write was reported after all");
        assert!(watching.scan().unwrap().dirty);
        watching.rescan_if_older_than(Duration::ZERO);
        until("the scan is folded in", || watching.status().unwrap().dirty);
        until("the old watches are gone", || watches() == 3);
    });
}

#[test]
fn without_an_inotify_instance_it_scans_until_one_is_free() {
    isolated(|folder| {
        sh(folder, "project repo; put repo/new");
        let mut checkout = Checkout::watch(&folder.join("repo")).unwrap();
        sh(folder, "mv repo away");
        assert!(checkout.status().is_err());
        sh(folder, "mv away repo");

        // One descriptor is enough to locate the checkout. An instance then takes it, and the
        // attempt to watch fails, as it does when the user has no instance left.
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..limit }).unwrap();
        let mut held: Vec<_> = std::iter::from_fn(|| fs::File::open(folder).ok()).collect();
        held.pop();
        let _ = checkout.status();
        drop(held);
        setrlimit(Resource::Nofile, limit).unwrap();

        for _ in 0..2 {
            let status = checkout.status().unwrap();
            assert_eq!((status.dirty, status.method, watches()), (true, Method::Scanned, 0));
        }
        checkout.rescan_if_older_than(Duration::ZERO);
        until("it watches again", || checkout.status().unwrap().method == Method::Watched);
    });
}

#[test]
fn a_checkout_can_move_to_another_thread() {
    isolated(|folder| {
        let Subject { mut watching, .. } = Subject::new(folder);
        let status = std::thread::spawn(move || watching.status()).join().unwrap().unwrap();
        assert_eq!(status.method, Method::Watched);
    });
}

/// A folder that changed within the current tick of the file clock is read again each time.
fn settle(checkout: &mut Checkout) {
    until("it answers briefly", || checkout.status().is_ok() && checkout.try_status().is_some());
}

/// The inotify watches of this process.
fn watches() -> usize {
    let descriptors = fs::read_dir("/proc/self/fdinfo").unwrap();
    let details = descriptors.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    details.map(|text| text.matches("inotify wd:").count()).sum()
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::yield_now();
    }
}
