//! Where there is no forge, an issue is a work order in the ledger, and a comment is a note on one.

use std::sync::Arc;

use hivebus_client::participant::Intent;
use hivebus_client::{Client, Participant};
use hivebus_contracts::forge::{Done, Job};
use hivebus_contracts::ledger::{
    Cause, Change, Desk, Failure, Lookup, NewWorkOrder, Record, Reference, Selection, WorkOrder,
};
use hivebus_contracts::request::{same_title, title_stem};
use hivebus_protocol::Payload;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::Relay;
use crate::issues::answer;

/// Work orders among which a duplicate is sought, the best matches first.
const CANDIDATES: usize = 100;

/// A write to the ledger, and the request that it answers.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Filing {
    pub(crate) project: String,
    pub(crate) job: Job,
    pub(crate) request: u64,
    pub(crate) thread: String,
}

impl Payload for Filing {
    const TYPE: &str = "relay.filing";
}

pub(crate) fn perform(participant: Participant<Relay>, client: &Client) -> Participant<Relay> {
    // One at a time, or two requests for one issue would each find no other.
    let client = Arc::new(Mutex::new(client.clone()));
    participant.perform(move |Intent { effect: filing, key, .. }: Intent<Filing>| {
        let client = client.clone();
        async move {
            let client = client.lock().await;
            let done = file(&client, filing.project, filing.job).await;
            let done =
                done.unwrap_or_else(|why| Done { error: Some(why.message), ..Done::default() });
            let answer = client.envelope(&answer(filing.request, "work order", &done));
            let sent =
                client.send(answer.in_thread(filing.thread).with_id(format!("answer-{key}"))).await;
            sent.map(drop).map_err(|error| error.to_string())
        }
    })
}

/// It looks before it writes, so doing it again after a crash writes nothing twice.
async fn file(client: &Client, project: String, job: Job) -> Result<Done, Failure> {
    let desk = Desk::find(client).await?;
    match job {
        Job::OpenIssue { title, body } => {
            let like = Selection {
                project: Some(project.clone()),
                words: title_stem(&title),
                limit: CANDIDATES,
                ..Selection::default()
            };
            let found = desk.look(&Lookup::WorkOrders(like)).await?.records;
            if let Some(twin) =
                orders(found).find(|it| it.is_active() && same_title(&it.title, &title))
            {
                return Ok(Done { reused: true, ..done(twin) });
            }
            let (tags, sections) = (vec!["issue".into()], [("description".into(), body)].into());
            let order = NewWorkOrder { project, title, priority: "P2".into(), tags, sections };
            let made = desk.change(&Change::Create { order, force: false }).await?.records;
            orders(made)
                .next()
                .map(done)
                .ok_or_else(|| Cause::Refused.because("the ledger made nothing"))
        }
        Job::Comment { number, body } => {
            let which = Reference { project, id: number };
            let found = desk.look(&Lookup::WorkOrder(which.clone())).await?.records;
            if !found.iter().any(|it| matches!(it, Record::Note(note) if note.content == body)) {
                desk.change(&Change::Note(which, body)).await?;
            }
            Ok(Done { number: Some(number), ..Done::default() })
        }
        Job::Label { .. } | Job::Close { .. } => Err(Cause::Invalid.because("that needs a forge")),
    }
}

fn orders(records: Vec<Record>) -> impl Iterator<Item = WorkOrder> {
    records.into_iter().filter_map(|record| match record {
        Record::WorkOrder(order) => Some(order),
        _ => None,
    })
}

fn done(order: WorkOrder) -> Done {
    Done { number: Some(order.id), url: order.url, ..Done::default() }
}
