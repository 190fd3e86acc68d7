//! The link itself: it reads this site's stream, and keeps a sender running for each other site.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_nats::jetstream::Message;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use hivebus_client::Client;
use hivebus_protocol::link::{Arrival, Arrived, Overview, Request, SiteView};
use hivebus_protocol::{Code, Json, PublicKey, SecretKey, limits};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};

use crate::alerts::Alerts;
use crate::carrier::Carrier;
use crate::course::{Course, Heard};
use crate::error::patiently;
use crate::frame::{Frame, Online};
use crate::packet::{Fault, Gate, Packet};
use crate::sender::{Boxed, Means, News, Sender};
use crate::{Error, Settings};

/// The types that the link's role must let it send. It needs to read none.
pub const SENDS: [&str; 1] = ["alert.*"];

/// Frames in the bus's hands at once, so that it checks one while it stores another.
const ARRIVING: usize = 8;

/// Changes at the bus are gathered for this long, since every command comes and goes as a name.
const GATHER: Duration = Duration::from_millis(100);

/// The pause before trying again to read this site's stream.
const RETRY: Duration = Duration::from_millis(500);

/// How long a link that is stopping spends on telling the others.
const PARTING: Duration = Duration::from_secs(1);

type BusResult<T> = Result<T, hivebus_client::Error>;

/// A link that is connected to its bus and to NATS.
pub struct Link {
    means: Means,
    presence: watch::Sender<Online>,
    alerts: Alerts,
    sites: HashMap<PublicKey, Site>,
    era: u64,
    tasks: JoinSet<BusResult<()>>,
    inbox: mpsc::Receiver<Delivery>,
    arriving: FuturesOrdered<Boxed<(Taken, BusResult<Arrived>)>>,
}

struct Site {
    name: String,
    gate: Gate,
    sender: mpsc::UnboundedSender<News>,
}

enum Delivery {
    /// The stream can be read, for the first time or again.
    Opened,
    Packet(Box<Message>),
}

/// A frame that the bus has been handed.
struct Taken {
    site: PublicKey,
    heard: Heard,
    message: Box<Message>,
}

impl Link {
    /// Returns once this site's stream can be read. It waits for a cluster that is down.
    ///
    /// `client` is the bus's [`LINK`](hivebus_protocol::link::LINK), and `key` its key.
    pub async fn connect(
        client: Client,
        key: SecretKey,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (alerts, carrier) = (Alerts::load(&client).await?, Carrier::connect(settings).await?);
        let ((presence, watched), (deliver, mut inbox)) =
            (watch::channel(Online::new()), mpsc::channel(1));
        let means = Means { client, key, carrier, presence: watched };
        let mut tasks = JoinSet::new();
        tasks.spawn(read_stream(means.clone(), deliver));
        if inbox.recv().await.is_none() {
            ended(tasks.join_next().await)?;
        }
        let (sites, arriving) = (HashMap::new(), FuturesOrdered::new());
        Ok(Self { means, presence, alerts, sites, era: 0, tasks, inbox, arriving })
    }

