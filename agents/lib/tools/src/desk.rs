//! The worker's end: judges each call of one attempt, and asks people.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hivebus_client::Client;
use hivebus_contracts::policy::Period;
use hivebus_contracts::tool::{Ask, Asks, Close, Decide, PREFIX};
use hivebus_presets::Cli;
use hivebus_process::sandbox::{self, Sandbox};
use hivebus_protocol::token;
use hivebus_protocol::{Digest, Payload};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::hook::YES;
use crate::{Call, Rules, Verdict, settings};

/// Answers the hooks of one attempt.
pub struct Desk {
    listener: UnixListener,
    socket: PathBuf,
    shared: Arc<Shared>,
}

/// Whose calls a [`Desk`] judges.
pub struct Asker {
    /// The worker's.
    pub client: Client,
    /// The task.
    pub task: String,
    /// Which attempt.
    pub attempt: u32,
    /// The clone that the agent works in.
    pub checkout: PathBuf,
    /// What a call goes through on its way to the bus.
    pub scrub: Scrub,
}

/// Takes the secrets out of a text, or gives nothing if it must not leave at all.
pub type Scrub = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

struct Shared {
    asker: Asker,
    rules: Rules,
    /// How many calls wait for a person.
    waiting: watch::Sender<usize>,
    asks_left: Semaphore,
}

impl Desk {
    /// Starts to listen in `folder`, which is private and has a short path.
    pub fn open(folder: &Path, rules: Rules, asker: Asker) -> io::Result<Self> {
        let socket = folder.join(SOCKET);
        let listener = UnixListener::bind(&socket)?;
        let (waiting, asks_left) = (watch::Sender::new(0), Semaphore::new(ASKS));
        Ok(Self { listener, socket, shared: Arc::new(Shared { asker, rules, waiting, asks_left }) })
    }

    /// Has the CLI that `sandbox` will run ask here, and returns further arguments for it.
    ///
    /// Call it last, when the CLI's own settings are in place. Any other agent finds the hook's
    /// shell command in `HIVEBUS_TOOL_HOOK`.
    pub fn install(
        &self,
        sandbox: &mut Sandbox,
        cli: Option<Cli>,
    ) -> Result<Vec<String>, sandbox::Error> {
        settings::install(sandbox, cli, &self.shared.rules, &self.socket)
    }

    /// How many calls wait for a person, now and later.
    pub fn waiting(&self) -> watch::Receiver<usize> {
        self.shared.waiting.subscribe()
    }

