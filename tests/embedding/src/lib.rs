//! An application with routes of its own, a bus under `/bus`, and an answerer for one checkout.

use std::error::Error;
use std::io;
use std::path::Path;

use axum::Router;
use axum::routing::get;
use hivebus_answerer::{Labels, card};
use hivebus_checkout::Checkout;
use hivebus_client::{Asked, Client, Identity, Response, now};
use hivebus_server::{Bus, Config};
use hivebus_v0::{Auth, HttpDoor, Options};
use tokio::net::TcpListener;

/// The name that the application answers under.
pub const NAME: &str = "app/checkout";

/// The application, ready to serve.
pub struct App {
    bus: Bus,
    answerer: Client,
    labels: Labels,
}

impl App {
    /// Opens the bus, and joins it within the process to answer for `repo`.
    pub async fn open(config: Config, repo: &Path) -> Result<Self, Box<dyn Error>> {
        let key_file = config.database.with_file_name("answerer.key");
        let bus = Bus::open(config)?;
        let identity = Identity::open_or_create(NAME, &key_file)?;
        let answerer = Client::connect(bus.clone(), identity).await?;
        Ok(Self { bus, answerer, labels: Labels::new(NAME, repo) })
    }

    /// Serves until `stop`, and returns once the database is closed.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<()> {
        let Self { bus, answerer, labels } = self;
        let answering = answerer.answer(labels.ttl, move |asked: Asked| {
            let kind = &asked.query.question_type;
            let status = Checkout::open(&labels.repo).and_then(|mut checkout| checkout.status());
            std::future::ready(match status {
                Ok(status) => Response::answer(&card(&labels, kind, status, now())),
                Err(error) => Response::refusal("repo_status_unavailable", error),
            })
        });
        let door = HttpDoor::new(bus.clone(), Auth::disabled(), Options::default());
        let app = Router::new().route("/", get(async || "the app")).nest("/bus", door.router());
        let serving = axum::serve(listener, app).with_graceful_shutdown(async move {
            stop.await;
            door.close();
        });
        let outcome = tokio::select! {
            served = serving => served,
            Err(shut_out) = answering => Err(io::Error::other(shut_out)),
        };
        bus.shutdown().await;
        outcome
    }
}
