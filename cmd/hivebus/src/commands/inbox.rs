//! `inbox` and `listen`. Mail is acknowledged only after it has been written out.

use std::time::Duration;

use clap::Args;
use hivebus_client::{Client, Content, Doubt, Letter};
use hivebus_protocol::mail::Lapse;
use hivebus_protocol::{Time, json, name};
use hivebus_v0::wire;
use serde::Serialize;

use super::is_default;
use super::log::Signer;
use super::who::HandleFlags;
use crate::connect::Server;
use crate::flags::{Switch, duration};
use crate::output::{Output, one_line, quoted};
use crate::session::Session;
use crate::whoami::Me;
use crate::{Exit, Outcome};

/// How much mail one `inbox` prints. The rest waits for the next.
const INBOX_BYTES: usize = 64 << 20;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Inbox {
    /// Print at most this many messages
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    reader: Reader,
}

#[derive(Args)]
pub(crate) struct Listen {
    /// Keep printing mail as it comes; in JSON, one message to a line
    #[arg(long, short)]
    follow: bool,
    /// How long to wait [default: 30s, or for ever with --follow]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    reader: Reader,
}

#[derive(Args)]
struct Reader {
    /// Sign a read receipt for what was printed, which takes it out of the mailbox
    #[arg(long, switch())]
    ack: bool,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    handle: HandleFlags,
    #[command(flatten)]
    server: Server,
}

#[derive(Default, Serialize)]
struct Batch<'a> {
    status: &'static str,
    session: Session,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<Item<'a>>>,
    #[serde(skip_serializing_if = "is_default")]
    delivered: Vec<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    more: bool,
    #[serde(skip_serializing_if = "is_default")]
    error: String,
}

#[derive(Serialize)]
pub(super) struct Item<'a> {
    message: Message<'a>,
}

/// The fields up to `state` are v0's.
#[derive(Serialize)]
struct Message<'a> {
    message_id: &'a str,
    sender_session_id: String,
    sender_participant_id: &'a str,
    target_participant_id: &'a str,
    target_agent_id: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    target_answer_public_key: String,
    #[serde(skip_serializing_if = "is_default")]
    channel_id: String,
    body: String,
    created_at: Time,
    /// The end of the year 9999 if it never expires, so that comparing it with the clock works.
    expires_at: Time,
    state: &'static str,
    #[serde(rename = "type")]
    kind: &'a str,
    to: &'a [String],
    #[serde(skip_serializing_if = "is_default")]
    thread_id: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    reply_to: &'a str,
    seq: u64,
    /// Whether the body is the operator's order, verified under the pinned operator key.
    #[serde(skip_serializing_if = "is_default")]
    operator_order: bool,
    signer: Signer,
}

impl Inbox {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let (client, session) = self.reader.connect().await?;
        let (mut inbox, limit) = (client.inbox(), self.limit.map_or(usize::MAX, Into::into));
        let (mut letters, mut bytes) = (Vec::new(), 0);
        while inbox.has_more() && letters.len() < limit && bytes < INBOX_BYTES {
            let page = inbox.read().await?;
            bytes += page.iter().map(|letter| letter.entry.body.size()).sum::<usize>();
            letters.extend(page);
        }
        let more = inbox.has_more() || letters.len() > limit;
        letters.truncate(limit);
        let (items, ack) = (items(&letters, client.name()), self.reader.ack);
        let delivered =
            letters.iter().filter(|_| ack).map(|letter| letter.entry.route.id.as_str()).collect();
        let batch = Batch {
            status: "ok",
            session,
            messages: Some(items),
            delivered,
            more,
            ..Batch::default()
        };
        out.show(&batch, || match batch.text() {
            text if text.is_empty() => format!("No unread mail for {}.", client.name()),
            text if more => format!("{text}\nMore mail is waiting."),
            text if ack => text,
            text => format!("{text}\nThis mail stays unread until you add --ack."),
        })?;
        self.reader.finish(&client, &letters).await
    }
}

