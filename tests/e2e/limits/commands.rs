//! Limits that a command's arguments or standard input can pass.

use hivebus_protocol::SecretKey;

use super::{Capped, KIB, MEMORY, MIB, letters};
use crate::world::Ran;

/// Linux passes no longer argument than about this.
const ARGUMENT_BYTES: usize = 120 * KIB;

/// A command line, the size that must work, and the limit that a refusal must name.
///
/// `{}` stands for a value of the size. Without it, the value is standard input.
type Row = (&'static str, usize, usize);

const BYTES: &[Row] = &[
    ("say --agent ann --to bob", MIB - KIB, MIB),
    ("say --agent ann --to bob --message-id {} hello", 256, 256),
    ("order send --to bob", MIB - KIB, MIB),
    ("inbox --agent {}", 128, 128),
    ("inbox --agent bob --handle {}", 128, 128),
    ("room join {} --agent bob", 127, 128),
    ("grant bob --role {}", 128, 128),
    ("publish build.{} [] --agent cat", 122, 128),
    ("token create {}", 128, 128),
    ("report Slow --agent ann --no-checkout --id {}", 256, 256),
    ("report Slow --agent ann --no-checkout --summary {}", 63 * KIB, 64 * KIB),
    (
        "diagnose export --agent bob --cause c --fix f --evidence export.log --problem {}",
        63 * KIB,
        64 * KIB,
    ),
    ("thread close login --agent ann --reason {}", 4000, 4 * KIB),
    ("ledger create {} Title", 256, 256),
    ("ledger blob put reports {} hivebus.toml", 256, 256),
    ("ledger blob put reports key", 256 * KIB, 256 * KIB),
    ("ledger note reports/1", 511 * KIB, 512 * KIB),
    ("ledger fact add reports --source here", 2 * KIB, 2 * KIB),
    ("ledger fact add reports Text --source {}", 2 * KIB, 2 * KIB),
    ("task add", 255 * KIB, 256 * KIB),
];

impl Capped {
    fn give(&self, line: &str, value: &str) -> Ran {
        self.write("stdin", if line.contains("{}") { "" } else { value });
        self.feed(&line.replace("{}", value), "stdin", MEMORY)
    }

    /// Each of `over` is refused with the limit, and stores nothing. Then `under` works.
    #[track_caller]
    fn holds(&self, line: &str, limit: &str, under: &str, over: &[String]) {
        eprintln!("{line}");
        let attempt = || over.iter().for_each(|value| _ = self.give(line, value).fails(limit));
        if line.starts_with("ledger") {
            // Its keeper is a participant, so the log records the request and the refusal.
            let records = || self.run("ledger export").success().stdout;
            let before = records();
            attempt();
            assert!(records() == before, "something was stored");
        } else {
            self.stores_nothing(attempt);
        }
        self.give(line, under).success();
    }
}

#[test]
fn sizes_just_under_work_and_those_over_are_refused() {
    let world = Capped::new();
    for &(line, under, limit) in BYTES {
        // Past an envelope's size, standard input is refused for that: see `inputs`.
        let most = if line.contains("{}") { ARGUMENT_BYTES } else { MIB - 2 * KIB };
        let over = [limit + 1, most.clamp(limit + 2, 100 * limit)].map(letters);
        world.holds(line, &limit.to_string(), &letters(under), &over);
    }
    world.ok("audit verify");
}

#[test]
fn counts_depths_and_times_at_their_limits_work_and_those_over_are_refused() {
    let world = Capped::new();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    world.holds("publish build.deep --agent cat", "128", &nested(128), &[129, 500_000].map(nested));
    let names = |count: usize| Vec::from_iter((0..count).map(|n| format!("n{n}"))).join(",");
    let say = "say --agent ann --queue --to {} hello";
    world.holds(say, "1024", &names(1024), &[1025, 15_000].map(names));
    let files = |count| " --attach hivebus.toml".repeat(count);
    let report = "report Many --agent ann --no-checkout {}";
    world.holds(report, "256", &files(256), &[257, 2560].map(files));
    world.holds("ledger claim reports/1 --for {}", "7d", "7d", &["7d1m".into(), "700d".into()]);

    let queued = world.ok("task list")[0]["id"].take();
    world.holds(&format!("decide {queued}"), "4000", &letters(4000), &[4001, 400_000].map(letters));

    let settings = std::fs::read_to_string(world.path("hivebus.toml")).unwrap();
    let padded = |bytes: usize| format!("{settings}#{}", letters(bytes - settings.len() - 1));
    let (apply, over) = ("policy apply --trust --config stdin", [256 * KIB + 1, 25 * MIB]);
    world.holds(apply, "262144", &padded(256 * KIB), &over.map(padded));
}

#[test]
fn a_bus_links_to_200_sites_and_a_thread_goes_to_16_projects() {
    let world = Capped::new();
    let link =
        |n: usize| world.run(&format!("link add site{n} {}", SecretKey::generate().public()));
    let promote = |n: usize| world.run(&format!("promote export --project project{n}"));
    // The stored home has one of each already.
    (2..=200).for_each(|n| _ = link(n).success());
    world.stores_nothing(|| _ = link(201).fails("at most 200"));
    (2..=16).for_each(|n| _ = promote(n).success());
    world.stores_nothing(|| assert!(promote(17).exits(3).stderr.contains("limit of 16")));
}

#[test]
fn the_sentinel_clears_a_file_just_under_its_limits_and_none_well_over() {
    let world = Capped::new();
    let nested = |depth| format!("x = {}{}", "[".repeat(depth), "]".repeat(depth));
    for (file, under, over, limit) in [
        ("scripts/ci.sh", format!("#{}", " ".repeat(4 * MIB - 1)), " ".repeat(5 * MIB), "4 MiB"),
        ("codecov.yml", "- ".repeat(120), "- ".repeat(200), "128"),
        ("test_sum.py", nested(1900), nested(200_000), "2000"),
    ] {
        for (text, code, said) in [(under, 0, "clear"), (over, 3, limit)] {
            world.write(&format!("app/{file}"), text);
            world.git("app", "add .");
            world.git("app", "commit -qm Grow");
            // Each of its threads has a stack of 64 MiB.
            let scan = world.feed("sentinel check HEAD~ HEAD --repo app", "/dev/null", 1024 * MIB);
            assert!(scan.exits(code).stdout.contains(said), "{file}");
            world.git("app", "reset -q --hard HEAD~");
        }
    }
}

#[test]
fn a_home_too_deep_for_a_socket_says_so() {
    let world = crate::world::World::new();
    world.run(&format!("serve --db {}/bus.db", letters(200))).fails("100 bytes");
}
