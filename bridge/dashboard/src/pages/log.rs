//! Log: every entry, with who really signed it and what became of it.

use std::sync::Arc;

use futures_util::future::join_all;
use hivebus_client::{Client, Error};
use hivebus_protocol::frame::{Delivery, State};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Body, Entry, Filter, Json, Route, json};
use hivebus_screen::text::harmless;
use maud::{Markup, html};

use super::parts::{Tone, address, badge, empty, quote, when};
use crate::desk::Desk;

/// Entries on a page.
const SHOWN: usize = 50;

/// Letters of an entry in its row.
const SUMMARY_LETTERS: usize = 160;

/// Letters of an entry when its row is opened. `hivebus log` has the rest.
const DETAIL_LETTERS: usize = 8000;

/// Recipients whose delivery is shown.
const DELIVERIES_SHOWN: usize = 20;

const WORST_FIRST: [State; 5] =
    [State::Returned, State::Expired, State::Stored, State::Read, State::Answered];

const FIELDS: [(&str, &str); 5] = [
    ("q", "Search for words"),
    ("from", "From"),
    ("to", "To"),
    ("type", "Type, as in work.*"),
    ("thread", "Thread"),
];

/// Which entries are shown.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Search {
    fields: [Option<String>; 5],
    /// Only this entry.
    entry: Option<u64>,
    /// Only those before this entry.
    before: Option<u64>,
}

impl Search {
    pub(super) fn of(given: impl Fn(&str) -> Option<String>) -> Self {
        let number = |name| given(name)?.parse().ok();
        Self {
            fields: FIELDS.map(|(name, _)| given(name)),
            entry: number("entry"),
            before: number("before"),
        }
    }

    async fn entries(&self, client: &Client) -> Result<Vec<Arc<Entry>>, Error> {
        let [words, from, to, kind, thread] = self.fields.clone();
        let filter = Filter { words, from, to, thread, ..Filter::types(kind) };
        match (self.entry, self.before) {
            (Some(seq), _) => {
                let last = client.before(filter, seq.saturating_add(1), 1).await?;
                Ok(last.into_iter().filter(|entry| entry.seq == seq).collect())
            }
            (_, before) => client.before(filter, before.unwrap_or(u64::MAX), SHOWN).await,
        }
    }

    fn older(&self, than: u64) -> String {
        let given = FIELDS
            .iter()
            .zip(&self.fields)
            .filter_map(|((name, _), value)| Some((*name, value.as_deref()?)));
        let than = than.to_string();
        address("/log", &given.chain([("before", &*than)]).collect::<Vec<_>>())
    }
}

pub(super) async fn page(desk: &Desk, search: &Search) -> Result<Markup, Error> {
    let found = match search.entries(&desk.client).await {
        Err(away @ Error::Unreachable(_)) => return Err(away),
        found => found,
    };
    let entries = found.as_deref().unwrap_or_default();
    let deliveries = join_all(entries.iter().map(|entry| deliveries(&desk.client, entry))).await;
    Ok(html! {
        h1 { "Log" }
        form #search role="search" action="/log" {
            @for ((name, prompt), value) in FIELDS.iter().zip(&search.fields) {
                input type="search" name=(name) value=[value] placeholder=(prompt) aria-label=(prompt);
            }
            button { "Search" }
        }
        @if let Err(error) = &found {
            (empty("That search cannot be made", html! { (error) }))
        } @else if entries.is_empty() {
            (empty("No entry matches", html! { "One that does will appear as it comes." }))
        }
        div.log #entries {
            @for (entry, deliveries) in entries.iter().zip(deliveries).rev() { (row(entry, &deliveries, search.entry.is_some())) }
        }
        @if let Some(oldest) = entries.first().filter(|_| entries.len() == SHOWN) {
            p #older { a href=(search.older(oldest.seq)) { "Older entries" } }
        }
    })
}

/// Ids are unique only for each sender, so the answer may be about another entry.
async fn deliveries(client: &Client, entry: &Entry) -> Vec<Delivery> {
    if entry.route.mailboxes.is_empty() {
        return Vec::new();
    }
    let status = client.status(&entry.route.id).await.ok().filter(|it| it.entry.seq == entry.seq);
    status.map(|status| status.deliveries).unwrap_or_default()
}

fn row(entry: &Entry, deliveries: &[Delivery], open: bool) -> Markup {
    let (Route { from, to, kind, thread, .. }, verified) = (&entry.route, entry.verify());
    let signer = match &verified {
        _ if entry.body == Body::Pruned => badge(Tone::Quiet, "pruned"),
        Ok(envelope) => {
            html! { span.key.mono title={ "Signed by the key " (envelope.signer().fingerprint()) } { "✓ " (format!("{:.8}", envelope.signer().fingerprint())) } }
        }
        Err(_) if entry.origin.key().is_none() => badge(Tone::Waiting, "unsigned"),
        Err(_) => badge(Tone::Bad, "bad signature"),
    };
    let (short, long) = match &verified {
        Ok(it) => it.payload().map_or_else(
            |_| (gist(&it.payload), json::pretty(&it.payload)),
            |Message { text }| (text.clone(), text),
        ),
        Err(_) => entry.body.text().map(|text| (text.into(), text.into())).unwrap_or_default(),
    };
    html! {
        details id={ "entry-" (entry.seq) } open[open] {
            summary {
                span.who { strong { (from) } @if !to.is_empty() { " → " (format!("{:.60}", to.join(", "))) } }
                code { (kind) }
                span.what { (harmless(&format!("{short:.SUMMARY_LETTERS$}"))) }
                span.fate { @if let Some(least) = deliveries.iter().min_by_key(|it| WORST_FIRST.iter().position(|state| *state == it.state)) { (fate(least.state)) } }
                span.signer { (signer) }
                (when(entry.at))
            }
            p.note {
                "Entry " (super::parts::entry(entry.seq))
                @if !thread.is_empty() { " in " a href=(address("/log", &[("thread", thread)])) { (thread) } }
                @for it in deliveries.iter().take(DELIVERIES_SHOWN) { " · " (it.recipient) ": " (it.state) " " (when(it.since)) }
            }
            (quote(&format!("{long:.DETAIL_LETTERS$}")))
            @if long.chars().nth(DETAIL_LETTERS).is_some() { p.note { "It goes on. " code { "hivebus log --format json" } " has all of it." } }
        }
    }
}

/// The words in a payload, if it has any under the usual keys.
fn gist(payload: &Json) -> String {
    let fields: serde_json::Value = payload.parse().unwrap_or_default();
    let keys = ["text", "title", "summary", "reason", "question", "answer", "data"];
    keys.iter().find_map(|key| fields[key].as_str()).unwrap_or(payload.text()).into()
}

fn fate(state: State) -> Markup {
    let tone = match state {
        State::Stored => Tone::Waiting,
        State::Read | State::Answered => Tone::Good,
        State::Expired | State::Returned => Tone::Bad,
    };
    badge(tone, state.to_string())
}
