//! What a fleet's agent can and cannot do on this machine.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::jobs::{DAEMON, is_free};
use super::{FEW, add_task, rig, succeeds};
use crate::fleet::rig::Rig;
use crate::world::eventually;

fn write_program(rig: &Rig, file: &str, script: &str) {
    rig.write(file, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(rig.path(file), Permissions::from_mode(0o755)).unwrap();
}

/// A package that builds with no help from a registry.
const PYTHON_BACKEND: &str = r#"import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "local-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("local.py", "answer = 42")
        wheel.writestr("local-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: local\nVersion: 1")
        wheel.writestr("local-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("local-1.dist-info/RECORD", "")
    return name
"#;

#[test]
#[ignore = "needs bwrap, cargo, npm and pip; run tests/run"]
fn builds_commits_and_a_loopback_server_work() {
    let script = r#"git commit -q --allow-empty -m 'From inside'
        cd /tmp; cargo new -q app; cargo run -q --manifest-path app/Cargo.toml | grep Hello
        mkdir dep site; echo '{"name": "dep", "version": "1.0.0"}' > dep/package.json
        echo 'exports.answer = 42' > dep/index.js
        (cd site; npm pack -s ../dep; npm install --offline --no-audit ./dep-1.0.0.tgz
         node -p 'require("dep").answer' | grep 42)
        cp -r $WORLD/python .; pip3 install -q --no-index --target packages ./python
        PYTHONPATH=packages python3 -c 'import local; print(local.answer)' | grep 42
        python3 -m http.server --bind 127.0.0.1 8000 &
        until curl -fs http://localhost:8000/dep/index.js; do sleep 0.05; done | grep 42"#;
    let mut rig = rig("repos.app.read = ['~/python']", script);
    rig.write("python/backend.py", PYTHON_BACKEND);
    let system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
    rig.write("python/pyproject.toml", system);
    let mut up = rig.hivebus(&format!("up --trust {FEW}"));
    // The toolchains are in the real home, which the world's stands in for.
    for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        up.env(
            name,
            std::env::var_os(name).unwrap_or(std::env::home_dir().unwrap().join(folder).into()),
        );
    }
    rig.start_with(&mut up);
    add_task(&rig);
    assert!(succeeds(&rig)["commits"].is_object());
    assert_eq!(rig.events("alert.raise"), Vec::<serde_json::Value>::new());
}

#[test]
#[ignore = "needs bwrap; run tests/run"]
fn nothing_outside_can_be_read_or_written() {
    let script = r#"tool | grep library; linked | grep linked; cat $WORLD/shown/file
        no cat $WORLD/.hivebus/bus.operator.key; no ls $WORLD/.hivebus/keys
        no test -e $WORLD/.hivebus/bus.sock; no test -e $WORLD/.hivebus/bus.db
        for file in .ssh/id .cargo/credentials.toml .npmrc .local/share/keyring app/.git/config; do
            no cat $WORLD/$file
        done
        no test -e /etc/shadow; no test -e /run/user

        for file in $WORLD/shown/new $WORLD/.local/bin/new $WORLD/app/.git/objects/new /etc/new; do
            no touch $file
        done
        touch ../escaped ../../escaped ~/../escaped $WORLD/escaped || true
        ln -s $WORLD/app/README link; echo changed > link || true; rm link

        test -z "$PARENT_SECRET"; test "$PASSED" = passed
        no grep -as "parent""-secret" /proc/[0-9]*/environ
        test "$(cat /proc/[0-9]*/comm | grep -c hivebus)" = 1
        grep -E 'CapEff:\s0+$' /proc/self/status; grep -E 'NoNewPrivs:\s1' /proc/self/status"#;
    let mut rig = rig("repos.app.read = ['~/shown']\nagents.coder.env = ['PASSED']", script);
    for file in
        [".ssh/id", ".cargo/credentials.toml", ".npmrc", ".local/share/keyring", "shown/file"]
    {
        rig.write(file, "text");
    }
    rig.write(".local/lib/part", "library");
    write_program(&rig, ".local/bin/tool", r#"cat "${0%/*}/../lib/part""#);
    write_program(&rig, ".local/share/maker/1.0", "echo linked");
    write_program(&rig, ".cargo/bin/other", "");
    symlink("../share/maker/1.0", rig.path(".local/bin/linked")).unwrap();
    let ours = ["", ".local/bin", ".cargo/bin", ".hivebus/keys"].map(|dir| rig.path(dir));
    let path = std::env::join_paths(
        ours.into_iter().chain(["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into)),
    );
    let mut up = rig.hivebus(&format!("up --trust {FEW}"));
    up.env("PATH", path.unwrap()).env("PARENT_SECRET", "parent-secret").env("PASSED", "passed");
    rig.start_with(&mut up);
    add_task(&rig);
    succeeds(&rig);
    assert_eq!(rig.program("find", ". -name escaped").output().unwrap().stdout, b"");
    assert_eq!(fs::read_to_string(rig.path("app/README")).unwrap(), "hello\n");
}

#[test]
#[ignore = "needs bwrap; run tests/run"]
fn repositories_within_a_folder_on_path_stay_hidden() {
    let script = "tool | grep works; git log -1; test -e README
        for file in .git/config main/.git/config main/README linked/README other/README; do
            no cat $WORLD/tools/$file
        done
        cat $WORLD/shown/README; no cat $WORLD/shown/.git/config";
    let others = "repos.other.path = 'tools/other'\nrepos.shown.path = 'shown'";
    let mut rig = rig(&format!("{others}\nrepos.app.read = ['~/shown']"), script);
    for folder in ["tools", "tools/main", "tools/other", "shown"] {
        rig.repo(folder);
    }
    let adding = "-C tools/main worktree add -q --detach ../linked";
    assert!(rig.program("git", adding).status().unwrap().success());
    let settings = fs::read_to_string(rig.path("hivebus.toml")).unwrap();
    rig.settings(
        &settings.replace("path = 'app'", "path = 'tools/linked'\nrepos.app.branch = 'main'"),
    );
    write_program(&rig, "tools/tool", "echo works");
    let path = format!("{}:{}", rig.path("tools").display(), std::env::var("PATH").unwrap());
    rig.start_with(rig.hivebus(&format!("up --trust {FEW}")).env("PATH", path));
    add_task(&rig);
    succeeds(&rig);
}

#[test]
#[ignore = "needs bwrap; run tests/run"]
fn an_agent_dies_with_its_worker() {
    for kind in ["bubblewrap", "none"] {
        let mut rig = rig(&format!("sandbox = '{kind}'"), &format!("{DAEMON}; sleep 600"));
        rig.start(FEW);
        add_task(&rig);
        let up = eventually("the daemon runs", || {
            let found = rig.program("find", ".hivebus -type f -name up").output().unwrap().stdout;
            Some(rig.path(String::from_utf8(found).unwrap().lines().next()?))
        });
        let held = File::open(up.with_file_name("held")).unwrap();
        assert!(!is_free(&held));
        rig.kill("worker-coder");
        eventually("the daemon is gone", || is_free(&held).then_some(()));
    }
}

#[test]
fn with_no_sandbox_to_be_had_nothing_runs_and_fleet_says_why() {
    let mut rig = rig("", "touch $WORLD/ran");
    write_program(
        &rig,
        "bin/bwrap",
        "echo 'bwrap: No permissions to create new namespace' >&2; exit 1",
    );
    let path = format!("{}:{}", rig.path("bin").display(), std::env::var("PATH").unwrap());
    rig.start_with(rig.hivebus(&format!("up --trust {FEW}")).env("PATH", path));
    add_task(&rig);
    rig.await_event("worker.ready", |ready| ready["unable"].is_string());
    let shown = rig.run("fleet --format text").success().stdout;
    for part in
        ["No permissions to create new namespace", "allow user namespaces", "sandbox = \"none\""]
    {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(rig.events("work.claim").is_empty() && !rig.path("ran").exists());
}

#[test]
fn settings_that_cannot_work_are_refused_with_advice() {
    for (setting, advice) in [
        ("repos.app.hosts = ['https://example.com']", "no scheme"),
        ("repos.app.read = ['~']", "your whole home"),
        ("repos.app.read = ['~/.hivebus/keys']", "keeps its keys there"),
        ("agents.coder.hosts = ['localhost']", "needs its port"),
        ("agents.coder.gateway = {url = 'example.com', key_env = 'KEY'}", "https://example.com/v1"),
        ("agents.coder.tools.ask = ['Bash(git push)']", "shell(COMMAND)"),
    ] {
        rig(setting, "true").run("policy apply --trust").fails(advice);
    }
}
