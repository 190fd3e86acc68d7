//! Two buses linked through NATS JetStream: a question across, and the link's rate.

use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use hivebus_client::{Client, now};
use hivebus_protocol::ask::{Expectation, Outcome, Query};
use hivebus_protocol::{Envelope, Json, Signed, Verified};
use tokio::runtime::Runtime;

use super::library::{ANSWERER, ASKER, TTL, answer_on_bus, card, question, time_if_right};
use super::throughput::start_nats;
use crate::Bench;
use crate::bus::{Bus, REST, key};
use crate::load::{Load, READERS, SENDERS, reader_name, sender_name};
use crate::process::{Process, run as run_command, settle};
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{Background, PATIENCE, Samples, rounds, runtime};

/// What a link must carry.
const MESSAGES_A_SECOND: f64 = 5000.0;

/// One side of a question and answer straight over JetStream, with no bus.
struct Direct {
    context: jetstream::Context,
    messages: pull::Stream,
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let (near, far) = (Bus::new(bench, "near")?, Bus::new(bench, "far")?);
    let mut servers = vec![near.serve()?, far.serve()?, start_nats(bench, address)?];
    // Links must end first, or they would start their buses again.
    servers.insert(0, link(&near, &far, (0..SENDERS).map(sender_name), ASKER, address)?);
    servers.insert(0, link(&far, &near, (0..READERS).map(reader_name), ANSWERER, address)?);
    let question = question_row(bench, &near, &far, address)?;

    let (runtime, each) = (Runtime::new()?, bench.size(400, 10));
    let mut load = runtime.block_on(Load::between(&near, &far))?;
    runtime.block_on(arrival(&near, &reader_name(READERS - 1)))?;
    let mut times = Samples::default();
    for round in 0..bench.size(5, 1) {
        settle(&servers, REST).and_then(|()| bench.flush())?;
        times.push(runtime.block_on(load.deliver(round, each))?);
    }
    let rate = Figure((each * SENDERS) as f64 / times.median(), Unit::PerSecond);
    let work = format!("{SENDERS} senders across a link, delivered and acknowledged");
    Ok(vec![question, Row::alone(work, rate, Goal::AtLeast(MESSAGES_A_SECOND))])
}

fn link(
    own: &Bus,
    other: &Bus,
    names: impl Iterator<Item = String>,
    also: &str,
    nats: SocketAddr,
) -> Result<Process> {
    let theirs = run_command(&mut other.command("link key"))?.json()?;
    let theirs = theirs["key"].as_str().context("no site key")?;
    run_command(&mut own.command(&format!("link add other {theirs}")))?;
    run_command(own.command("link export").arg(also).args(names))?;
    let mut link = Process::start(&mut own.command(&format!("link nats://{nats}")))?;
    link.line_with("linking")?;
    Ok(link)
}

/// Waits until `name` is known on `bus`.
async fn arrival(bus: &Bus, name: &str) -> Result<()> {
    let client = bus.connect("waiter").await?;
    let known = client.who(hivebus_protocol::frame::Who::Arrival(name.into()));
    tokio::time::timeout(PATIENCE, known).await.context("a name never crossed")??;
    Ok(())
}

fn question_row(bench: &Bench, near: &Bus, far: &Bus, address: SocketAddr) -> Result<Row> {
    let answerers = [answer_on_bus(far.clone())?, answer_directly(address)?];
    let runtime = runtime()?;
    let (across, local) =
        (runtime.block_on(near.connect(ASKER))?, runtime.block_on(far.connect("local"))?);
    runtime.block_on(arrival(near, ANSWERER))?;
    let mut direct = runtime.block_on(Direct::open(address, ASKER))?;
    let ask = async |client: &Client| {
        let start = Instant::now();
        time_if_right(start, client.ask(question()).await?.answer().context("no verified answer")?)
    };
    let allowance =
        |_| runtime.block_on(async { Ok(2 * (ask(&local).await? + direct.ask().await?)) });
    let pair = rounds(
        bench.size(10, 2),
        bench.size(200, 20),
        |_| runtime.block_on(ask(&across)),
        allowance,
    );
    answerers.into_iter().try_for_each(Background::stop)?;
    let peer = "two local ones and two over JetStream";
    Ok(Row::times("library question and answer across a link", peer, &pair?, Goal::Cost(1.0)))
}

fn answer_directly(address: SocketAddr) -> Result<Background> {
    Background::start(
        async move || Direct::open(address, ANSWERER).await,
        async |mut direct| {
            let (card, own, asker) = (card(), key(ANSWERER), key(ASKER).public().verifier()?);
            loop {
                let question = Verified::from_text(&direct.receive().await?, &asker)?;
                Query::of(&question)?;
                let answer = Envelope::answer(ANSWERER, &question, Json::of(&card), now());
                direct.send(&answer.expiring_after(TTL).sign(&own)?).await?;
            }
        },
    )
}

impl Direct {
    async fn open(address: SocketAddr, name: &str) -> Result<Self> {
        let context = jetstream::new(async_nats::connect(address.to_string()).await?);
        let stream = stream::Config { name: name.into(), ..stream::Config::default() };
        let consumer = pull::Config {
            durable_name: Some(name.into()),
            ack_policy: AckPolicy::Explicit,
            ..pull::Config::default()
        };
        let consumer = context.create_stream(stream).await?.create_consumer(consumer).await?;
        Ok(Self { context, messages: consumer.messages().await? })
    }

    async fn ask(&mut self) -> Result<Duration> {
        let (own, answerer) = (key(ASKER), key(ANSWERER).public().verifier()?);
        let start = Instant::now();
        let question = question().sign(ASKER, &own)?;
        self.send(&question).await?;
        let answer = Verified::from_text(&self.receive().await?, &answerer)?;
        match Expectation::default().check(&question, answer, now()) {
            Outcome::Answered(answer) => time_if_right(start, &answer),
            outcome => bail!("no verified answer: {outcome:?}"),
        }
    }

    async fn send(&self, envelope: &Signed) -> Result<()> {
        let text = envelope.text().text().to_owned();
        self.context.publish(envelope.to[0].clone(), text.into()).await?.await?;
        Ok(())
    }

    async fn receive(&mut self) -> Result<String> {
        let message = self.messages.next().await.context("the consumer ended")??;
        message.ack().await.map_err(|error| anyhow!(error))?;
        Ok(str::from_utf8(&message.payload)?.into())
    }
}
