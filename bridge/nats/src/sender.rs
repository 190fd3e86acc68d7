//! The task that writes to one site.

use std::pin::Pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use hivebus_client::{Client, Error, now};
use hivebus_protocol::link::{Batch, Hosts, Request};
use hivebus_protocol::{Code, Json, PublicKey, SecretKey};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, sleep_until};

use crate::carrier::Carrier;
use crate::course::{Course, Due, Heard, Position};
use crate::error::patiently;
use crate::frame::{self, Frame, Online, Standing};
use crate::packet;

/// Frames on their way into the stream. Enough to fill a long round trip, at a few megabytes.
const WINDOW: usize = 32;

/// The pause before sending again what failed or was missed. It doubles while nothing gets through.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// What the rest of the link has to tell a sender.
pub(crate) enum News {
    Heard(Heard),
    /// The site's packet was a replay. If its clock was set back, it needs our numbers.
    Replayed,
    /// NATS or the bus is back after a break.
    Reconnected,
    Stopping,
}

/// What every sender shares.
#[derive(Clone)]
pub(crate) struct Means {
    pub(crate) client: Client,
    pub(crate) key: SecretKey,
    pub(crate) carrier: Carrier,
    pub(crate) presence: watch::Receiver<Online>,
}

pub(crate) struct Sender {
    means: Means,
    site: PublicKey,
    name: String,
    course: Course,
    /// The bus's next batch.
    departure: Boxed<Result<Batch<Hosts>, Error>>,
    /// Each gives how far NATS then holds our traffic.
    storing: FuturesOrdered<Boxed<Result<Position, String>>>,
    stored: Position,
    /// What is wrong, and how far sending has to get for it to be over.
    trouble: Option<(String, Position)>,
    pause: Duration,
    /// What the site had confirmed when sending last stepped back for it.
    stuck_at: Option<Standing>,
}

impl Sender {
    pub(crate) fn new(means: Means, site: PublicKey, name: String, course: Course) -> Self {
        Self {
            means,
            site,
            name,
            course,
            departure: Box::pin(std::future::pending()),
            storing: FuturesOrdered::new(),
            stored: Position::default(),
            trouble: None,
            pause: FIRST_PAUSE,
            stuck_at: None,
        }
    }

    /// Runs until the site is unlinked or the link stops.
    pub(crate) async fn run(mut self, news: mpsc::UnboundedReceiver<News>) -> Result<(), Error> {
        match self.serve(news).await {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(()),
            ended => ended,
        }
    }

    async fn serve(&mut self, mut news: mpsc::UnboundedReceiver<News>) -> Result<(), Error> {
        // If this fails, so will the first frame, and that is reported.
        _ = self.means.carrier.stream(self.site).await;
        self.ask_for_more(Duration::ZERO);
        loop {
            let (was_online, wake_at) = (self.course.online, self.course.wake_at());
            let window = if self.trouble.is_some() { 1 } else { WINDOW };
            tokio::select! {
                biased;
                news = news.recv() => match news {
                    Some(News::Stopping) => return self.say_goodbye().await,
                    Some(news) => self.take(news),
                    None => return Ok(()),
                },
                Some(stored) = self.storing.next() => match stored {
                    Ok(position) => self.note_stored(position).await?,
                    Err(problem) => self.fall_back(problem).await?,
                },
                () = sleep_until(wake_at.unwrap_or_else(Instant::now).into()), if wake_at.is_some() => {
                    if let Some(due) = self.course.due(Instant::now()) {
                        self.send_due(due).await;
                    }
                }
                batch = &mut self.departure, if self.storing.len() < window => self.send_batch(batch?).await?,
                Ok(()) = self.means.presence.changed(), if was_online => {
                    self.course.owe(Due::Probe, Instant::now());
                }
            }
            if was_online != self.course.online {
                self.note_online().await?;
            }
        }
    }

    fn take(&mut self, news: News) {
        let now = Instant::now();
        match news {
            News::Heard(heard) if self.course.hear(&heard, now) => {
                let Standing { received, hosts, .. } = heard.standing;
                let confirmed = Some(Standing { received, hosts, ..Standing::default() });
                if std::mem::replace(&mut self.stuck_at, confirmed) != confirmed {
                    self.pause = FIRST_PAUSE;
                }
                self.resume();
            }
            News::Replayed => self.course.owe(Due::Confirmation, now),
            News::Reconnected => {
                self.course.start_over(now);
                self.pause = FIRST_PAUSE;
                self.ask_for_more(Duration::ZERO);
            }
            News::Heard(_) | News::Stopping => {}
        }
    }

