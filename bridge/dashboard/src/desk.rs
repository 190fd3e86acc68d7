//! What the pages are made from: the log's state, kept up to date.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hivebus_board::Board;
use hivebus_client::participant::View;
use hivebus_client::{Client, Error, Participant, Question};
use hivebus_contracts::change::Subject;
use hivebus_contracts::place::Place;
use hivebus_contracts::tool::Asks;
use hivebus_protocol::Filter;
use hivebus_protocol::ask::{self, CHANGED_FILES, Outcome};
use hivebus_protocol::frame::Who;
use hivebus_rules::merge::{self, Change, Changes};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::pages::Diff;
use crate::passes::Passes;

/// Pages are made again at most this often, however busy the log is.
const FRAME: Duration = Duration::from_millis(25);

/// The pause before looking for a bus that is away.
const RETRY: Duration = Duration::from_secs(1);

/// Asking every agent adds to the log, so its answers serve this long.
const ANSWERS_LAST: Duration = Duration::from_secs(30);

/// An agent that is this slow to list its files is left out.
const ANSWERS_WAIT: Duration = Duration::from_secs(2);

/// A page waits this long for its diff, and then comes without it.
const PATCH_WAIT: Duration = Duration::from_millis(500);

/// Diffs that are kept, so that an open page does not run git at each event.
const PATCHES_KEPT: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) board: Board,
    pub(crate) changes: Changes,
    pub(crate) asks: Asks,
    pub(crate) passes: Passes,
}

/// A file, and the agents that are changing it.
pub(crate) type Overlap = (String, Vec<String>);

/// What the agents that answer for a checkout last said of it.
#[derive(Clone, Default)]
pub(crate) struct Checkouts {
    asked: Option<Instant>,
    pub(crate) branches: BTreeMap<String, String>,
    pub(crate) overlaps: Vec<Overlap>,
}

type Patch = Result<Arc<Diff>, String>;

/// A change, and the base that it is compared with.
type Compared = (Subject, Option<String>);

pub(crate) struct Desk {
    pub(crate) client: Client,
    pub(crate) origin: String,
    /// Changes whenever a page might.
    pub(crate) news: watch::Sender<()>,
    place: Place,
    view: Mutex<View<State>>,
    checkouts: Mutex<Checkouts>,
    patches: Mutex<VecDeque<(Compared, watch::Receiver<Option<Patch>>)>>,
}

impl Desk {
    pub(crate) async fn open(client: Client, place: Place, origin: String) -> Result<Self, Error> {
        let version = hivebus_board::VERSION << 16 | merge::VERSION;
        let participant = Changes::track(Participant::<State>::new().version(version));
        let participant = Board::track(participant, |state| &mut state.board);
        let participant = Asks::track(participant, |state| &mut state.asks);
        let participant = Passes::track(participant, |state| &mut state.passes);
        let view = participant.view(&client, "all").await?.into();
        let (checkouts, patches) = Default::default();
        Ok(Self { client, origin, news: watch::Sender::default(), place, view, checkouts, patches })
    }

    /// The state as it was last read. It does not wait for the bus.
    pub(crate) async fn view(&self) -> MutexGuard<'_, View<State>> {
        self.view.lock().await
    }

    /// The state at the log's head. A bus that is away must not keep others from [`view`](Self::view).
    pub(crate) async fn current(&self) -> Result<MutexGuard<'_, View<State>>, Error> {
        self.client.tail(Filter::default(), 1).await?;
        let mut view = self.view().await;
        let hung = |_| Error::Unreachable("it does not answer".into());
        timeout(RETRY, view.catch_up()).await.map_err(hung)??;
        Ok(view)
    }

    pub(crate) async fn follow(&self) -> Infallible {
        loop {
            let moved = async {
                let cursor = self.current().await?.cursor();
                self.news.send_replace(());
                sleep(FRAME).await;
                self.client.follow(Filter::default(), cursor).wait().await
            };
            if let Err(error) = moved.await {
                tracing::debug!("cannot follow the log: {error}");
                sleep(RETRY).await;
            }
        }
    }

    pub(crate) async fn checkouts(&self) -> Checkouts {
        self.checkouts.lock().await.clone()
    }

    /// Asks the agents about their checkouts, unless they were asked just now.
    pub(crate) async fn ask_checkouts(self: Arc<Self>) -> Result<(), Error> {
        {
            let asked = &mut self.checkouts.lock().await.asked;
            if asked.is_some_and(|asked| asked.elapsed() < ANSWERS_LAST) {
                return Ok(());
            }
            *asked = Some(Instant::now());
        }
        let mut agents = self.client.who(Who::Answering).await?;
        agents
            .retain(|it| it.online && it.presence.answers.iter().any(|kind| kind == CHANGED_FILES));
        let mut respondents = Vec::new();
        if !agents.is_empty() {
            let question = Question::new(CHANGED_FILES).to(agents.into_iter().map(|it| it.name));
            respondents = self.client.ask(question.timeout(ANSWERS_WAIT)).await?.respondents;
        }
        let cards = respondents.iter().filter_map(|it| match &it.outcome {
            Outcome::Answered(answer) => Some((&*it.name, answer.card()?)),
            _ => None,
        });
        let owned = |(path, by): (&str, Vec<&str>)| {
            (path.into(), by.into_iter().map(String::from).collect())
        };
        let mut checkouts = self.checkouts.lock().await;
        checkouts.branches =
            cards.clone().map(|(name, card)| (name.into(), card.branch.clone())).collect();
        checkouts.overlaps = ask::overlaps(cards).into_iter().map(owned).collect();
        self.news.send_replace(());
        Ok(())
    }

    /// The diff of a change's present head, or why there is none. A large one comes later.
    pub(crate) async fn patch(&self, change: &Change) -> Option<Patch> {
        let base = change.round.scan.as_ref().and_then(|scan| scan.base.clone());
        let (mut patches, key) = (self.patches.lock().await, (change.subject().clone(), base));
        let kept = patches.iter().find(|(made_for, _)| *made_for == key).map(|(_, it)| it.clone());
        let mut making = match kept {
            Some(making) => making,
            None => {
                let making = self.make_patch(change.clone()).await;
                patches.push_front((key.clone(), making.clone()));
                patches.truncate(PATCHES_KEPT);
                making
            }
        };
        drop(patches);
        let patch =
            timeout(PATCH_WAIT, making.wait_for(Option::is_some)).await.ok()?.ok()?.clone()?;
        if patch.is_err() {
            self.patches.lock().await.retain(|(made_for, _)| *made_for != key);
        }
        Some(patch)
    }

    /// git runs on a thread of its own, so that no other page waits for it.
    async fn make_patch(&self, change: Change) -> watch::Receiver<Option<Patch>> {
        let name = &change.subject().repo;
        let repo =
            self.view().await.state().board.policy().repos.get(name).cloned().unwrap_or_default();
        let (folder, client) = (self.place.path_of(name, &repo), self.client.clone());
        let ((made, making), runtime) = (watch::channel(None), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || {
            let patch = runtime.block_on(hivebus_evidence::patch(&client, &change, &repo, &folder));
            let diff =
                patch.map(|patch| Diff::of(&patch).into()).map_err(|error| error.to_string());
            made.send_replace(Some(diff));
        });
        making
    }
}

impl AsMut<Changes> for State {
    fn as_mut(&mut self) -> &mut Changes {
        &mut self.changes
    }
}
