//! The proof of a merge, which needs only the operator's public key to be checked.
//!
//! A bundle is JSON, one value to a line:
//!
//! 1. A header, with the change's id and the bus's checkpoint.
//! 2. The log entries that the gate rests on, in order, ending with the intent.
//! 3. The seal: the bridge's signed record of storing the lines above, with their SHA-256.
//! 4. Once it has landed, the bridge's signed word on what did.

mod select;
mod verify;

use hivebus_protocol::{Checkpoint, Entry, Json, PublicKey, Time};
use serde::{Deserialize, Serialize};

pub use self::select::{BACKGROUND, admitting, guests, select};
pub use self::verify::{Flaw, Proof, verify, verify_all};

/// The name of the artifact that holds a bundle's header and entries.
pub const ARTIFACT: &str = "evidence.jsonl";

/// The format that this writes and reads.
const FORMAT: u32 = 1;

const HEADER: &str = "{\"evidence\":";
const SEAL: &str = "{\"seal\":";
const LANDED: &str = "{\"landed\":";

#[derive(Serialize, Deserialize)]
struct Header {
    evidence: u32,
    change: String,
    checkpoint: Checkpoint,
}

#[derive(Serialize, Deserialize)]
struct Line {
    seq: u64,
    at: Time,
    key: PublicKey,
    envelope: Json,
}

/// A bundle's header and entries, which are what is stored and sealed.
pub fn body(change: &str, checkpoint: Checkpoint, entries: &[&Entry]) -> String {
    let header = Json::of(&Header { evidence: FORMAT, change: change.into(), checkpoint });
    let lines = entries.iter().filter_map(|entry| {
        let (key, envelope) = (entry.origin.key()?, Json::new(entry.body.text()?).ok()?);
        Some(Json::of(&Line { seq: entry.seq, at: entry.at, key, envelope }))
    });
    std::iter::once(header)
        .chain(lines)
        .flat_map(|line| [line.text().into(), "\n".to_owned()])
        .collect()
}

/// A bundle, from its [`body`] and the signed text of the envelope that stored that.
pub fn sealed(body: &str, seal: &str) -> String {
    format!("{body}{SEAL}{seal}}}\n")
}

/// The git note for a merge, from its bundle and the signed text of its `change.landed`.
pub fn note(bundle: &str, landed: &str) -> String {
    format!("{bundle}{LANDED}{landed}}}\n")
}

/// The bundles in a text that holds one after another.
pub fn split(text: &str) -> Vec<&str> {
    let mut starts = vec![0];
    starts.extend(text.match_indices(&format!("\n{HEADER}")).map(|(at, _)| at + 1));
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    starts.iter().zip(ends).map(|(start, end)| &text[*start..end]).collect()
}