    /// Goes on, after a pause, from where the course has stepped back to.
    fn resume(&mut self) {
        (self.storing, self.stored) = (FuturesOrdered::new(), self.course.position);
        self.ask_for_more(self.pause);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    fn ask_for_more(&mut self, pause: Duration) {
        let (client, site, Position { after, hosts }) =
            (self.means.client.clone(), self.site, self.course.position);
        self.departure = Box::pin(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            patiently(|| client.departure(site, after, hosts)).await
        });
    }

    async fn send_batch(&mut self, batch: Batch<Hosts>) -> Result<(), Error> {
        self.course.position = Position { after: batch.through, hosts: batch.needs };
        match frame::signed(batch, &self.means.key, now()) {
            Ok(batch) => {
                self.send(Frame { batch: Some(batch), ..Frame::default() }).await;
                self.ask_for_more(Duration::ZERO);
                Ok(())
            }
            Err(error) => {
                self.fall_back(format!("cannot say what this site exports: {error}")).await
            }
        }
    }

    async fn send_due(&mut self, due: Due) {
        let mut frame = Frame::default();
        if due == Due::Probe {
            let Position { after, hosts } = self.course.position;
            // It would only fill the stream of a site that is away, and be stale when read.
            let online = self.course.online;
            frame.presence = online.then(|| self.means.presence.borrow_and_update().clone());
            frame.batch = Some(Batch::probe(after, hosts));
        }
        self.send(frame).await;
    }

    async fn say_goodbye(&mut self) -> Result<(), Error> {
        self.send(Frame {
            standing: Standing { bye: true, ..Standing::default() },
            ..Frame::default()
        })
        .await;
        while self.storing.next().await.is_some() {}
        Ok(())
    }

    async fn send(&mut self, mut frame: Frame) {
        let Means { key, carrier, .. } = &self.means;
        let (standing, serial) = self.course.next_frame(now().micros().unsigned_abs());
        frame.standing = Standing { bye: frame.standing.bye, ..standing };
        let text = Json::of(&frame);
        let packets =
            packet::seal(text.text().as_bytes(), key, self.site, serial, carrier.packet_bytes());
        self.course.sent(serial + packets.len() as u64 - 1, frame.batch.is_some(), Instant::now());
        let mut receipts = Vec::with_capacity(packets.len());
        for packet in packets {
            receipts.push(carrier.publish(self.site, packet).await);
        }
        let position = self.course.position;
        self.storing.push_back(Box::pin(async move {
            for receipt in receipts {
                receipt?.await.map_err(|error| error.to_string())?;
            }
            Ok(position)
        }));
    }

    async fn note_stored(&mut self, position: Position) -> Result<(), Error> {
        // A small probe may fit in a stream that is too full for the next batch.
        let over = |(_, failed): &mut (_, Position)| position == *failed || position != self.stored;
        let mended = self.trouble.take_if(over).is_some();
        self.stored = position;
        if mended {
            self.pause = FIRST_PAUSE;
            tracing::info!("writing to {} again", self.name);
            self.tell(Request::Trouble(Some(self.site), None)).await?;
        }
        Ok(())
    }

    async fn fall_back(&mut self, problem: String) -> Result<(), Error> {
        let failed = self.course.position;
        self.course.step_back(self.stored);
        self.resume();
        // NATS may have lost the stream.
        let problem = self.means.carrier.stream(self.site).await.err().unwrap_or(problem);
        if self.trouble.as_ref().is_none_or(|(known, _)| *known != problem) {
            tracing::warn!("cannot write to {}, and will keep trying: {problem}", self.name);
        }
        self.trouble = Some((problem.clone(), failed));
        self.tell(Request::Trouble(Some(self.site), Some(problem))).await
    }

    async fn note_online(&mut self) -> Result<(), Error> {
        if self.course.online {
            tracing::info!("{} is online", self.name);
            return Ok(());
        }
        tracing::info!("{} is offline", self.name);
        self.tell(Request::Absent(self.site)).await
    }

    fn tell(&self, request: Request) -> impl Future<Output = Result<(), Error>> + use<> {
        let client = self.means.client.clone();
        async move { patiently(|| client.link_call(request.clone())).await.map(drop) }
    }
}
