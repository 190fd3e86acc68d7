//! Answers questions about one git checkout, each with a card that says which checkout it was.

mod card;

mod resolver;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hivebus_checkout::{Checkout, Status};
use hivebus_client::{Asked, Client, Response, now};
use hivebus_protocol::ask::{self, Card, Query, TrustClass};
use hivebus_protocol::frame::Presence;
use hivebus_protocol::{Time, name};
use tokio::sync::{Mutex, Semaphore};

pub use self::card::{Labels, card};

/// How an answerer describes its checkout, and what else it answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// What every card says besides what was observed.
    pub labels: Labels,
    /// The owner's own question types, each with the shell command that answers it.
    pub resolvers: BTreeMap<String, String>,
    /// How long such a command may run.
    pub resolver_timeout: Duration,
    /// Whether to watch the checkout, instead of scanning it for every question.
    pub watch: bool,
}

/// Why an answerer cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The checkout cannot be read.
    #[error(transparent)]
    Checkout(#[from] hivebus_checkout::Error),
    /// A resolver's type cannot be used.
    #[error(
        "a resolver cannot answer {0:?}: that is built in or not a valid name; choose another type"
    )]
    Resolver(String),
}

/// An answerer for one checkout.
pub struct Answerer {
    settings: Settings,
    checkout: Arc<Mutex<Checkout>>,
    resolving: Semaphore,
}

impl Settings {
    /// The defaults for the agent `agent`, answering for the checkout that holds `repo`.
    pub fn new(agent: &str, repo: &Path) -> Self {
        Self {
            labels: Labels::new(agent, repo),
            resolvers: BTreeMap::new(),
            resolver_timeout: Duration::from_secs(10),
            watch: true,
        }
    }

    /// What to tell `who` about an answerer with these settings.
    pub fn presence(&self) -> Presence {
        let answers =
            ask::BUILT_IN.into_iter().map(String::from).chain(self.resolvers.keys().cloned());
        Presence {
            answers: answers.collect(),
            checkout: self.labels.repo.to_string_lossy().into(),
            ..Presence::default()
        }
    }
}

impl Answerer {
    /// Checks quickly whether `settings` can work.
    pub fn check(settings: &Settings) -> Result<(), Error> {
        let unusable = |kind: &&String| {
            ask::BUILT_IN.contains(&kind.as_str()) || name::check("type", kind).is_err()
        };
        if let Some(kind) = settings.resolvers.keys().find(unusable) {
            return Err(Error::Resolver(kind.clone()));
        }
        Ok(Checkout::open(&settings.labels.repo).map(drop)?)
    }

