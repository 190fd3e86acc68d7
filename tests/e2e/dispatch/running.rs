//! A command's words, environment, output and status.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use hivebus_protocol::Digest;

use super::site::{HOLD, Site, events, printed, result};
use crate::world::{Running, eventually};

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_command_is_acknowledged_streamed_and_attested_over_one_connection_without_forwarding() {
    let site = Site::new();
    site.configure_server("DisableForwarding yes");
    let ran = site.dispatch("far -- sh -c 'echo out; echo err >&2; exit 7'").exits(7);
    let kinds: Vec<_> = events(&ran).iter().map(|event| event["event"].clone()).collect();
    assert_eq!(kinds, ["accepted", "status", "output", "output", "result"]);
    assert_eq!(result(&ran)["stdout"]["sha256"], Digest::of(b"out\n").to_string());
    assert_eq!(result(&ran)["stderr"]["sha256"], Digest::of(b"err\n").to_string());
    assert_eq!((site.connections(), ran.stderr.as_str()), (1, ""));
    assert_eq!(site.ok("dispatch list")["tasks"][0]["exit_status"], 7);
    site.await_tidy();
    site.run("audit verify").success();

    let missing = site.dispatch("far -- no-such-program").exits(127);
    assert_eq!(result(&missing)["ending"], "unstartable");
    site.dispatch("far --detach -- no-such-program").exits(127);
    site.dispatch("far -- sh -c 'kill -9 $$'").exits(137);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn arguments_and_paths_arrive_as_typed() {
    let site = Site::new();
    let repo = "-it's \"a\" $(touch owned)\nrepo";
    site.repo("far/plain");
    std::fs::rename(site.path("far/plain"), site.path("far").join(repo)).unwrap();
    let words: [&[u8]; 9] = [
        b"it's",
        b"\"two words\"",
        b"a\nb",
        b"$(touch owned)",
        b"--help",
        b"",
        b"\xff\xfe",
        b"*",
        b"!\\",
    ];
    let mut command = site.hivebus("dispatch --format text -F config far --repo");
    command.args([repo, "--", "sh", "-c", r#"pwd; printf '%s\0' "$@""#, "sh"]);
    let output = command.args(words.map(OsStr::from_bytes)).output().unwrap();
    let mut expected = format!("{}\n", site.path("far").join(repo).display()).into_bytes();
    expected.extend(words.iter().flat_map(|word| [word, &[0][..]].concat()));
    assert_eq!(output.stdout, expected, "{output:?}");
    assert!(!site.path("far/owned").exists());

    let long = "prompt".repeat(20_000);
    assert!(printed(&site.dispatch(&format!("far -- printf {long}")).success()) == long);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn the_login_shells_path_is_used_however_noisy_the_shell_is() {
    let site = Site::new();
    site.write("far/tools/only-here", "#!/bin/sh\necho found $MARK\n");
    std::fs::set_permissions(site.path("far/tools/only-here"), PermissionsExt::from_mode(0o755))
        .unwrap();
    site.write("far/.profile", "printf 'Welcome'; export PATH=$HOME/tools:$PATH MARK=it\n");
    site.configure_server(
        r#"ForceCommand printf '{"noise\n\377'; echo more >&2; eval "$SSH_ORIGINAL_COMMAND""#,
    );
    assert_eq!(printed(&site.dispatch("far -- only-here").success()), "found it\n");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn output_larger_than_every_buffer_arrives_byte_for_byte() {
    let site = Site::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    bytes.extend([[1; 400_000].as_slice(), "é€<".repeat(100_000).as_bytes()].concat());
    site.write("far/big", &bytes);
    let output = site.hivebus("dispatch --format text -F config far -- cat big").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.stdout == bytes);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn several_hosts_run_at_once_and_their_output_is_only_text() {
    let site = Site::new();
    site.configure("Host down\nProxyCommand false");
    // Neither can end before the other has started.
    let script = r#"touch here.$$; until [ $(ls here.* | wc -l) = 2 ]; do sleep 0.05; done; printf "a\033[2J\rb""#;
    let ran = site.dispatch(&format!("--format text one down two -- sh -c '{script}'"));
    let mut lines: Vec<_> = ran.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, [r"one | a\u{1b}[2J\rb", r"two | a\u{1b}[2J\rb"]);
    ran.fails("Error: down: the SSH connection failed");
    assert_eq!(site.ok("dispatch list")["tasks"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_detached_task_reports_with_nobody_watching() {
    let site = Site::new();
    let task = site
        .dispatch(&format!("far --detach -- sh -c '{HOLD}; echo late; exit 4'"))
        .success()
        .json();
    let state = || site.ok("dispatch list")["tasks"][0]["state"].take();
    assert_eq!(state(), "active");
    site.release();
    eventually("the task ends", || (state() == "ended").then_some(()));
    let replay = site.run(&format!("dispatch attach {}", task["task"].as_str().unwrap())).exits(4);
    assert_eq!((printed(&replay).as_str(), site.connections()), ("late\n", 1));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_dispatched_agent_can_talk_but_only_as_itself_and_only_until_its_task_ends() {
    let site = Site::new();
    site.repo("app");
    let _answerer = site.answerer("me/app", "app");
    site.ok("say --from ann --to me/app 'a secret'");
    let script = r#"set -e; echo begun; cp -r "$HIVEBUS_HOME/keys" kept
        hivebus say --to "$HIVEBUS_DISPATCHER" 'from afar' >/dev/null
        hivebus ask --to me/app --type repo_status >answer
        hivebus log --all >log
        hivebus inbox --agent me/app 2>refusals || hivebus say --from fresh --to ann hi 2>>refusals || true"#;
    let ran = site.begin("--agent boss", script).0.finish().success();
    let guest = result(&ran)["agent"].as_str().unwrap().to_owned();
    let mail = &site.ok("inbox --agent boss")["messages"][0]["message"];
    assert_eq!(
        (&mail["body"], &mail["signer"]["status"]),
        (&"from afar".into(), &"verified".into())
    );
    assert!(site.read("far/answer").contains(&site.git("app", "rev-parse HEAD")));
    assert!(
        site.read("far/log").contains("from afar") && !site.read("far/log").contains("a secret")
    );
    assert_eq!(site.read("far/refusals").matches(&format!("may only act as {guest}")).count(), 2);

    std::fs::create_dir(site.path("old")).unwrap();
    std::fs::rename(site.path("far/kept"), site.path("old/keys")).unwrap();
    let mut late =
        site.hivebus(&format!("say --server .hivebus/bus.sock --from {guest} --to boss again"));
    Running::start(late.env("HIVEBUS_HOME", site.path("old"))).finish().fails("has finished");
}

#[test]
fn bad_usage_says_what_to_write() {
    let world = crate::world::World::new();
    world.run("dispatch far").fails("give a command after --");
    world.run("dispatch 'far;id' -- true").fails("is not a host");
    world.run("dispatch me@-oProxyCommand -- true").fails("is not a host");
    world.run("dispatch far -F missing -- true").fails("cannot use missing");
    world.run("dispatch attach 123").fails("no task matches");
    assert_eq!(world.ok("dispatch list")["tasks"], serde_json::json!([]));
}