    /// Answers hooks. Dropping the future refuses every call that still waits.
    pub async fn serve(&self) -> Infallible {
        let mut calls = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = calls.join_next() => {}
                accepted = self.listener.accept(), if calls.len() < CALLS => match accepted {
                    Ok((hook, _)) => _ = calls.spawn(self.shared.clone().answer(hook)),
                    Err(_) => sleep(HEARTBEAT).await,
                },
            }
        }
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, mut hook: UnixStream) -> io::Result<()> {
        let mut input = Vec::new();
        timeout(INPUT_TIME, (&mut hook).take(INPUT_BYTES).read_to_end(&mut input)).await??;
        let shared = self.clone();
        let judged = tokio::task::spawn_blocking(move || {
            let call: Call = serde_json::from_slice(&input)?;
            Ok::<_, serde_json::Error>((shared.rules.judge(&call, &shared.asker.checkout), call))
        });
        let refusal = match judged.await? {
            Ok((Verdict::Allow, _)) => None,
            Ok((Verdict::Deny(reason), _)) => Some(reason),
            Ok((Verdict::Ask(why), call)) => self.ask(&call, why).await.err(),
            Err(error) => Some(format!("the call cannot be read, so it is refused: {error}")),
        };
        hook.write_all(refusal.as_deref().unwrap_or(YES).as_bytes()).await
    }

    async fn ask(self: &Arc<Self>, call: &Call, why: String) -> Result<(), String> {
        let ask = self.draft(call, why)?;
        let spent = "this turn has asked too often; finish with what is allowed";
        self.asks_left.try_acquire().map_err(|_| spent)?.forget();
        let refused = match self.send(&ask, &ask).await {
            Some(()) => self.wait(&ask).await.err(),
            None => Some(NO_BUS.into()),
        };
        // No approval is used without the log saying so.
        let close = Close { id: ask.id.clone(), refused: refused.clone() };
        if refused.as_deref() != Some(NO_BUS) && self.send(&ask, &close).await.is_some() {
            return refused.map_or(Ok(()), Err);
        }
        let reason = refused.unwrap_or_else(|| NO_BUS.into());
        let (shared, close) = (self.clone(), Close { refused: Some(reason.clone()), ..close });
        // Otherwise a bus that is back would offer people a call that no longer waits.
        tokio::spawn(timeout(ask.timeout.0, async move {
            while shared.send(&ask, &close).await.is_none() {
                sleep(HEARTBEAT).await;
            }
        }));
        Err(reason)
    }

    async fn wait(&self, ask: &Ask) -> Result<(), String> {
        self.waiting.send_modify(|waiting| *waiting += 1);
        let decided = timeout(ask.timeout.0, self.decision(ask)).await;
        self.waiting.send_modify(|waiting| *waiting -= 1);
        match decided {
            Ok(Some(Decide { allow: true, .. })) => Ok(()),
            Ok(Some(Decide { reason: Some(it), .. })) => {
                Err(format!("a person refused this: {it}"))
            }
            Ok(Some(_)) => Err("a person refused this".into()),
            Ok(None) => Err(NO_BUS.into()),
            Err(_) => Err(format!("nobody approved this within {}", ask.timeout)),
        }
    }

    fn draft(&self, call: &Call, why: String) -> Result<Ask, String> {
        let Asker { task, attempt, scrub, .. } = &self.asker;
        let id = format!("{PREFIX}{:.12}", Digest::of(token().as_bytes()));
        let whole = serde_json::to_vec(&(&id, call)).map_err(|error| error.to_string())?;
        let scrub = |text: &str| scrub(text).ok_or("this holds something that must not leave");
        let text = scrub(&call.command().map_or_else(|| call.input.to_string(), Into::into))?;
        // Nobody should approve what they cannot see all of.
        if text.len() + call.tool.len() > SHOWN_BYTES {
            return Err(
                "this needs a person's approval, but is too long to show; split it up".into()
            );
        }
        Ok(Ask {
            id,
            task: task.clone(),
            attempt: *attempt,
            tool: scrub(&call.tool)?,
            call: text,
            why,
            digest: Digest::of(&whole),
            timeout: Period(self.rules.timeout),
        })
    }

    /// There is none if the bus stops answering.
    async fn decision(&self, ask: &Ask) -> Option<Decide> {
        let mut view = Asks::participant().view(&self.asker.client, "asks").await.ok()?;
        loop {
            if let Some(decision) = view.state().decision(ask) {
                return Some(decision.clone());
            }
            match timeout(HEARTBEAT, view.changed()).await {
                Ok(changed) => changed.ok()?,
                Err(_) => drop(timeout(BUS_TIME, self.asker.client.rooms()).await.ok()?.ok()?),
            }
        }
    }

    async fn send(&self, ask: &Ask, payload: &impl Payload) -> Option<()> {
        let client = &self.asker.client;
        let sent = timeout(BUS_TIME, client.send(client.envelope(payload).in_thread(ask.thread())));
        sent.await.ok()?.ok().map(drop)
    }
}

const SOCKET: &str = "tools.sock";

const NO_BUS: &str = "this needs a person's approval, and the bus does not answer";

/// Calls that are handled at once. A CLI makes about ten.
const CALLS: usize = 32;

/// More than a person will answer in one turn, and too few to flood the log.
const ASKS: usize = 200;

/// A call may hold a whole file.
const INPUT_BYTES: u64 = 4 << 20;

/// A hook sends its input at once.
const INPUT_TIME: Duration = Duration::from_secs(20);

/// About a thousand lines.
const SHOWN_BYTES: usize = 64 << 10;

/// How often the bus has to show that it is there, while a call waits.
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Long enough for a bus to restart.
const BUS_TIME: Duration = Duration::from_secs(5);
