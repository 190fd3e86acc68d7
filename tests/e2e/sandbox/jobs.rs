//! Confined commands, started through the library.

use std::future::pending;
use std::os::unix::fs::symlink;
use std::time::Duration;

use hivebus_contracts::policy::{self, Repo};
use hivebus_process::Error;
use hivebus_process::sandbox::{Caches, Sandbox, copy_in};
use tokio::sync::Notify;

use super::Server;
use crate::boardroom::block_on;
use crate::world::{World, eventually};

/// Makes a test with no sandbox and one with bubblewrap from a function that takes the kind.
macro_rules! both {
    ($($test:ident),*) => {$(
        mod $test {
            use hivebus_contracts::policy::Sandbox;

            #[test]
            fn with_no_sandbox() {
                super::$test(Sandbox::None);
            }

            #[test]
            #[ignore = "needs bwrap; run tests/run"]
            fn in_bubblewrap() {
                super::$test(Sandbox::Bubblewrap);
            }
        }
    )*};
}

both!(input_output_and_time_are_bounded, a_stop_is_heard, a_check_cannot_change_a_cache);
#[cfg(target_os = "linux")]
both!(nothing_is_left_running, the_time_of_ended_orphans_counts);

fn sandbox(world: &World, kind: policy::Sandbox, private: &str) -> Sandbox {
    world.write("work/.keep", "");
    Sandbox::new(env!("CARGO_BIN_EXE_hivebus"), kind, world.path(private), world.path("work"))
}

fn sh(sandbox: &Sandbox, script: &str) -> String {
    String::from_utf8(block_on(sandbox.run(["sh", "-ec", script])).unwrap()).unwrap()
}

fn input_output_and_time_are_bounded(kind: policy::Sandbox) {
    let world = World::new();
    let mut sandbox = sandbox(&world, kind, "private");
    assert_eq!(sh(&sandbox, "cat; echo \"${CARGO_MANIFEST_DIR:-unset}\""), "unset\n");
    assert_eq!(sh(sandbox.stdin(vec![b'a'; 300_000]), "wc -c").trim(), "300000");
    let missing = block_on(sandbox.run(["no-such-program"])).unwrap_err().to_string();
    assert!(missing.starts_with("cannot start `no-such-program`"), "{missing}");

    let finish = |sandbox: &Sandbox, script, printed: &mut Vec<u8>| {
        let keep = |_, bytes: &[u8]| printed.extend(bytes);
        block_on(async { sandbox.shell(script).await.unwrap().finish(pending(), keep).await })
    };
    let mut printed = Vec::new();
    let ended = finish(sandbox.output(4), "echo abcdef; sleep 600", &mut printed);
    assert!(matches!(ended, Err(Error::TooMuchOutput(4))) && printed == b"abcd", "{ended:?}");
    let ended = finish(sandbox.time(Duration::from_millis(50)), "exec sleep 600", &mut printed);
    assert!(matches!(ended, Err(Error::TimedOut(_))), "{ended:?}");
}

fn a_stop_is_heard(kind: policy::Sandbox) {
    let (world, ready) = (World::new(), Notify::new());
    let script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done";
    let status = block_on(async {
        let job = sandbox(&world, kind, "private").shell(script).await.unwrap();
        job.finish(ready.notified(), |_, _| ready.notify_one()).await.unwrap()
    });
    assert_eq!(status.code(), Some(7));
}

/// A daemon that holds the lock on `held` for as long as it lives.
pub(super) const DAEMON: &str = "(setsid flock held sh -c 'touch up; sleep 600' &)
    until test -e up; do sleep 0.02; done";

pub(super) fn is_free(file: &std::fs::File) -> bool {
    file.try_lock().is_ok_and(|()| file.unlock().is_ok())
}

fn nothing_is_left_running(kind: policy::Sandbox) {
    let world = World::new();
    let sandbox = sandbox(&world, kind, "private");
    sh(&sandbox, &format!("{DAEMON}; rm up"));
    let held = std::fs::File::open(world.path("work/held")).unwrap();
    assert!(is_free(&held));

    let job = block_on(sandbox.shell(&format!("{DAEMON}; sleep 600"))).unwrap();
    eventually("the daemon runs", || world.path("work/up").exists().then_some(()));
    assert!(!is_free(&held));
    drop(job);
    eventually("the daemon is gone", || is_free(&held).then_some(()));
}

