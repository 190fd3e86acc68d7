//! `pr`, `issue` and `evidence`.

mod evidence;
mod issue;
mod open;
mod pr;
mod show;
mod verify;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_checkout::{Location, locate, objects_of};
use hivebus_client::Client;
use hivebus_client::participant::View;
use hivebus_contracts::policy::{Policy, Repo};
use hivebus_contracts::request::{self, Answer};
use hivebus_contracts::{change, role, work};
use hivebus_protocol::{Code, Envelope, Payload};
use hivebus_rules::merge::{self, Change, Changes};
use serde::Serialize;

pub(super) use self::evidence::Evidence;
pub(super) use self::issue::Issue;
pub(super) use self::pr::Pr;
use crate::connect::Server;
use crate::flags::{self, trimmed};
use crate::output::{Output, one_line};
use crate::whoami::{Me, variable};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Bus {
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(crate) struct Body {
    /// The text
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, value_parser = trimmed)]
    body: Option<String>,
    /// A file that holds the text, or - for stdin
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
}

/// A connection, and the changes as the log has them.
pub(super) struct Counter {
    client: Client,
    view: View<Changes>,
}

/// What a request came to.
#[derive(Serialize)]
struct Answered {
    /// None if no relay has answered.
    outcome: Option<request::Outcome>,
    text: String,
    request: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<u64>,
}

impl Bus {
    async fn open(&self) -> anyhow::Result<Counter> {
        Counter::at(self.server.view(self.me.chosen()).await?).await
    }
}

impl Body {
    fn text(&self) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.body_file else { return Ok(self.body.clone()) };
        Ok(Some(flags::file_or_stdin(file, "body")?.replace("\r\n", "\n")))
    }
}

impl Counter {
    pub(super) async fn at(client: Client) -> anyhow::Result<Self> {
        let kept = super::fleet::snapshot_of(role::FORGE, merge::VIEW, &client);
        match Changes::participant().view_from(&client, merge::VIEW, kept.as_deref()).await {
            // The bus names only the first type that is missing, and knows no roles.
            Err(error) if error.code() == Some(Code::Forbidden) => bail!(
                "{name} may not see changes; the operator can run `hivebus grant {name} --role \
                 {} --send 'pr.*,issue.*' --read '{}'`",
                role::PROPOSER,
                request::AGENT_READS.join(","),
                name = client.name(),
            ),
            view => Ok(Self { view: view?, client }),
        }
    }

    fn changes(&self) -> &Changes {
        self.view.state()
    }

    fn policy(&self) -> anyhow::Result<&Policy> {
        let in_force = self.changes().fleet().policy();
        Ok(&in_force.context("no policy is in force; run `hivebus up`")?.policy)
    }

    /// The repository that is named, or else the task's, or this checkout's, or the only one.
    fn repo(&self, named: Option<String>) -> anyhow::Result<(String, Repo)> {
        let repos = &self.policy()?.repos;
        let here = || {
            let here = checkout().ok()?;
            repos.iter().find(|(_, repo)| is_checkout_of(&here, repo))
        };
        let found = match named.or_else(|| variable("HIVEBUS_REPO")) {
            Some(name) => repos.get_key_value(&name),
            None if repos.len() == 1 => repos.first_key_value(),
            None => here(),
        };
        let names = || repos.keys().cloned().collect::<Vec<_>>().join(", ");
        let (name, repo) = found.with_context(|| format!("give --repo, one of: {}", names()))?;
        Ok((name.clone(), repo.clone()))
    }

