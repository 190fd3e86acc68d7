//! `say`, `publish` and `status`.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_client::{Client, now};
use hivebus_protocol::frame::{Delivery, Receipt, Recipient, State};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, Envelope, Json};
use serde_json::json;

use super::who::Recipients;
use crate::connect::Server;
use crate::flags::{duration, trimmed, words_or_stdin};
use crate::output::{Output, Table, one_line, roughly};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Say {
    /// The message [default: stdin]
    message: Vec<std::ffi::OsString>,
    #[command(flatten)]
    to: Recipients,
    /// Reply to this message, in its thread; --to then defaults to its room or its sender
    #[arg(long, value_name = "MESSAGE_ID", value_parser = trimmed)]
    reply_to: Option<String>,
    /// Let it expire if it is still unread after this long; you are then told
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<Duration>,
    /// If nobody has the name yet, leave it for whoever claims the name
    #[arg(long)]
    queue: bool,
    /// Choose the id, so that running the command again delivers nothing twice
    #[arg(long, value_name = "ID", value_parser = trimmed)]
    message_id: Option<String>,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(crate) struct Publish {
    /// The event's type, such as build.finished; sending it needs a grant
    #[arg(value_name = "TYPE", value_parser = trimmed)]
    kind: String,
    /// Its payload [default: stdin]
    #[arg(value_name = "JSON")]
    payload: Option<String>,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
pub(crate) struct Status {
    /// The id that `say` printed
    #[arg(value_parser = trimmed)]
    message_id: String,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Say {
    pub(super) async fn run(self, out: Output) -> Outcome {
        ensure!(
            self.to.is_given() || self.reply_to.is_some(),
            "to is required: add --to NAME, or --reply-to ID"
        );
        let words: Vec<_> =
            self.message.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let message = Message { text: words_or_stdin(&words, "message")? };
        let client = self.server.connect(&self.me.name()).await?;
        let envelope = self.envelope(&client, &message).await?;
        let (to, thread) = (envelope.to.clone(), envelope.thread_id.clone());
        let sent = match self.queue || self.server.is_v0_script() {
            true => client.send_or_queue(envelope).await,
            false => client.send(envelope).await,
        };
        let receipt = sent.map_err(|error| match error.code() {
            Some(Code::UnknownName) if error.to_string().starts_with("no agent") => {
                anyhow::anyhow!("{error} (--queue leaves it for whoever claims the name)")
            }
            _ => error.into(),
        })?;
        let mut report = json!({
            "status": "queued",
            "message_id": receipt.id,
            "sender_session_id": self.server.session.id_of(client.name()),
            "sender_participant_id": client.name(),
            "target_participant_id": to.join(","),
        });
        // v0 scripts tell a mistyped name by this field, and a v0 session outlasts its command.
        let known =
            |one: &Recipient| one.online || (one.key.is_some() && self.server.is_v0_script());
        if receipt.recipients.iter().any(|one| known(one) && to == [one.name.as_str()]) {
            report["target_agent_id"] = json!(to[0]);
        }
        if !receipt.duplicate {
            report["thread_id"] = json!(thread);
        }
        report["seq"] = json!(receipt.seq);
        report["duplicate"] = json!(receipt.duplicate);
        report["recipients"] = json!(receipt.recipients);
        out.show(&report, || describe(&receipt))?;
        Ok(Exit::Success)
    }

    async fn envelope(&self, client: &Client, message: &Message) -> anyhow::Result<Envelope> {
        let mut envelope = match &self.reply_to {
            Some(id) => client.reply(&client.status(id).await?.entry, message),
            None => client.envelope(message),
        };
        if self.to.is_given() {
            envelope = envelope.to(self.to.resolve(client).await?);
        }
        if let Some(ttl) = self.ttl.filter(|ttl| !ttl.is_zero()) {
            envelope = envelope.expiring_after(ttl);
        }
        if let Some(id) = self.message_id.as_ref().filter(|id| !id.is_empty()) {
            envelope = envelope.with_id(id);
        }
        Ok(envelope)
    }
}

fn describe(receipt: &Receipt) -> String {
    let id = one_line(&receipt.id);
    let recipients =
        receipt.recipients.iter().map(|recipient| match (recipient.online, recipient.key) {
            (true, _) => format!("{} (online)", recipient.name),
            (false, Some(_)) => format!("{} (offline, queued)", recipient.name),
            (false, None) => format!("{} (queued for whoever takes the name)", recipient.name),
        });
    match recipients.collect::<Vec<_>>().join(", ") {
        _ if receipt.duplicate => format!("{id} was stored before; nothing was sent again."),
        recipients if recipients.is_empty() => {
            format!("Stored {id}. Nobody else is in the room yet.")
        }
        recipients => format!("Stored {id} for {recipients}."),
    }
}

impl Publish {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let payload = Json::new(words_or_stdin(self.payload.as_slice(), "payload")?)
            .context("the payload is not JSON")?;
        let client = self.server.connect(&self.me.name()).await?;
        show_receipt(
            out,
            "published",
            &client.send(Envelope::untyped(client.name(), &self.kind, payload, now())).await?,
            || format!("Published {}", self.kind),
        )
    }
}

/// Reports an entry that was appended.
pub(super) fn show_receipt(
    out: Output,
    status: &str,
    receipt: &Receipt,
    done: impl FnOnce() -> String,
) -> Outcome {
    let report = json!({ "status": status, "message_id": receipt.id, "seq": receipt.seq });
    out.show(&report, || format!("{} (entry {}).", done(), receipt.seq))?;
    Ok(Exit::Success)
}

impl Status {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let status = self.server.view(self.me.chosen()).await?.status(&self.message_id).await?;
        let (entry, route) = (&status.entry, &status.entry.route);
        let lasted = |delivery: &Delivery| status.now.since(delivery.since);
        let progress =
            [State::Stored, State::Expired, State::Returned, State::Read, State::Answered];
        let least = status
            .deliveries
            .iter()
            .min_by_key(|delivery| progress.iter().position(|state| *state == delivery.state));
        let recipients = status.deliveries.iter().map(|delivery| {
            let Delivery { recipient, state, since, proof } = delivery;
            json!({ "name": recipient, "state": state, "since": since, "for_seconds": lasted(delivery).as_secs_f64(), "proof_seq": proof })
        });
        let report = json!({
            "message_id": route.id,
            "state": least.map_or(State::Stored, |delivery| delivery.state),
            "from": route.from,
            "to": route.to,
            "type": route.kind,
            "seq": entry.seq,
            "stored_at": entry.at,
            "expires_at": route.expires,
            "recipients": recipients.collect::<Vec<_>>(),
        });
        out.show(&report, || {
            let rows = status.deliveries.iter().map(|delivery| {
                let proof = format!("entry {}", delivery.proof);
                [
                    delivery.recipient.clone(),
                    delivery.state.to_string(),
                    roughly(lasted(delivery)),
                    proof,
                ]
            });
            let (age, table) = (
                roughly(status.now.since(entry.at)),
                Table::new(["RECIPIENT", "STATE", "FOR", "PROOF"], rows),
            );
            let heading = one_line(&format!("{} from {}, stored {age} ago", route.id, route.from));
            format!("{heading}\n{}", table.or("It went to no mailbox."))
        })?;
        Ok(Exit::Success)
    }
}
