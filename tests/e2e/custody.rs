//! The operator key in a real ssh-agent.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::world::{Ran, Running, World};

const KEY: &str = ".hivebus/bus.operator.key";

/// A bus with an agent beside it, and someone who types a passphrase when asked.
struct Desk {
    world: World,
    _agent: Running,
}

impl Desk {
    fn new() -> Self {
        let world = World::new();
        let socket = world.path("agent");
        let agent = Running::start(world.program("ssh-agent", "-D -a").arg(socket));
        agent.line();
        world.ok("inbox --agent bob");
        let desk = Self { world, _agent: agent };
        desk.types("correct horse");
        desk
    }

    fn types(&self, passphrase: &str) {
        self.world.write("askpass", format!("#!/bin/sh\necho '{passphrase}'\n"));
        fs::set_permissions(self.world.path("askpass"), fs::Permissions::from_mode(0o700)).unwrap();
    }

    fn start(&self, mut command: Command) -> Running {
        command.env("SSH_AUTH_SOCK", self.world.path("agent")).env("SSH_ASKPASS_REQUIRE", "force");
        Running::start(command.env("SSH_ASKPASS", self.world.path("askpass")))
    }

    fn run(&self, line: &str) -> Ran {
        self.start(self.world.hivebus(line)).finish()
    }

    fn ssh_add(&self, line: &str) {
        self.start(self.world.program("ssh-add", line)).finish().success();
    }

    fn key_file(&self) -> String {
        fs::read_to_string(self.world.path(KEY)).unwrap()
    }
}

#[test]
#[ignore = "needs ssh-agent; run tests/run"]
fn the_key_moves_only_once_a_protected_copy_works_and_it_can_come_back() {
    let desk = Desk::new();
    let before = desk.key_file();
    desk.world.run("operator to-agent").fails("SSH_AUTH_SOCK");
    desk.types("");
    desk.run("operator to-agent").fails("passphrase was empty");
    assert_eq!(desk.key_file(), before);

    desk.types("correct horse");
    desk.run("operator to-agent").success();
    let seed = before.split_whitespace().last().unwrap();
    for file in fs::read_dir(desk.world.path(".hivebus")).unwrap().flatten() {
        let text = fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&text).contains(seed), "{file:?}");
        assert!(!file.file_name().to_string_lossy().starts_with(".tmp"), "{file:?}");
    }
    desk.run("order send --to bob stop").success();
    desk.world.run("retention off").fails("SSH_AUTH_SOCK is not set");

    // As after a reboot.
    desk.ssh_add("-D");
    desk.run("retention off").fails("ssh-add");
    assert!(desk.run("doctor").stdout.contains("the operator cannot sign"));
    desk.run("stop").success();
    assert!(desk.run("log").success().stderr.contains("ssh-add"));
    desk.ssh_add(".hivebus/bus.operator.ssh");
    desk.run("retention off").success();

    desk.run("operator to-disk").success();
    assert_eq!(desk.key_file(), before);
}

#[test]
#[ignore = "needs ssh-agent; run tests/run"]
fn the_bus_is_chartered_restored_and_given_its_keeper_through_the_agent() {
    let desk = Desk::new();
    desk.run("operator to-agent").success();
    desk.run("backup saved.db").success();
    desk.run("stop").success();
    for lost in ["bus.key", "bus.ledger.key"] {
        fs::remove_file(desk.world.path(".hivebus").join(lost)).unwrap();
    }
    desk.world.run("serve").fails("ssh-add");
    desk.run("ledger create app Broken").success();
    desk.run("stop").success();

    desk.world.run("restore saved.db").fails("ssh-add");
    assert_eq!(desk.run("restore saved.db").success().json()["operator_reset"], false);
    desk.run("grant bob --role ci --send build.finished").success();
    desk.run("audit verify").success();
}

#[test]
#[ignore = "needs ssh-agent; run tests/run"]
fn a_fleet_starts_through_the_agent() {
    let desk = Desk::new();
    desk.run("operator to-agent").success();
    desk.world.repo("app");
    let settings = "sandbox = 'none'\nrepos.app.path = 'app'\nagents.coder.command = 'true'";
    desk.world.write("hivebus.toml", settings);
    desk.world.run("up --trust").fails("ssh-add");
    let up = desk.start(desk.world.hivebus("up --trust"));
    assert!(up.line().contains("governor"));
    up.signal(rustix::process::Signal::TERM);
    up.finish().success();
}
