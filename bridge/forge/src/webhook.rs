//! Listens for a forge's deliveries. One only makes the bridge look sooner: nothing in it is believed.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use futures_util::future::join_all;
use hivebus_contracts::policy::Webhook;
use hivebus_protocol::Digest;
use ring::hmac;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Notify, Semaphore};

use crate::Fault;
use crate::desk::Desk;
use crate::hosted::Secret;

const ALERT: &str = "forge-webhook";

/// The most that GitHub delivers.
const BODY_BYTES: usize = 25 << 20;

/// A forge itself waits no longer for the answer.
const BODY_TIME: Duration = Duration::from_secs(10);

/// Bodies that are read at once, which bounds what a stranger can make the bridge hold.
const BODIES_AT_ONCE: usize = 8;

/// Deliveries that are remembered. An older one that comes again costs one more look.
const REMEMBERED: usize = 4096;

/// One repository's end of a listener.
struct Subscriber {
    key: hmac::Key,
    bell: Arc<Notify>,
}

struct Door {
    subscribers: Vec<Subscriber>,
    seen: Mutex<VecDeque<Digest>>,
    room: Semaphore,
}

/// Listens on each address that these repositories name. They are polled whether that works or not.
pub(crate) async fn listen(desks: &[Desk<'_>]) {
    let mut addresses = BTreeMap::<SocketAddr, Vec<_>>::new();
    for desk in desks {
        match desk.repo.forge.as_ref().and_then(|forge| forge.webhook.as_ref()) {
            Some(webhook) => addresses.entry(webhook.listen).or_default().push((desk, webhook)),
            None => desk.alert(&format!("{ALERT}:{}", desk.name), None).await,
        }
    }
    let listen = async |(address, sharing): (SocketAddr, Vec<(&Desk<'_>, &Webhook)>)| {
        let open = async || {
            let subscribers = sharing.iter().map(|(desk, webhook)| Subscriber::new(desk, webhook));
            let subscribers = subscribers.collect::<Result<Vec<_>, _>>()?;
            let taken =
                |error| Fault::new(format!("cannot listen for webhooks on {address}: {error}"));
            Ok((TcpListener::bind(address).await.map_err(taken)?, subscribers))
        };
        let (listener, subscribers) = sharing[0].0.persist(ALERT, open).await;
        serve(listener, subscribers).await;
    };
    join_all(addresses.into_iter().map(listen)).await;
}

impl Subscriber {
    fn new(
        desk: &Desk<'_>,
        Webhook { secret_env, secret_file, .. }: &Webhook,
    ) -> Result<Self, Fault> {
        let secret = Secret::named("secret", secret_env.as_deref(), secret_file.as_deref())?;
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()),
            bell: desk.bell.clone(),
        })
    }
}

/// Serves until it is dropped.
async fn serve(listener: TcpListener, subscribers: Vec<Subscriber>) {
    let door = Arc::new(Door {
        subscribers,
        seen: Mutex::default(),
        room: Semaphore::new(BODIES_AT_ONCE),
    });
    let receive =
        move |headers: HeaderMap, body: Body| async move { door.receive(&headers, body).await };
    // Dropping `_open` also closes the connections that were accepted, with their old secrets.
    let (_open, closed) = tokio::sync::oneshot::channel::<()>();
    let serving = axum::serve(listener, Router::new().fallback(post(receive)));
    _ = serving.with_graceful_shutdown(async { _ = closed.await }).await;
}

impl Door {
    async fn receive(&self, headers: &HeaderMap, body: Body) -> StatusCode {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let signature = header("x-hub-signature-256")
            .and_then(|text| hex::decode(text.strip_prefix("sha256=")?).ok());
        let Some(signature) = signature else { return StatusCode::UNAUTHORIZED };
        let reading = async { (self.room.acquire().await, to_bytes(body, BODY_BYTES).await) };
        let (_room, body) = match tokio::time::timeout(BODY_TIME, reading).await {
            Ok((room, Ok(body))) => (room, body),
            Ok(_) => return StatusCode::PAYLOAD_TOO_LARGE,
            Err(_) => return StatusCode::REQUEST_TIMEOUT,
        };
        let signed =
            |subscriber: &&Subscriber| hmac::verify(&subscriber.key, &body, &signature).is_ok();
        let subscribers: Vec<_> = self.subscribers.iter().filter(signed).collect();
        if subscribers.is_empty() {
            return StatusCode::UNAUTHORIZED;
        }
        // The signature covers no header, so a repeat is known by its body and not by its id.
        let (mut seen, digest) = (self.seen.lock().await, Digest::of(&signature));
        if seen.contains(&digest) {
            return StatusCode::OK;
        }
        seen.truncate(REMEMBERED - 1);
        seen.push_front(digest);
        subscribers.iter().for_each(|subscriber| subscriber.bell.notify_one());
        StatusCode::ACCEPTED
    }
}
