//! A home, its checkout and its processes, in which steps are taken.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hivebus_client::now;
use serde_json::{Value, json};

use super::history;
use super::script::{self, Step};
use crate::Bench;
use crate::bus::{Bus, REST};
use crate::groups::live::Server;
use crate::process::{self, Process, run, settle};
use crate::repo::{COMMITS, Repo};
use crate::timing::{PATIENCE, runtime};

/// The pause between two tries of an `until`.
const RETRY: Duration = Duration::from_millis(50);

pub(super) struct World {
    pub(super) bus: Bus,
    pub(super) checkout: PathBuf,
    variables: BTreeMap<String, String>,
    mcp: Option<Server>,
    /// By command, in the order in which they were started.
    running: Vec<(String, Process)>,
    http: ureq::Agent,
}

impl World {
    pub(super) fn new(
        bench: &Bench,
        name: &str,
        sizes: &[(&str, usize)],
        ssh: &Path,
    ) -> Result<Self> {
        let bus = Bus::new(bench, name)?;
        let http = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        let mut world = Self {
            checkout: bus.home.path().join("big"),
            variables: sizes.iter().map(|(what, n)| ((*what).into(), n.to_string())).collect(),
            http: http.proxy(None).timeout_global(Some(PATIENCE)).build().into(),
            mcp: None,
            running: Vec::new(),
            bus,
        };
        fs::rename(Repo::create(bench, COMMITS + world.number("$files")?)?.dir, &world.checkout)?;
        let home = world.bus.home.path().to_owned();
        let evidence = history::prose(0, world.number("$evidence_bytes")?);
        fs::write(home.join("evidence.log"), evidence.replace("lock ", "lock\n"))?;
        world.set("text", &history::prose(1, world.number("$message_bytes")?));
        world.set("home", &home.to_string_lossy());
        world.set("ssh", &ssh.to_string_lossy());
        Ok(world)
    }

    pub(super) fn number(&self, text: &str) -> Result<usize> {
        self.fill_in(text).parse().with_context(|| format!("{text} is no number"))
    }

    /// Takes a step, checks what came of it, and returns how long it took.
    pub(super) fn take(&mut self, step: &Step, round: usize) -> Result<Duration> {
        self.set("n", &round.to_string());
        self.set("now", &now().to_string());
        self.set("later", &(now() + 30 * PATIENCE).to_string());
        let (rest, expected) = (self.fill_in(step.rest), self.fill_in(step.expected));
        let failed = || format!("{} {}, round {round}", step.verb, step.rest);
        if step.verb == "hook" {
            self.write_event(&rest)?;
        }
        let start = Instant::now();
        let output = self.perform(step.verb, &rest, &expected).with_context(failed)?;
        let time = start.elapsed();
        if let Some((name, value)) =
            script::find(&expected, &compact(&output)).with_context(failed)?
        {
            self.set(name, value);
        }
        self.set("output", &output);
        Ok(time)
    }

    fn perform(&mut self, verb: &str, rest: &str, expected: &str) -> Result<String> {
        let (first, more) = rest.split_once(' ').unwrap_or((rest, ""));
        let home = self.bus.home.path();
        match verb {
            "hivebus" => return Ok(run(&mut self.command(rest)?)?.text),
            "guest" => {
                return Ok(run(self.command(rest)?.env("HIVEBUS_HOME", home.join("guest")))?.text);
            }
            "until" => return self.until(rest, expected),
            "start" => {
                let mut process = Process::start(&mut self.command(rest)?)?;
                let line = process.line_with(expected.split('<').next().unwrap_or_default())?;
                self.running.push((first.into(), process));
                return Ok(line);
            }
            "end" => {
                let place = self.running.iter().rposition(|(command, _)| command == first);
                self.running.remove(place.context("it does not run")?).1.stop()?;
            }
            "mcp" => self.mcp = Some(Server::start(&self.bus, first, "live", &self.checkout)?),
            "tool" => return self.mcp.as_mut().context("no server")?.tool(first, more.parse()?),
            "hook" => {
                let mut hook = self.command(&format!("hook {first}"))?;
                return Ok(run(hook.stdin(File::open(home.join("event"))?))?.text);
            }
            "door" | "page" => return self.call(verb, rest),
            "sh" => {
                let mut shell = process::command("/bin/sh".as_ref(), home);
                return Ok(run(shell.current_dir(&self.checkout).args(["-ec", rest]))?.text);
            }
            "rest" => settle(self.running.iter().map(|(_, process)| process), REST)?,
            "history" if rest == "mail" => runtime()?.block_on(history::mail(self))?,
            "history" => runtime()?.block_on(history::attempts(self))?,
            "skip" => {}
            _ => bail!("there is no such step"),
        }
        Ok(String::new())
    }

    /// Makes the request `METHOD PATH [BODY]` of the door or the dashboard. Its headers come first.
    pub(super) fn call(&self, server: &str, request: &str) -> Result<String> {
        let mut parts = request.splitn(3, ' ');
        let [method, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let origin = self.fill_in(&format!("http://${server}"));
        let request = ureq::http::Request::builder().method(method).uri(format!("{origin}{path}"));
        let request = match server {
            "door" => request.header("authorization", self.fill_in("Bearer $token")),
            _ => request.header("cookie", self.fill_in("$cookie")).header("origin", origin),
        };
        let request = request.header("sec-fetch-mode", "navigate");
        let (head, mut body) = self.http.run(request.body(body)?)?.into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string()?;
        ensure!(head.status.as_u16() < 400, "{}: {text}", head.status);
        let cookie = head.headers.get("set-cookie").map(|it| it.to_str()).transpose()?;
        Ok(cookie.map_or(text, |cookie| format!("cookie {cookie}")))
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        let (first, more) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let mut command = self.bus.command(first);
        command.args(shlex::split(more).context("a quote is not closed")?);
        command.current_dir(&self.checkout);
        Ok(command)
    }

    fn until(&self, arguments: &str, expected: &str) -> Result<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let output = run(&mut self.command(arguments)?)?.text;
            if script::find(expected, &compact(&output)).is_ok() || deadline < Instant::now() {
                return Ok(output);
            }
            std::thread::sleep(RETRY);
        }
    }

    /// Writes the input of the hook `CLI EVENT`.
    fn write_event(&self, hook: &str) -> Result<()> {
        let ((cli, event), text) =
            (hook.split_once(' ').context("no event")?, self.fill_in("$text"));
        let input = json!({
            "hook_event_name": event, "session_id": cli, "cwd": self.checkout, "prompt": text,
            "notification_type": "permission_prompt", "tool_name": "Bash",
            "tool_input": {"command": text}, "tool_response": {"stdout": text.repeat(10)},
        });
        Ok(fs::write(self.bus.home.path().join("event"), input.to_string())?)
    }

    fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    /// Replaces each `$name` that is set. Any other is a shell's.
    fn fill_in(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_');
            match self.variables.get(&piece[..piece.len() - rest.len()]) {
                Some(value) => filled.extend([value, rest]),
                None => filled.extend(["$", piece]),
            }
        }
        filled
    }
}

impl Drop for World {
    /// The bus goes last, or the others would start it again.
    fn drop(&mut self) {
        self.mcp = None;
        while self.running.pop().is_some() {}
    }
}

fn compact(output: &str) -> String {
    output.parse::<Value>().map_or_else(|_| output.into(), |json| json.to_string())
}
