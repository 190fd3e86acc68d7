//! Relays in front of the doors, which break a connection in the middle of a frame when told to.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{Shutdown, shutdown};
use serde::Serialize;

use super::lock;

/// UDP has no connection to cut, so after half a datagram nothing passes for this long.
const SILENCE: Duration = Duration::from_millis(700);

/// A client's port that has had no reply for longer than QUIC waits is forgotten.
const IDLE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Direction {
    ToBus,
    FromBus,
}

/// The cuts that one door's relay has yet to make.
#[derive(Default)]
pub(crate) struct Cuts {
    due: [AtomicBool; 2],
    last: Mutex<Option<Instant>>,
}

impl Cuts {
    /// The next bytes that go this way will be cut.
    pub(crate) fn order(&self, direction: Direction) {
        self.due[direction as usize].store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_due(&self, direction: Direction) -> bool {
        self.due[direction as usize].load(Ordering::Relaxed)
    }

    /// What passes of `bytes`: all, or the first half.
    fn pass<'a>(&self, direction: Direction, bytes: &'a [u8]) -> &'a [u8] {
        if !self.due[direction as usize].swap(false, Ordering::Relaxed) {
            return bytes;
        }
        *lock(&self.last) = Some(Instant::now());
        &bytes[..bytes.len() / 2]
    }

    fn pass_datagram<'a>(&self, direction: Direction, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let silent = lock(&self.last).is_some_and(|cut| cut.elapsed() < SILENCE);
        (!silent).then(|| self.pass(direction, bytes))
    }
}

pub(super) fn unix(front: &Path, back: PathBuf, cuts: Arc<Cuts>) -> io::Result<()> {
    let listener = UnixListener::bind(front)?;
    serve(cuts, move || Ok([listener.accept()?.0.into(), UnixStream::connect(&back)?.into()]));
    Ok(())
}

/// Returns the address that it listens on.
pub(super) fn tcp(back: SocketAddr, cuts: Arc<Cuts>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((back.ip(), 0))?;
    let front = listener.local_addr()?;
    serve(cuts, move || {
        let ends = [listener.accept()?.0, TcpStream::connect(back)?];
        ends.iter().try_for_each(|end| end.set_nodelay(true))?;
        Ok(ends.map(OwnedFd::from))
    });
    Ok(front)
}

/// Returns the address that it listens on.
pub(super) fn udp(back: SocketAddr, cuts: Arc<Cuts>) -> io::Result<SocketAddr> {
    let socket = Arc::new(UdpSocket::bind((back.ip(), 0))?);
    let front = socket.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        let (mut routes, mut bytes) = (HashMap::<_, Arc<UdpSocket>>::new(), vec![0; 1 << 16]);
        loop {
            let (size, client) = socket.recv_from(&mut bytes)?;
            routes.retain(|_, route| Arc::strong_count(route) > 1);
            if let Entry::Vacant(slot) = routes.entry(client) {
                let route = Arc::new(UdpSocket::bind((back.ip(), 0))?);
                route.set_read_timeout(Some(IDLE))?;
                slot.insert(route.clone());
                let (socket, cuts) = (socket.clone(), cuts.clone());
                thread::spawn(move || return_datagrams(&route, &socket, client, &cuts));
            }
            if let Some(part) = cuts.pass_datagram(Direction::ToBus, &bytes[..size]) {
                routes[&client].send_to(part, back)?;
            }
        }
    });
    Ok(front)
}

fn return_datagrams(route: &UdpSocket, front: &UdpSocket, client: SocketAddr, cuts: &Cuts) {
    let mut bytes = vec![0; 1 << 16];
    while let Ok(size) = route.recv(&mut bytes) {
        if let Some(part) = cuts.pass_datagram(Direction::FromBus, &bytes[..size]) {
            let _ = front.send_to(part, client);
        }
    }
}

/// Joins each pair of a client and the bus that `accept` gives.
fn serve(cuts: Arc<Cuts>, accept: impl Fn() -> io::Result<[OwnedFd; 2]> + Send + 'static) {
    thread::spawn(move || {
        loop {
            let Ok(ends) = accept() else { continue };
            let ends = Arc::new(ends.map(File::from));
            for direction in [Direction::ToBus, Direction::FromBus] {
                let (ends, cuts) = (ends.clone(), cuts.clone());
                thread::spawn(move || pump(&ends, direction, &cuts));
            }
        }
    });
}

fn pump(ends: &[File; 2], direction: Direction, cuts: &Cuts) {
    let (mut from, mut to) = (&ends[direction as usize], &ends[1 - direction as usize]);
    let mut bytes = vec![0; 1 << 16];
    while let Ok(size @ 1..) = from.read(&mut bytes) {
        let part = cuts.pass(direction, &bytes[..size]);
        if to.write_all(part).is_err() || part.len() < size {
            break;
        }
    }
    for end in ends {
        let _ = shutdown(end, Shutdown::Both);
    }
}
