//! `log`.

use std::fmt;
use std::sync::Arc;

use clap::Args;
use hivebus_client::Doubt;
use hivebus_protocol::mail::Message;
use hivebus_protocol::{
    Body, Digest, Entry, Envelope, Filter, Json, Origin, PublicKey, Route, Time, name,
};
use serde::Serialize;

use super::is_default;
use crate::connect::Server;
use crate::flags::{moment, trimmed};
use crate::output::{Output, one_line, short};
use crate::{Exit, Outcome, whoami};

/// How much of a payload one line of text shows.
const SUMMARY_CHARS: usize = 120;

#[derive(Args)]
pub(crate) struct Log {
    /// Only entries that hold all of these words
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// The same, as a flag
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Only this sender's entries
    #[arg(long, alias = "sender", value_name = "NAME", value_parser = trimmed)]
    from: Option<String>,
    /// Only entries addressed to this name or '#room'
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    to: Option<String>,
    /// Only this type, or these as in 'role.*'; repeatable
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = type_pattern)]
    kinds: Vec<String>,
    /// Only this thread
    #[arg(long, value_name = "THREAD_ID", value_parser = trimmed)]
    thread: Option<String>,
    /// Only from this time on: 2027-01-31T09:30:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Time>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Time>,
    /// Show the last N that match
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Show all that match
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Show all that match after entry SEQ
    #[arg(long, value_name = "SEQ", conflicts_with_all = ["limit", "all"])]
    after: Option<u64>,
    /// Keep printing entries as they come
    #[arg(long, short)]
    follow: bool,
    /// See only what this name may [default: $HIVEBUS_AGENT, or for a person everything]
    #[arg(long, alias = "as", value_name = "NAME", value_parser = trimmed)]
    agent: Option<String>,
    #[command(flatten)]
    server: Server,
}

#[derive(Serialize)]
struct Row<'a> {
    seq: u64,
    at: Time,
    message_id: &'a str,
    #[serde(rename = "type")]
    kind: &'a str,
    from: &'a str,
    to: &'a [String],
    thread_id: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    reply_to: &'a str,
    signer: Signer,
    #[serde(skip_serializing_if = "is_default")]
    payload: Option<Json>,
    /// The words of a message, or a keyless caller's text.
    #[serde(skip_serializing_if = "is_default")]
    text: Option<String>,
}

/// Who really signed an entry.
#[derive(Serialize)]
pub(super) struct Signer {
    status: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    key: Option<PublicKey>,
    #[serde(skip_serializing_if = "is_default")]
    fingerprint: Option<Digest>,
    /// The token that a v0 caller spoke with.
    #[serde(skip_serializing_if = "is_default")]
    token: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    problem: Option<String>,
}

impl Log {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let client = self.server.view(self.agent.or_else(whoami::from_environment)).await?;
        let words = Some(self.words.into_iter().chain(self.search).collect::<Vec<_>>())
            .filter(|words| !words.is_empty());
        let Self { kinds: types, from, to, thread, since, until, .. } = self;
        let filter = Filter {
            types,
            from,
            to,
            thread,
            since,
            until,
            words: words.map(|words| words.join(" ")),
        };
        let mut printer = Printer { out, exit: Exit::Success, printed: 0 };
        let mut follower = match self.after.or(self.all.then_some(0)) {
            Some(after) => {
                let mut follower = client.follow(filter, after);
                while printer.print(&follower.read().await?)? {}
                follower
            }
            None => {
                let (entries, follower) = client.tail(filter, self.limit).await?;
                printer.print(&entries)?;
                follower
            }
        };
        if !self.follow {
            if out.is_text() && printer.printed == 0 {
                tracing::info!("No entry matches.");
            }
            return Ok(printer.exit);
        }
        let mut interrupted = std::pin::pin!(super::interruption()?);
        tracing::info!("following the log from entry {}", follower.cursor());
        loop {
            tokio::select! {
                entries = follower.wait() => printer.print(&entries?)?,
                () = &mut interrupted => return Ok(printer.exit),
            };
        }
    }
}

struct Printer {
    out: Output,
    exit: Exit,
    printed: usize,
}

impl Printer {
    /// Returns whether there was anything to print.
    fn print(&mut self, entries: &[Arc<Entry>]) -> std::io::Result<bool> {
        let rows: Vec<_> = entries.iter().map(|entry| Row::of(entry)).collect();
        if rows.iter().any(|row| row.signer.problem.is_some()) {
            self.exit = Exit::Unverified;
        }
        self.printed += rows.len();
        self.out.stream(&rows, Row::line).map(|()| !rows.is_empty())
    }
}

impl<'a> Row<'a> {
    /// Pins are left out of it: the log rightly holds entries of a name's earlier owners.
    fn of(entry: &'a Entry) -> Self {
        let Route { id, from, to, kind, thread, reply_to, .. } = &entry.route;
        let checked = match (&entry.body, entry.origin.key()) {
            (Body::Pruned, _) => Ok(None),
            (_, None) => Err(Doubt::Unsigned),
            _ => entry.verify().map(Some).map_err(|error| Doubt::BadSignature(error.to_string())),
        };
        let envelope = checked
            .as_ref()
            .ok()
            .and_then(Option::as_ref)
            .map(|verified| -> &Envelope { verified });
        let words =
            envelope.and_then(|envelope| envelope.payload().ok()).map(|Message { text }| text);
        Self {
            seq: entry.seq,
            at: entry.at,
            message_id: id,
            kind,
            from,
            to,
            thread_id: thread,
            reply_to,
            signer: Signer::of(entry, checked.as_ref().err()),
            payload: envelope.map(|envelope| envelope.payload.clone()),
            text: if envelope.is_some() { words } else { entry.body.text().map(Into::into) },
        }
    }

    fn line(&self) -> String {
        let Self { seq, kind, from, signer, .. } = self;
        let to =
            if self.to.is_empty() { String::new() } else { format!(" -> {}", self.to.join(",")) };
        let said =
            self.text.as_deref().or(self.payload.as_ref().map(Json::text)).unwrap_or_default();
        let summary = hivebus_screen::text::shorten(said, SUMMARY_CHARS);
        one_line(&format!(
            "{seq:>6}  {}  {from}{to} [{signer}]  {kind}  {summary}",
            self.at.whole_seconds()
        ))
    }
}

impl Signer {
    pub(super) fn of(entry: &Entry, doubt: Option<&Doubt>) -> Self {
        let (status, key) = match doubt {
            _ if entry.body == Body::Pruned => ("pruned", None),
            None => ("verified", entry.origin.key()),
            Some(Doubt::KeyChanged(_)) => ("key_changed", entry.origin.key()),
            Some(Doubt::BadSignature(_)) => ("bad_signature", None),
            Some(Doubt::Unsigned) => ("unsigned", None),
        };
        let token = match &entry.origin {
            Origin::Token { id, .. } => Some(id.clone()),
            _ => None,
        };
        let problem =
            doubt.filter(|_| !["pruned", "unsigned"].contains(&status)).map(Doubt::to_string);
        Self { status, key, fingerprint: key.map(|key| key.fingerprint()), token, problem }
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.problem, self.key) {
            (Some(problem), _) => write!(f, "NOT VERIFIED: {problem}")?,
            (None, Some(key)) => write!(f, "signed {}", short(key))?,
            (None, None) => f.write_str(self.status)?,
        }
        self.token.iter().try_for_each(|token| write!(f, ", token {token}"))
    }
}

pub(super) fn type_pattern(text: &str) -> anyhow::Result<String> {
    name::check_pattern(text.trim())?;
    Ok(text.trim().into())
}
