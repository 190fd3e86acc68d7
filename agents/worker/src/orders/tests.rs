//! What workers make of random orders.

use std::collections::BTreeSet;

use hivebus_client::participant::Machine;
use hivebus_contracts::role::Part;
use hivebus_protocol::control::{self, Charter, Grant, Reason};
use hivebus_protocol::{Digest, Envelope, Json, Payload, SecretKey};
use serde_json::json;

use super::*;

/// Two workers of the agent `coder`, and one of another.
const WORKERS: [(&str, &str); 3] = [("one", "coder"), ("two", "coder"), ("odd", "critic")];

struct Log {
    participant: Participant<Orders>,
    machine: Machine<Orders>,
    seq: u64,
}

fn key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
}

impl Log {
    fn new() -> Self {
        let charter = Charter::new(None, Reason::Created, &key("operator"), key("bus").public());
        let charter = charter.unwrap();
        let mut log =
            Self { participant: Orders::participant(), machine: Machine::new(""), seq: 0 };
        log.say("bus", Charter::TYPE, &charter);
        for (name, agent) in WORKERS {
            let key = key(name).public();
            log.say(name, control::Claim::TYPE, &control::Claim { key });
            for duty in Part::Worker(agent.into()).duties() {
                let (bus, send) = (charter.bus.clone(), vec!["*".into()]);
                let grant = Grant { bus, key, role: duty.role, send, read: Vec::new() };
                log.say("operator", Grant::TYPE, &grant);
            }
        }
        log
    }

    fn say(&mut self, from: &str, kind: &str, payload: &impl Serialize) {
        let (key, now) = (key(from), hivebus_client::now());
        let signed =
            Envelope::untyped(from, kind, Json::of(payload), now).in_thread("t-1").sign(&key);
        let verified = Envelope::clone(&signed.unwrap()).verify(&key.public().verifier().unwrap());
        self.seq += 1;
        self.machine.step_verified(&self.participant, &verified.unwrap(), self.seq, now);
    }
}

#[test]
fn an_attempt_belongs_to_its_first_claimant_until_it_is_called_off_or_ends() {
    for seed in 0..12 {
        let (mut dice, mut log) = (fastrand::Rng::with_seed(seed), Log::new());
        let (mut latest, mut holder, mut over) = (0, None, BTreeSet::from([0]));
        for step in 0..80 {
            let (name, agent) = dice.choice(WORKERS).unwrap();
            let signer = dice.choice(["operator", "operator", name]).unwrap();
            let attempt = latest - u32::from(latest > 0 && dice.u8(..4) == 0);
            let said = json!({
                "attempt": attempt, "generation": 1, "reason": "", "backoff": "1s",
                "ending": "done", "summary": "",
            });
            match dice
                .choice([
                    Assign::TYPE,
                    Assign::TYPE,
                    Claim::TYPE,
                    Claim::TYPE,
                    Finished::TYPE,
                    Stop::TYPE,
                    Restart::TYPE,
                ])
                .unwrap()
            {
                Assign::TYPE => {
                    let assign = json!({
                        "attempt": latest + 1, "agent": "coder", "mode": "prs", "ceiling": "1h",
                        "policy": Digest::default(), "task": {},
                    });
                    log.say(signer, Assign::TYPE, &assign);
                    (latest, holder) =
                        if signer == name { (latest, holder) } else { (latest + 1, None) };
                }
                kind @ (Claim::TYPE | Finished::TYPE) => {
                    log.say(name, kind, &said);
                    let counts = agent == "coder" && attempt == latest;
                    holder = holder.or(counts.then_some(name));
                    over.extend((counts && kind == Finished::TYPE).then_some(attempt));
                }
                kind => {
                    log.say(signer, kind, &said);
                    over.extend((signer != name).then_some(attempt));
                }
            }
            if dice.u8(..8) == 0 {
                log.machine = Json::of(&log.machine).parse().unwrap();
            }
            for (me, attempt) in [("one", latest), ("two", latest), ("one", attempt)] {
                let may = attempt == latest
                    && !over.contains(&attempt)
                    && holder.is_none_or(|it| it == me);
                let objection = log.machine.state.objection("t-1", attempt, me);
                assert_eq!(objection.is_none(), may, "seed {seed}, step {step}: {objection:?}");
            }
        }
    }
}
