//! A client of the stream protocol, for what no command does: leases, bursts and not reading.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use serde_json::{Value, json};

use super::{Client, string};
use crate::door::{Door, Site};
use crate::signing::{Signer, for_purpose};
use crate::stage::Stage;

/// The name under which faults use the bus.
pub(crate) const SABOTEUR: &str = "saboteur";

/// After this much silence a connection is given up, so that a hung bus cannot hang the run.
const SILENCE: Duration = Duration::from_secs(30);

pub(crate) struct Stream<'a> {
    stage: &'a Stage,
    signer: Signer,
    address: Address,
    connection: Option<Connection>,
}

enum Address {
    Unix(PathBuf),
    Http { address: SocketAddr, token: String },
}

pub(crate) struct Connection(BufReader<File>);

impl<'a> Stream<'a> {
    pub(crate) fn of_saboteur(stage: &'a Stage) -> Result<Self> {
        Self::direct(stage, SABOTEUR)
    }

    pub(super) fn direct(stage: &'a Stage, name: &str) -> Result<Self> {
        let address = Address::Unix(stage.socket(Site::Hub));
        Ok(Self { stage, signer: Signer::new(name)?, address, connection: None })
    }

    pub(super) fn through(client: &Client<'a>) -> Result<Self> {
        let Client { stage, setting, door, name, .. } = client;
        let address = match door {
            Door::Http => Address::Http { address: setting.http, token: setting.token.clone() },
            _ => Address::Unix(stage.relay_socket(*door)),
        };
        Ok(Self { address, ..Self::direct(stage, name)? })
    }

    /// The request that sends an envelope.
    pub(crate) fn sending(
        &self,
        id: &str,
        to: Option<&str>,
        kind: &str,
        payload: &Value,
        terms: &Value,
    ) -> String {
        let envelope = self.signer.envelope(id, to, kind, payload);
        format!(r#"{{"send":{{"envelope":{envelope},"terms":{terms}}}}}"#)
    }

    pub(crate) fn call(&mut self, request: String) -> Value {
        let mut last = Value::Null;
        self.call_all(&[request], |_, reply| last = reply.clone());
        last
    }

    /// Makes these calls at once, and those without a reply again on each new connection.
    pub(super) fn call_all(&mut self, requests: &[String], mut replied: impl FnMut(usize, &Value)) {
        let mut open: BTreeMap<_, _> = requests.iter().enumerate().collect();
        // A bus that never replies fails the run where the load must catch up.
        let _ = self
            .stage
            .wait_for(|| self.try_calls(&mut open, &mut replied).err().map(|_| "a reply".into()));
    }

    fn try_calls(
        &mut self,
        open: &mut BTreeMap<usize, &String>,
        replied: &mut impl FnMut(usize, &Value),
    ) -> Result<()> {
        let mut connection = self.connection.take().map_or_else(|| self.open(), Ok)?;
        open.iter()
            .try_for_each(|(number, call)| connection.write(&format!("[{number},{call}]")))?;
        while !open.is_empty() {
            let (number, reply): (usize, Value) = serde_json::from_str(&connection.read()?)?;
            open.remove(&number);
            replied(number, &reply);
        }
        self.connection = Some(connection);
        Ok(())
    }

    /// Connects and logs in, claiming the name if it is free.
    pub(crate) fn open(&self) -> Result<Connection> {
        let mut connection = self.address.dial()?;
        let challenge = string(&connection.read()?.parse::<Value>()?["challenge"]);
        let (name, key) = (&self.signer.name, self.signer.key());
        let proof =
            self.signer.sign(&for_purpose("login", &[challenge.as_bytes(), name.as_bytes()]));
        let login = format!(r#""protocol":1,"name":"{name}","key":"{key}","proof":"{proof}""#);
        connection.write(&format!(r#"{{"login":{{{login}}}}}"#))?;
        let mut reply: Value = connection.read()?.parse()?;
        if reply["refused"]["code"] == "unclaimed" {
            let claim = self.signer.envelope("claim", None, "name.claim", &json!({ "key": key }));
            connection.write(&format!(r#"{{"login":{{{login},"claim":{claim}}}}}"#))?;
            reply = connection.read()?.parse()?;
        }
        ensure!(reply == "welcome", "{name} was not let in: {reply}");
        Ok(connection)
    }
}

impl Address {
    fn dial(&self) -> Result<Connection> {
        let (address, token) = match self {
            Self::Unix(path) => return Connection::over(UnixStream::connect(path)?.into()),
            Self::Http { address, token } => (address, token),
        };
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let mut connection = Connection::over(socket.into())?;
        connection.write(&format!(
            "GET /v0/stream HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
             Connection: upgrade\r\nUpgrade: hivebus\r\n\r"
        ))?;
        ensure!(connection.read()?.contains(" 101 "), "the upgrade was refused");
        while connection.read()? != "\r\n" {}
        Ok(connection)
    }
}

impl Connection {
    fn over(socket: OwnedFd) -> Result<Self> {
        set_socket_timeout(&socket, Timeout::Recv, Some(SILENCE))?;
        set_socket_timeout(&socket, Timeout::Send, Some(SILENCE))?;
        Ok(Self(BufReader::new(socket.into())))
    }

    pub(crate) fn write(&mut self, line: &str) -> Result<()> {
        Ok(self.0.get_mut().write_all(format!("{line}\n").as_bytes())?)
    }

    fn read(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        ensure!(line.ends_with('\n'), "the connection ended");
        Ok(line)
    }
}
