//! The agents that one MCP server serves.
//!
//! That is one, except under Codex: its daemon shares a server among all conversations in a
//! folder, and each of them is an agent with a name of its own.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_checkout::Location;
use hivebus_presets::Cli;
use hivebus_protocol::ask;
use hivebus_protocol::frame::{Activity, Presence};
use tokio::task::AbortHandle;

use crate::agent::Agent;
use crate::attention::Event;
use crate::line::{About, Call, Listener, Reply};
use crate::process::Process;
use crate::wake::{self, Route};
use crate::{Bus, Settings, lock, remember};

/// Sub-agents' calls that are remembered. Each arrives a moment after its hook.
const SUBAGENT_CALLS: usize = 256;

/// The pause after a failure to accept a hook's call, such as for want of file handles.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What a server's agents have in common.
pub(crate) struct Place {
    pub(crate) settings: Settings,
    pub(crate) bus: Box<dyn Bus>,
    pub(crate) bus_is_here: bool,
    pub(crate) host: Process,
    pub(crate) checkout: Option<Location>,
}

pub(crate) struct Desk {
    place: Arc<Place>,
    agents: Mutex<Vec<Seated>>,
    subagent_calls: Mutex<VecDeque<String>>,
}

/// An agent, which leaves the bus when this is dropped.
struct Seated(Arc<Agent>, AbortHandle);

impl Place {
    pub(crate) fn cli(&self) -> &'static str {
        self.settings.cli.map_or("agent", Cli::name)
    }

    pub(crate) fn root(&self) -> &Path {
        self.checkout.as_ref().map_or(&self.settings.dir, |checkout| &checkout.root)
    }

    /// With a name given, every conversation is that one agent.
    pub(crate) fn is_shared(&self) -> bool {
        self.settings.cli == Some(Cli::Codex) && self.settings.name.is_none()
    }

    pub(crate) fn presence(&self, activity: Option<Activity>) -> Presence {
        let built_in = ask::BUILT_IN.into_iter().filter(|_| self.checkout.is_some());
        Presence {
            answers: built_in.chain([ask::DIRECT]).map(Into::into).collect(),
            checkout: self.root().to_string_lossy().into(),
            cli: self.cli().into(),
            branch: self.branch().unwrap_or_default(),
            activity,
        }
    }

    /// This runs after every tool call, so it reads one file rather than the checkout's status.
    fn branch(&self) -> Option<String> {
        let head = std::fs::read_to_string(self.checkout.as_ref()?.git_dir.join("HEAD")).ok()?;
        let branch = head.trim_end().strip_prefix("ref: refs/heads/").unwrap_or("HEAD");
        // A repository that keeps its refs in a table has a placeholder there.
        (branch != ".invalid").then(|| branch.into())
    }
}

impl Desk {
    pub(crate) fn new(mut settings: Settings, bus: Box<dyn Bus>) -> Self {
        settings.dir = real(&settings.dir);
        let checkout = hivebus_checkout::locate(&settings.dir).unwrap_or_else(|error| {
            tracing::warn!("repository questions will be refused: {error}");
            None
        });
        let (bus_is_here, host) = (bus.is_here(), Process::host());
        let place = Arc::new(Place { settings, bus, bus_is_here, host, checkout });
        Self { place, agents: Mutex::default(), subagent_calls: Mutex::default() }
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// Joins the bus, unless the server has yet to learn which conversations it serves.
    pub(crate) fn open(&self) {
        let cli = self.place.settings.cli;
        if !self.place.is_shared() {
            let session = cli.and_then(wake::session_of).unwrap_or_default();
            let route = cli.and_then(|cli| Route::offered(cli, &session));
            self.agent_of(&session, false).reach_by(route);
        }
    }

    /// Answers hooks and commands.
    pub(crate) async fn attend(self: &Arc<Self>, listener: &Listener) -> Infallible {
        loop {
            let Ok(mut caller) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let desk = self.clone();
            tokio::spawn(async move {
                let reply = desk.answer(caller.call().await?).await;
                caller.reply(&reply).await
            });
        }
    }

    /// The agent whose conversation this is, which joins now if it is new.
    pub(crate) fn agent_of(&self, session: &str, cleared: bool) -> Arc<Agent> {
        if let Some(agent) = self.find(session, true) {
            return agent;
        }
        let mut agents = lock(&self.agents);
        // Codex does not say which conversation was cleared. A wrong guess would misdeliver mail.
        let idle: Vec<_> = agents.iter().filter(|seated| seated.0.is_resting()).collect();
        if let (true, [Seated(agent, _)]) = (cleared, &idle[..]) {
            return agent.clone();
        }
        let agent = Arc::new(Agent::new(self.place.clone(), session));
        agents.push(Seated(agent.clone(), tokio::spawn(agent.clone().live()).abort_handle()));
        agent
    }

    pub(crate) fn is_subagent_call(&self, id: &str) -> bool {
        lock(&self.subagent_calls).iter().any(|known| known == id)
    }

    /// Waits until the mail that has been handed out is acknowledged.
    pub(crate) async fn settle(&self) {
        let agents: Vec<_> = lock(&self.agents).iter().map(|seated| seated.0.clone()).collect();
        for agent in agents {
            drop(agent.turn_to_read().await);
        }
    }

    async fn answer(&self, Call { session, adopt_in, about }: Call) -> Reply {
        let descendant = !matches!(about, About::Name { descendant: false });
        let adopted = || match &about {
            About::Event(event, _) if *event != Event::Ended => adopt_in
                .filter(|dir| real(dir) == self.place.settings.dir)
                .map(|_| self.agent_of(&session, *event == Event::Started { cleared: true })),
            _ => None,
        };
        let Some(agent) = self.find(&session, descendant).or_else(adopted) else {
            return Reply::Stranger;
        };
        Reply::Notice(match about {
            About::Name { .. } => return Reply::Shell(agent.shell().await),
            About::SubagentCall(id) => {
                remember(&mut lock(&self.subagent_calls), id, SUBAGENT_CALLS);
                None
            }
            About::SubagentRead { call, done } => {
                agent.memory().note_subagent_read(call, done);
                None
            }
            About::Event(Event::Ended, _) if self.place.is_shared() => {
                lock(&self.agents).retain(|seated| !Arc::ptr_eq(&seated.0, &agent));
                None
            }
            About::Event(event, route) => agent.observe(&session, event, route).await,
        })
    }

    /// A server that is not shared takes any conversation of its own CLI for its one agent.
    fn find(&self, session: &str, descendant: bool) -> Option<Arc<Agent>> {
        let any = descendant && (!self.place.is_shared() || session.is_empty());
        let agents = lock(&self.agents);
        let found = agents.iter().find(|seated| any || seated.0.is_in(session));
        found.map(|seated| seated.0.clone())
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        self.1.abort();
    }
}

fn real(dir: &Path) -> PathBuf {
    dir.canonicalize().unwrap_or_else(|_| dir.into())
}
