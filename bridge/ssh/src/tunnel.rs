//! Many streams over one SSH session, all opened from the host's end.
//!
//! SSH's own forwarding is often switched off on servers, and a forwarded stream outlives a dead
//! connection for as long as sshd has not noticed. These streams end when the tunnel is dropped.
//!
//! A frame is a kind, a stream's number and a count, and for data that many bytes. Each stream has
//! its own window, so that one whose reader has stalled holds up no other.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};

use hivebus_client::{Attempt, Stream, Transport, wire};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::lock;

const OPEN: u8 = 1;
const DATA: u8 = 2;
/// The count is how many more bytes the other end may send.
const CREDIT: u8 = 3;
const CLOSE: u8 = 4;

/// Bytes of one stream in flight: enough for a fast link across a continent.
const WINDOW: usize = 1 << 20;

/// Bytes in one frame, which is what one SSH packet holds.
const FRAME_BYTES: usize = 32 << 10;

/// Streams at once. With the window, it bounds the memory that a host can make us spend.
const STREAMS: usize = 128;

/// Frames waiting for the session.
const QUEUED: usize = 64;

struct Tunnel {
    outbox: mpsc::Sender<Vec<u8>>,
    streams: Mutex<(HashMap<u32, Inlet>, JoinSet<()>)>,
}

/// Where one stream's frames go. Dropping it closes the stream, once they are written.
struct Inlet {
    data: mpsc::UnboundedSender<(Vec<u8>, OwnedSemaphorePermit)>,
    may_receive: Arc<Semaphore>,
    may_send: Arc<Semaphore>,
}

/// The host's end: carries each stream that `next` gives, until the session ends.
pub(crate) async fn offer(session: impl Stream, mut next: impl AsyncFnMut() -> Box<dyn Stream>) {
    _ = run(session, None, async |tunnel| {
        for id in 0.. {
            let stream = next().await;
            if tunnel.add(id, async { Ok(stream) }) {
                tunnel.send(OPEN, id).await;
            }
        }
    })
    .await;
}

/// The dispatcher's end: connects each stream to `bus`, and says why the session ended.
pub(crate) async fn accept(session: impl Stream, bus: &Arc<dyn Transport>) -> io::Error {
    run(session, Some(bus), async |_| std::future::pending().await).await
}

async fn run(
    session: impl Stream,
    bus: Option<&Arc<dyn Transport>>,
    opening: impl AsyncFnOnce(&Tunnel),
) -> io::Error {
    let (reader, writer) = tokio::io::split(session);
    let (outbox, frames) = mpsc::channel(QUEUED);
    let tunnel = Tunnel { outbox, streams: Mutex::default() };
    tokio::select! {
        Err(error) = tunnel.read(BufReader::new(reader), bus) => error,
        Err(error) = write(writer, frames) => error,
        () = opening(&tunnel) => io::Error::other("the tunnel has run out of stream numbers"),
    }
}

impl Tunnel {
    async fn read(
        &self,
        mut reader: impl AsyncRead + Unpin,
        bus: Option<&Arc<dyn Transport>>,
    ) -> io::Result<Infallible> {
        let garbled = || io::Error::other("the other end broke the tunnel's rules");
        loop {
            let (kind, id) = (reader.read_u8().await?, reader.read_u32().await?);
            match (kind, reader.read_u32().await? as usize) {
                (OPEN, _) => {
                    let bus = bus.ok_or_else(garbled)?.clone();
                    if !self.add(id, async move { bus.connect(Attempt::Again).await }) {
                        self.send(CLOSE, id).await;
                    }
                }
                (DATA, count @ 1..=FRAME_BYTES) => {
                    let mut bytes = vec![0; count];
                    reader.read_exact(&mut bytes).await?;
                    if let Some(inlet) = lock(&self.streams).0.get(&id) {
                        let room = inlet.may_receive.clone().try_acquire_many_owned(count as u32);
                        _ = inlet.data.send((bytes, room.map_err(|_| garbled())?));
                    }
                }
                (CREDIT, count) => {
                    if let Some(Inlet { may_send, .. }) = lock(&self.streams).0.get(&id) {
                        may_send.add_permits(
                            count.min(WINDOW.saturating_sub(may_send.available_permits())),
                        );
                    }
                }
                (CLOSE, _) => _ = lock(&self.streams).0.remove(&id),
                _ => return Err(garbled()),
            }
        }
    }

    /// Starts carrying a stream, unless there are too many.
    fn add(
        &self,
        id: u32,
        stream: impl Future<Output = io::Result<Box<dyn Stream>>> + Send + 'static,
    ) -> bool {
        let (inlets, tasks) = &mut *lock(&self.streams);
        while tasks.try_join_next().is_some() {}
        inlets.retain(|_, inlet| !inlet.data.is_closed());
        if tasks.len() >= STREAMS {
            return false;
        }
        let [may_receive, may_send] = [(); 2].map(|()| Arc::new(Semaphore::new(WINDOW)));
        let ((data, received), outbox) = (mpsc::unbounded_channel(), self.outbox.clone());
        inlets.insert(id, Inlet { data, may_receive, may_send: may_send.clone() });
        tasks.spawn(async move {
            if let Ok(stream) = stream.await {
                let (reader, writer) = tokio::io::split(stream);
                tokio::select! {
                    _ = outward(id, reader, &may_send, &outbox) => {}
                    () = inward(id, received, writer, &outbox) => {}
                }
            }
            _ = outbox.send(frame(CLOSE, id, 0)).await;
        });
        true
    }

