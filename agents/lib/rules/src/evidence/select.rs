//! Which entries a bundle holds.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_contracts::change::{Closed, Proposed, Subject};
use hivebus_contracts::fleet::{Pause, Resume, Scope};
use hivebus_contracts::forge::{Checks, Conflict, Failed, Intent, Publish, Published};
use hivebus_contracts::policy::SetPolicy;
use hivebus_contracts::request::{Open as Propose, Release as EndHold};
use hivebus_protocol::control::{Charter, Claim, Enrol, Grant, Invite, Release, Revoke, Rotation};
use hivebus_protocol::work::{Close, Open};
use hivebus_protocol::{Entry, Json, Payload, PublicKey, Registry};
use serde::Deserialize;

use crate::merge::Changes;

/// The types outside a change's thread and its guests' that a bundle may draw on.
pub const BACKGROUND: [&str; 11] = [
    Charter::TYPE,
    Claim::TYPE,
    Rotation::TYPE,
    Release::TYPE,
    Grant::TYPE,
    Revoke::TYPE,
    Invite::TYPE,
    Enrol::TYPE,
    SetPolicy::TYPE,
    Pause::TYPE,
    Resume::TYPE,
];

/// The fields by which payloads say what they are about.
#[derive(Default, Deserialize)]
#[serde(default)]
struct About {
    subject: Option<Subject>,
    scope: Scope,
    key: Option<PublicKey>,
    name: Option<String>,
    prefix: Option<String>,
}

/// Those who spoke in `thread` and are guests, or may be: a reader's registry forgets finished ones.
pub fn guests<'a>(
    thread: impl Iterator<Item = &'a Entry>,
    registry: &Registry,
) -> BTreeSet<&'a str> {
    let signers = thread.filter(|entry| !entry.origin.is_keyless()).map(|entry| &*entry.route.from);
    signers
        .filter(|name| registry.key_of(name).is_none() || registry.task_of(name).is_some())
        .collect()
}

/// What the intent at entry `intent` rests on, in order.
///
/// `log` must hold the change's thread, the [`BACKGROUND`], and the threads that are [`admitting`] its [`guests`].
pub fn select<'a>(log: impl Iterator<Item = &'a Entry>, intent: u64) -> Vec<&'a Entry> {
    let signed = log.filter(|entry| entry.seq <= intent && !entry.origin.is_keyless());
    let log: BTreeMap<_, _> = signed.map(|entry| (entry.seq, (entry, about(entry)))).collect();
    let Some((last, About { subject: Some(subject), .. })) = log.get(&intent) else {
        return Vec::new();
    };
    let (folded, thread) = (Changes::participant().filter(), &last.route.thread);
    let first = log.iter().find(|(_, (_, about))| about.subject.as_ref() == Some(subject));
    let since = first.map_or(intent, |(seq, _)| *seq);
    let mut chosen: BTreeMap<u64, &Entry> = BTreeMap::new();
    // A statement replaces only its own signer's, since another's may not have counted.
    let (mut policies, mut tested, mut proposed) = (BTreeSet::new(), BTreeSet::new(), false);
    let mut switched = BTreeSet::new();
    for (entry, about) in log.values().rev() {
        let (kind, from) = (entry.route.kind.as_str(), &entry.route.from);
        let wanted = match kind {
            Charter::TYPE => true,
            // Requests were judged under each policy since the proposal, if only the same again.
            SetPolicy::TYPE => entry.seq >= since || policies.insert(from),
            Pause::TYPE | Resume::TYPE => {
                switched.insert((kind, from, Json::of(&about.scope).text().to_owned()))
            }
            _ if BACKGROUND.contains(&kind) || entry.route.thread != *thread => false,
            Proposed::TYPE => {
                proposed = true;
                true
            }
            EndHold::TYPE | Closed::TYPE => true,
            Publish::TYPE | Published::TYPE => false,
            // Of earlier tries, only a lasting failure bears on this one, and it needs no intent.
            Intent::TYPE => entry.seq == intent,
            // Of a request to open, the proposal that followed says all.
            Propose::TYPE => !proposed,
            Checks::TYPE | Conflict::TYPE | Failed::TYPE => {
                about.subject.as_ref() == Some(subject) && tested.insert(from)
            }
            _ => folded.matches(entry) && about.subject.as_ref().is_none_or(|it| it == subject),
        };
        chosen.extend(wanted.then_some((entry.seq, *entry)));
    }
    with_authority(chosen, &log)
}

/// Adds what stands behind each signer, and then behind their sponsors and earlier keys.
fn with_authority<'a>(
    mut chosen: BTreeMap<u64, &'a Entry>,
    log: &BTreeMap<u64, (&'a Entry, About)>,
) -> Vec<&'a Entry> {
    loop {
        let names: BTreeSet<_> = chosen.values().map(|entry| &*entry.route.from).collect();
        let keys: BTreeSet<_> = chosen.values().filter_map(|entry| entry.origin.key()).collect();
        let threads: BTreeSet<_> =
            log.values().filter_map(|(entry, _)| admitting(entry, &names)).collect();
        let named = |name: &Option<String>| name.as_deref().is_some_and(|it| names.contains(it));
        let behind = log.values().filter(|(entry, about)| match entry.route.kind.as_str() {
            Claim::TYPE | Rotation::TYPE | Enrol::TYPE => names.contains(&*entry.route.from),
            Grant::TYPE | Revoke::TYPE => about.key.is_some_and(|key| keys.contains(&key)),
            Release::TYPE | Invite::TYPE => named(&about.name) || named(&about.prefix),
            Open::TYPE | Close::TYPE => threads.contains(&*entry.route.thread),
            _ => false,
        });
        let before = chosen.len();
        chosen.extend(behind.map(|(entry, _)| (entry.seq, *entry)));
        if chosen.len() == before {
            return chosen.into_values().collect();
        }
    }
}

/// The entry's thread, if it admits a guest with one of these names.
pub fn admitting<'a>(entry: &'a Entry, names: &BTreeSet<&str>) -> Option<&'a str> {
    let open = Some(entry).filter(|entry| entry.route.kind == Open::TYPE);
    let open: Open = payload(open?)?.parse().ok()?;
    names.contains(&*open.guest).then_some(&*entry.route.thread)
}

fn about(entry: &Entry) -> About {
    payload(entry).and_then(|payload| payload.parse().ok()).unwrap_or_default()
}

fn payload(entry: &Entry) -> Option<Json> {
    #[derive(Deserialize)]
    struct Carrier {
        payload: Json,
    }
    serde_json::from_str(entry.body.text()?).ok().map(|Carrier { payload }| payload)
}
