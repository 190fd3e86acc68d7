//! One coding agent: what it is doing, and what it has been told.

mod life;
mod memory;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hivebus_client::{Client, Content, Error, Letter};
use hivebus_presets::Cli;
use hivebus_protocol::ask;
use tokio::sync::{Notify, OwnedMutexGuard, watch};
use tokio::time::timeout;

use self::memory::Memory;
use crate::attention::{Attention, Event, Moment, Unread};
use crate::desk::Place;
use crate::line::Shell;
use crate::loops::Deed;
use crate::seat::Seat;
use crate::wake::Route;
use crate::{Repository, lock};

/// How long a hook waits for the bus to say what is unread. After one miss, hooks stop waiting.
const LOOK: Duration = Duration::from_secs(1);

pub(crate) struct Agent {
    place: Arc<Place>,
    state: Mutex<State>,
    memory: Mutex<Memory>,
    link: watch::Sender<Link>,
    /// Asks for another attempt to join.
    rejoin: Notify,
    /// Something changed that may call for a wake-up or a new presence.
    stirred: Notify,
    /// Tells a waiting `read` of mail.
    pub(crate) arrivals: Notify,
    /// Held from a fetch until its acknowledgement, so that nothing is counted or read twice.
    reading: Arc<tokio::sync::Mutex<()>>,
}

/// An agent's place on the bus.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) client: Client,
    /// `Err` says why there are no answers about a checkout.
    pub(crate) repository: Result<Arc<dyn Repository>, String>,
}

/// Marks a tool call as running until it is dropped.
pub(crate) struct Calling<'a>(&'a Agent);

enum Link {
    Joining,
    Up(Member),
    Down(String),
}

#[derive(Default)]
struct State {
    attention: Attention,
    session: String,
    seat: Option<Seat>,
    /// The name as it was asked for, without a machine's prefix.
    name: Option<String>,
    route: Option<Route>,
    /// Whether mail has arrived since the last look.
    news: bool,
    /// The mail that arrived last, with its signatures checked already.
    newest: Arc<[Letter]>,
    /// Whether the last look found any.
    backlog: bool,
    /// Whether the bus failed to answer the last look in time.
    stalled: bool,
    calls: usize,
}

impl Agent {
    pub(crate) fn new(place: Arc<Place>, session: &str) -> Self {
        Self {
            place,
            state: Mutex::new(State { session: session.into(), ..State::default() }),
            memory: Mutex::default(),
            link: watch::Sender::new(Link::Joining),
            rejoin: Notify::new(),
            stirred: Notify::new(),
            arrivals: Notify::new(),
            reading: Arc::default(),
        }
    }

    /// Waits until the agent is on the bus, trying again now if the last attempt failed.
    pub(crate) async fn member(&self) -> Result<Member, String> {
        if matches!(*self.link.borrow(), Link::Down(_)) {
            self.link.send_replace(Link::Joining);
            self.rejoin.notify_one();
        }
        let mut link = self.link.subscribe();
        loop {
            match &*link.borrow_and_update() {
                Link::Up(member) => return Ok(member.clone()),
                Link::Down(reason) => return Err(reason.clone()),
                Link::Joining => {}
            }
            _ = link.changed().await;
        }
    }

    /// The name for the agent's shell, which may still be changing while it joins.
    pub(crate) async fn shell(&self) -> Option<Shell> {
        let mut link = self.link.subscribe();
        _ = timeout(LOOK, link.wait_for(|link| !matches!(link, Link::Joining))).await;
        let name = self.state().name.clone()?;
        Some(Shell { name, subagent_is_reading: self.memory().subagent_is_reading() })
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    pub(crate) fn is_in(&self, session: &str) -> bool {
        !session.is_empty() && self.state().session == session
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.state().attention.is_resting()
    }

    pub(crate) fn reach_by(&self, route: Option<Route>) {
        if route.is_some() {
            self.state().route = route;
            self.stirred.notify_one();
        }
    }

    /// Takes note of what a hook saw, and returns the notice that it should carry.
    pub(crate) async fn observe(
        &self,
        session: &str,
        event: Event,
        route: Option<Route>,
    ) -> Option<String> {
        self.reach_by(route);
        if event == (Event::ToolStarting { reads_mail: true }) {
            self.memory().note_own_read();
        }
        let moment = self.state().observe(session, event, self.place.settings.cli);
        let notice = match moment {
            Some(moment) => self.notice_in_time(moment).await,
            None => None,
        };
        self.stirred.notify_one();
        notice
    }

    pub(crate) fn calling(&self) -> Calling<'_> {
        self.state().calls += 1;
        Calling(self)
    }

