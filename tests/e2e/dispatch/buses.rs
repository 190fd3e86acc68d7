//! A bus at the far end of SSH, and plain `ssh -R` to the one here.

use std::process::Command;

use super::site::{Site, printed, result};
use crate::world::{Running, World, eventually};

/// A command that uses the host's bus.
fn on_hub(site: &Site, line: &str) -> Command {
    let mut command = site.hivebus(line);
    command.env("HIVEBUS_SERVER", "ssh://far").env("HIVEBUS_SSH_CONFIG", site.path("config"));
    command
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_bus_over_ssh_is_started_there_and_survives_a_cut() {
    let site = Site::new();
    site.repo("app");
    let answerer = Running::start(&mut on_hub(&site, "answer --agent laptop/app --repo app"));
    answerer.line();
    site.cut();
    let ask = "ask --to laptop/app --type repo_status --repo app --timeout 60s";
    let from_hub = site.ok(&format!("{ask} --server far/.hivebus/bus.sock"));
    assert_eq!(from_hub["binding_level"], "repo_id_only");
    let from_here = Running::start(&mut on_hub(&site, ask)).finish().success().json();
    assert_eq!(from_here["binding_level"], "git_dir_inode");
    assert!(!site.home().database().exists());
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_task_can_report_to_a_bus_that_is_itself_over_ssh() {
    let site = Site::new();
    let line = "dispatch far -- sh -c 'hivebus say --from other --to x hi 2>&1; true'";
    let ran = Running::start(&mut on_hub(&site, line)).finish().success();
    assert!(printed(&ran).contains("may only act as"), "{ran:#?}");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_plain_reverse_forward_reaches_the_socket_and_the_http_door() {
    let site = Site::new();
    let bus = site.spawn("serve --listen 127.0.0.1:0");
    let ready =
        std::iter::repeat_with(|| bus.line()).find(|line| line.contains("127.0.0.1:")).unwrap();
    let door = &ready.trim()[ready.find("127.0.0.1:").unwrap()..];
    let token = site.run("token create far --format text").success().stdout;
    let (near, far) = (site.home().socket(), site.path("far/hub.sock"));
    let forwards = format!("-R {}:{} -R 0:{door}", far.display(), near.display());
    let ssh = Running::start(
        &mut site.program("ssh", &format!("-F config -N -E ssh.log {forwards} far")),
    );
    let port = eventually("the port is forwarded", || {
        let log = std::fs::read_to_string(site.path("ssh.log")).ok()?;
        Some(log.split_once("Allocated port ")?.1.split_once(' ')?.0.to_owned())
    });
    site.ok("inbox --agent home");
    for flags in [
        "--from by-socket --server hub.sock".into(),
        format!(
            "--from by-http --server http://127.0.0.1:{port} --operator-token {}",
            token.trim()
        ),
    ] {
        site.tool(
            "ssh",
            &format!("-F config far 'cd && .local/bin/hivebus say {flags} --to home hello'"),
        );
    }
    drop(ssh);
    let mail = site.ok("inbox --agent home")["messages"].take();
    let verified = mail
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["message"]["signer"]["status"] == "verified");
    assert_eq!(verified.count(), 2);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_joined_machine_dispatches_to_its_hub() {
    let (site, hub) = (Site::new(), World::new());
    site.pipe("join", hub.ok("invite lab --quic 127.0.0.1:0").to_string()).success();
    hub.ok("inbox --agent boss");
    let task = result(&site.dispatch("far -- hivebus say --to boss done").success());
    let mail = hub.ok("inbox --agent boss").to_string();
    assert!(mail.contains(task["agent"].as_str().unwrap()) && mail.contains("lab/"), "{mail}");
    site.run(&format!("dispatch attach {}", task["task"].as_str().unwrap())).success();
}
