//! Giving a host its hivebus.

use std::os::unix::fs::PermissionsExt;

use super::site::{Site, printed};

/// Puts a shell script on the host, ahead of the real program of that name.
fn shadow(site: &Site, name: &str, script: &str) {
    let path = format!("far/shadows/{name}");
    site.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(site.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
    site.configure_server(r#"ForceCommand PATH=$HOME/shadows:$PATH; eval "$SSH_ORIGINAL_COMMAND""#);
}

/// A small stand-in for a build for another platform.
fn write_port(site: &Site) {
    site.write("port", format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_hivebus")));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_outdated_hivebus_is_passed_over_for_a_copy_that_is_made_once() {
    let site = Site::bare();
    shadow(&site, "hivebus", "echo unknown command; exit 1");
    assert!(
        site.dispatch("far -- hivebus who").success().stderr.contains("copying hivebus to far")
    );
    site.write("far/.hivebus/bin/0.9.0-0123456789ab/hivebus", "");
    site.tool("sh", "-c 'touch -t 200001010000 far/.hivebus/bin/*'");
    assert_eq!(site.dispatch("far -- true").success().stderr, "");
    assert!(!site.path("far/.hivebus/bin/0.9.0-0123456789ab").exists());
    assert_eq!(site.tool("find", "far/.hivebus/bin -name hivebus").lines().count(), 1);
    assert_eq!(site.connections(), 2);
    site.run("remote check 1.9999.0").fails("not 1.9999.0");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn another_platform_needs_its_own_binary_which_must_arrive_whole_and_run() {
    let site = Site::bare();
    shadow(&site, "uname", "echo Plan9 mips");
    site.dispatch("far -- true").fails("for Plan9 mips with --remote-binary");
    site.write("broken", "#!/bin/sh\necho no such libc >&2; exit 1\n");
    site.dispatch("far --remote-binary broken -- true").fails("no such libc");

    write_port(&site);
    shadow(&site, "cat", "/bin/cat; echo");
    site.dispatch("far --remote-binary port -- true").fails("does not match its digest");
    assert_eq!(site.tool("find", "far/.hivebus/bin -name hivebus"), "");
    shadow(&site, "cat", "exec /bin/cat");
    site.dispatch("far --remote-binary port -- true").success();
    site.dispatch("far -- true").success();
}

#[test]
#[ignore = "needs sshd, fish and tcsh; run tests/run"]
fn fish_and_csh_will_do_as_the_login_shell() {
    for (shell, profile, setting) in [
        ("fish", ".config/fish/config.fish", "echo -n Hi; status is-login; and set -x MARK login"),
        ("tcsh", ".cshrc", "echo -n Hi\nif ($?loginsh) setenv MARK login"),
    ] {
        let site = Site::bare();
        site.write(&format!("far/{profile}"), format!("{setting}\n"));
        site.configure_server(&format!(
            r#"ForceCommand export SHELL=/usr/bin/{shell}; exec $SHELL -c "$SSH_ORIGINAL_COMMAND""#
        ));
        write_port(&site);
        let ran = site.dispatch("far --remote-binary port -- printenv MARK").success();
        assert_eq!(printed(&ran), "login\n", "{shell}");
    }
}
