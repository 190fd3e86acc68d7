//! The reader's shell: it runs a page's blocks, and compares what they print with the page.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use regex_automata::meta::Regex;

use super::page::Step;
use crate::world::{PATIENCE, World};

/// The file `screen` stands for the terminal, so hivebus prints text there and JSON in a pipe.
/// `ssh` finds its settings by the account and not by `HOME`, so it has to be given the world's.
const PROFILE: &str = r#"
set -o pipefail
hivebus() {
    if [ /dev/stdout -ef "$HOME/screen" ]; then set -- --format text "$@"; fi
    if [ "$BASH_SUBSHELL" = 0 ]; then "$PROGRAM" "$@"; else exec "$PROGRAM" "$@"; fi
}
ssh() { command ssh -F "$HIVEBUS_SSH_CONFIG" "$@"; }
trap 'echo "line $LINENO exits $?" >>"$HOME/failures"' ERR
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
"#;

/// What differs from run to run. A page shows one sample of each, and any other matches it.
const VARYING: [&str; 5] = [
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z",
    r"(hbm|query)-[-_0-9A-Za-z]{22}",
    r"[0-9a-f]{7,64}",
    r"ann@[-.0-9A-Za-z]+",
    r"(entry |#|iagnosis )[0-9]+|[0-9]+s",
];

pub struct Shell {
    bash: Child,
    home: PathBuf,
    varying: Regex,
}

impl Shell {
    pub fn start(world: &World) -> Self {
        let screen = File::options().create(true).append(true).open(world.path("screen")).unwrap();
        let mut bash = world.program("bash", "--norc");
        bash.env("PROGRAM", env!("CARGO_BIN_EXE_hivebus")).env("USER", "ann");
        bash.env("HIVEBUS_SSH_CONFIG", world.path("config"));
        bash.stdin(Stdio::piped()).stdout(screen.try_clone().unwrap()).stderr(screen);
        let (bash, varying) = (bash.spawn().unwrap(), Regex::new_many(&VARYING).unwrap());
        let mut shell = Self { bash, home: world.path(""), varying };
        shell.enter(PROFILE);
        shell
    }

    pub fn run(&mut self, Step { place, script, shown }: &Step) {
        let waits = script.lines().any(|line| line.ends_with(" &"));
        assert!(!waits || !shown.is_empty(), "{place}: show the line that says that it is ready");
        for (name, content) in [("screen", ""), ("failures", ""), ("step", &format!("{script}:"))] {
            fs::write(self.home.join(name), content).unwrap();
        }
        self.enter(r#". "$HOME/step" </dev/null; echo end >>"$HOME/failures""#);
        self.wait_until(place, "it to end", || self.read("failures").ends_with("end\n"));

        let expected = script.lines().zip(1..).filter_map(|(line, number)| {
            Some(format!("line {number} exits {}\n", line.split_once("# exits ")?.1))
        });
        let (failures, screen) = (self.read("failures"), self.read("screen"));
        assert!(failures == expected.collect::<String>() + "end\n", "{place}: {failures}{screen}");
        self.wait_until(place, &format!("this:\n{shown}"), || self.shows(shown));
    }

    /// Whether these lines are on the screen, in this order. Others may stand between them.
    fn shows(&self, lines: &str) -> bool {
        let home = self.home.to_str().unwrap().trim_end_matches('/');
        let screen = self.read("screen").replace(home, "/home/ann");
        let mut printed = screen.lines().map(|line| self.blur(line));
        let mut wanted = lines.lines().map(|line| self.blur(line)).filter(|line| !line.is_empty());
        wanted.all(|wanted| printed.any(|line| matches(&wanted, &line)))
    }

    /// The line without what varies, the width of columns included.
    fn blur(&self, line: &str) -> String {
        let steady: Vec<_> = self.varying.split(line).map(|span| &line[span.range()]).collect();
        steady.join("?").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn wait_until(&self, place: &str, what: &str, done: impl Fn() -> bool) {
        let began = Instant::now();
        while !done() {
            let screen = || self.read("screen");
            assert!(
                began.elapsed() < PATIENCE,
                "{place}: waited for {what}\nbut saw:\n{}",
                screen()
            );
            std::thread::sleep(Duration::from_millis(5).max(began.elapsed() / 20));
        }
    }

    fn enter(&mut self, commands: &str) {
        writeln!(self.bash.stdin.as_ref().unwrap(), "{commands}").unwrap();
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.home.join(name)).unwrap()).into()
    }
}

impl Drop for Shell {
    /// The shell then ends its jobs, and waits for them.
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.bash);
        _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        _ = self.bash.wait();
    }
}

/// Whether `line` is `wanted`, in which `…` stands for any text.
fn matches(wanted: &str, line: &str) -> bool {
    let Some((start, rest)) = wanted.split_once('…') else { return wanted == line };
    line.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| matches(rest, tail))
    })
}

fn step(script: &str, shown: &str) -> Step {
    Step { place: "here".into(), script: script.into(), shown: shown.into() }
}

#[test]
fn output_must_be_there_whole_and_in_order_but_for_what_varies() {
    let world = World::new();
    let mut shell = Shell::start(&world);
    shell.run(&step("echo head  0123abc; echo two words\n(exit 3) # exits 3\n", ""));
    assert!(shell.shows("head fedcba9\ntwo …\n"));
    for wrong in ["two words\nhead 0123abc\n", "two\n", "head main\n", "… birds\n"] {
        assert!(!shell.shows(wrong), "{wrong}");
    }
}

#[test]
#[should_panic = "line 2 exits 1"]
fn a_command_that_fails_in_the_middle_of_a_block_or_a_pipe_is_noticed() {
    let world = World::new();
    Shell::start(&world).run(&step("true\nhivebus frobnicate | cat\ntrue\n", ""));
}
