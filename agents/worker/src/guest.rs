//! The agent's own way onto the bus: a key for this attempt, and a socket that admits no other name.

use std::convert::Infallible;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hivebus_client::participant::View;
use hivebus_client::{Home, Identity, wire};
use hivebus_contracts::request::{AGENT_READS, open_to};
use hivebus_process::sandbox::{Sandbox, put};
use hivebus_protocol::frame::{Hello, Relay};
use hivebus_protocol::limits;
use hivebus_protocol::work::Lent;
use hivebus_rules::merge::{self, Changes};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::Error;
use crate::attempt::Attempt;
use crate::retry::{PAUSE, persist};

/// Far more than an agent's commands need, and a small share of what the bus admits.
const CONNECTIONS: usize = 32;

const SOCKET: &str = "bus.sock";

pub(crate) struct Guest<'a> {
    attempt: &'a Attempt<'a>,
    identity: Identity,
    /// The folder of its sockets, which goes with the attempt.
    pub(crate) door: PathBuf,
    listener: UnixListener,
    /// Its home is new, so without this its first `pr` command would read every change ever made.
    changes: Option<Vec<u8>>,
}

impl<'a> Guest<'a> {
    /// Opens the attempt's thread, and lends its guest what the mode allows.
    pub(crate) async fn admit(attempt: &'a Attempt<'a>) -> Result<Self, Error> {
        let (client, plan) = (attempt.worker.client, &attempt.folder.plan);
        let name = format!("{}/{}.{}", client.name(), plan.label(), plan.assign.attempt);
        let identity = Identity::generate(name);
        attempt.leaks.borrow_mut().learn([identity.key().reveal()]);
        // A socket's path has to be short, which the attempt's folder need not be.
        let key = identity.key().public();
        let door = std::env::temp_dir().join(format!("hivebus-{:.16}", key.fingerprint()));
        attempt.folder.note(|notes| notes.door = Some(door.clone()))?;
        let listener = DirBuilder::new()
            .mode(0o700)
            .create(&door)
            .and_then(|()| UnixListener::bind(door.join(SOCKET)))
            .map_err(Error::at(&door))?;
        let lent = Lent {
            send: open_to(attempt.mode(), plan.is_review()),
            read: AGENT_READS.iter().map(ToString::to_string).collect(),
        };
        let (thread, guest) = (plan.thread(), identity.name());
        persist(async || client.open_task_lending(&thread, guest, key, lent.clone()).await).await?;
        let changes = Changes::participant().view(client, merge::VIEW).await;
        let changes = changes.ok().and_then(View::into_snapshot);
        Ok(Self { attempt, identity, door, listener, changes })
    }

    /// Gives a sandbox the key, the snapshot and the socket. No command may be running in it.
    pub(crate) fn furnish(&self, sandbox: &mut Sandbox) -> Result<(), Error> {
        let (name, key) = (self.identity.name(), self.identity.key().reveal());
        let (home, own) = (sandbox.home(), Home::at(".hivebus"));
        put(&home, own.key_file(name), format!("{name} {key}\n").as_bytes())?;
        if let Some(changes) = &self.changes {
            put(&home, own.view_file(name, merge::VIEW), changes)?;
        }
        sandbox.read(&self.door).env("HIVEBUS_SERVER", self.door.join(SOCKET));
        sandbox.env("HIVEBUS_AGENT", name).env("HIVEBUS_HOME", home.join(".hivebus"));
        Ok(())
    }

    pub(crate) async fn serve(&self) -> Infallible {
        let mut carried = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if carried.len() < CONNECTIONS => match accepted {
                    Ok((agent, _)) => carried.push(self.carry(agent)),
                    Err(_) => tokio::time::sleep(PAUSE).await,
                },
                Some(_) = carried.next() => {}
            }
        }
    }

    /// Each frame is searched whole before the bus gets any of it.
    async fn carry(&self, mut agent: UnixStream) -> io::Result<()> {
        let mut bus = self.attempt.worker.bus.connect(hivebus_client::Attempt::Again).await?;
        let relay = Relay { machine: "sandbox".into(), only: Some(self.identity.name().into()) };
        wire::send(&mut bus, &Hello::Relay(relay)).await?;
        let ((mut from_bus, mut to_bus), (from_agent, mut to_agent)) =
            (tokio::io::split(bus), agent.split());
        let outward = async {
            let (mut frames, mut frame) = (BufReader::new(from_agent), Vec::new());
            loop {
                frame.clear();
                (&mut frames)
                    .take(limits::REQUEST_BYTES as u64)
                    .read_until(b'\n', &mut frame)
                    .await?;
                let leak = self.attempt.leaks.borrow().find(&frame);
                leak.inspect(|leak| self.attempt.block(leak, "a message"));
                if leak.is_some() || !frame.ends_with(b"\n") {
                    return Ok(());
                }
                wire::write(&mut to_bus, &frame).await?;
            }
        };
        tokio::select! {
            carried = outward => carried,
            carried = tokio::io::copy(&mut from_bus, &mut to_agent) => carried.map(drop),
        }
    }
}
