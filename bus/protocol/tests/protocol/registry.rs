//! What holds of names, roles, rooms and guests after any history.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Json, Registry, Verified};

use crate::history::{History, NAMES, ROLES};

#[test]
fn nothing_changes_hands_but_by_its_owner_or_the_operator() {
    let mut kinds = BTreeSet::new();
    for seed in 0..12 {
        let mut history = History::new(seed);
        for _ in 0..150 {
            let (before, envelope) = (history.registry.clone(), history.attempt());
            if !history.offer(&envelope) {
                assert_eq!(history.registry, before);
                continue;
            }
            check_sender(&before, &envelope);
            check_names(&before, &envelope, &history.registry);
            check_keys(&before, &envelope, &history);
            check_rooms(&history.registry);
            kinds.insert(envelope.kind.clone());
        }
        let mut orders = history.log.iter().filter(|it| it.payload.text().contains("\"bus\":"));
        assert!(orders.all(|order| history.registry.judge(order, u64::MAX).is_err()));
    }
    assert_eq!(kinds.len(), 15, "some attempts never succeed: {kinds:?}");
}

fn check_sender(before: &Registry, envelope: &Verified) {
    let (from, key, kind) = (envelope.from.as_str(), envelope.signer(), envelope.kind.as_str());
    let is_first = ["name.claim", "name.enrol"].contains(&kind);
    assert_eq!(before.key_of(from), (!is_first).then_some(key), "{envelope:?}");
    assert!(!before.is_revoked(key) && before.task_of(from).is_none_or(|task| !task.closed));
    if let Some(role) = kind.strip_suffix(".done") {
        let sponsor = before.task_of(from).and_then(|task| before.key_of(&task.sponsor));
        assert!(sponsor.into_iter().chain([key]).any(|key| before.holds(key, role)));
    }
    let mut limits = envelope.to.iter().filter_map(|to| before.rooms().get(to)?.allow.as_ref());
    assert!(from == OPERATOR || limits.all(|allowed| allowed.contains(from)));
}

fn check_names(before: &Registry, envelope: &Verified, after: &Registry) {
    for name in NAMES.into_iter().filter(|name| before.key_of(name) != after.key_of(name)) {
        let rightful = match (envelope.kind.as_str(), before.key_of(name), after.key_of(name)) {
            ("name.claim" | "name.enrol", None, new) => new == Some(envelope.signer()),
            ("thread.open", None, _) => name.starts_with(&format!("{}/", envelope.from)),
            ("name.rotate", old, Some(_)) => old == Some(envelope.signer()),
            ("name.release", _, None) => envelope.from == OPERATOR,
            _ => false,
        };
        assert!(rightful && name != OPERATOR, "{name} changed by {envelope:?}");
    }
}

fn check_keys(before: &Registry, envelope: &Verified, history: &History) {
    let after = &history.registry;
    for key in history.keys.iter().map(|key| key.public()) {
        assert!(after.is_revoked(key) || !before.is_revoked(key));
        assert!(!after.is_revoked(key) || after.grants(key).count() == 0);
        for role in ROLES.iter().filter(|role| after.holds(key, role) && !before.holds(key, role)) {
            let signer = envelope.signer();
            let moved = envelope.kind == "name.rotate" && !after.holds(signer, role);
            assert!(before.holds(signer, role) && (moved || envelope.from == OPERATOR));
        }
    }
}

fn check_rooms(registry: &Registry) {
    for room in registry.rooms().values() {
        assert!(registry.key_of(&room.owner).is_some(), "{room:?}");
        for member in room.members.iter().filter(|member| *member != OPERATOR) {
            assert!(room.allow.as_ref().is_none_or(|allowed| allowed.contains(member)));
            assert!(registry.key_of(member).is_some(), "{member} is in {room:?}");
            assert!(registry.task_of(member).is_none_or(|task| !task.closed));
        }
    }
}

#[test]
fn a_snapshot_at_any_cut_or_the_latest_facts_give_what_the_whole_log_gives() {
    for seed in 0..8 {
        let mut history = History::new(seed);
        for _ in 0..100 {
            let envelope = history.attempt();
            history.offer(&envelope);
        }
        let (mut resumed, mut slots) = (Registry::default(), BTreeMap::new());
        for (envelope, seq) in history.log.iter().zip(1..) {
            resumed = Json::of(&resumed).parse().unwrap();
            slots.extend(
                resumed.judge(envelope, seq).unwrap().into_iter().map(|it| (it.slot(), it)),
            );
            resumed.advance(envelope, seq).unwrap();
        }
        let mut stored = Registry::default();
        slots.values().for_each(|fact| stored.apply(Json::of(fact).parse().unwrap()));
        assert_eq!([&resumed, &stored], [&history.registry; 2]);
    }
}
