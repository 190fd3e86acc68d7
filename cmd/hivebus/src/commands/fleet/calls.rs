//! `deny`, and the part of `approve` and `fleet` that is about tool calls.

use anyhow::bail;
use clap::Args;
use hivebus_client::{Client, now};
use hivebus_contracts::tool::{Asks, Open, PREFIX};
use serde_json::json;

use super::{Access, check_maintainer, person};
use crate::output::{Output, harmless, one_line, quoted, roughly};
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Deny {
    /// The tool call's id, as `hivebus fleet` lists it, or the start of it
    id: String,
    /// What the agent is told
    reason: Vec<String>,
    #[command(flatten)]
    access: Access,
}

impl Deny {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let reason = Some(self.reason.join(" ")).filter(|reason| !reason.trim().is_empty());
        decide(&self.access, &self.id, false, reason, out).await
    }
}

pub(super) async fn decide(
    access: &Access,
    id: &str,
    allow: bool,
    reason: Option<String>,
    out: Output,
) -> Outcome {
    let (client, id) = (access.connect().await?, id.trim());
    check_maintainer(&client).await?;
    let mut calls = pending(&client).await?;
    calls.retain(|open| id.len() > PREFIX.len() && open.ask.id.starts_with(id));
    let open = match &calls[..] {
        [open] => open,
        [] => bail!("no tool call {id} waits, or no longer; `hivebus fleet` lists those that do"),
        _ => bail!("give more of the id; {} tool calls have one that starts so", calls.len()),
    };
    let decision = open.decide(allow, reason, person(&client));
    client.send(client.envelope(&decision).in_thread(open.ask.thread())).await?;
    let (status, word) = if allow { ("approved", "Approved once") } else { ("denied", "Denied") };
    out.show(&json!({ "status": status, "call": open }), || {
        format!("{word}, for {}:\n{}", one_line(&open.agent), quoted(&harmless(&open.ask.call)))
    })?;
    Ok(Exit::Success)
}

pub(super) async fn pending(client: &Client) -> anyhow::Result<Vec<Open>> {
    let view = Asks::participant().view(client, "asks").await?;
    Ok(view.state().pending(now()).cloned().collect())
}

/// The whole call, since that is what a person approves.
pub(super) fn item(Open { ask, agent, until, .. }: &Open) -> String {
    let (id, left) = (one_line(&ask.id), roughly(until.since(now())));
    let head =
        format!("{agent} would call {} on {}; {} ({left} left)", ask.tool, ask.task, ask.why);
    let call: String =
        quoted(&harmless(&ask.call)).lines().map(|it| format!("    {it}\n")).collect();
    let fix = format!("hivebus approve {id}   or   hivebus deny {id} [REASON]");
    format!("  {id}  {}\n{call}      $ {fix}\n", one_line(&head))
}
