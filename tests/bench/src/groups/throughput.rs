//! Messages delivered and acknowledged a second, and peak memory, beside NATS JetStream.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream};

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use hivebus_protocol::limits::{PAGE_ENTRIES, UNREAD_MESSAGES};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Envelope, SecretKey, Verifier};
use tokio::runtime::Runtime;

use crate::Bench;
use crate::bus::{Bus, REST, key};
use crate::load::{Load, READERS, Reader, SENDERS, Sender, reader_name, sender_name};
use crate::process::{Process, settle};
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::alternate;

const PEER: &str = "NATS JetStream";

struct NatsSender {
    context: jetstream::Context,
    key: SecretKey,
}

struct NatsReader {
    consumer: PullConsumer,
    batches: ReadyChunks<pull::Stream>,
    keys: HashMap<String, Verifier>,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let bus = Bus::new(bench, "bus")?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let servers = [bus.serve()?, start_nats(bench, address)?];
    let runtime = Runtime::new()?;
    let mut ours = runtime.block_on(Load::on(&bus))?;
    let mut peer = runtime.block_on(load_on_nats(address))?;

    // What one broker puts off until later must not slow the other's round.
    let rest = || settle(&servers, REST).and_then(|()| bench.flush());
    let each = bench.size(400, 10);
    let pair = alternate(
        bench.size(5, 1),
        |round| rest().and_then(|()| runtime.block_on(ours.deliver(round, each))),
        |round| rest().and_then(|()| runtime.block_on(peer.deliver(round, each))),
    )?;
    let rates = pair.map(|side| Figure((each * SENDERS) as f64 / side.median(), Unit::PerSecond));
    let peak = |server: &Process| anyhow::Ok(Figure(server.peak_memory_bytes()?, Unit::Bytes));
    let peaks = [peak(&servers[0])?, peak(&servers[1])?];
    let work = format!("{SENDERS} senders, delivered and acknowledged");
    Ok(vec![
        Row::new(work, PEER, rates, Goal::Speed(0.8)),
        Row::new("bus peak memory in that run", PEER, peaks, Goal::Cost(0.2)),
    ])
}

pub(super) fn start_nats(bench: &Bench, address: SocketAddr) -> Result<Process> {
    let mut command = bench.tool("nats-server")?;
    command.args(["--jetstream", "--addr", "127.0.0.1", "--port", &address.port().to_string()]);
    let mut server = Process::start(command.arg("--store_dir").arg(bench.dir("nats")?))?;
    server.wait_until(|| TcpStream::connect(address).is_ok())?;
    Ok(server)
}

/// Each reader gets a stream on disk and a durable consumer, with our page and mailbox sizes.
async fn load_on_nats(address: SocketAddr) -> Result<Load<NatsSender, NatsReader>> {
    let connect =
        async || anyhow::Ok(jetstream::new(async_nats::connect(address.to_string()).await?));
    let mut load = Load { senders: Vec::new(), readers: Vec::new() };
    let mut keys = HashMap::new();
    for name in (0..SENDERS).map(sender_name) {
        keys.insert(name.clone(), key(&name).public().verifier()?);
        load.senders.push(NatsSender { context: connect().await?, key: key(&name) });
    }
    for name in (0..READERS).map(reader_name) {
        let consumer = pull::Config {
            durable_name: Some(name.clone()),
            ack_policy: AckPolicy::All,
            max_ack_pending: UNREAD_MESSAGES as i64,
            ..pull::Config::default()
        };
        let stream = stream::Config { name, ..stream::Config::default() };
        let stream = connect().await?.create_stream(stream).await?;
        let consumer = stream.create_consumer(consumer).await?;
        let messages = consumer.stream().max_messages_per_batch(PAGE_ENTRIES).messages().await?;
        let batches = messages.ready_chunks(PAGE_ENTRIES);
        load.readers.push(NatsReader { consumer, batches, keys: keys.clone() });
    }
    Ok(load)
}

impl Sender for NatsSender {
    async fn send(&self, envelope: Envelope) -> Result<()> {
        let signed = envelope.sign(&self.key)?;
        let text = signed.text().text().to_owned();
        self.context.publish(signed.to[0].clone(), text.into()).await?.await?;
        Ok(())
    }
}

impl Reader for NatsReader {
    async fn take(&mut self) -> Result<Vec<String>> {
        let (mut ids, mut last) = (Vec::new(), None);
        for message in self.batches.next().await.context("the consumer ended")? {
            let message = last.insert(message?);
            let envelope = Envelope::decode(str::from_utf8(&message.payload)?)?;
            let key = self.keys.get(&envelope.from).context("unknown sender")?;
            let verified = envelope.verify(key)?;
            verified.payload::<Message>()?;
            ids.push(verified.message_id.clone());
        }
        // Under `AckPolicy::All` this covers the whole batch.
        last.context("an empty batch")?.double_ack().await.map_err(|error| anyhow!(error))?;
        Ok(ids)
    }

    async fn unread(&mut self) -> Result<usize> {
        let info = self.consumer.info().await?;
        Ok(info.num_pending as usize + info.num_ack_pending)
    }
}
