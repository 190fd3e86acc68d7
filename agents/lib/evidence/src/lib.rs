//! The steps of a merge, and of checking one, that touch the bus or git. `hivebus_rules` takes their decisions.
//!
//! ```no_run
//! # use hivebus_client::{Client, participant::View};
//! # use hivebus_contracts::{change::Landed, forge::Intent};
//! # use hivebus_evidence::{Archive, Error, commit};
//! # use hivebus_rules::{evidence, merge::Changes};
//! # fn merge(_: &Intent) -> Landed { unimplemented!() }
//! # fn attach(_: &str, _: &str) {}
//! # async fn land(client: &Client, view: &mut View<Changes>, archive: &mut Archive, intent: Intent) -> Result<(), Error> {
//! let Some(logged) = commit(client, view, &intent).await? else { return Ok(()) };
//! let bundle = archive.seal(view.registry(), &logged).await?;
//! let landed = merge(&intent);
//! let signed = client.sign(client.envelope(&landed).in_thread(&intent.subject.change))?;
//! attach(&landed.commit, &evidence::note(&bundle, signed.text().text()));
//! client.submit(&signed).await?;
//! # Ok(()) }
//! ```

mod answer;
mod archive;
mod check;
mod patch;

use hivebus_client::participant::View;
use hivebus_client::{Client, Guard};
use hivebus_contracts::forge::Intent;
use hivebus_contracts::role;
use hivebus_protocol::work::moves_thread;
use hivebus_protocol::{Code, Filter};
use hivebus_rules::evidence::Flaw;
use hivebus_rules::merge::{Changes, Stated};

pub use self::answer::answer;
pub use self::archive::{Archive, export};
pub use self::check::{Checked, Verdict, in_history, in_text};
pub use self::patch::patch;

/// Tries at the commit point. A thread that moves this often in a row is being flooded.
const TRIES: usize = 16;

/// How far back a thread's end is sought among talk, which does not move it.
const LOOK_BACK: usize = 16;

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bus refused, or cannot be reached.
    #[error(transparent)]
    Bus(#[from] hivebus_client::Error),
    /// The commits cannot be read.
    #[error(transparent)]
    Git(#[from] hivebus_checkout::Error),
    /// The evidence would not verify, so the intent has to be aborted.
    #[error(transparent)]
    Unsound(#[from] Flaw),
    /// The change's thread kept moving, or ends in an entry that this name cannot read. Any
    /// statement in it, such as `forge.failed`, mends the latter.
    #[error("the thread of {0} kept moving, so the merge was not committed")]
    Restless(String),
}

/// Logs the commit point, if the merge is due and nothing enters the change's thread meanwhile.
///
/// With `None` nothing may be merged, and nothing needs aborting: the gate did not pass just before
/// the entry or at it, or the checks are for another tip or tree. `view` is caught up either way.
pub async fn commit(
    client: &Client,
    view: &mut View<Changes>,
    intent: &Intent,
) -> Result<Option<Stated<Intent>>, Error> {
    let id = &intent.subject.change;
    let thread = Filter { thread: Some(id.clone()), ..Filter::types(role::READS.iter().copied()) };
    for _ in 0..TRIES {
        let (last, _) = client.tail(thread.clone(), LOOK_BACK).await?;
        let end = last.iter().rfind(|entry| moves_thread(&entry.route.kind));
        view.catch_up().await?;
        let change = view.state().get(id).filter(|change| *change.subject() == intent.subject);
        if !change.is_some_and(|change| view.state().is_due(change)) {
            return Ok(None);
        }
        let guard = Guard { thread_at: Some(end.map_or(0, |entry| entry.seq)), fence: None };
        match client.send_if(client.envelope(intent).in_thread(id), guard).await {
            Err(error) if error.code() == Some(Code::Outdated) => {}
            sent => {
                let seq = sent?.seq;
                view.catch_up().await?;
                let logged = view.state().get(id).and_then(|change| change.intent.clone());
                return Ok(logged.filter(|logged| logged.seq == seq));
            }
        }
    }
    Err(Error::Restless(id.clone()))
}
