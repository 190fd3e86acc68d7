//! The archive and the Debian package, as a user who has only those finds them.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::world::{Ran, Running, World};

const NOBODY: u32 = 65_534;

fn shell(world: &World, script: &str) -> Ran {
    Running::start(world.program("bash", "-euo pipefail -c").arg(script)).finish().success()
}

#[test]
#[ignore = "needs jq, dpkg-dev, man, zsh and fish; run tests/run"]
fn the_archive_and_the_package_each_run_the_demo_as_an_unprivileged_user() {
    let world = World::new();
    let mut pack = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/package/run"));
    pack.args(["--binary", env!("CARGO_BIN_EXE_hivebus")]).arg(world.path("dist"));
    let packed = pack.output().unwrap();
    assert!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));

    let checked = shell(&world, "cd dist && sha256sum --check SHA256SUMS");
    assert_eq!(checked.stdout.matches(": OK").count(), 3);
    shell(&world, "mkdir tar && tar -xf dist/*.tar.gz -C tar --strip-components 1");
    shell(&world, "dpkg-deb --extract dist/*.deb deb && diff -r tar deb/usr");
    assert!(shell(&world, "dpkg-deb --field dist/*.deb Depends").stdout.contains("libc6"));

    std::fs::set_permissions(world.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    for program in ["tar/bin/hivebus", "deb/usr/bin/hivebus"] {
        let mut demo = world.program(world.path(program).to_str().unwrap(), "demo");
        demo.env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            demo.uid(NOBODY).gid(NOBODY);
        }
        let played = Running::start(&mut demo).finish().success();
        assert!(played.stdout.contains("both forgeries were rejected"));
    }

    let offered = shell(
        &world,
        "zsh -n tar/share/zsh/vendor-completions/_hivebus
         source tar/share/bash-completion/completions/hivebus
         set +eu; COMP_WORDS=(hivebus ask --ti) COMP_CWORD=2; _hivebus hivebus --ti ask; echo ${COMPREPLY[@]}
         fish -c 'source tar/share/fish/vendor_completions.d/hivebus.fish; complete -C \"hivebus ledg\"'",
    );
    assert!(offered.stdout.starts_with("--timeout\nledger\t"), "{offered:?}");
    assert!(shell(&world, "man -M tar/share/man hivebus-ask").stdout.contains("--require-binding"));

    let bill: Value = shell(&world, "cat dist/*.cdx.json").json();
    let has = |name: &str| bill["components"].as_array().unwrap().iter().any(|c| c["name"] == name);
    assert!(has("ed25519-dalek") && !has("redis"), "{bill}");
    shell(&world, "grep -q '^==== ed25519-dalek' tar/share/doc/hivebus/copyright");
}
