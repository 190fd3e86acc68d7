//! Turns a description into a running command.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::forwarder::{Answer, LISTENERS, Plan};
use super::mounts::Mounts;
use super::toolchains::{self, User};
use super::{Confined, Error, GATEWAY_PORT, Meter, PROXY_PORT, Sandbox, free_port};
use crate::egress::{Door, Egress, Host};
use crate::{Pipe, STDERR_TAIL_BYTES};

impl Sandbox {
    /// Starts a program with its arguments. It is sought on the sandbox's `PATH`.
    pub async fn start(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Confined, Error> {
        let mut args: Vec<_> = command.into_iter().map(|it| it.as_ref().to_owned()).collect();
        let program = if args.is_empty() { Default::default() } else { args.remove(0) };
        let user = User::from_env();
        self.furnish()?;
        let caches = self.lay_caches().await?;
        let mut mounts = Mounts::default();
        if !self.is_bare() {
            mounts = self.mounts(&user, &program, &caches)?;
        }
        let (mut bound, proxy_port) = self.bind_outside()?;
        let (listen, doors): (_, Vec<_>) = self.doors_inside()?.into_iter().unzip();
        let env = self.environment(&user, proxy_port);
        let plan = Plan { program, args, env, stdin: self.stdin.clone(), listen };

        let (child, mut control) = self.spawn(&user, mounts)?;
        match greet(&mut control, &plan).await.map_err(crate::Error::Io)? {
            Answer::Started(listeners) => bound.extend(listeners.into_iter().zip(doors)),
            Answer::Failed(reason) => {
                let (program, cause) =
                    (plan.program.display().to_string(), io::Error::other(reason));
                return Err(crate::Error::Start { program, cause }.into());
            }
            Answer::Nothing => {
                let said = child.wait_with_output().await.map_err(crate::Error::Io)?.stderr;
                return Err(Error::refused(String::from_utf8_lossy(&said).trim()));
            }
        }
        let meter = Meter::of(&child);
        let _egress =
            Egress::new(self.rules.clone(), self.on_refusal.clone(), meter.traffic.clone());
        for (listener, door) in bound {
            _egress.serve(listener, door).map_err(crate::Error::Io)?;
        }
        Ok(Confined { child, control, meter, limits: self.limits, _egress })
    }

    /// Starts a shell command.
    pub async fn shell(&self, script: &str) -> Result<Confined, Error> {
        self.start(["/bin/sh", "-c", script]).await
    }

    /// Runs a program that has to succeed, and returns its standard output.
    pub async fn run(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Vec<u8>, Error> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let keep = |pipe, bytes: &[u8]| match pipe {
            Pipe::Stdout => stdout.extend_from_slice(bytes),
            Pipe::Stderr => {
                stderr.extend_from_slice(bytes);
                stderr.drain(..stderr.len().saturating_sub(STDERR_TAIL_BYTES));
            }
        };
        let status = self.start(command).await?.finish(std::future::pending(), keep).await?;
        if !status.success() {
            let stderr = String::from_utf8_lossy(&stderr).trim().to_owned();
            return Err(crate::Error::Failed { status, stderr }.into());
        }
        Ok(stdout)
    }

    fn spawn(&self, user: &User, mounts: Mounts) -> Result<(Child, UnixStream), Error> {
        let mut command = Command::new(&self.program);
        if !self.is_bare() {
            let bwrap =
                toolchains::find(user, "bwrap".as_ref()).ok_or_else(Error::not_installed)?;
            command = Command::new(bwrap);
            command.args(ISOLATION).args(mounts.arguments());
            command.arg("--chdir").arg(&self.work).arg("--").arg(&self.program);
        }
        // A bare forwarder has to live to kill the rest, which it does when its socket ends.
        command.arg("forwarder").kill_on_drop(!self.is_bare()).process_group(0);
        command.env_clear().current_dir(&self.work).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.as_std().get_program().display().to_string();
        let started = StdUnixStream::pair().and_then(|(ours, theirs)| {
            ours.set_nonblocking(true)?;
            Ok((command.stdin(OwnedFd::from(theirs)).spawn()?, UnixStream::from_std(ours)?))
        });
        Ok(started.map_err(|cause| crate::Error::Start { program, cause })?)
    }

    /// The listeners of a command that shares this machine's network, and the proxy's port.
    fn bind_outside(&self) -> Result<(Vec<(TcpListener, Door)>, u16), Error> {
        if !self.is_bare() {
            return Ok((Vec::new(), PROXY_PORT));
        }
        let (proxy, port) = free_port()?;
        let mut bound = vec![(proxy, Door::Proxy)];
        if let Some((gateway, Some(listener))) = &self.gateway {
            let listener = listener.try_clone().map_err(crate::Error::Io)?;
            bound.push((listener, Door::Gateway(gateway.clone())));
        }
        Ok((bound, port))
    }

    /// Programs go around the proxy for loopback, so each allowed port there appears inside too.
    fn doors_inside(&self) -> Result<BTreeMap<SocketAddr, Door>, Error> {
        let mut doors = BTreeMap::new();
        if self.is_bare() {
            return Ok(doors);
        }
        let local = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        for target in self.rules.on_loopback().filter(|it| it.port >= FIRST_UNPRIVILEGED_PORT) {
            let address = match target.host {
                Host::Address(address) if address.is_ipv4() => (address, target.port).into(),
                _ => local(target.port),
            };
            doors.insert(address, Door::Port(target));
        }
        doors.insert(local(PROXY_PORT), Door::Proxy);
        if let Some((gateway, _)) = &self.gateway {
            doors.insert(local(GATEWAY_PORT), Door::Gateway(gateway.clone()));
        }
        if doors.len() > LISTENERS {
            let most = LISTENERS - 2;
            return Err(Error::Setting(format!("allow at most {most} ports of this machine")));
        }
        Ok(doors)
    }
}

async fn greet(control: &mut UnixStream, plan: &Plan) -> io::Result<Answer> {
    let mut line = serde_json::to_vec(plan)?;
    line.push(b'\n');
    let exchange = async {
        control.write_all(&line).await?;
        control.async_io(Interest::READABLE, || Answer::receive(&*control)).await
    };
    match tokio::time::timeout(START, exchange).await? {
        Err(error) if GONE.contains(&error.kind()) => Ok(Answer::Nothing),
        answer => answer,
    }
}

const GONE: [io::ErrorKind; 2] = [io::ErrorKind::BrokenPipe, io::ErrorKind::ConnectionReset];

/// `--unshare-all` alone goes on without a user namespace if it cannot have one.
const ISOLATION: [&str; 9] = [
    "--unshare-all",
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
    "--as-pid-1",
    "--hostname",
    "sandbox",
];

/// Nothing in the sandbox may bind a lower one.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// A start takes milliseconds, unless a mount of a network folder hangs.
const START: Duration = Duration::from_secs(60);
