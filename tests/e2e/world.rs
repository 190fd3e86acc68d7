//! A scratch folder with a home of its own, and the processes that run in it.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use hivebus_client::Home;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Longer than anything takes on a loaded machine. Only a failing test waits for it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Commands run in the world's folder, so relative paths in them are the world's.
pub struct World(TempDir);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl World {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("hb").tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    /// The home that commands use, for a library client to share.
    pub fn home(&self) -> Home {
        Home::at(self.path(".hivebus"))
    }

    /// `program` with the arguments in `line`, split as a shell would, and none of our environment.
    pub fn program(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(line).unwrap()).current_dir(self.path("")).stdin(Stdio::null());
        command.env_clear().env("HOME", self.path("")).env("USER", "tester");
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    pub fn hivebus(&self, line: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_hivebus"), line)
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.hivebus(line))
    }

    pub fn run(&self, line: &str) -> Ran {
        self.spawn(line).finish()
    }

    pub fn pipe(&self, line: &str, stdin: impl Into<Vec<u8>>) -> Ran {
        let mut running = Running::start(self.hivebus(line).stdin(Stdio::piped()));
        let (mut pipe, stdin) = (running.child.stdin.take().unwrap(), stdin.into());
        std::thread::spawn(move || pipe.write_all(&stdin));
        running.finish()
    }

    /// Runs a command that must succeed, and returns its JSON.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(line).success().json()
    }

    /// Starts a command that prints a line once it is ready, and waits for that.
    #[track_caller]
    pub fn start(&self, line: &str) -> Running {
        let running = self.spawn(line);
        running.line();
        running
    }

    #[track_caller]
    pub fn answerer(&self, name: &str, repo: &str) -> Running {
        self.start(&format!("answer --agent {name} --repo '{repo}'"))
    }

    /// Runs git in `dir`, and returns what it printed.
    #[track_caller]
    pub fn git(&self, dir: &str, line: &str) -> String {
        let settings =
            "-c user.name=Tester -c user.email=tester@example.invalid -c init.defaultBranch=main";
        let mut git = self.program("git", &format!("-C '{dir}' {settings} {line}"));
        Running::start(&mut git).finish().success().stdout.trim_end().into()
    }

    /// Makes a repository with one commit, of the file `README`.
    pub fn repo(&self, dir: &str) {
        self.write(&format!("{dir}/README"), "hello\n");
        for line in ["init -q", "add .", "commit -qm Begin"] {
            self.git(dir, line);
        }
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}

impl Drop for World {
    /// A bus that a client started outlives that client, but must not outlive the test.
    fn drop(&mut self) {
        _ = self.hivebus("stop").output();
    }
}

impl Ran {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Checks that the command failed with an error that holds `text`.
    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self.exits(1)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) =
            (lines(child.stdout.take().unwrap()), lines(child.stderr.take().unwrap()));
        Self { child, stdout, stderr }
    }

    /// The next line of its stdout.
    #[track_caller]
    pub fn line(&self) -> String {
        let stderr = || self.stderr.try_iter().collect::<String>();
        self.stdout
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|error| panic!("{error}; stderr: {}", stderr()))
    }

    /// Waits for a line of its stderr that holds `text`.
    #[track_caller]
    pub fn await_stderr(&self, text: &str) {
        let mut seen = String::new();
        while !seen.contains(text) {
            seen += &self
                .stderr
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|_| panic!("no {text:?} in {seen:?}"));
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for it to end, and returns the output that has not been taken yet.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = eventually("the command ends", || self.child.try_wait().unwrap());
        let rest = |lines: &Receiver<String>| {
            std::iter::from_fn(|| lines.recv_timeout(PATIENCE).ok()).collect()
        };
        Ran { code: status.code(), stdout: rest(&self.stdout), stderr: rest(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Waits until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2).max(began.elapsed() / 20));
    }
}

fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), String::new());
        while pipe.read_line(&mut line).is_ok_and(|read| read > 0) {
            _ = sender.send(std::mem::take(&mut line));
        }
    });
    lines
}
