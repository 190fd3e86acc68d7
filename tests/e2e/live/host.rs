//! A stand-in for a coding CLI: the parent of one MCP server, and of hooks and commands.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::{PATIENCE, World, eventually};

const HIVEBUS: &str = env!("CARGO_BIN_EXE_hivebus");

/// It is a shell under another name, which is told what to run.
pub struct Host {
    cli: &'static str,
    dir: PathBuf,
    scratch: TempDir,
    shell: Child,
    printed: Receiver<String>,
    server: Option<Server>,
    inbox: UnixListener,
    calls: u64,
    /// The conversation that hooks and tool calls are from.
    pub session: String,
    /// What the server said of itself.
    pub greeting: Value,
}

struct Server {
    stdin: File,
    stdout: Receiver<String>,
}

impl Host {
    /// Starts `cli` in the folder `dir`, and waits until it is on the bus.
    pub fn start(world: &World, cli: &'static str, dir: &str) -> Self {
        Self::resume(world, cli, dir, &hivebus_protocol::token())
    }

    pub fn resume(world: &World, cli: &'static str, dir: &str, session: &str) -> Self {
        let mut host = Self::without_server(world, cli, dir, session);
        host.start_server();
        host.name();
        host
    }

    pub fn without_server(world: &World, cli: &'static str, dir: &str, session: &str) -> Self {
        let (scratch, dir) = (tempfile::tempdir_in(world.path("")).unwrap(), world.path(dir));
        let path = |name| scratch.path().join(name);
        symlink("/bin/sh", path("host")).unwrap();
        let inbox = UnixListener::bind(path("inbox")).unwrap();
        inbox.set_nonblocking(true).unwrap();
        let mut shell = world.program(path("host").to_str().unwrap(), "");
        shell.current_dir(&dir).stdin(Stdio::piped()).stdout(Stdio::piped());
        shell.env("CLAUDE_CODE_MESSAGING_SOCKET", path("inbox")).env("H", HIVEBUS);
        let mut shell = shell.env("S", scratch.path()).spawn().unwrap();
        let printed = lines(shell.stdout.take().unwrap());
        let (server, session, greeting) = (None, session.into(), Value::Null);
        let mut host =
            Self { cli, dir, scratch, shell, printed, server, inbox, calls: 0, session, greeting };
        // Written by the shell, since a file that this process had open could be too busy to run.
        host.run(r#"PATH=$S:$PATH; printf '#!/bin/sh\necho "$*" >>"$S/queued"\n' >"$S/codex""#);
        std::fs::set_permissions(host.file("codex"), PermissionsExt::from_mode(0o700)).unwrap();
        host
    }

    /// Starts the MCP server, closing any earlier one without waiting for it.
    pub fn start_server(&mut self) {
        self.server = None;
        self.run(&format!(
            r#"rm -f "$S/in" "$S/out"; mkfifo "$S/in" "$S/out"
               CLAUDE_CODE_SESSION_ID={} "$H" mcp --cli {} <"$S/in" >"$S/out" 2>>"$S/log" &"#,
            self.session, self.cli
        ));
        let stdin = File::options().write(true).open(self.file("in")).unwrap();
        self.server = Some(Server { stdin, stdout: lines(File::open(self.file("out")).unwrap()) });
        let client = json!({"name": "host", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        self.greeting = self.request("initialize", hello);
        self.write(json!({"method": "notifications/initialized"}));
    }

    pub fn name(&mut self) -> String {
        let who = self.tool("who", json!({}));
        who.lines().next().unwrap().strip_prefix("You are ").unwrap().trim_end_matches('.').into()
    }

    /// Runs a script in the host itself, where it must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{script}\necho \"#$?\"").unwrap();
        let mut output = String::new();
        loop {
            match self.printed.recv_timeout(PATIENCE).unwrap() {
                line if line == "#0" => return output,
                line if line.starts_with('#') => panic!("{script} ended with {line}: {output}"),
                line => output += &line,
            }
        }
    }

    /// Runs hivebus as the agent's shell tool would.
    pub fn command(&mut self, arguments: &str) -> Value {
        let mark = match self.cli {
            "codex" => format!("CODEX_THREAD_ID={}", self.session),
            "gemini" => "GEMINI_CLI=1".into(),
            _ => "CLAUDECODE=1".into(),
        };
        let script = format!(r#"{mark} sh -c '"$H" {arguments}; true' </dev/null 2>>"$S/log""#);
        serde_json::from_str(&self.run(&script)).unwrap()
    }

    /// What the hook prints for `event`, or null.
    pub fn hook(&mut self, event: &str, mut input: Value) -> Value {
        input["hook_event_name"] = json!(event);
        input["session_id"] = json!(self.session);
        input["cwd"] = json!(self.dir);
        std::fs::write(self.file("event"), input.to_string()).unwrap();
        match self.run(&format!(r#"sh -c '"$H" hook {}; exit' <"$S/event""#, self.cli)) {
            printed if printed.is_empty() => Value::Null,
            printed => serde_json::from_str(&printed).unwrap(),
        }
    }

    /// Runs the hook for `event` until it prints something.
    #[track_caller]
    pub fn notice(&mut self, event: &str) -> Value {
        eventually("a notice", || Some(self.hook(event, json!({}))).filter(|v| !v.is_null()))
    }

    /// The wake-up that has come to Claude Code's inbox socket, if any.
    pub fn woken(&self) -> Option<String> {
        let (stream, _) = self.inbox.accept().ok()?;
        stream.set_nonblocking(false).unwrap();
        let post: Value = serde_json::from_reader(stream).unwrap();
        Some(post["message"]["content"].as_str().unwrap().into())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The text of a tool's result, which must be a success.
    #[track_caller]
    pub fn tool(&mut self, name: &str, arguments: Value) -> String {
        self.begin(name, arguments, json!({}));
        self.result().unwrap()
    }

    /// The JSON lines of a tool's result.
    #[track_caller]
    pub fn rows(&mut self, name: &str, arguments: Value) -> Vec<Value> {
        rows(&self.tool(name, arguments))
    }

    pub fn bodies(&mut self) -> Vec<String> {
        let rows = self.rows("read", json!({}));
        rows.iter().map(|row| row["says"].as_str().unwrap().into()).collect()
    }

    /// Starts a tool call, and returns its id.
    pub fn begin(&mut self, name: &str, arguments: Value, mut meta: Value) -> u64 {
        if self.cli == "codex" {
            meta["sessionId"] = json!(self.session);
        }
        self.send("tools/call", json!({"name": name, "arguments": arguments, "_meta": meta}))
    }

    /// The text of the next result or failure.
    #[track_caller]
    pub fn result(&mut self) -> Result<String, String> {
        let result = self.response();
        let text = result["content"][0]["text"].as_str().unwrap().into();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.response()
    }

    pub fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        let line = format!("{message}\n");
        self.server.as_mut().unwrap().stdin.write_all(line.as_bytes()).unwrap();
    }

    /// Kills the host alone, and waits for the server to exit although its stdin is still open.
    pub fn die(&mut self) {
        self.shell.kill().unwrap();
        let ended = self.server.as_ref().unwrap().stdout.recv_timeout(PATIENCE);
        assert_eq!(ended, Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.calls += 1;
        self.write(json!({"id": self.calls, "method": method, "params": params}));
        self.calls
    }

    #[track_caller]
    fn response(&mut self) -> Value {
        let line =
            self.server.as_ref().unwrap().stdout.recv_timeout(PATIENCE).unwrap_or_else(|e| {
                panic!("{e}: {}", std::fs::read_to_string(self.file("log")).unwrap())
            });
        let mut response: Value = serde_json::from_str(&line).unwrap();
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
        self.server.iter().for_each(|server| while server.stdout.recv_timeout(PATIENCE).is_ok() {});
    }
}

pub fn rows(text: &str) -> Vec<Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// A world with these checkouts.
pub fn world_with(repos: &[&str]) -> World {
    let world = World::new();
    repos.iter().for_each(|repo| world.repo(repo));
    world
}

/// What `who` says of `name`, or null.
pub fn listed(world: &World, name: &str) -> Value {
    let who = world.ok("who");
    who["agents"]
        .as_array()
        .unwrap()
        .iter()
        .find(|a| a["name"] == name)
        .cloned()
        .unwrap_or_default()
}

#[track_caller]
pub fn await_listed(world: &World, name: &str, field: &str, value: impl Into<Value>) {
    let (value, what) = (value.into(), format!("the {field} of {name} changes"));
    eventually(&what, || (listed(world, name)[field] == value).then_some(()));
}

/// Sends mail as a person, and returns its id.
pub fn say(world: &World, to: &str, text: &str) -> String {
    world.pipe(&format!("say --to {to}"), text).success().json()["message_id"]
        .as_str()
        .unwrap()
        .into()
}

pub fn state_of(world: &World, id: &str) -> Value {
    world.ok(&format!("status {id}"))["state"].take()
}

fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    let mut all = BufReader::new(pipe).lines().map_while(Result::ok);
    std::thread::spawn(move || all.try_for_each(|line| sender.send(line)));
    lines
}
