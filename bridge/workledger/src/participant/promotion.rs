//! From a promotion to its one work order and its one receipt.

use std::collections::BTreeMap;
use std::sync::Arc;

use hivebus_client::Client;
use hivebus_client::participant::{Event as Entry, Intent};
use hivebus_contracts::case::{self, Event, Promotion, Receipt, WorkOrderRef};
use hivebus_contracts::ledger::{Cause, Edit, NewWorkOrder, Record, Reference, Reply, WorkOrder};
use hivebus_protocol::{Envelope, Filter, Payload, Time};
use hivebus_rules::{Docket, Draft, Order, TRACKING_SYSTEM};
use serde::{Deserialize, Serialize};

use super::books::{Books, patiently};
use super::replay::Replay;
use crate::{Author, Ledger, Result};

/// Characters in the reason for a failure, so that the bus is sure to take it.
const REASON_CHARS: usize = 600;

/// A promotion that needs a reply. The rest is read from its thread, so no thread is kept.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Promote {
    thread: String,
    promotion: u64,
    at: Time,
}

impl Payload for Promote {
    const TYPE: &str = "ledger.promote";
}

impl Promote {
    pub(super) fn of(entry: &Entry<Promotion>) -> Self {
        Self { thread: entry.envelope.thread_id.clone(), promotion: entry.seq, at: entry.at }
    }

    async fn run(&self, books: &Books, again: bool) -> Result<()> {
        let _turn = books.turn.lock().await;
        if patiently(|| self.has_reply(&books.client)).await? {
            return Ok(());
        }
        let Some(gated) = patiently(|| self.gate(&books.client)).await.transpose() else {
            return Ok(());
        };
        let promotion = self.promotion;
        let filing = async {
            let work_order = self.file(books, gated?, again).await?;
            books.send(self.envelope(books, "reply", &Receipt { promotion, work_order })).await
        };
        let Err(failure) = filing.await else { return Ok(()) };
        let mut reason = format!("{:.REASON_CHARS$}", failure.message);
        if failure.cause == Cause::Unavailable {
            reason += "; promote again, which makes no second work order";
        }
        books.send(self.envelope(books, "reply", &case::Failure { promotion, reason })).await
    }

    /// The bus takes a reply only from the ledger's role, and only one for each promotion.
    async fn has_reply(&self, client: &Client) -> Result<bool> {
        #[derive(Deserialize)]
        struct Answers {
            promotion: u64,
        }
        let mut replies =
            client.follow(self.only([Receipt::TYPE, case::Failure::TYPE]), self.promotion);
        loop {
            let page = replies.read().await?;
            let mut answers =
                page.iter().filter_map(|entry| entry.verify().ok()?.payload.parse().ok());
            if page.is_empty() || answers.any(|Answers { promotion }| promotion == self.promotion) {
                return Ok(!page.is_empty());
            }
        }
    }

    /// Runs the gate again, on the thread's signed entries. An imported promotion gives nothing.
    async fn gate(&self, client: &Client) -> Result<Option<Order>> {
        let mut replay = Replay::new(client, self.only(Event::TYPES.iter().copied()), 0).await?;
        let (mut docket, mut verdict, mut more) = (Docket::default(), None, true);
        while more {
            let page = replay.page(|entry, envelope, registry| {
                let record = hivebus_rules::Record::read(envelope, (entry.seq, entry.at), registry);
                if let Some(record) = record.ok().filter(|record| record.seq <= self.promotion) {
                    let standing =
                        |order: Order| order.verdict.check_stands(registry).map(|()| order);
                    let gated = docket.apply(&record).filter(|_| record.seq == self.promotion);
                    verdict = gated.map(|order| order.and_then(standing));
                }
            });
            more = page.await?;
        }
        verdict.transpose().map_err(|refusal| Cause::Refused.because(refusal))
    }

