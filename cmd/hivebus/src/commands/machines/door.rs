//! The QUIC door of `serve`.
//!
//! Its address is kept beside the database. Machines cannot start a bus that is not theirs, so
//! whichever way it is started next, it has to open the same door again.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use hivebus_client::{Identity, Stream, files};
use hivebus_protocol::PublicKey;
use hivebus_quic::{Door, Host};
use hivebus_server::{Bus, Layout};

/// How long to wait for the port, which a bus that has just stopped holds until its process ends.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct QuicFlags {
    /// Let invited machines in on this UDP address, such as :4483, now and at every later start;
    /// `off` ends that
    #[arg(long, value_name = "ADDR|off", value_parser = choice)]
    quic: Option<Choice>,
}

#[derive(Clone, Copy)]
enum Choice {
    Open(SocketAddr),
    Off,
}

#[derive(Clone)]
struct Machines(Bus);

impl QuicFlags {
    pub(crate) fn is_given(&self) -> bool {
        self.quic.is_some()
    }

    pub(crate) async fn open(&self, bus: &Bus) -> anyhow::Result<Option<Door>> {
        let layout = bus.layout();
        match self.quic {
            Some(Choice::Open(address)) => {
                let door = open(bus, address).await?;
                remember(&layout, door.address()?)?;
                Ok(Some(door))
            }
            Some(Choice::Off) if file(&layout).exists() => {
                std::fs::remove_file(file(&layout))
                    .context("cannot close the QUIC door for good")?;
                Ok(None)
            }
            Some(Choice::Off) => Ok(None),
            None => match remembered(&layout)? {
                Some(address) => open(bus, address).await.map(Some),
                None => Ok(None),
            },
        }
    }
}

impl Host for Machines {
    async fn is_enrolled(&self, key: PublicKey) -> bool {
        self.0.is_machine(key).await
    }

    async fn serve(&self, stream: impl Stream, key: PublicKey) {
        self.0.serve(stream, hivebus_server::Door::Machine(key)).await;
    }
}

/// Where the bus with these files opens its door.
pub(super) fn remembered(layout: &Layout) -> anyhow::Result<Option<SocketAddr>> {
    let path = file(layout);
    let read = || files::read(&path)?.as_deref().map(listen_address).transpose();
    read().with_context(|| path.display().to_string())
}

pub(super) fn remember(layout: &Layout, address: SocketAddr) -> anyhow::Result<()> {
    files::replace(&file(layout), format!("{address}\n").as_bytes())
        .with_context(|| format!("cannot write {}", file(layout).display()))
}

pub(super) fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    UdpSocket::bind(address).map_err(|error| {
        let problem = format!("cannot listen on UDP {address}: {error}; choose another address");
        io::Error::new(error.kind(), problem)
    })
}

/// `HOST:PORT`, or `:PORT` for every IPv4 interface.
pub(super) fn listen_address(text: &str) -> anyhow::Result<SocketAddr> {
    let text = text.trim().trim_start_matches("quic://");
    let everywhere = text.strip_prefix(':').and_then(|port| port.parse().ok());
    let everywhere = everywhere.map(|port| (Ipv4Addr::UNSPECIFIED, port).into());
    everywhere
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .context("write an address such as :4483, 10.0.0.5:4483 or [::]:4483")
}

async fn open(bus: &Bus, address: SocketAddr) -> anyhow::Result<Door> {
    let began = Instant::now();
    let socket = loop {
        match bind(address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && began.elapsed() < HANDOVER => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            socket => break socket?,
        }
    };
    let identity =
        Identity::open(&bus.layout().bus_key())?.context("the bus's key file is gone")?;
    Ok(Door::open(socket, identity.key(), Machines(bus.clone()))?)
}

fn choice(text: &str) -> anyhow::Result<Choice> {
    if text == "off" { Ok(Choice::Off) } else { listen_address(text).map(Choice::Open) }
}

fn file(layout: &Layout) -> PathBuf {
    layout.database().with_extension("quic")
}
