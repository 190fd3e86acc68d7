//! Threads, tasks, leases and the promotion gate, over random requests from several callers.

use std::collections::BTreeSet;
use std::ops::Bound::Excluded;
use std::time::Duration;

use fastrand::Rng;
use hivebus_contracts::case::{Action, Status};
use hivebus_protocol::{Digest, Envelope};
use serde_json::{Value, json};

use super::*;
use crate::{Docket, kind, status};

const THREAD: &str = "t";

#[derive(Default)]
struct Memory {
    rows: BTreeMap<String, Json>,
    leases: BTreeMap<String, work::Lease>,
    registry: Registry,
    log: Vec<Record>,
    now: Time,
}

impl Store for Memory {
    fn get(&self, key: &str) -> Outcome<Option<Json>> {
        Ok(self.rows.get(key).cloned())
    }

    fn between(&self, after: &str, before: &str, limit: usize) -> Outcome<Vec<(String, Json)>> {
        let rows = self.rows.range::<str, _>((Excluded(after), Excluded(before))).take(limit);
        Ok(rows.map(|(key, row)| (key.clone(), row.clone())).collect())
    }

    fn lease(&self, resource: &str) -> Outcome<Option<work::Lease>> {
        Ok(self.leases.get(resource).cloned())
    }

    fn registry(&self) -> &Registry {
        &self.registry
    }
}

impl Memory {
    fn desk(&self) -> Desk<'_> {
        Desk::new(self, self.log.len() as u64, self.now)
    }

    fn submit(&mut self, by: &Actor, (kind, payload): (&str, Value)) {
        let event = Event::of(&Envelope::untyped("", kind, Json::of(&payload), self.now)).unwrap();
        let mut desk = self.desk();
        match desk.submit(by, THREAD, event) {
            Err(Fault::Storage(problem) | Fault::Damaged(problem)) => panic!("{problem}"),
            Err(Fault::Refused(_)) => return,
            Ok(_) => {}
        }
        let Changes { records, rows, leases } = desk.finish();
        for (key, row) in rows {
            self.rows.remove(&key);
            self.rows.extend(row.map(|row| (key, row)));
        }
        self.leases.extend(leases.into_iter().map(|it| (it.fence.resource.clone(), it)));
        self.log.extend(records);
    }

    /// A request that has a fair chance, as it names things that the log holds.
    fn request(&self, by: &Actor, dice: &mut Rng) -> (&'static str, Value) {
        let case = self.desk().case(THREAD).unwrap();
        let id = format!("m{}", self.log.len());
        let claims = self.log.iter().rev().filter_map(|record| match &record.event {
            Event::LeaseReceipt(it) => Some((it.lease_id.clone(), it.task_message_id.clone())),
            _ => None,
        });
        let (lease, leased) = dice.choice(Vec::from_iter(claims.take(3))).unwrap_or_default();
        let task =
            dice.choice(self.desk().unfinished_tasks(THREAD, 2).unwrap()).unwrap_or(leased.clone());
        let post = |kind: &str, reply_to: &str, work: Value| {
            let mut envelope = Envelope::untyped(&by.name, kind, Json::default(), self.now);
            envelope =
                envelope.with_id(&id).in_thread(THREAD).expiring_after(Duration::from_secs(2));
            envelope.reply_to = reply_to.into();
            ("case.message", json!({ "envelope": envelope, "work": work }))
        };
        let (held, proposed) = (json!({ "lease_id": lease }), dice.choice(&case.proposals));
        let (seq, sha256) = proposed.map(|it| (it.seq, it.diagnosis.digest())).unwrap_or_default();
        let pending = case.attempts.values().next().map_or(0, |attempt| attempt.seq);
        let verified =
            case.verdict.as_ref().filter(|_| dice.bool()).map_or(seq, |it| it.proposed.seq);
        match dice.u8(..30) {
            0 => ("case.moved", json!({ "status": dice.choice(&status::ALL[..7]) })),
            1..3 => post(kind::TASK, "", Value::Null),
            3..7 => post(kind::ACCEPTED, &task, json!({ "claim": { "seconds": 3 } })),
            7..11 => post(kind::FINAL, &leased, json!({ "under": held })),
            11..13 => ("case.renewal", json!({ "lease": held, "seconds": 2 })),
            13 => ("case.release", json!({ "lease": held })),
            14 => post(kind::CANCEL, &task, Value::Null),
            15 => post(kind::QUESTION, &task, Value::Null),
            16 => post(
                kind::ANSWER,
                &case.question.map(|it| it.message_id).unwrap_or(id.clone()),
                Value::Null,
            ),
            17..19 => {
                let diagnosis = json!({
                    "problem": id, "likely_cause": "b", "proposed_remediation": ["c"],
                    "missing_info": vec!["d"; dice.usize(..4) / 3], "confidence": "low",
                    "evidence_ids": [dice.choice(["log", "log", "log", "none"])],
                });
                ("case.diagnosis", json!({ "diagnosis": diagnosis }))
            }
            19..23 => ("case.verification", json!({ "diagnosis": seq, "sha256": sha256 })),
            23..26 => {
                ("case.promotion", json!({ "diagnosis": verified, "workledger_project": "p" }))
            }
            26..29 => {
                let order = json!({ "project": "p", "id": 1, "title": "a" });
                ("case.receipt", json!({ "promotion": pending, "work_order": order }))
            }
            _ => ("case.failure", json!({ "promotion": pending, "reason": "down" })),
        }
    }
}

