//! The HTTP door: v0's rules, run inside the bus's transactions.

mod browser;
mod call;
mod channels;
mod check;
mod decode;
mod inbox;
mod listen;
mod metrics;
mod openapi;
mod paced;
mod problem;
mod record;
mod routes;
mod send;
mod sessions;
mod stream;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hivebus_protocol::{Time, limits};
use hivebus_server::Bus;
use tokio_util::sync::CancellationToken;

pub(crate) use self::channels::put as put_channel;
pub use self::listen::{Listener, ServeError, Serving};
pub(crate) use self::sessions::put as put_session;
pub use self::threads::watch_event;
use crate::{Auth, ThreadRules};

/// v0's routes on one bus, and the upgrade to its stream. Clones are handles to the same door.
#[derive(Clone, Debug)]
pub struct HttpDoor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    bus: Bus,
    auth: Auth,
    options: Options,
    metrics: metrics::Metrics,
    closing: CancellationToken,
}

/// What a door offers, and its limits. Start from the default and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether to serve `/metrics` for Prometheus.
    pub metrics: bool,
    /// Time for a request's headers, and again for its body. A steady upload earns more.
    pub request_time: Duration,
    /// Open connections on one listener, streams included.
    pub connections: usize,
    /// Time for the requests in hand to finish when the door closes.
    pub drain_time: Duration,
    /// How long a promotion's caller is kept waiting for the ledger, whose cold start takes 10 s.
    pub promotion_time: Duration,
    /// The rules for threads. Give the bus the same.
    pub threads: ThreadRules,
}

impl HttpDoor {
    /// A door on `bus`. Nothing listens until it is mounted or served.
    pub fn new(bus: Bus, auth: Auth, options: Options) -> Self {
        let (metrics, closing) = Default::default();
        Self(Arc::new(Shared { bus, auth, options, metrics, closing }))
    }

    /// The routes, to serve, merge or nest under a prefix. It has no fallback, so yours applies.
    ///
    /// The limits on header time and on connections are then your server's. With auth disabled,
    /// bind to loopback; a peer that `ConnectInfo<SocketAddr>` shows to be elsewhere is refused.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        routes::table(self).into_router()
    }

    /// The OpenAPI 3.1 document that `/openapi.json` serves.
    pub fn openapi(&self) -> serde_json::Value {
        openapi::document(routes::table(self).descriptions())
    }

    /// Ends long polls and streams and stops the door's listeners, for good.
    ///
    /// Call it when your own server starts to shut down, or that would wait for the long polls.
    pub fn close(&self) {
        self.0.closing.cancel();
    }

    fn now(&self) -> Time {
        self.0.bus.config().clock.now()
    }

    async fn closed(&self) {
        self.0.closing.run_until_cancelled(self.0.bus.stopping()).await;
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            metrics: false,
            request_time: Duration::from_secs(5),
            connections: limits::CONNECTIONS,
            drain_time: Duration::from_secs(10),
            promotion_time: Duration::from_secs(30),
            threads: ThreadRules::default(),
        }
    }
}