    /// Carries until `stop`, or until the bus shuts the link out.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            Err(error) = self.carry() => return Err(error.into()),
            () = stop => {}
        }
        self.tell_all(|| News::Stopping);
        drop(self.inbox);
        _ = timeout(PARTING, async { while self.tasks.join_next().await.is_some() {} }).await;
        Ok(())
    }

    async fn carry(&mut self) -> BusResult<std::convert::Infallible> {
        let first = patiently(|| self.means.client.sites(None)).await?;
        let mut change = self.follow(first).await?;
        loop {
            let due = self.alerts.due();
            tokio::select! {
                biased;
                overview = &mut change => change = self.follow(overview?).await?,
                task = self.tasks.join_next() => ended(task)?,
                () = sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {
                    self.alerts.report().await?;
                }
                Some((taken, arrived)) = self.arriving.next() => self.conclude(taken, arrived).await?,
                Some(delivery) = self.inbox.recv(), if self.arriving.len() < ARRIVING => match delivery {
                    Delivery::Opened => self.tell_all(|| News::Reconnected),
                    Delivery::Packet(message) => self.receive(message).await,
                },
            }
        }
    }

    /// Acts on the bus's overview, and returns the wait for the next.
    async fn follow(&mut self, overview: Overview) -> BusResult<Boxed<BusResult<Overview>>> {
        let Overview { version, era, sites, mut presence, clashes, .. } = overview;
        if Json::of(&presence).text().len() > limits::ENVELOPE_BYTES {
            presence.values_mut().for_each(|details| *details = Default::default());
        }
        self.presence.send_if_modified(|known| std::mem::replace(known, presence) != *known);
        if std::mem::replace(&mut self.era, era) != era {
            self.tell_all(|| News::Reconnected);
        }
        self.sites.retain(|key, known| {
            !known.sender.is_closed()
                && sites.iter().any(|site| (site.key, &site.name) == (*key, &known.name))
        });
        for site in sites {
            self.start_sender(site);
        }
        self.alerts.follow(&clashes).await?;
        let client = self.means.client.clone();
        Ok(Box::pin(async move {
            sleep(GATHER).await;
            patiently(|| client.sites(Some(version))).await
        }))
    }

    fn start_sender(&mut self, SiteView { name, key, progress, .. }: SiteView) {
        let Some(verifier) =
            (!self.sites.contains_key(&key)).then(|| key.verifier().ok()).flatten()
        else {
            return;
        };
        let ((sender, news), course) =
            (mpsc::unbounded_channel(), Course::new(&progress, Instant::now()));
        self.tasks.spawn(Sender::new(self.means.clone(), key, name.clone(), course).run(news));
        self.sites.insert(key, Site { name, gate: Gate::new(verifier, &progress), sender });
    }

    async fn receive(&mut self, message: Box<Message>) {
        match self.open(&message) {
            Ok(Some((arrival, heard))) => {
                let client = self.means.client.clone();
                let taken = Taken { site: arrival.site, heard, message };
                self.arriving.push_back(Box::pin(async move {
                    (taken, patiently(|| client.arrival(arrival.clone())).await)
                }));
                return;
            }
            Ok(None) => {}
            Err(cause) => self.alerts.reject(cause),
        }
        // An acknowledgement that is lost only brings the packet again.
        _ = message.ack().await;
    }

    /// The frame that this packet ends, if it ends one.
    fn open(&mut self, message: &Message) -> Result<Option<(Arrival, Heard)>, String> {
        let packet = Packet::parse(&message.payload).map_err(|fault| fault.to_string())?;
        let site = self.sites.get_mut(&packet.from);
        let Site { name, gate, sender } =
            site.ok_or_else(|| Fault::Stranger(packet.from).to_string())?;
        let place = message.info().map_or(u64::MAX, |info| info.stream_sequence);
        let admitted = gate.admit(&packet, self.means.key.public(), place).map_err(|fault| {
            if fault == Fault::Replayed {
                _ = sender.send(News::Replayed);
            }
            format!("{fault}, in the name of {name}")
        });
        let Some(bytes) = admitted? else { return Ok(None) };
        let Frame { standing, presence, batch } = serde_json::from_slice(&bytes)
            .map_err(|_| format!("a frame from {name} that this version cannot read"))?;
        let (had_batch, had_presence) = (batch.is_some(), presence.is_some());
        let (site, serial, confirmed) = (packet.from, gate.serial(), standing.received);
        let arrival = Arrival { site, serial, place, confirmed, presence, batch };
        Ok(Some((arrival, Heard { standing, had_batch, had_presence, ..Heard::default() })))
    }

    async fn conclude(
        &mut self,
        Taken { site, heard, message }: Taken,
        arrived: BusResult<Arrived>,
    ) -> BusResult<()> {
        match (arrived, self.sites.get(&site)) {
            (Ok(Arrived { progress, gap, turned_away }), Some(Site { name, sender, .. })) => {
                for refusal in turned_away {
                    self.alerts.reject(format!("an envelope from {name}: {refusal}"));
                }
                _ = sender.send(News::Heard(Heard { progress, gap, ..heard }));
            }
            (Err(error), Some(Site { name, .. })) if error.code() == Some(Code::Invalid) => {
                self.alerts.reject(format!("a frame from {name}: {error}"));
            }
            (Err(error), _) if !matches!(error.code(), Some(Code::NotFound | Code::Invalid)) => {
                return Err(error);
            }
            // The site was unlinked meanwhile.
            _ => {}
        }
        _ = message.ack().await;
        Ok(())
    }

    fn tell_all(&self, news: impl Fn() -> News) {
        self.sites.values().for_each(|site| _ = site.sender.send(news()));
    }
}

/// Passes on this site's packets, and opens its stream again whenever that may have been broken.
async fn read_stream(means: Means, deliver: mpsc::Sender<Delivery>) -> BusResult<()> {
    let Means { client, key, mut carrier, .. } = means;
    let mut known = None;
    let mut report = async |trouble: Option<String>| {
        match &trouble {
            _ if trouble == known => {}
            Some(trouble) => tracing::warn!("{trouble}; trying again"),
            None => tracing::info!("NATS is back"),
        }
        known.clone_from(&trouble);
        patiently(|| client.link_call(Request::Trouble(None, trouble.clone()))).await.map(drop)
    };
    let reading = async {
        loop {
            if !*carrier.connected.borrow_and_update() {
                report(Some("NATS is out of reach".into())).await?;
                _ = carrier.connected.wait_for(|connected| *connected).await;
            }
            let mut packets = match carrier.inbox(key.public()).await {
                Ok(packets) => packets,
                Err(trouble) => {
                    report(Some(trouble)).await?;
                    sleep(RETRY).await;
                    continue;
                }
            };
            report(None).await?;
            let mut next = Some(Delivery::Opened);
            while let Some(delivery) = next {
                _ = deliver.send(delivery).await;
                next = tokio::select! {
                    Ok(()) = carrier.connected.changed() => None,
                    packet = packets.next() => packet.and_then(Result::ok).map(|p| Delivery::Packet(p.into())),
                };
            }
        }
    };
    tokio::select! {
        failed = reading => failed,
        () = deliver.closed() => Ok(()),
    }
}

/// Passes on a task's error, or its panic.
fn ended(task: Option<Result<BusResult<()>, tokio::task::JoinError>>) -> BusResult<()> {
    match task {
        Some(Ok(result)) => result,
        Some(Err(failed)) => std::panic::resume_unwind(failed.into_panic()),
        None => Ok(()),
    }
}
