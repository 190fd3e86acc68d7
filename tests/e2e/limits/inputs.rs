//! Every command that reads a file or standard input, given one with no end in sight.

use std::fs::File;

use super::{Capped, KIB, MEMORY, MIB};

/// A command line, and the bytes that it reads at most. `FILE` stands for a file's name.
const READERS: &[(&str, usize)] = &[
    ("say --agent ann --to bob", MIB),
    ("ask --agent ann --to app", MIB),
    ("publish build.finished --agent cat", MIB),
    ("order send --to bob", MIB),
    ("order sign --to bob", MIB),
    ("order forward --agent ann", MIB),
    ("order forward FILE --agent ann", MIB),
    ("join", MIB),
    ("task add", MIB),
    ("decide t-", MIB),
    ("issue open --title Title --body-file -", MIB),
    ("issue open --title Title --body-file FILE", MIB),
    ("clarify login", MIB),
    ("diagnose login --file -", MIB),
    ("diagnose login --file FILE", MIB),
    ("ledger note reports/1", MIB),
    ("ledger fact add reports --source here", MIB),
    ("ledger blob put reports key", 256 * KIB),
    ("ledger blob put reports key FILE", 256 * KIB),
    ("ledger import", 256 * MIB),
    ("ledger import FILE", 256 * MIB),
    ("evidence verify -", 256 * MIB),
    ("evidence verify FILE", 256 * MIB),
    ("policy apply --config FILE", 256 * KIB),
    ("ask --agent ann --to app --type repo_status --answer-public-key-file FILE", 64 * MIB),
    ("pin list --known-answerers-file FILE", 64 * MIB),
    ("grant bob --role tester --operator-key FILE", 64 * MIB),
    ("audit verify --checkpoint FILE", 64 * MIB),
    ("serve --db other/bus.db --listen 127.0.0.1:0 --tokens-file FILE", 64 * MIB),
];

/// A buffer that grows by doubling maps up to twice what it holds.
fn room_for(bytes: usize) -> usize {
    MEMORY + 2 * bytes
}

/// A world with the file `huge`, which takes no room on the disk.
fn with_huge_file() -> Capped {
    let world = Capped::new();
    File::create(world.path("huge")).unwrap().set_len(100 << 30).unwrap();
    world
}

#[test]
fn endless_input_is_refused_with_the_limit() {
    let world = with_huge_file();
    world.stores_nothing(|| {
        for &(line, limit) in READERS {
            let sources: &[_] =
                if line.contains("FILE") { &["huge", "/dev/zero"] } else { &["/dev/zero"] };
            for source in sources {
                let line = line.replace("FILE", source);
                eprintln!("{line}");
                world.feed(&line, source, room_for(limit)).fails(&limit.to_string());
            }
        }
    });
}

#[test]
fn the_other_readers_end_in_their_own_ways() {
    let world = with_huge_file();
    world.stores_nothing(|| {
        for (line, held, code, said) in [
            ("screen", 256 * MIB, 1, "256 MiB"),
            ("screen huge", 256 * MIB, 1, "256 MiB"),
            ("conformance vectors huge", 64 * MIB, 1, "64 MiB"),
            ("thread attach login --agent ann --attach huge", 0, 1, "1073741824"),
            ("restore huge", 0, 1, "not a hivebus database"),
            ("audit verify huge", 64 * MIB, 3, "line 1"),
            ("audit verify -", 64 * MIB, 3, "line 1"),
            ("hook claude", 64 * MIB, 0, ""),
        ] {
            let ran = world.feed(line, "/dev/zero", room_for(held)).exits(code);
            assert!((ran.stdout.clone() + &ran.stderr).contains(said), "{line}: {ran:?}");
        }
    });
    // This one asks the ledger's keeper a question first, which the log records.
    world.feed("ledger export huge", "/dev/null", room_for(256 * MIB)).fails("268435456");
}

#[test]
fn deep_nesting_is_an_error_and_overflows_no_stack() {
    let world = Capped::new();
    for opening in ["[", r#"{"a":"#] {
        world.write("deep", opening.repeat(40_000));
        for &(line, _) in READERS.iter().filter(|(line, _)| line.contains("FILE")) {
            // To these it is only text.
            if !line.contains("blob") && !line.contains("--body-file") {
                let ran = world.feed(&line.replace("FILE", "deep"), "/dev/null", MEMORY);
                assert!(matches!(ran.code, Some(1 | 3)), "{line}: {:?}", ran.code);
            }
        }
    }
}

#[test]
fn a_file_at_its_limit_is_read_and_may_be_a_pipe() {
    let world = Capped::new();
    let padded = |file: &str, bytes: usize| {
        let mut text = std::fs::read(world.path(file)).unwrap();
        text.resize(bytes, b' ');
        text
    };
    world.pipe("order forward /dev/stdin --agent ann", padded("order.json", MIB)).success();
    world.write("padded", padded("checkpoint.json", 64 * MIB));
    world.feed("audit verify --checkpoint padded", "/dev/null", room_for(64 * MIB)).success();
}
