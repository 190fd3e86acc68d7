//! The participant that holds a ledger and serves the bus from it.
//!
//! It has no state of its own. A change or a promotion is logged as an intent, and then:
//!
//! 1. If the log already holds the reply, nothing is left to do.
//! 2. The ledger is written to, under a key that is the same on every attempt.
//! 3. The reply is logged, under an id that is the same on every attempt.
//!
//! So a crash at any step leads to one write and one reply.

mod appoint;
mod books;
mod changes;
mod files;
mod promotion;
mod replay;

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;

use hivebus_client::participant::{Actions, Event, Intent};
use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::case::Promotion;
use hivebus_contracts::ledger::{Change, Reply};
use hivebus_protocol::Payload;

pub use self::appoint::appoint;
use self::books::Books;
pub use self::files::Files;
use self::promotion::Promote;
use crate::{Outside, Result};

/// The keeper's name on its bus's own machine.
pub const NAME: &str = "workledger";

/// What the keeper's grant lets it send. Its replies to promotions need only the role.
pub const SENDS: [&str; 1] = [Reply::TYPE];

/// What the keeper's grant lets it read. A new key needs the intents that the last one left open.
pub const READS: [&str; 3] = ["ledger.*", "case.*", "participant.*"];

/// The sole keeper of a ledger, ready to run.
#[derive(Debug)]
pub struct Keeper {
    files: Files,
    outside: Option<Outside>,
    _lock: File,
}

impl Keeper {
    /// Takes charge of `outside`, or else of the embedded ledger. Neither is opened until needed.
    pub fn new(files: Files, outside: Option<Outside>) -> Result<Self> {
        let lock = files.lock()?;
        files.hold_to(outside.as_ref())?;
        Ok(Self { files, outside, _lock: lock })
    }

    /// Serves until the bus refuses the client. Dropping the future is as safe as a crash.
    pub async fn run(self, client: &Client) -> std::result::Result<Infallible, Error> {
        let Self { files, outside, _lock } = self;
        let books = Arc::new(Books::new(client.clone(), files.ledger().into(), outside));
        let (name, for_changes, for_promotions) =
            (client.name().to_owned(), books.clone(), books.clone());
        let participant = Participant::<()>::new()
            .on(move |_, change: Event<Change>, act: &mut Actions| {
                changes::take(&name, change, act)
            })
            .on(|_, promotion: Event<Promotion>, act: &mut Actions| {
                act.intend(&Promote::of(&promotion));
            })
            // Subscribing to a type that takes a role stops the runner once the grant is gone.
            .on(|_, _: Event<Reply>, _: &mut Actions| {})
            .perform(move |intent: Intent<_>| changes::make(for_changes.clone(), intent))
            .perform(move |intent: Intent<_>| promotion::promote(for_promotions.clone(), intent));
        let answer = move |asked| changes::look_up(books.clone(), asked);
        tokio::select! {
            ended = participant.run(client) => ended,
            ended = client.answer(changes::ANSWER_LIFE, answer) => ended,
        }
    }
}
