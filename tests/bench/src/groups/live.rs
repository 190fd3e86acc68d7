//! What a coding agent pays: a hook on every tool call, and a message between two MCP servers.

use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process, run as run_to_end};
use crate::repo::Repo;
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{Samples, alternate};

/// The size of a message, and of the tool output in a hook's input.
const TEXT_BYTES: usize = 700;

/// Agents speak with pauses, so each message finds the three processes asleep.
const PAUSE: Duration = Duration::from_millis(5);

/// A `hivebus mcp` whose client is this process.
pub(super) struct Server {
    process: Process,
    stdin: PipeWriter,
    calls: u64,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let bus = Bus::new(bench, "bus")?;
    let _bus = bus.serve()?;
    let repo = Repo::create(bench, 1000)?;
    let mut bob = Server::start(&bus, "claude", "bob", &repo.dir)?;
    let hook = hook(bench, &bus, &mut bob)?;

    let mut alice = Server::start(&bus, "claude", "alice", &repo.dir)?;
    let mut samples = Samples::default();
    for sample in 0..bench.size(300, 5) {
        let text = format!("{sample:x>TEXT_BYTES$}");
        std::thread::sleep(PAUSE);
        let start = Instant::now();
        alice.tool("say", json!({"to": "bob", "text": text}))?;
        let read = bob.tool("read", json!({}))?;
        samples.push(start.elapsed());
        ensure!(read.contains(&text) && !read.contains("NOT VERIFIED"), "bob read {read}");
    }
    let work = "`say` until `read` returns the body, between two MCP servers";
    Ok(vec![hook, Row::alone(work, Figure(samples.median(), Unit::Seconds), Goal::AtMost(1.5e-3))])
}

/// This process is the parent of both, so the hook finds `server` as it would under a CLI.
fn hook(bench: &Bench, bus: &Bus, server: &mut Server) -> Result<Row> {
    let event = bench.dir("hook")?.join("event");
    let input = json!({
        "hook_event_name": "PostToolUse",
        "session_id": "bench",
        "tool_name": "Bash",
        "tool_input": {"command": "cargo test"},
        "tool_response": {"stdout": "x".repeat(TEXT_BYTES)},
    });
    fs::write(&event, input.to_string())?;
    let fed = |mut command: Command| run_to_end(command.stdin(File::open(&event)?));
    let hook = || fed(bus.command("hook claude"));
    let [ours, bare] = alternate(
        bench.size(300, 5),
        |_| hook().and_then(|ran| ran.time_if(ran.text.is_empty())),
        |_| Ok(fed(process::command("/bin/true".as_ref(), bus.home.path()))?.time),
    )?;
    // A hook that reached no server would be quicker, and just as silent.
    run_to_end(&mut bus.command("say --agent alice --to bob hello"))?;
    std::thread::sleep(PAUSE * 20);
    ensure!(hook()?.text.contains("1 unread"), "the hook does not reach the MCP server");
    server.tool("read", json!({}))?;
    let extra = Figure(ours.median() - bare.median(), Unit::Seconds);
    Ok(Row::alone("A hook with no mail, over starting `/bin/true`", extra, Goal::AtMost(2e-3)))
}

impl Server {
    pub(super) fn start(bus: &Bus, cli: &str, name: &str, repo: &Path) -> Result<Self> {
        let (input, stdin) = std::io::pipe()?;
        let mut mcp = bus.command(&format!("mcp --cli {cli} --agent {name}"));
        let process = Process::start(mcp.current_dir(repo).stdin(input))?;
        let mut server = Self { process, stdin, calls: 0 };
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        server.call("initialize", hello)?;
        server.tool("who", json!({}))?;
        Ok(server)
    }

    pub(super) fn tool(&mut self, name: &str, arguments: Value) -> Result<String> {
        let response = self.call("tools/call", json!({"name": name, "arguments": arguments}))?;
        ensure!(response.contains(r#""isError":false"#), "{name} failed: {response}");
        Ok(response)
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Result<String> {
        self.calls += 1;
        let call = json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params});
        self.stdin.write_all(format!("{call}\n").as_bytes())?;
        self.process.line_with("jsonrpc")
    }
}
