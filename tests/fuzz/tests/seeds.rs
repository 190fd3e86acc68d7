//! Keeps the targets in working order between runs of the fuzzer.

use std::process::Command;

#[test]
fn every_target_reads_its_seeds_and_holds_on_them() {
    let home = tempfile::tempdir().unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_hivebus-fuzz"));
    program.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    program.envs(["HOME", "TMPDIR", "HIVEBUS_FUZZ_HOME"].map(|name| (name, home.path())));
    let ran = program.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
    let said = [ran.stdout, ran.stderr].concat();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&said));
}
