//! Host keys, the user's keys and the SSH configuration.

use std::io::Write;
use std::process::Stdio;

use super::site::Site;
use crate::world::{Running, eventually};

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_unknown_host_key_needs_the_flag_and_is_then_recorded_as_ssh_would() {
    let site = Site::new();
    site.write("known", "# no newline");
    site.configure("HashKnownHosts yes");
    site.dispatch("far -- true").fails("--accept-new-host-key");
    site.dispatch("far --accept-new-host-key -- true").success();
    assert!(!site.read("known").contains("127.0.0.1"));
    site.tool("ssh", "-F config -o BatchMode=yes far true");
    site.dispatch("far -- true").success();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_terminal_is_asked_about_a_new_host_key_and_for_a_passphrase() {
    let site = Site::new();
    site.write("known", "");
    site.tool("ssh-keygen", "-q -p -a 1 -P '' -N sesame -f id");
    let typing = |typed: &str| {
        let line = format!("{} dispatch -F config far -- true", env!("CARGO_BIN_EXE_hivebus"));
        let mut script = site.program("script", &format!("-qec '{line}' /dev/null"));
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = script.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).unwrap();
        script.wait_with_output().unwrap()
    };
    assert_eq!((typing("no\n").status.code(), site.read("known")), (Some(1), String::new()));
    let accepted = typing("yes\nsesame\n");
    assert!(accepted.status.success(), "{accepted:?}");
    assert!(site.read("known").contains(site.read("host.pub").trim()));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_changed_or_revoked_host_key_is_refused_whatever_the_flags() {
    let site = Site::new();
    site.configure("StrictHostKeyChecking no");
    let (known, name) = (site.read("known"), format!("[127.0.0.1]:{}", site.port));
    let refused = |why| site.dispatch("far --accept-new-host-key -- touch ran").fails(why);
    for kind in ["ed25519", "ecdsa"] {
        site.write("known", format!("{name} {}", site.keygen(kind, kind)));
        site.tool("ssh-keygen", "-H -f known");
        refused("has changed");
    }
    site.write("known", format!("\u{feff}@revoked * {}\r\n{known}", site.read("host.pub").trim()));
    refused("is revoked");
    site.write("known", known);
    site.tool("ssh-keygen", "-q -k -f binary host.pub");
    for list in ["host.pub", "binary"] {
        site.configure(&format!("RevokedHostKeys {}", site.path(list).display()));
        refused("is revoked");
    }
    assert!(!site.path("far/ran").exists());
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_record_without_a_port_vouches_for_a_key_or_revokes_it_but_contradicts_none() {
    let site = Site::new();
    let (own, other) = (site.read("host.pub"), site.keygen("other", "ed25519"));
    let with = |known: String| {
        site.write("known", known);
        site.dispatch("far -- true")
    };
    with(format!("127.0.0.1 {own}")).success();
    with(format!("127.0.0.1 {other}")).fails("is unknown");
    with(format!("127.0.0.1 {own}[127.0.0.1]:{} {other}", site.port)).fails("has changed");
    with(format!("@revoked 127.0.0.1 {own}[127.0.0.1]:{} {own}", site.port)).fails("is revoked");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_key_that_contradicts_the_known_hosts_command_is_not_taken_for_a_new_one() {
    let site = Site::new();
    site.write("known", "");
    let with = |command: String, flag: &str| {
        site.configure(&format!("KnownHostsCommand {command}"));
        site.dispatch(&format!("far {flag} -- true"))
    };
    let (other, flag) = (site.keygen("other", "ed25519"), "--accept-new-host-key");
    with(format!("/bin/echo %H {other}"), flag).fails("has changed");
    with("/bin/sh -c false".into(), flag).fails("KnownHostsCommand: it failed");
    with(format!("/bin/echo %H {}", site.read("host.pub")), "").success();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_host_is_known_by_the_recorded_one_of_its_keys_or_by_its_certificate() {
    let site = Site::new();
    site.write("known", format!("[127.0.0.?]:* {}", site.keygen("second", "ecdsa")));
    site.configure_server(&format!("HostKey {}", site.path("second").display()));
    site.dispatch("far -- true").success();

    site.write("known", format!("@cert-authority * {}", site.keygen("authority", "ed25519")));
    site.configure_server(&format!("HostCertificate {}", site.path("host-cert.pub").display()));
    site.tool("ssh-keygen", "-q -s authority -h -I far -n elsewhere host.pub");
    site.dispatch("far -- true").fails("is unknown");
    site.tool("ssh-keygen", "-q -s authority -h -I far -n 127.0.0.1 host.pub");
    site.dispatch("far -- true").success();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn keys_come_from_identity_files_or_the_agent() {
    let site = Site::new();
    site.write("authorized", site.keygen("other", "rsa -b 2048"));
    site.dispatch("far -- true").fails("accepted none of your SSH keys");
    site.configure("IdentityFile ~/other");
    site.dispatch("far -- true").success();

    site.configure("");
    let _agent = Running::start(&mut site.program("ssh-agent", "-D -a agent"));
    let with_agent = |mut command: std::process::Command| {
        Running::start(command.env("SSH_AUTH_SOCK", site.path("agent"))).finish()
    };
    eventually("the agent has the key", || {
        with_agent(site.program("ssh-add", "other")).code.filter(|code| *code == 0)
    });
    with_agent(site.hivebus("dispatch -F config far -- true")).success();
    site.configure("IdentitiesOnly yes");
    with_agent(site.hivebus("dispatch -F config far -- true")).fails("accepted none");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn jump_hosts_and_proxy_commands_are_followed() {
    let site = Site::new();
    site.configure("Host far\nProxyJump first,second");
    site.dispatch("far -- true").success();
    assert_eq!(site.connections(), 3);
    site.configure("Host far\nProxyCommand ssh -F config -W %h:%p gateway");
    site.dispatch("far -- true").success();
    assert_eq!(site.connections(), 5);
}