impl Listen {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let (client, session) = match self.reader.connect().await {
            Ok(connected) => connected,
            Err(error) => return Err(self.bus_down(out, error)),
        };
        let mut inbox = client.inbox();
        tracing::info!("listening as {}", client.name());
        if self.follow {
            return self.follow(out, &client, inbox).await;
        }
        let timeout = self.reader.server.session.patience(self.timeout.unwrap_or(DEFAULT_WAIT));
        let letters = match timeout {
            Duration::ZERO => inbox.read().await,
            _ => tokio::time::timeout(timeout, inbox.wait()).await.unwrap_or(Ok(Vec::new())),
        };
        let letters = letters.map_err(|error| self.bus_down(out, error.into()))?;
        if letters.is_empty() {
            self.reader.server.check_up().await.map_err(|error| self.bus_down(out, error))?;
            let batch = Batch { status: "timeout", session, ..Batch::default() };
            out.show(&batch, || format!("No mail came within {timeout:?}."))?;
            return Ok(Exit::Success);
        }
        let batch = Batch {
            status: "message",
            session,
            messages: Some(items(&letters, client.name())),
            ..Batch::default()
        };
        out.show(&batch, || batch.text())?;
        self.reader.finish(&client, &letters).await
    }

    /// v0's `listen` reports a failure on stdout as well.
    fn bus_down(&self, out: Output, error: anyhow::Error) -> anyhow::Error {
        let report = Batch { status: "bus_down", error: format!("{error:#}"), ..Batch::default() };
        _ = match self.follow {
            true => out.stream(&[report], |_| String::new()),
            false => out.show(&report, String::new),
        };
        error
    }

    async fn follow(
        &self,
        out: Output,
        client: &Client,
        mut inbox: hivebus_client::Inbox,
    ) -> Outcome {
        let interrupted = super::interruption()?;
        let mut ended = std::pin::pin!(tokio::time::timeout(
            self.timeout.unwrap_or(Duration::MAX),
            interrupted
        ));
        let mut exit = Exit::Success;
        loop {
            let letters = tokio::select! {
                letters = inbox.wait() => letters?,
                _ = &mut ended => return Ok(exit),
            };
            out.stream(&items(&letters, client.name()), |item| item.text() + "\n")?;
            if self.reader.finish(client, &letters).await? == Exit::Unverified {
                exit = Exit::Unverified;
            }
        }
    }
}

impl Reader {
    async fn connect(&self) -> anyhow::Result<(Client, Session)> {
        let (client, session) = self.server.connect_reader(&self.me).await?;
        self.handle.apply(&client).await?;
        Ok((client, session))
    }

    async fn finish(&self, client: &Client, letters: &[Letter]) -> Outcome {
        if self.ack {
            client.ack(letters.iter().map(|letter| &*letter.entry)).await?;
        }
        Ok(Exit::verified(
            letters.iter().all(|letter| matches!(letter.proof, Ok(_) | Err(Doubt::Unsigned))),
        ))
    }
}

impl Batch<'_> {
    fn text(&self) -> String {
        self.messages.iter().flatten().map(|item| item.text() + "\n").collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn items<'a>(letters: &'a [Letter], reader: &'a str) -> Vec<Item<'a>> {
    let item = |letter: &'a Letter| {
        let (entry, route) = (&letter.entry, &letter.entry.route);
        let wire::Message { sender_session_id, addressing, created_at, expires_at, .. } =
            wire::Message::heading(entry, reader);
        let room = route.to.iter().find(|to| name::is_room(to));
        let message = Message {
            message_id: &route.id,
            sender_session_id,
            sender_participant_id: &route.from,
            target_participant_id: reader,
            target_agent_id: reader,
            target_answer_public_key: addressing.target_answer_public_key,
            channel_id: room.cloned().unwrap_or(addressing.channel_id),
            body: body(letter),
            created_at,
            expires_at,
            state: "queued",
            kind: &route.kind,
            to: &route.to,
            thread_id: &route.thread,
            reply_to: &route.reply_to,
            seq: entry.seq,
            operator_order: matches!(letter.content, Content::Order(_)),
            signer: Signer::of(entry, letter.proof.as_ref().err()),
        };
        Item { message }
    };
    letters.iter().map(item).collect()
}

fn body(letter: &Letter) -> String {
    match &letter.content {
        Content::Text(text) | Content::Order(text) => text.clone(),
        Content::Undelivered(notice) => {
            let (id, recipients) = (&notice.message_id, notice.recipients.join(", "));
            match notice.reason {
                Lapse::Expired => format!("Your message {id} expired before {recipients} read it."),
                Lapse::Returned if let Some(detail) = &notice.detail => {
                    format!("Your message {id} did not reach {recipients}: {detail}.")
                }
                Lapse::Returned => format!(
                    "Your message {id} was returned unread: the name {recipients} was released."
                ),
            }
        }
        Content::Question(query) => query.question.clone(),
        Content::Answer(card) => card.answer.clone().unwrap_or_else(|| json::pretty(card)),
        Content::Declined(declined) => format!("Refused: {}", declined.reason),
        Content::Other => letter.entry.body.text().unwrap_or("(pruned)").into(),
    }
}

impl Item<'_> {
    pub(super) fn text(&self) -> String {
        let Message { message_id, sender_participant_id: from, to, created_at, signer, .. } =
            &self.message;
        let sender = match self.message.operator_order {
            true if *from == name::OPERATOR => "ORDER from the operator".into(),
            true => format!("ORDER from the operator, forwarded by {from}"),
            false => format!("From {from}"),
        };
        let mut about = format!("{message_id}, {}", created_at.whole_seconds());
        if !self.message.reply_to.is_empty() {
            about += &format!(", in reply to {}", self.message.reply_to);
        }
        let heading = one_line(&format!("{sender} to {} [{signer}]", to.join(", ")));
        format!("{heading}\n  {}\n{}", one_line(&about), quoted(&self.message.body))
    }
}