fn the_time_of_ended_orphans_counts(kind: policy::Sandbox) {
    let world = World::new();
    // It works until it has had a tenth of a second, however busy the machine is.
    let busy =
        "while read -r s </proc/$$/stat; set -- $s; test $((${14} + ${15})) -lt 10; do :; done";
    let script = format!(
        "(sh -c '{busy}; echo $$ >new; mv new pid' &); until test -e pid; do sleep 0.2; done
        while test -e /proc/$(cat pid); do sleep 0.05; done; touch reaped; sleep 600"
    );
    let job = block_on(sandbox(&world, kind, "private").shell(&script)).unwrap();
    eventually("the orphan has ended", || world.path("work/reaped").exists().then_some(()));
    assert!(job.meter().cpu_millis() >= 100);
}

fn a_check_cannot_change_a_cache(kind: policy::Sandbox) {
    let world = World::new();
    let repo = Repo { caches: vec![".cache/tool".into()], ..Repo::default() };
    let run = |private, caches: fn(_) -> Caches, script| {
        sh(
            sandbox(&world, kind, private).repo(&repo, caches(world.path("caches"))).unwrap(),
            script,
        )
    };
    run("first", Caches::Kept, "echo landed > ~/.cache/tool/file");
    let rig = "cat ~/.cache/tool/file; echo rigged > ~/.cache/tool/file";
    assert_eq!([run("a", Caches::Copied, rig), run("b", Caches::Copied, rig)], ["landed\n"; 2]);

    // The next command in the same home must not be led by a link that the last one left.
    world.write("elsewhere/tool", "kept");
    run("first", Caches::Kept, "rm -r ~/.cache; ln -s ../../elsewhere ~/.cache");
    assert_eq!(run("first", Caches::Kept, "cat ~/.cache/tool/file"), "landed\n");
    assert_eq!(std::fs::read(world.path("elsewhere/tool")).unwrap(), b"kept");
}

#[test]
fn files_are_copied_in_without_following_links() {
    let world = World::new();
    for file in ["repo/conf/a", "secret/a", "clone/README"] {
        world.write(file, file);
    }
    for link in ["repo/conf/link", "repo/link", "clone/conf"] {
        symlink(world.path("secret"), world.path(link)).unwrap();
    }
    let copy = |name: &str| copy_in(&[name.into()], &world.path("repo"), &world.path("clone"));
    assert!(copy("conf").is_ok() && copy("missing").is_ok());
    let read = |file| std::fs::read_to_string(world.path(file)).unwrap();
    assert_eq!([read("clone/conf/a"), read("secret/a")], ["repo/conf/a", "secret/a"]);
    assert!(!world.path("clone/conf/link").exists());
    for name in ["link", "link/a", "../secret/a", ".git/config"] {
        assert!(copy(name).is_err(), "{name}");
    }
}

#[test]
#[ignore = "needs curl; run tests/run"]
fn with_no_sandbox_the_proxy_and_the_gateway_serve_all_the_same() {
    let (world, server) = (World::new(), Server::start());
    let mut sandbox = sandbox(&world, policy::Sandbox::None, "private");
    let url = format!("http://127.0.0.1:{}", server.port);
    let gateway = sandbox.gateway(&url, "the-real-key").unwrap();
    let script = format!(
        "curl -s --noproxy '' {url}; curl -s -H 'Authorization: Bearer {}' -d hello {}/",
        gateway.key, gateway.url
    );
    let (mut printed, refusal) = (Vec::new(), format!("127.0.0.1:{} is not among", server.port));
    let meter = block_on(async {
        let job = sandbox.shell(&script).await.unwrap();
        let meter = job.meter();
        job.finish(pending(), |_, bytes| printed.extend(bytes)).await.unwrap();
        meter
    });
    let printed = String::from_utf8(printed).unwrap();
    assert!(printed.contains(&refusal) && printed.ends_with("hello"), "{printed}");
    assert!(matches!(&server.heads()[..], [only] if only.contains("Bearer the-real-key")));
    assert!(meter.network_bytes() > printed.len() as u64);
}
