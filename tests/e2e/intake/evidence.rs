//! What `report` gathers, and what it must never store.

use std::path::Path;

use serde_json::{Value, json};

use super::{DIAGNOSIS, column, reported};
use crate::world::{Running, World};

fn fetched(world: &World, thread: &str, artifact: &str) -> String {
    world.run(&format!("thread fetch {thread} {artifact} -o -")).success().stdout
}

fn files_holding(dir: &Path, needle: &[u8]) -> Vec<String> {
    let search = |path: std::path::PathBuf| match std::fs::read(&path) {
        _ if path.is_dir() => files_holding(&path, needle),
        Ok(bytes) if bytes.windows(needle.len()).any(|part| part == needle) => {
            vec![path.display().to_string()]
        }
        _ => Vec::new(),
    };
    dir.read_dir().unwrap().flat_map(|file| search(file.unwrap().path())).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_planted_token_is_nowhere_in_the_home_or_the_output() {
    let world = World::new();
    let random = || std::iter::repeat_with(fastrand::alphanumeric).take(36).collect::<String>();
    let (secret, bare) = (random(), random());
    let token = format!("ghp_{secret}");
    world.repo("app");
    world.git("app", &format!("remote add origin https://{secret}@forge.invalid/app.git"));
    world.write(&format!("app/{token}.txt"), format!("kept-before {token} kept-after\n"));
    world.write("windows.log", utf16(&format!("\u{feff}token {token}\r\n")));
    let mut report = world.hivebus(&format!(
        "report 'Fails with {token}' --summary 'See {token}' --id leak --repo app \
         --attach app/{token}.txt --attach windows.log --run 'echo {token} >&2' \
         --run 'echo $DEPLOY_SECRET; cat .hivebus/keys/*'"
    ));
    let mut ran = vec![Running::start(report.env("DEPLOY_SECRET", &bare)).finish().success()];
    assert_eq!(ran[0].json()["redactions"]["github-token"], 8, "{ran:#?}");
    for line in [
        format!("clarify leak 'Is it {token}?'"),
        format!("clarify leak --answer 'Yes, {token}'"),
        format!("diagnose leak --problem {token} --cause {token} --fix {token} --evidence run"),
        format!("thread close leak --reason {token}"),
        "thread show leak".into(),
    ] {
        ran.push(world.run(&line).success());
    }
    ran.push(world.run(&format!("report x --attach missing-{token}")).fails("cannot attach"));
    let keys = fetched(&world, "leak", "run-2");
    let key = world.home().identities().unwrap()[0].key().reveal();
    assert!(keys.contains("tester@") && !keys.contains(&key), "{keys}");

    world.ok("stop");
    let home = world.path(".hivebus");
    assert!(!files_holding(&home, b"kept-before [REDACTED:github-token] kept-after").is_empty());
    for secret in [secret, bare] {
        assert!(!format!("{ran:?}").contains(&secret), "{ran:#?}");
        for needle in [secret.to_lowercase().into_bytes(), utf16(&secret), secret.into_bytes()] {
            assert_eq!(files_holding(&home, &needle), [""; 0]);
        }
    }
}

#[test]
fn a_command_that_fails_floods_or_hangs_still_gives_evidence() {
    let world = World::new();
    let filed = world
        .ok("report t --id t --max-output 400 --run 'echo a; echo b >&2; echo c; exit 7' \
         --run 'echo first; yes | head -c 3000000; echo last'");
    assert_eq!(filed["commands"][0]["exit_code"], 7);
    assert!(fetched(&world, "t", "run").ends_with("\na\nb\nc\n[exit status 7]\n"));
    let flood = fetched(&world, "t", "run-2");
    assert!(flood.contains("\nfirst\n") && flood.contains("\nlast\n"), "{flood}");
    assert!(flood.contains("[2999611 bytes left out]"), "{flood}");

    let added = world.ok("thread attach t --run 'sleep 600' --timeout 50ms");
    assert_eq!(added["commands"][0]["timed_out"], true);
    assert_eq!(column(&added["evidence"], "artifact_id"), ["run-3"]);
}

#[test]
fn the_checkout_is_described_without_its_files() {
    let world = World::new();
    world.repo("app");
    world.write("app/README", "private words\n");
    Running::start(world.hivebus("report t --id t").current_dir(world.path("app")))
        .finish()
        .success();
    let state: Value = serde_json::from_str(&fetched(&world, "t", "checkout")).unwrap();
    assert_eq!(state["head"], world.git("app", "rev-parse HEAD"));
    assert_eq!(state["uncommitted"]["paths"], json!(["README"]));
    assert!(!state.to_string().contains("private words"));
    world.run("report t --repo .").fails("not");
}

#[test]
fn a_large_file_comes_back_whole_and_never_overwrites() {
    let world = reported();
    let mut bytes = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes[1..]);
    world.write("dumps/export.log", &bytes);
    world.write("empty", "");
    let added = world
        .pipe("thread attach export --attach dumps/export.log --attach empty --attach -", "piped");
    let evidence = &added.success().json()["evidence"];
    assert_eq!(column(evidence, "artifact_id"), ["export.log-2", "empty", "stdin"]);
    assert_eq!(fetched(&world, "export", "stdin"), "piped");

    world.run("thread fetch export export.log").fails("exists");
    world.ok("thread fetch export export.log-2");
    assert!(std::fs::read(world.path("export.log-2")).unwrap() == bytes);
    world.run("thread fetch export other").fails("export.log-2");
    world.ok(&format!("diagnose export {DIAGNOSIS} --evidence export.log-2"));
}

#[test]
fn damaged_evidence_is_never_saved() {
    let world = reported();
    let [stored] = &files_holding(&world.path(".hivebus"), b"short write")[..] else { panic!() };
    std::fs::write(stored, "other words\n").unwrap();
    for target in ["copy", "-"] {
        let ran = world.run(&format!("thread fetch export export.log -o {target}")).fails("digest");
        assert!(ran.stdout.is_empty() && !world.path("copy").exists());
    }
}

#[test]
fn a_report_that_cannot_be_whole_runs_and_stores_nothing() {
    let world = World::new();
    world.write("logs/old.gz", b"\x1f\x8b\x08\0 packed");
    std::fs::File::create(world.path("huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    for (file, words) in [
        ("gone", "cannot attach"),
        ("logs", "folder"),
        ("logs/old.gz", "compressed"),
        ("huge", "more than"),
    ] {
        world.run(&format!("report t --run 'touch ran' --attach {file}")).fails(words);
    }
    world.run("report ' ' --run 'touch ran'").fails("title");
    assert!(!world.path("ran").exists());
    assert_eq!(world.ok("thread list --all")["threads"], json!([]));
    let allowed = world.ok("report t --attach logs/old.gz --allow-compressed");
    assert_eq!(allowed["evidence"][0]["redacted"], false);
}
