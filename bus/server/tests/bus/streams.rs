//! Streams that misbehave: one that cuts or alters frames, and one that is spoken by hand.

use std::sync::Arc;

use hivebus_client::wire::{self, FrameReader};
use hivebus_client::{Attempt, Connecting, Stream, Transport};
use hivebus_protocol::frame::{Call, Greeting, Hello, Login, Presence, Reply, Request, Response};
use hivebus_protocol::limits;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, ReadHalf, WriteHalf};

use crate::rig::{Current, Rig, identity, soon};

/// Passes each frame, going either way, through a function. `None` cuts the stream there.
#[derive(Clone)]
pub struct Tap(Current, Arc<Alter>);

type Alter = dyn Fn(String) -> Option<String> + Send + Sync;

/// A connection that has logged in, and does nothing unless told to.
pub struct Raw {
    reader: FrameReader<ReadHalf<Box<dyn Stream>>>,
    writer: WriteHalf<Box<dyn Stream>>,
}

impl Tap {
    pub fn new(
        rig: &Rig,
        alter: impl Fn(String) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self(rig.transport(), Arc::new(alter))
    }
}

impl Transport for Tap {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            let (from_bus, to_bus) = tokio::io::split(self.0.connect(attempt).await?);
            let (near, far) = tokio::io::duplex(64 << 10);
            let ((from_client, to_client), alter) = (tokio::io::split(far), self.1.clone());
            tokio::spawn(async move {
                tokio::select! {
                    _ = relay(from_client, to_bus, &*alter) => {}
                    _ = relay(from_bus, to_client, &*alter) => {}
                }
            });
            Ok(Box::new(near) as _)
        })
    }
}

async fn relay(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    alter: &Alter,
) -> Option<()> {
    let mut frames = BufReader::new(from).lines();
    loop {
        let frame = alter(frames.next_line().await.ok()??)? + "\n";
        wire::write(&mut to, frame.as_bytes()).await.ok()?;
    }
}

pub fn is_send(frame: &str) -> bool {
    matches!(serde_json::from_str(frame), Ok(Call(_, Request::Send { .. })))
}

impl Raw {
    pub async fn log_in(rig: &Rig, name: &str) -> Self {
        rig.client(name).await;
        let (reader, mut writer) =
            tokio::io::split(rig.bus().connect(Attempt::First).await.unwrap());
        let mut reader = FrameReader::new(reader, limits::REPLY_BYTES);
        let greeting: Greeting = reader.next().await.unwrap();
        let login = Login::new(&greeting, name, identity(name).key(), Presence::default()).unwrap();
        wire::send(&mut writer, &Hello::Login(login.into())).await.unwrap();
        assert!(matches!(reader.next().await.unwrap(), Reply::Welcome));
        Self { reader, writer }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        wire::write(&mut self.writer, bytes).await
    }

    pub async fn start(&mut self, id: u64, request: Request) {
        wire::send(&mut self.writer, &Call(id, request)).await.unwrap();
    }

    /// The next response, or `None` once the bus has closed the connection.
    pub async fn response(&mut self) -> Option<Response> {
        soon(self.reader.next()).await.ok()
    }

    /// The reply to `request`, or `None` if the bus holds the call.
    pub async fn attempt(&mut self, request: Request) -> Option<Reply> {
        self.start(1, request).await;
        self.start(2, Request::Rooms).await;
        let Response(id, reply) = self.response().await.unwrap();
        if id == 2 {
            return None;
        }
        self.response().await;
        Some(reply)
    }
}