    async fn file(&self, books: &Books, order: Order, again: bool) -> Result<WorkOrderRef> {
        Cause::Refused.unless(
            !(books.is_outside && order.is_anonymous()),
            || "a caller with neither key nor token never reaches an outside ledger; verify and promote with one",
        )?;
        let key = format!("hivebus:{}:{}", order.draft.workledger_project, self.thread);
        let by = Author { name: order.requested_by.to_string(), at: self.at, key, again };
        let order = Arc::new(order);
        let write = move |ledger: &(dyn Ledger + 'static), by: &Author| {
            Ok(vec![Record::WorkOrder(put(ledger, &order, by)?)])
        };
        let written: Reply = books.write(by, write).await?;
        let report = books.client.envelope(&written).in_thread(&self.thread);
        books.send(report.with_id(Reply::id_for_promotion(self.promotion))).await?;
        match written.records.into_iter().next() {
            Some(Record::WorkOrder(WorkOrder { project, id, title, url, .. })) => {
                Ok(WorkOrderRef { project, id, title, url: url.unwrap_or_default() })
            }
            _ => Err(Cause::Refused.because("the ledger gave no work order")),
        }
    }

    fn envelope(&self, books: &Books, what: &str, payload: &impl Payload) -> Envelope {
        let id = format!("promotion-{}-{what}", self.promotion);
        books.client.envelope(payload).in_thread(&self.thread).with_id(id)
    }

    fn only<'a>(&self, types: impl IntoIterator<Item = &'a str>) -> Filter {
        Filter { thread: Some(self.thread.clone()), ..Filter::types(types) }
    }
}

pub(super) async fn promote(
    books: Arc<Books>,
    intent: Intent<Promote>,
) -> std::result::Result<(), String> {
    intent.effect.run(&books, intent.recovered).await.map_err(|failure| failure.message)
}

/// Finds or makes the thread's work order, and brings one that an earlier diagnosis wrote up to date.
fn put(ledger: &(dyn Ledger + 'static), order: &Order, by: &Author) -> Result<WorkOrder> {
    let new = new_work_order(order);
    let (tag, line) = marks(&order.draft);
    let ours = |found: &WorkOrder| {
        let noted = |notes: &String| notes.lines().any(|noted| noted == line);
        found.tags.contains(&tag) || found.sections.get("notes").is_some_and(noted)
    };
    let found = match &order.corrects {
        Some(earlier @ WorkOrderRef { project, id, title, .. }) => {
            let found = ledger.work_order(&Reference { project: project.clone(), id: *id })?;
            Cause::Conflict.unless(ours(&found) || found.title == *title, || {
                format!("{earlier} is another's here; go back to the ledger that has this thread's")
            })?;
            found
        }
        None => ledger.create_once(&new, by, ours)?,
    };
    // Without a receipt, what a ledger leaves out of its reply is taken to be as it was sent.
    let stale = |name: &String, text: &mut String| match found.sections.get(name) {
        Some(stored) => stored.trim() != text.trim(),
        None => order.corrects.is_some(),
    };
    let mut sections = new.sections;
    sections.retain(stale);
    match sections.is_empty() {
        true => Ok(found),
        false => ledger.update(&found.reference(), &Edit { sections, ..Edit::default() }, by),
    }
}

/// What v0 sends, and the digests by which the evidence can be fetched and checked.
fn new_work_order(Order { draft, evidence, .. }: &Order) -> NewWorkOrder {
    let Draft { customer_tier, confidence, .. } = draft;
    let (tag, line) = marks(draft);
    let digests =
        evidence.iter().map(|file| format!("{} sha256:{}", file.artifact_id, file.sha256));
    let notes = format!(
        "tracking_system={TRACKING_SYSTEM}\n{line}\ncustomer_tier={customer_tier}\nconfidence={confidence}"
    );
    let sections = [
        ("acceptance_criteria", draft.acceptance_criteria.join("\n")),
        ("evidence", draft.evidence_ids.join("\n")),
        ("evidence_digests", digests.collect::<Vec<_>>().join("\n")),
        ("notes", notes),
        ("scope", draft.scope.join("\n")),
        ("summary", draft.summary.clone()),
    ];
    NewWorkOrder {
        project: draft.workledger_project.clone(),
        title: draft.title.clone(),
        priority: draft.priority.clone(),
        tags: vec!["hivebus".into(), tag],
        sections: BTreeMap::from(sections.map(|(name, text)| (name.into(), text))),
    }
}

/// The tag, and the line of its notes, that name a work order's thread.
fn marks(Draft { source_thread_id: thread, .. }: &Draft) -> (String, String) {
    (format!("source-thread:{thread}"), format!("source_thread_id={thread}"))
}