    pub(crate) fn spoke(&self) {
        self.state().attention.guard.note(Deed::Spoke);
    }

    pub(crate) fn fetched(&self) {
        self.state().attention.fetched();
    }

    pub(crate) async fn turn_to_read(&self) -> OwnedMutexGuard<()> {
        self.reading.clone().lock_owned().await
    }

    /// The oldest mail and free-form questions, in the log's order, and whether there is more.
    pub(crate) async fn unread(&self, client: &Client) -> Result<(Vec<Letter>, bool), Error> {
        let (mut inbox, mut questions) = (client.inbox(), client.questions());
        let newest = self.state().newest.clone();
        let (mut letters, asked) = tokio::try_join!(inbox.read_reusing(&newest), questions.read())?;
        let direct = |letter: &Letter| match &letter.content {
            Content::Question(query) => query.question_type == ask::DIRECT,
            _ => false,
        };
        letters.extend(asked.into_iter().filter(direct));
        letters.sort_by_key(|letter| letter.entry.seq);
        Ok((letters, inbox.has_more() || questions.has_more()))
    }

    /// With no mail, which is nearly always, this does not touch the bus.
    async fn notice_in_time(&self, moment: Moment) -> Option<String> {
        let joining = matches!(*self.link.borrow(), Link::Joining);
        if self.state().calls_for_a_look(moment, joining) {
            let looking = async { self.look(&self.member().await.ok()?.client).await.ok() };
            if let Ok(Some(unread)) = timeout(LOOK, looking).await {
                return self.state().attention.notice(moment, &unread);
            }
            let mut state = self.state();
            (state.stalled, state.news) = (true, true);
        }
        self.state().attention.pass(moment);
        None
    }

    /// Asks the bus, since mail may have expired or been read by a command.
    async fn look(&self, client: &Client) -> Result<Vec<Unread>, Error> {
        let _turn = self.reading.lock().await;
        self.state().news = false;
        let found = self.unread(client).await;
        let mut state = self.state();
        let (letters, more) = found.inspect_err(|_| state.news = true)?;
        (state.backlog, state.stalled) = (!letters.is_empty(), false);
        // A page of old mail must not keep new mail from being announced.
        let mail = letters.iter().filter(|letter| !matches!(letter.content, Content::Question(_)));
        let cut = mail.map(|letter| letter.entry.seq).max().filter(|_| more);
        let beyond = state.newest.iter().filter(|new| cut.is_some_and(|cut| new.entry.seq > cut));
        Ok(letters.iter().chain(beyond).map(Unread::from).collect())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn observe(&mut self, session: &str, event: Event, cli: Option<Cli>) -> Option<Moment> {
        if self.session != session && !session.is_empty() {
            self.session = session.into();
            self.seat.iter_mut().for_each(|seat| seat.note_session(session));
        }
        let moment = self.attention.observe(event);
        if let Event::Started { .. } = event {
            self.news |= self.backlog;
            // Codex reports a start only with the first prompt, so a turn is under way.
            if cli == Some(Cli::Codex) {
                self.attention.observe(Event::ToolStarting { reads_mail: false });
            }
        }
        moment
    }

    fn calls_for_a_look(&self, moment: Moment, joining: bool) -> bool {
        let all_mail = matches!(moment, Moment::Prompt | Moment::TurnEnd);
        !self.stalled && (joining || self.news || (all_mail && self.backlog))
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.0.state().calls -= 1;
        self.0.stirred.notify_one();
    }
}