    /// Opens the checkout and takes a first look at it, so that the first question is quick too.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        Self::check(&settings)?;
        let open = if settings.watch { Checkout::watch } else { Checkout::open };
        let mut checkout = open(&settings.labels.repo)?;
        checkout.status()?;
        Ok(Self {
            settings,
            checkout: Arc::new(checkout.into()),
            resolving: Semaphore::new(resolver::AT_ONCE),
        })
    }

    /// Answers every question to the client's name, until the bus shuts the name out.
    pub async fn run(self, client: &Client) -> Result<Infallible, hivebus_client::Error> {
        let answerer = Arc::new(self);
        let ttl = answerer.settings.labels.ttl;
        client
            .answer(ttl, move |asked| {
                let answerer = answerer.clone();
                async move { answerer.respond(&asked).await }
            })
            .await
    }

    /// The response to one question.
    pub async fn respond(&self, asked: &Asked) -> Response {
        let kind = asked.query.question_type.as_str();
        let card = match (kind, self.settings.resolvers.get(kind)) {
            (ask::REPO_STATUS | ask::WORKTREE_STATUS, _) => self.status(kind).await,
            (ask::CHANGED_FILES, _) => self.changed_files(&asked.query).await,
            (ask::FILE_PROVENANCE, _) => self.provenance(&asked.query).await,
            (_, Some(command)) => self.resolve(command, asked).await,
            (_, None) => {
                let known = self.settings.presence().answers.join(", ");
                Err(Response::refusal(
                    kind,
                    format!("{} answers only {known}", self.settings.labels.agent),
                ))
            }
        };
        card.map_or_else(|refusal| refusal, |card| Response::answer(&card))
    }

    /// A model's `words` as the answer to a direct question, bound to the checkout as it is now.
    pub async fn inferred(&self, words: String) -> Response {
        let (answer, trust_class) = (Some(words), Some(TrustClass::ModelInferred));
        let card = self.status(ask::DIRECT).await.map(|card| Card { answer, trust_class, ..card });
        card.map_or_else(|refusal| refusal, |card| Response::answer(&card))
    }

    async fn status(&self, kind: &str) -> Result<Card, Response> {
        let (at, status) = self.observe_status().await?;
        Ok(card(&self.settings.labels, kind, status, at))
    }

    async fn changed_files(&self, query: &Query) -> Result<Card, Response> {
        let base = query.base.clone();
        let (at, changes) =
            self.observe(move |checkout| checkout.changed_files(base.as_deref())).await?;
        Ok(card::of_changes(&self.settings.labels, changes, at))
    }

    async fn provenance(&self, query: &Query) -> Result<Card, Response> {
        let missing =
            || Response::refusal("bad_path", "file_provenance needs a path; add --path FILE");
        let path = query.path.clone().ok_or_else(missing)?;
        let (at, provenance) = self.observe(move |checkout| checkout.provenance(&path)).await?;
        Ok(card::of_provenance(&self.settings.labels, provenance, at))
    }

    /// The checkout is observed on both sides of the command, so the card is true of its answer.
    async fn resolve(&self, command: &str, asked: &Asked) -> Result<Card, Response> {
        let Settings { labels, resolver_timeout, .. } = &self.settings;
        let patience = asked.envelope.ttl().unwrap_or(*resolver_timeout);
        let turn = tokio::time::timeout(patience, self.resolving.acquire()).await;
        let _turn = turn.map_err(|_| {
            Response::refusal("resolver_busy", "too many resolvers are running; ask again")
        })?;
        let (_, before) = self.observe_status().await?;
        let answer = resolver::run(command, &labels.repo, asked, *resolver_timeout).await?;
        let (at, after) = self.observe_status().await?;
        if (&before.location, &before.head) != (&after.location, &after.head) {
            return Err(Response::refusal(
                "checkout_moved",
                "the checkout changed meanwhile; ask again",
            ));
        }
        Ok(Card { answer: Some(answer), ..card(labels, &asked.query.question_type, after, at) })
    }

    /// A watched checkout usually answers at once, which saves two changes of thread.
    async fn observe_status(&self) -> Result<(Time, Status), Response> {
        if let Ok(mut checkout) = self.checkout.try_lock()
            && let Some(status) = checkout.try_status()
        {
            checkout.rescan_if_old();
            return Ok((now(), status));
        }
        self.observe(Checkout::status).await
    }

    async fn observe<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Checkout) -> Result<T, hivebus_checkout::Error> + Send + 'static,
    ) -> Result<(Time, T), Response> {
        let mut checkout = self.checkout.clone().lock_owned().await;
        let looking = tokio::task::spawn_blocking(move || {
            let seen = look(&mut checkout).map(|seen| (now(), seen));
            checkout.rescan_if_old();
            seen
        });
        let unavailable =
            |error: &dyn ToString| Response::refusal("repo_status_unavailable", error.to_string());
        looking.await.map_err(|panic| unavailable(&panic))?.map_err(|error| match error {
            hivebus_checkout::Error::BadPath { .. } => Response::refusal("bad_path", error),
            hivebus_checkout::Error::UnknownBase(_)
            | hivebus_checkout::Error::UnrelatedBase { .. } => {
                Response::refusal("unknown_base", error)
            }
            _ => unavailable(&error),
        })
    }
}