    /// The change that `ID[@HEAD]` names by the start of its own id or its task's.
    ///
    /// Without one, it is the change that this turn reviews or makes, or else this branch's.
    async fn find(&self, which: Option<&str>) -> anyhow::Result<Change> {
        let which = match which {
            Some(which) => which.to_owned(),
            None => self.implied().await?,
        };
        let (id, head) = which.split_once('@').unwrap_or((&which, ""));
        let mut found = self.starting_with(id);
        let Some(change) = found.next().filter(|_| is_id(&which)) else {
            match id.starts_with(work::PREFIX) {
                true => {
                    bail!("the task {id} has no change; one opens when its turn ends with commits")
                }
                false => bail!("no open or recent change is called {id}; see `hivebus pr list`"),
            }
        };
        ensure!(found.next().is_none(), "several changes start with {id}; give more of it");
        let reviewed = variable("HIVEBUS_HEAD")
            .filter(|_| variable("HIVEBUS_CHANGE").as_deref() == Some(change.id()));
        let head = reviewed.as_deref().filter(|_| head.is_empty()).unwrap_or(head);
        ensure!(
            change.subject().head.starts_with(head),
            "{id} is no longer at {head:.12}; look at it again with `hivebus pr show {id}`"
        );
        Ok(change.clone())
    }

    /// The open and recent changes whose own id, or whose task's, starts so.
    fn starting_with(&self, id: &str) -> impl Iterator<Item = &Change> {
        self.changes().open().chain(self.changes().finished()).filter(move |change| {
            change.id().starts_with(id)
                || change.proposed.task.as_ref().is_some_and(|task| task.starts_with(id))
        })
    }

    async fn implied(&self) -> anyhow::Result<String> {
        if let Some(id) = variable("HIVEBUS_CHANGE").or_else(|| variable("HIVEBUS_TASK")) {
            return Ok(id);
        }
        let own = async { self.id_for_branch(&self.repo(None)?.0, &checkout()?).await }.await;
        let own = own.ok().filter(|id| self.changes().get(id).is_some());
        own.context("name the change; `hivebus pr list` shows them")
    }

    /// Logs a request, and waits for the relay's answer for as long as there is a relay.
    async fn ask(&mut self, request: Envelope) -> anyhow::Result<Answered> {
        let thread = request.thread_id.clone();
        let change = Some(thread.clone()).filter(|thread| thread.starts_with(change::PREFIX));
        let seq = self.client.send(request).await?.seq;
        let answer = hivebus_evidence::answer(&self.client, &thread, seq).await?;
        self.view.catch_up().await?;
        if let Some(Answer { outcome, text, number, .. }) = answer {
            return Ok(Answered { outcome: Some(outcome), text, request: seq, change, number });
        }
        let text = format!(
            "the request is logged as entry {seq}, but no relay has answered; `hivebus up` starts one"
        );
        Ok(Answered { outcome: None, text, request: seq, change, number: None })
    }

    async fn ask_about(&mut self, id: &str, request: &impl Payload) -> anyhow::Result<Answered> {
        self.ask(self.client.envelope(request).in_thread(id)).await
    }
}

impl Answered {
    fn is_refusal(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != request::Outcome::Done)
    }

    fn show(&self, out: Output) -> Outcome {
        let lead = if self.outcome == Some(request::Outcome::Refused) { "refused: " } else { "" };
        out.show(self, || format!("{lead}{}", one_line(&self.text)))?;
        Ok(Exit::verified(!self.is_refusal()))
    }
}

/// Whether `word` is written like the start of a change's or a task's id, with or without a head.
fn is_id(word: &str) -> bool {
    let rest = [change::PREFIX, work::PREFIX].iter().find_map(|prefix| word.strip_prefix(prefix));
    let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|c| c.is_ascii_hexdigit());
    rest.is_some_and(|rest| rest.splitn(2, '@').all(is_hex))
}

fn checkout() -> anyhow::Result<Location> {
    locate(".".as_ref())?.context("run this in a git checkout")
}

/// Whether `here` is the policy's own folder for `repo`, or one of its worktrees.
fn is_checkout_of(here: &Location, repo: &Repo) -> bool {
    let theirs = locate(&repo.path).ok().flatten().and_then(|theirs| objects_of(&theirs).ok());
    theirs.is_some() && theirs == objects_of(here).ok()
}
