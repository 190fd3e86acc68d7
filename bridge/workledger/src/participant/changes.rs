//! What `hivebus ledger` asks for: lookups and changes.

use std::sync::Arc;
use std::time::Duration;

use hivebus_client::participant::{Actions, Event, Intent};
use hivebus_client::{Asked, Response, now};
use hivebus_contracts::ledger::{Cause, Change, Failure, LOOKUP, RECORD_BYTES, Reply};
use hivebus_protocol::{Digest, Envelope, Json, Payload, Time, json};
use serde::{Deserialize, Serialize};

use super::books::Books;
use crate::{Author, Result};

/// How long the answer to a lookup is valid. Its asker is waiting.
pub(super) const ANSWER_LIFE: Duration = Duration::from_secs(60);

/// Bytes in a change: one record and its wrapping. Its intent and its reply must fit as well.
const CHANGE_BYTES: usize = RECORD_BYTES + 1024;

/// A change that is due, and where its reply goes.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Make {
    change: Change,
    from: String,
    message_id: String,
    thread: String,
    at: Time,
}

impl Payload for Make {
    const TYPE: &str = "ledger.make";
}

/// The bus has checked the sender's grant, and the runner has checked it again.
pub(super) fn take(keeper: &str, event: Event<Change>, act: &mut Actions) {
    let Event { payload: change, envelope, at, .. } = event;
    if envelope.recipients() != [keeper] {
        return;
    }
    if json::compact(&change).len() > CHANGE_BYTES {
        let problem = format!("a change takes at most {RECORD_BYTES} bytes; write less");
        return act.reply(&envelope, &failed(Cause::Invalid.because(problem)));
    }
    let (message_id, thread) = (envelope.message_id.clone(), envelope.thread_id.clone());
    act.intend(&Make { change, from: envelope.from.clone(), message_id, thread, at });
}

pub(super) async fn make(
    books: Arc<Books>,
    intent: Intent<Make>,
) -> std::result::Result<(), String> {
    let Make { change, from, message_id, thread, at } = intent.effect;
    // Not the intent's own key, which names a place in the log that a restore uses again.
    let key = format!("ledger-{:.32}", Digest::of(format!("{from}\n{message_id}").as_bytes()));
    let making = async {
        let _turn = books.turn.lock().await;
        if books.has_sent(&key).await? {
            return Ok(());
        }
        let by = Author { name: from.clone(), at, key: key.clone(), again: intent.recovered };
        let change = Arc::new(change);
        let reply = books.write(by, move |ledger, by| ledger.apply(&change, by)).await;
        let reply = reply.unwrap_or_else(|mut failure| {
            if failure.cause == Cause::Unavailable {
                failure.message += "; the change may have been made, so look before you repeat it";
            }
            failed(failure)
        });
        let mut reply = books.client.in_thread(&thread, &from, &reply).with_id(&key);
        reply.reply_to = message_id;
        books.send(reply).await
    };
    making.await.map_err(|failure| failure.message)
}

pub(super) async fn look_up(books: Arc<Books>, asked: Asked) -> Response {
    if asked.query.question_type != LOOKUP {
        return Response::refusal(asked.query.question_type, "the ledger answers `hivebus ledger`");
    }
    let reply = Json::of(&look(&books, &asked).await.unwrap_or_else(failed));
    let answer = Envelope::answer(books.client.name(), &asked.envelope, reply, now());
    // The answer loop would also print a line for each, into the bus's file of errors.
    match books.client.send_or_queue(answer.expiring_after(ANSWER_LIFE)).await {
        Ok(_) => Response::Later,
        Err(error) => Response::refusal("answer_unsendable", error),
    }
}

async fn look(books: &Books, Asked { query, envelope }: &Asked) -> Result<Reply> {
    // A v0 caller can sign a question with any key, and may have shown no token.
    let asker = books.client.agent(&envelope.from).await?;
    Cause::Refused.unless(
        !asker.keyless && asker.key == Some(envelope.signer()),
        || "the ledger answers only a name that has its own key",
    )?;
    // Work orders repeat what is in threads, which are closed to it too.
    Cause::Refused.unless(!asker.guest, || "the ledger is closed to a task's guest")?;
    let unknown =
        |error| Cause::Invalid.because(format!("the ledger knows no such lookup: {error}"));
    let lookup = serde_json::from_str(&query.question).map_err(unknown)?;
    books.read(|ledger| ledger.look(lookup, now())).await
}

fn failed(failure: Failure) -> Reply {
    Reply { failure: Some(failure), ..Reply::default() }
}