fn history(seed: u64) -> Memory {
    println!("seed {seed}");
    let (mut dice, now) = (Rng::with_seed(seed), Time::from_micros(1 << 50));
    let caller = |name| Actor::token(name, name, false);
    let callers = [
        caller("ann"),
        Actor { verifier: true, ..caller("bob") },
        Actor { verifier: true, ledger: true, ..caller("cat") },
    ];
    let thread = json!({
        "thread_id": THREAD, "title": "a", "status": "reported", "customer_tier": "pro",
        "source": "a", "created_at": now, "updated_at": now,
        "participants": [{ "id": "a", "kind": "agent", "agent": { "agent_id": "a" } }],
        "evidence": [{
            "artifact_id": "log", "name": "a", "kind": "log", "uri": "a",
            "sha256": Digest::default(), "content_type": "text/plain",
        }],
    });
    let mut memory = Memory { now, ..Memory::default() };
    memory.submit(&callers[0], ("case.opened", json!({ "thread": thread })));
    for _ in 0..150 {
        memory.now = memory.now + Duration::from_secs((dice.u8(..6) == 0).into());
        let by = dice.choice(&callers).unwrap();
        memory.submit(by, memory.request(by, &mut dice));
    }
    memory
}

#[test]
fn a_thread_follows_its_states_and_a_task_has_one_holder_and_one_result() {
    let mut seen = BTreeSet::new();
    for seed in 0..12 {
        let (mut state, mut over) = (Status::Reported, BTreeSet::new());
        let mut holders = BTreeMap::<String, (String, Time)>::new();
        for Record { event, by, at, .. } in history(seed).log {
            match event {
                Event::Moved(moved) => {
                    assert!(moved.status == state || status::next(state).contains(&moved.status));
                    state = moved.status;
                }
                Event::Posted(posted) if posted.envelope.kind == kind::FINAL => {
                    let (holder, until) = &holders[&posted.envelope.reply_to];
                    assert!(*holder == by.name && at < *until);
                }
                Event::LeaseReceipt(receipt) => {
                    let (task, action) = (receipt.task_message_id.clone(), receipt.action);
                    let before = holders.remove(&task);
                    assert_eq!(before.is_none(), action == Action::Claimed, "{task} {action}");
                    assert!(!over.contains(&task));
                    assert!(!status::is_closed(state) || action == Action::Cancelled);
                    assert!(holders.values().all(|(other, _)| *other != receipt.worker_id));
                    match action {
                        Action::Completed | Action::Cancelled => _ = over.insert(task),
                        Action::Expired => assert!(before.is_some_and(|(_, until)| until <= at)),
                        _ => holders.extend(
                            receipt.leased_until.map(|end| (task, (receipt.worker_id, end))),
                        ),
                    }
                    seen.insert(action.to_string());
                }
                _ => {}
            }
        }
    }
    assert_eq!(seen.len(), 6, "{seen:?}");
}

#[test]
fn only_a_complete_diagnosis_that_another_verified_is_promoted_and_the_docket_agrees() {
    let mut receipts = 0;
    for seed in 0..12 {
        let (memory, mut docket, mut waiting) = (history(seed), Docket::default(), None);
        for (place, record) in memory.log.iter().enumerate() {
            docket = Json::of(&docket).parse().unwrap();
            let order = docket.apply(record);
            match &record.event {
                Event::Promotion(promotion) => {
                    let written = &memory.log[promotion.diagnosis as usize - 1];
                    let Event::Proposal(proposal) = &written.event else { panic!("{written:?}") };
                    let verifies = |earlier: &Record| {
                        matches!(&earlier.event, Event::Verification(it) if it.diagnosis == written.seq)
                            && earlier.by.verifier
                            && earlier.by != written.by
                    };
                    assert!(memory.log[..place].iter().any(verifies));
                    assert!(proposal.diagnosis.missing_info.is_empty());
                    assert_eq!(order.unwrap().unwrap().draft.evidence_ids, ["log"]);
                    assert_eq!(waiting.replace(record.seq), None);
                }
                Event::Receipt(receipt) => {
                    assert!(waiting.take() == Some(receipt.promotion) && record.by.ledger);
                    receipts += 1;
                }
                Event::Failure(failure) => assert_eq!(waiting.take(), Some(failure.promotion)),
                _ => {}
            }
        }
        let case = memory.desk().case(THREAD).unwrap();
        assert_eq!(docket.case(THREAD), (case.thread.status != Status::Failed).then_some(&case));
    }
    assert!(receipts > 0);
}
