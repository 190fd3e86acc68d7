//! Starts the buses, sshd and NATS, and puts a relay in front of every door.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::thread::Scope;

use anyhow::{Context, Result};

use super::{Process, Stage, json_of, output_of, relay};
use crate::door::{Door, ROOM, Site};

/// The network namespace is the run's own, so these are free, and stay so across a restart.
const HTTP: SocketAddr = loopback(7081);
const QUIC: SocketAddr = loopback(4483);
const SSH: SocketAddr = loopback(2222);
const NATS: SocketAddr = loopback(4222);

/// sshd cannot drop the privileges of a namespace's root, so it runs as a user of its own.
const SSHD: &str = r#"mount --bind passwd /etc/passwd &&
    exec unshare --map-user=1000 --map-group=1000 "$(command -v sshd)" -D -e -f "$PWD/sshd_config""#;

/// How clients reach the hub through the relays.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) token: String,
    pub(crate) http: SocketAddr,
    pub(crate) v0: SocketAddr,
}

impl Stage {
    /// A command that goes through `door`, acting as `name`.
    pub(crate) fn through(&self, setting: &Setting, door: Door, name: &str, line: &str) -> Command {
        let mut command = match door {
            Door::Unix | Door::Http | Door::V0 | Door::Mcp => self.at(Site::Hub, line),
            Door::Quic | Door::Ssh => self.hivebus(door.prefix(), line),
            Door::Far => self.at(Site::Far, line),
        };
        command.env("HIVEBUS_AGENT", name);
        match door {
            Door::Unix | Door::Mcp => command.env("HIVEBUS_SERVER", self.relay_socket(door)),
            Door::Http | Door::V0 => command
                .env("HIVEBUS_SERVER", format!("http://{}", setting.http))
                .env("HIVEBUS_OPERATOR_TOKEN", &setting.token),
            Door::Ssh => command
                .env("HIVEBUS_SERVER", format!("ssh://hub{}", self.socket(Site::Hub).display()))
                .env("HIVEBUS_SSH_CONFIG", self.scratch.join("sshd/config")),
            Door::Quic | Door::Far => &mut command,
        };
        command
    }

    pub(crate) fn relay_socket(&self, door: Door) -> PathBuf {
        self.scratch.join(door.prefix()).with_extension("sock")
    }

    /// Keeps a process running whose output is of no interest.
    pub(crate) fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>, label: String, command: Command) {
        scope.spawn(move || self.keep(&label, command, |process: Process| process.run_out()));
    }
}

pub(crate) fn set_up<'s>(stage: &'s Stage, scope: &'s Scope<'s, '_>) -> Result<Setting> {
    let cuts = |door| stage.cuts[&door].clone();
    for (site, doors) in
        [(Site::Hub, format!("--listen {HTTP} --quic {QUIC}")), (Site::Far, String::new())]
    {
        let label = format!("{}/bus", site.name());
        stage.serve(scope, label.clone(), stage.hivebus(site.name(), &format!("serve {doors}")));
        stage.wait_for(|| UnixStream::connect(stage.socket(site)).err().map(|_| label.clone()))?;
    }
    for door in [Door::Unix, Door::Mcp] {
        relay::unix(&stage.relay_socket(door), stage.socket(Site::Hub), cuts(door))?;
    }
    wait_for_port(stage, HTTP)?;

    let quic = relay::udp(QUIC, cuts(Door::Quic))?;
    let invited = json_of(&mut stage.at(Site::Hub, &format!("invite quic --address {quic}")))?;
    let invitation = invited["invitation"].as_str().context("no invitation")?;
    output_of(stage.hivebus(Door::Quic.prefix(), "join").arg(invitation))?;

    start_sshd(stage, scope, relay::tcp(SSH, cuts(Door::Ssh))?)?;
    link(stage, scope, relay::tcp(NATS, cuts(Door::Far))?)?;
    Ok(Setting {
        token: output_of(&mut stage.hivebus(Site::Hub.name(), "token create v0"))?.trim().into(),
        http: relay::tcp(HTTP, cuts(Door::Http))?,
        v0: relay::tcp(HTTP, cuts(Door::V0))?,
    })
}

fn start_sshd<'s>(stage: &'s Stage, scope: &'s Scope<'s, '_>, front: SocketAddr) -> Result<()> {
    let folder = stage.scratch.join("sshd");
    fs::create_dir(&folder)?;
    for key in ["host", "id"] {
        let words = ["-q", "-t", "ed25519", "-N", "", "-f"];
        output_of(stage.tool("ssh-keygen").args(words).arg(folder.join(key)))?;
    }
    let (at, port) = (folder.display(), front.port());
    let programs = stage.binary.parent().context("the binary has no folder")?.display();
    // Killed clients look like an attack, for which a newer sshd would shut loopback out.
    let lenient = match stage.tool("sshd").args(["-G", "-f", "/dev/null"]).output()?.stdout {
        settings if String::from_utf8_lossy(&settings).contains("persourcepenalties") => {
            "PerSourcePenalties no"
        }
        _ => "",
    };
    let server = format!(
        "ListenAddress {SSH}\nHostKey {at}/host\nAuthorizedKeysFile {at}/id.pub\nStrictModes no\n\
         UsePAM no\nPidFile none\nSetEnv PATH={programs}:/usr/bin:/bin\n{lenient}\n"
    );
    let client = format!(
        "Host hub\nHostName 127.0.0.1\nPort {port}\nUser guest\nIdentityFile {at}/id\n\
         UserKnownHostsFile {at}/known\nBatchMode yes\n"
    );
    let known = format!("[127.0.0.1]:{port} {}", fs::read_to_string(folder.join("host.pub"))?);
    let users = format!("guest:*:1000:1000::{at}:/bin/sh\n");
    for (file, text) in
        [("sshd_config", server), ("config", client), ("known", known), ("passwd", users)]
    {
        fs::write(folder.join(file), text)?;
    }
    let mut sshd = stage.tool("unshare");
    sshd.current_dir(&folder).args(["--map-root-user", "--mount", "sh", "-c", SSHD]);
    stage.serve(scope, "sshd".into(), sshd);
    wait_for_port(stage, SSH)
}

fn link<'s>(stage: &'s Stage, scope: &'s Scope<'s, '_>, front: SocketAddr) -> Result<()> {
    let mut nats = stage.tool("nats-server");
    nats.args(["-js", "-sd", "nats", "-a", "127.0.0.1", "-p", &NATS.port().to_string()]);
    stage.serve(scope, "nats".into(), nats);
    wait_for_port(stage, NATS)?;
    for (own, other) in [(Site::Hub, Site::Far), (Site::Far, Site::Hub)] {
        let theirs = json_of(&mut stage.at(other, "link key"))?;
        let key = theirs["key"].as_str().context("no site key")?;
        output_of(&mut stage.at(own, &format!("link add {} {key}", other.name())))?;
        let doors = Door::ALL.into_iter().filter(|door| *door != Door::V0);
        let names = doors.map(|door| door.name("*")).filter(|names| Site::of(names) == own);
        output_of(stage.at(own, "link export").arg(ROOM).args(names))?;
    }
    for site in Site::BOTH {
        let link = stage.at(site, &format!("link nats://{front}"));
        stage.serve(scope, format!("{}/link", site.name()), link);
    }
    Ok(())
}

fn wait_for_port(stage: &Stage, address: SocketAddr) -> Result<()> {
    stage.wait_for(|| TcpStream::connect(address).err().map(|_| format!("a server on {address}")))
}

const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}
