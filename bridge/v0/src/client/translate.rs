//! Plays the bus to a client, and carries its requests out by v0's calls.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_client::now;
use hivebus_client::wire::{self, FrameReader};
use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::frame::{
    self, Agent, Call, Greeting, Hello, Login, Page, Presence, Reply, Request, Response, Who,
};
use hivebus_protocol::{Code, Digest, PublicKey, Refusal, SecretKey, limits, token};
use tokio::io::DuplexStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Http;
use super::http::Fault;
use super::queue::Seen;
use crate::lock;
use crate::wire::{MAIL_CAPABILITY, NO_SESSION, Registration, Session};

/// How long a call is retried through an outage: long enough for a bus to restart.
const PATIENCE: Duration = Duration::from_secs(15);

/// The pause between retries doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// One client's session on a v0 server.
pub(super) struct Translator {
    pub(super) http: Http,
    pub(super) name: String,
    pub(super) session_id: String,
    key: PublicKey,
    presence: Mutex<Presence>,
    pub(super) seen: Mutex<Seen>,
    has_roster: AtomicBool,
}

/// Runs until the client lets go of its end of `pipe`.
pub(super) async fn run(http: Http, pipe: DuplexStream) -> io::Result<Infallible> {
    let (reader, mut writer) = tokio::io::split(pipe);
    let mut reader = FrameReader::new(reader, limits::REQUEST_BYTES);
    wire::send(&mut writer, &greeting(&http)).await?;
    let translator = loop {
        let outcome = match reader.next().await? {
            Hello::Login(login) => Translator::log_in(&http, *login).await,
            _ => Err(unsupported("stopping or relaying a bus").into()),
        };
        match outcome {
            Ok(translator) => break Arc::new(translator),
            // To the client, a stream that ends is a bus that cannot be reached.
            Err(Fault::Lost(cause)) => return Err(io::Error::other(cause)),
            Err(fault) => wire::send(&mut writer, &Reply::Refused(fault.into())).await?,
        }
    };
    wire::send(&mut writer, &Reply::Welcome).await?;
    let (mut tasks, mut waiting) = (JoinSet::new(), HashMap::new());
    let mut renewing = JoinSet::new();
    renewing.spawn(translator.clone().keep_live());
    loop {
        let response = tokio::select! {
            call = reader.next() => match call? {
                Call(_, Request::Cancel(id)) => {
                    waiting.remove(&id).as_ref().map(tokio::task::AbortHandle::abort);
                    continue;
                }
                Call(id, request) if request.waits() => {
                    let translator = translator.clone();
                    let task = async move { Response(id, translator.reply(request).await) };
                    waiting.insert(id, tasks.spawn(task));
                    continue;
                }
                // One at a time, so that messages keep their order.
                Call(id, request) => Response(id, translator.reply(request).await),
            },
            Some(done) = tasks.join_next() => match done {
                Ok(response) => response,
                Err(ended) if ended.is_cancelled() => continue,
                Err(panic) => return Err(panic.into()),
            },
        };
        waiting.remove(&response.0);
        wire::send(&mut writer, &response).await?;
    }
}

/// A v0 bus has no keys, so the charter's are thrown away, and no order can ever verify.
fn greeting(http: &Http) -> Greeting {
    let key = SecretKey::generate();
    let mut charter =
        Charter::new(None, Reason::Created, &key, key.public()).expect("the key is held here");
    charter.bus.id = format!("v0-{:.16}", Digest::of(http.0.server.url().as_bytes()));
    let (protocols, release) = (vec![frame::VERSION], "v0".into());
    Greeting { protocols, release, on_demand: false, charter, challenge: token() }
}

pub(super) fn unsupported(what: &str) -> Refusal {
    Code::Unsupported.because(format!(
        "{what} is not possible over the v0 protocol, which only asks, answers and carries mail; \
         run this hivebus as the server, and act under a name"
    ))
}

impl Translator {
    async fn log_in(http: &Http, login: Login) -> Result<Self, Fault> {
        let settings = &http.0.settings;
        let purpose = if login.presence.answers.is_empty() { "mail" } else { "answer" };
        let default = || format!("{purpose}-{:.22}", Digest::of(login.name.as_bytes()));
        let translator = Self {
            http: http.clone(),
            session_id: settings.session_id.clone().unwrap_or_else(default),
            name: login.name,
            key: login.key,
            presence: Mutex::new(login.presence),
            seen: Mutex::default(),
            has_roster: AtomicBool::new(true),
        };
        if translator.registers() {
            // Registering replaces the name's other sessions, which only v0's flag asks for.
            let verb = if settings.session_id.is_some() { "register" } else { "heartbeat" };
            http.announce(verb, &translator.registration()).await?;
        }
        Ok(translator)
    }

    /// Whether the session is this client's own, as opposed to one that it only uses.
    pub(super) fn registers(&self) -> bool {
        self.http.0.settings.register || self.http.0.settings.session_id.is_none()
    }

