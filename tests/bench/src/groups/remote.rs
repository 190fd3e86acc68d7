//! Asking and dispatching across SSH, beside `ssh` itself, against OpenSSH's server on loopback.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::quic::Link;
use crate::Bench;
use crate::bus::Bus;
use crate::process::{self, Process, find};
use crate::repo::Repo;
use crate::table::{Goal, Row};
use crate::timing::alternate;

/// sshd cannot drop the privileges of a namespace's root, so it runs as a user of its own.
const AS_USER: &str =
    r#"mount --bind passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@""#;

/// A running sshd, which its SSH configuration calls `far`.
pub(super) struct Host {
    pub(super) config: PathBuf,
    _sshd: Process,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (repo, bus) = (Repo::create(bench, bench.size(1000, 300))?, Bus::new(bench, "bus")?);
    repo.settle()?;
    let (host, _bus) = (Host::start(bench)?, bus.serve()?);
    let count = bench.size(40, 3);

    // This also copies the binary over.
    let mut answerer = Process::start(host.dispatch(&bus).arg("--repo").arg(&repo.dir))?;
    let ready: serde_json::Value = answerer.line_with("answering")?.parse()?;
    let agent = ready["agent"].as_str().unwrap_or_default();
    bench.flush()?;

    let status = format!("git -C {} status --porcelain", repo.dir.display());
    let ask_row = |door: &str, ask: &dyn Fn() -> Result<Duration>| -> Result<Row> {
        let pair = alternate(count, |_| ask(), |_| host.ssh(bench, &status))?;
        let work = format!("`ask` of a remote agent over {door}");
        Ok(Row::times(work, "`ssh host git status`", &pair, Goal::Speed(30.0)))
    };
    let link = Link::new(bench, &repo.dir)?;
    let mut rows = vec![
        ask_row("SSH", &|| ask(&bus, agent, &repo.dir))?,
        ask_row("QUIC", &|| link.ask_machine())?,
    ];

    let dispatch = |_| {
        let ran = process::run(host.dispatch(&bus).args(["--", "true"]))?;
        ran.time_if(ran.text.contains(r#""ending":"finished","exit_status":0"#))
    };
    let pair = alternate(count, dispatch, |_| host.ssh(bench, "true"))?;
    rows.push(Row::times("`dispatch host -- true`", "`ssh host true`", &pair, Goal::Speed(1.0)));
    process::run(&mut bus.command(&format!("dispatch cancel {agent}")))?;
    Ok(rows)
}

/// Times a question whose answer must come from another machine, about a clean `repo`.
fn ask(bus: &Bus, agent: &str, repo: &Path) -> Result<Duration> {
    let ran = process::run(
        bus.command(&format!("ask --to {agent} --type repo_status --repo")).arg(repo),
    )?;
    let report = ran.json()?;
    ran.time_if(
        report["binding_level"] == "repo_id_only" && report["answer"]["payload"]["dirty"] == false,
    )
}

impl Host {
    /// Both ends keep OpenSSH's default algorithms. The user has bash, and no start-up files.
    pub(super) fn start(bench: &Bench) -> Result<Self> {
        let dir = bench.dir("far")?;
        for key in ["host", "id"] {
            process::run(
                bench
                    .tool("ssh-keygen")?
                    .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                    .arg(dir.join(key)),
            )?;
        }
        let (at, port) = (dir.display(), TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/id.pub\n\
             StrictModes no\nUsePAM no\nPidFile none\n"
        );
        let client = format!(
            "Host far\nHostName 127.0.0.1\nPort {port}\nUser far\nIdentityFile {at}/id\n\
             UserKnownHostsFile {at}/known\nBatchMode yes\n"
        );
        let known = format!("[127.0.0.1]:{port} {}", fs::read_to_string(dir.join("host.pub"))?);
        let users = format!("far:*:1000:1000::{at}:/bin/bash\n");
        for (file, text) in
            [("sshd_config", server), ("config", client), ("known", known), ("passwd", users)]
        {
            fs::write(dir.join(file), text)?;
        }
        let mut sshd = bench.tool("unshare")?;
        sshd.current_dir(&dir).args(["--map-root-user", "--mount", "sh", "-c", AS_USER, "sh"]);
        let mut sshd = Process::start(
            sshd.arg(find("sshd")?).args(["-D", "-e", "-f"]).arg(dir.join("sshd_config")),
        )?;
        sshd.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        Ok(Self { config: dir.join("config"), _sshd: sshd })
    }

    fn dispatch(&self, bus: &Bus) -> Command {
        let mut dispatch = bus.command("dispatch far -F");
        dispatch.arg(&self.config);
        dispatch
    }

    /// Times a command that must print nothing.
    fn ssh(&self, bench: &Bench, command: &str) -> Result<Duration> {
        let ran =
            process::run(bench.tool("ssh")?.arg("-F").arg(&self.config).args(["far", command]))?;
        ran.time_if(ran.text.is_empty())
    }
}