    async fn send(&self, kind: u8, id: u32) {
        _ = self.outbox.send(frame(kind, id, 0)).await;
    }
}

async fn outward(
    id: u32,
    mut reader: impl AsyncRead + Unpin,
    may_send: &Semaphore,
    outbox: &mpsc::Sender<Vec<u8>>,
) -> Option<Infallible> {
    let mut bytes = vec![0; FRAME_BYTES];
    loop {
        let count = reader.read(&mut bytes).await.ok().filter(|count| *count > 0)?;
        may_send.acquire_many(count as u32).await.ok()?.forget();
        outbox.send([&frame(DATA, id, count), &bytes[..count]].concat()).await.ok()?;
    }
}

async fn inward(
    id: u32,
    mut received: mpsc::UnboundedReceiver<(Vec<u8>, OwnedSemaphorePermit)>,
    mut writer: impl AsyncWrite + Unpin,
    outbox: &mpsc::Sender<Vec<u8>>,
) {
    let mut owed = 0;
    while let Some((bytes, room)) = received.recv().await {
        // A stream that takes no more may still have last words, such as a refusal.
        _ = wire::write(&mut writer, &bytes).await;
        drop(room);
        owed += bytes.len();
        if owed >= WINDOW / 4 {
            _ = outbox.send(frame(CREDIT, id, std::mem::take(&mut owed))).await;
        }
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<Vec<u8>>,
) -> io::Result<()> {
    let mut ready = Vec::new();
    while frames.recv_many(&mut ready, QUEUED).await > 0 {
        writer.write_all(&std::mem::take(&mut ready).concat()).await?;
        writer.flush().await?;
    }
    Ok(())
}

fn frame(kind: u8, id: u32, count: usize) -> Vec<u8> {
    [&[kind][..], &id.to_be_bytes(), &(count as u32).to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use hivebus_client::Connecting;
    use tokio::io::duplex;

    use super::*;

    struct Echo;

    impl Transport for Echo {
        fn connect(&self, _: Attempt) -> Connecting<'_> {
            let (near, far) = duplex(1024);
            let (mut reader, mut writer) = tokio::io::split(far);
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
            Box::pin(async { Ok(Box::new(near) as _) })
        }
    }

    #[tokio::test]
    async fn a_stalled_stream_holds_up_no_other_and_loses_nothing() {
        let ((host, dispatcher), bus) = (duplex(1024), Arc::new(Echo) as Arc<dyn Transport>);
        let (streams, mut offered) = mpsc::unbounded_channel::<Box<dyn Stream>>();
        let sent: Vec<u8> = (0..251).cycle().take(3 * WINDOW).collect();
        let [mut stalled, mut lively] = [(); 2].map(|()| {
            let (near, far) = duplex(1024);
            let ((reader, mut writer), sent) = (tokio::io::split(near), sent.clone());
            tokio::spawn(async move { writer.write_all(&sent).await });
            streams.send(Box::new(far)).map(|()| reader).ok().unwrap()
        });
        let reading = async {
            for stream in [&mut lively, &mut stalled] {
                let mut echoed = vec![0; sent.len()];
                stream.read_exact(&mut echoed).await.unwrap();
                assert!(echoed == sent);
            }
        };
        tokio::select! {
            () = reading => {}
            () = offer(host, async || offered.recv().await.unwrap()) => panic!("the host's end stopped"),
            error = accept(dispatcher, &bus) => panic!("{error}"),
        }
        assert_eq!(lively.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn any_frames_end_the_tunnel_at_the_first_that_breaks_its_rules() {
        let bus = Arc::new(Echo) as Arc<dyn Transport>;
        for seed in 0..200 {
            let (mut dice, mut bytes) = (fastrand::Rng::with_seed(seed), Vec::new());
            let mut is_sound = true;
            while is_sound && dice.u8(..20) > 0 {
                let kind = if dice.u8(..20) == 0 { dice.u8(..) } else { dice.u8(OPEN..=CLOSE) };
                let count = dice.choice([0, 1, 9, 99, FRAME_BYTES + 1, u32::MAX as usize]).unwrap();
                is_sound = [OPEN, CREDIT, CLOSE].contains(&kind)
                    || (kind == DATA && (1..100).contains(&count));
                bytes.extend(frame(kind, dice.u32(..3), count));
                bytes.extend((0..count).take_while(|_| kind == DATA && is_sound).map(|_| 0));
            }
            let (mut near, far) = duplex(dice.usize(1..30));
            let writing = async move { near.write_all(&bytes).await };
            let session = tokio::io::join(far, tokio::io::sink());
            let (error, _) = tokio::join!(accept(session, &bus), writing);
            assert_eq!(error.kind() == io::ErrorKind::UnexpectedEof, is_sound, "seed {seed}");
        }
    }
}