    fn registration(&self) -> Registration {
        let (settings, answers) = (&self.http.0.settings, lock(&self.presence).answers.clone());
        // Askers get the key of the session that was seen last, so a name's others repeat it.
        let keyed = !answers.is_empty() || settings.session_id.is_none();
        let (capabilities, role) = match answers.is_empty() {
            true => (vec![MAIL_CAPABILITY.into()], "participant"),
            false => (answers, "answerer"),
        };
        // v0 cuts the lease down to whole seconds.
        let until = now() + settings.lease_duration.max(Duration::from_secs(2));
        Registration {
            capabilities,
            roles: vec![role.into()],
            answer_public_key: if keyed { self.key.to_string() } else { String::new() },
            ..Registration::online(&self.session_id, &self.name, &settings.installation_id, until)
        }
    }

    async fn renew(&self) -> Result<(), Fault> {
        self.http.announce("heartbeat", &self.registration()).await
    }

    async fn keep_live(self: Arc<Self>) {
        let settings = &self.http.0.settings;
        let interval = settings.heartbeat_interval.min(settings.lease_duration / 2);
        while self.registers() {
            sleep(interval.max(Duration::from_millis(10))).await;
            if let Err(fault) = self.renew().await {
                self.log("heartbeat", &fault);
            }
        }
    }

    /// An answerer's lines are v0's.
    fn log(&self, step: &str, fault: &Fault) {
        let who = if lock(&self.presence).answers.is_empty() { "" } else { "answerer " };
        tracing::warn!("{who}{step} error={:?}", fault.to_string());
    }

    /// Carries a request out, through outages and the loss of the session. Each is safe to repeat.
    async fn reply(&self, request: Request) -> Reply {
        let (started, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            let fault = match self.carry_out(&request).await {
                Ok(reply) => return reply,
                Err(fault) => fault,
            };
            let lapsed = fault.says(NO_SESSION) && self.registers();
            let in_time = request.waits() || started.elapsed() < PATIENCE;
            if !(in_time && (lapsed || fault.is_passing())) {
                return Reply::Refused(fault.into());
            }
            if lapsed {
                _ = self.renew().await;
            } else if pause.is_zero() {
                self.log(if request.waits() { "poll" } else { "request" }, &fault);
            }
            sleep(pause).await;
            pause = (pause * 2).clamp(Duration::from_millis(10), LONGEST_PAUSE);
        }
    }

    async fn carry_out(&self, request: &Request) -> Result<Reply, Fault> {
        Ok(match request {
            Request::Send { envelope, terms } => Reply::Receipt(self.send(envelope, terms).await?),
            Request::Fetch { lane, after, limit, wait } => {
                Reply::Page(self.fetch(*lane, *after, *limit, *wait).await?)
            }
            Request::Replies { id, after } => Reply::Page(self.replies(id, *after).await?),
            Request::Status { id } => Reply::Status(self.status(id).await?),
            Request::Who(who) => Reply::Agents(self.who(who).await?),
            // With none to follow, the client reports a changed key as what it is.
            Request::Rotations { .. } => Reply::Page(Page::default()),
            Request::Present(presence) => {
                let before = std::mem::replace(&mut *lock(&self.presence), presence.clone());
                if before.answers != presence.answers && self.registers() {
                    self.renew().await?;
                }
                Reply::Welcome
            }
            Request::Read(_) => return Err(unsupported("reading the log").into()),
            Request::Rooms => return Err(unsupported("listing rooms").into()),
            _ => return Err(unsupported("this request").into()),
        })
    }

    async fn who(&self, who: &Who) -> Result<Vec<Agent>, Fault> {
        let prefix = if let Who::Name(name) = who { name.as_str() } else { "" };
        let no_roster = || unsupported("listing agents on a server with no roster");
        let mut agents = self.agents(prefix).await?.ok_or_else(no_roster)?;
        match who {
            Who::All | Who::Current => {}
            Who::Holding(_) => agents.clear(),
            Who::Answering => agents.retain(|agent| !agent.presence.answers.is_empty()),
            Who::Handle(wanted) => agents.retain(|Agent { handle: held, .. }| {
                held.handle == wanted.handle
                    && ["", &held.repository].contains(&&*wanted.repository)
            }),
            Who::Name(name) => {
                agents.retain(|agent| agent.name == *name);
                Code::UnknownName.unless(!agents.is_empty(), || {
                    format!("{name:?} has no live session; see `hivebus who`")
                })?;
            }
            Who::Arrival(_) => return Err(unsupported("waiting for a name").into()),
        }
        Ok(agents)
    }

    /// The names that start with `prefix`, each by its latest session, if there is a roster.
    pub(super) async fn agents(&self, prefix: &str) -> Result<Option<Vec<Agent>>, Fault> {
        if !self.has_roster.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let sessions = self.http.roster(prefix).await?;
        self.has_roster.store(sessions.is_some(), Ordering::Relaxed);
        Ok(sessions.map(|mut sessions| {
            sessions
                .dedup_by(|a, b| a.registration.participant_id == b.registration.participant_id);
            sessions.into_iter().map(agent).collect()
        }))
    }
}

fn agent(Session { registration: session, .. }: Session) -> Agent {
    Agent {
        key: session.key(),
        online: true,
        keyless: true,
        handle: session.handle(),
        presence: Presence { answers: session.answers(), ..Presence::default() },
        name: session.participant_id,
        ..Agent::default()
    }
}
