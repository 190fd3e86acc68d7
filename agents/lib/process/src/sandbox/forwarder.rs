//! The first process in a sandbox. It holds no secret and no privilege that the command lacks.
//!
//! Its standard input is a Unix socket to whoever started it:
//!
//! 1. It reads a [`Plan`], as one line of JSON.
//! 2. It binds the plan's ports, starts the command, and answers with the listeners or a reason.
//! 3. Each byte that it reads is a signal for the command.
//! 4. When the command exits, or the socket ends, it kills whatever is left.

use std::ffi::OsString;
use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};
use serde::{Deserialize, Serialize};

use super::tree;

/// What to run.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) stdin: Option<Vec<u8>>,
    pub(super) listen: Vec<SocketAddr>,
}

/// The forwarder's one message.
pub(super) enum Answer {
    /// The command runs. There is a listener for each address of the plan.
    Started(Vec<TcpListener>),
    Failed(String),
    /// The forwarder never ran.
    Nothing,
}

/// Runs `hivebus forwarder`. Returns the command's exit status, or 128 and the signal that killed it.
pub fn forwarder() -> io::Result<u8> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{self, DumpableBehavior};
        // Orphans stay within reach, and the command cannot look into this process.
        process::set_child_subreaper(Some(process::getpid()))?;
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    }
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let (command, listeners) = match start(serde_json::from_str(&line)?) {
        Ok(started) => started,
        Err(error) => return send(&error.to_string(), &[]).map(|()| 127),
    };
    let command = Pid::from_child(&command);
    // If nobody is there to tell, the end of the socket is next.
    _ = send(STARTED, &listeners);
    drop(listeners);
    thread::spawn(move || obey(command));
    let status = reap_until(command);
    _ = kill_process_group(command, Signal::KILL);
    kill_the_rest();
    status
}

fn start(plan: Plan) -> io::Result<(Child, Vec<TcpListener>)> {
    let listeners = plan.listen.iter().map(TcpListener::bind).collect::<io::Result<_>>()?;
    let mut command = Command::new(plan.program);
    command.args(plan.args).env_clear().envs(plan.env).process_group(0);
    command.stdin(if plan.stdin.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child = command.spawn()?;
    if let Some((mut pipe, bytes)) = child.stdin.take().zip(plan.stdin) {
        // A command is free to leave its input unread.
        thread::spawn(move || pipe.write_all(&bytes));
    }
    Ok((child, listeners))
}

fn obey(command: Pid) {
    let signals = io::stdin().lock().bytes().map_while(Result::ok);
    for signal in signals.filter_map(|number| Signal::from_named_raw(number.into())) {
        _ = kill_process_group(command, signal);
    }
    _ = kill_process_group(command, Signal::KILL);
    // It may have moved to another group.
    _ = rustix::process::kill_process(command, Signal::KILL);
}

/// Reaping orphans too adds their processor time to this process's, where a meter finds it.
fn reap_until(command: Pid) -> io::Result<u8> {
    loop {
        if let Some((pid, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?
            && pid == command
        {
            let signalled = status.terminating_signal().map(|signal| 128 + signal);
            return Ok(status.exit_status().or(signalled).unwrap_or(1) as u8);
        }
    }
}

/// In a sandbox, the system does this when the first process exits.
fn kill_the_rest() {
    let this = std::process::id();
    while this != 1 && wait(WaitOptions::NOHANG).is_ok() && tree::kill_below(this) {
        if let Err(Errno::CHILD) = wait(WaitOptions::empty()) {
            break;
        }
    }
}

fn send(text: &str, listeners: &[TcpListener]) -> io::Result<()> {
    let files: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(LISTENERS))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        rights.push(SendAncillaryMessage::ScmRights(&files));
    }
    sendmsg(io::stdin(), &[IoSlice::new(text.as_bytes())], &mut rights, SendFlags::empty())?;
    Ok(())
}

impl Answer {
    pub(super) fn receive(socket: impl AsFd) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(LISTENERS))];
        let (mut rights, mut text) = (RecvAncillaryBuffer::new(&mut space), [0; REASON_BYTES]);
        let read = recvmsg(socket, &mut [IoSliceMut::new(&mut text)], &mut rights, flags)?.bytes;
        let mut listeners = Vec::new();
        for message in rights.drain() {
            let RecvAncillaryMessage::ScmRights(files) = message else { continue };
            for file in files {
                fcntl_setfd(&file, FdFlags::CLOEXEC)?;
                listeners.push(file.into());
            }
        }
        Ok(match &*String::from_utf8_lossy(&text[..read]) {
            "" => Self::Nothing,
            STARTED => Self::Started(listeners),
            reason => Self::Failed(reason.into()),
        })
    }
}

const STARTED: &str = "started";

/// Far more local servers than a build needs, and within what one message can carry.
pub(super) const LISTENERS: usize = 64;

/// Enough for the system's description of an error.
const REASON_BYTES: usize = 256;
