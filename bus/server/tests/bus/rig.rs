//! An embedded bus in a scratch folder. Its clock moves only when told to.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_client::{Attempt, Client, Connecting, Error, Identity, Transport, now};
use hivebus_protocol::audit::Report;
use hivebus_protocol::frame::State;
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, Digest, Entry, Filter, SecretKey, Time};
use hivebus_server::{Bus, Clock, Config, audit, recovery};
use tempfile::TempDir;

/// Longer than anything takes on a loaded machine. Only a failing test waits for it.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    dir: TempDir,
    micros: Arc<AtomicI64>,
    current: Current,
}

/// Reaches whichever bus the rig has now, as a socket would.
#[derive(Clone)]
pub struct Current(Arc<Mutex<Bus>>);

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Config)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let micros = Arc::new(AtomicI64::new(now().micros()));
        let (mut config, hand) = (Config::new(dir.path().join("bus.db")), micros.clone());
        config.clock = Clock::new(move || Time::from_micros(hand.load(SeqCst)));
        adjust(&mut config);
        Self { dir, micros, current: Current(Arc::new(Mutex::new(Bus::open(config).unwrap()))) }
    }

    pub fn bus(&self) -> Bus {
        self.current.bus()
    }

    pub fn transport(&self) -> Current {
        self.current.clone()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn now(&self) -> Time {
        self.bus().config().clock.now()
    }

    pub fn advance(&self, by: Duration) {
        self.micros.fetch_add(by.as_micros() as i64, SeqCst);
    }

    pub fn set_back(&self, by: Duration) {
        self.micros.fetch_sub(by.as_micros() as i64, SeqCst);
    }

    pub async fn client(&self, name: &str) -> Client {
        Client::connect(self.transport(), identity(name)).await.unwrap()
    }

    pub async fn clients<const N: usize>(&self, names: [&str; N]) -> [Client; N] {
        let mut clients = Vec::new();
        for name in names {
            clients.push(self.client(name).await);
        }
        clients.try_into().unwrap()
    }

    pub async fn operator(&self) -> Client {
        let identity = Identity::open(&self.bus().layout().operator_key()).unwrap().unwrap();
        Client::connect(self.transport(), identity).await.unwrap()
    }

    /// Stops the bus, runs `meanwhile`, and starts it again.
    pub async fn restart(&self, meanwhile: impl FnOnce(&mut Config)) {
        let mut config = self.bus().config().clone();
        self.bus().shutdown().await;
        meanwhile(&mut config);
        *self.current.0.lock().unwrap() = Bus::open(config).unwrap();
    }

    pub fn back_up(&self) {
        recovery::backup(&self.path("bus.db"), &self.path("backup.db")).unwrap();
    }

    pub async fn restore(&self) {
        self.restart(|config| _ = recovery::restore(&self.path("backup.db"), config).unwrap())
            .await;
    }

    pub fn audit(&self) -> Report {
        audit::verify(&self.path("bus.db"), Vec::new(), |_| {}).unwrap()
    }
}

impl Current {
    pub fn bus(&self) -> Bus {
        self.0.lock().unwrap().clone()
    }
}

impl Transport for Current {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        let bus = self.bus();
        Box::pin(async move { bus.connect(attempt).await })
    }
}

/// The same key each time, so that a name can connect again.
pub fn identity(name: &str) -> Identity {
    Identity::new(name, SecretKey::from_seed(&Digest::of(name.as_bytes()).0))
}

pub fn words(text: &str) -> Message {
    Message { text: text.into() }
}

pub async fn unread(client: &Client) -> Vec<String> {
    let (mut inbox, mut texts) = (client.inbox(), Vec::new());
    while inbox.has_more() {
        let letters = inbox.read().await.unwrap();
        texts.extend(letters.iter().map(|letter| letter.text().unwrap_or_default().to_owned()));
    }
    texts
}

pub async fn ack_all(client: &Client) {
    let letters = client.inbox().read().await.unwrap();
    client.ack(letters.iter().map(|letter| &*letter.entry)).await.unwrap();
}

pub async fn states(client: &Client, id: &str) -> Vec<State> {
    client.status(id).await.unwrap().deliveries.iter().map(|delivery| delivery.state).collect()
}

/// Every entry that `client` is shown for `filter`.
pub async fn log(client: &Client, filter: Filter) -> Vec<Arc<Entry>> {
    let (mut follower, mut entries) = (client.follow(filter, 0), Vec::new());
    loop {
        match follower.read().await.unwrap() {
            page if page.is_empty() => return entries,
            page => entries.extend(page),
        }
    }
}

pub async fn head(client: &Client) -> u64 {
    client.checkpoint().await.unwrap().seq
}

#[track_caller]
pub fn refused<T: Debug>(result: Result<T, Error>, code: Code) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.code(), Some(code), "{error}");
    error
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
    })
    .await
}
