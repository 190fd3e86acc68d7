//! The participant: one signed verdict for each proposed change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hivebus_checkout::{Mirror, tip};
use hivebus_client::{Client, Error, Participant};
use hivebus_contracts::change::{Proposed, Scan};
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::place::Place;
use hivebus_contracts::policy::Policy;
use hivebus_protocol::{Code, Digest};
use serde::{Deserialize, Serialize};

use crate::{Report, Scanner};

/// Each of a verdict's three lists gets this much, which keeps the whole within an envelope.
const LIST_BYTES: usize = 128 << 10;

/// The pause before asking again a bus that is away or busy.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The proposals that the log holds no verdict for.
#[derive(Default, Serialize, Deserialize)]
struct Queue {
    fleet: Fleet,
    /// By their place in the log.
    waiting: BTreeMap<u64, Job>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Job {
    proposed: Proposed,
    /// The policy that the subject names, if it was in force when the change was proposed.
    policy: Option<Arc<Policy>>,
}

/// Scans each proposed change and signs the verdict, until the bus refuses it.
///
/// The log alone says what is still owed, so it may be dropped or killed at any point.
pub async fn run(client: &Client, place: &Place) -> Result<Infallible, Error> {
    let mut view = queue().view(client, "sentinel").await?;
    // A verdict that the bus has stored but that answered nothing must not be retried for ever.
    let mut answered = None;
    loop {
        let mut waiting = view.state().waiting.iter().map(|(seq, job)| ((client.bus(), *seq), job));
        let is_next = |(bus, seq): &(_, u64)| {
            answered.as_ref().is_none_or(|(last_bus, last)| last_bus != bus || last < seq)
        };
        let Some((key, job)) = waiting.find(|(key, _)| is_next(key)) else {
            view.changed().await?;
            continue;
        };
        match answer(client, place, key.1, job).await {
            Ok(()) => answered = Some(key),
            Err(error) if error.is_passing() => tokio::time::sleep(RETRY_AFTER).await,
            Err(error) => return Err(error),
        }
        view.catch_up().await?;
    }
}

fn queue() -> Participant<Queue> {
    Fleet::track(Participant::new(), |queue: &mut Queue| &mut queue.fleet)
        .on::<Proposed>(|queue, event, _| {
            let named = queue.fleet.policy().filter(|p| p.hash == event.payload.subject.policy);
            let policy = named.map(|in_force| in_force.policy.clone());
            queue.waiting.insert(event.seq, Job { proposed: event.payload, policy });
        })
        .on::<Scan>(|queue, event, _| {
            let mut jobs = queue.waiting.iter();
            let answered = jobs.find(|(_, job)| job.proposed.subject == event.payload.subject);
            if let Some(seq) = answered.map(|(seq, _)| *seq) {
                queue.waiting.remove(&seq);
            }
        })
}

async fn answer(client: &Client, place: &Place, seq: u64, job: &Job) -> Result<(), Error> {
    let subject = job.proposed.subject.clone();
    let report = scan(client, place, job).await?;
    let thread = subject.change.clone();
    let scan = Scan {
        subject,
        verdict: report.verdict(),
        base: report.base,
        findings: fitted(report.findings, |finding| &finding.rule),
        unscanned: fitted(report.unscanned, |_| ""),
        tier: report.tier,
        reserved: fitted(report.reserved, |_| ""),
        signed_off: report.signed_off,
    };
    let envelope = client.envelope(&scan).in_thread(&thread).with_id(format!("scan-{seq}"));
    match client.send(envelope).await {
        // An earlier run's verdict arrived after all, or the proposal is one that none can answer.
        Err(error) if cannot_be_mended(&error) => {
            tracing::warn!("dropped the verdict on {thread}: {error}");
            Ok(())
        }
        sent => sent.map(drop),
    }
}

/// Only a passing fault of the bus is an error. Any other failure is the verdict.
async fn scan(client: &Client, place: &Place, job: &Job) -> Result<Report, Error> {
    let Proposed { subject, commits, author, .. } = &job.proposed;
    let Some(policy) = &job.policy else {
        return Ok(Report::failed("the policy that it names was not in force; propose it again"));
    };
    let Some(repo) = policy.repos.get(&subject.repo) else {
        return Ok(Report::failed(format!("the policy has no repository {}", subject.repo)));
    };
    if commits.head != subject.head {
        return Ok(Report::failed("its commits lead to another head than the one proposed"));
    }
    let bundle = place.state.join("change.bundle");
    match commits.fetch(client, &bundle).await {
        Err(error) if error.is_passing() => return Err(error),
        Err(error) => return Ok(Report::failed(format!("cannot fetch its commits: {error}"))),
        Ok(()) => {}
    }
    let scanner = Scanner {
        settings: policy.sentinel.clone(),
        authors: [author.name.clone()].into_iter().chain(author.agent.clone()).collect(),
        with_commit_authors: true,
        reserved: repo.merge.reserved_paths.clone(),
    };
    let mirror = place.state.join(format!("mirror-{:.16}", Digest::of(subject.repo.as_bytes())));
    let (source, tips) = (place.path_of(&subject.repo, repo), repo.tips(&subject.target));
    let head = subject.head.clone();
    let scanning = tokio::task::spawn_blocking(move || {
        let report = scan_bundle(&scanner, &mirror, &source, &tips, &bundle, &head);
        _ = std::fs::remove_file(bundle);
        report.unwrap_or_else(Report::failed)
    });
    Ok(scanning.await.unwrap_or_else(Report::failed))
}

fn scan_bundle(
    scanner: &Scanner,
    dir: &Path,
    source: &Path,
    tips: &[String],
    bundle: &Path,
    head: &str,
) -> Result<Report, crate::Error> {
    // A fresh mirror holds no lock that a crash left behind, and none of the earlier changes.
    _ = std::fs::remove_dir_all(dir);
    let mirror = Mirror::open(dir, source)?;
    mirror.import(bundle, head)?;
    scanner.commits(dir, &tip(mirror.source(), tips)?, head)
}

/// As many items as fit, with the first of each kind sure to be among them.
fn fitted<T: Serialize>(items: Vec<T>, kind: impl Fn(&T) -> &str) -> Vec<T> {
    let (mut bytes, mut seen) = (0, Vec::new());
    let fits = |item: &T| {
        bytes += serde_json::to_vec(item).map_or(0, |json| json.len());
        let is_first = !seen.iter().any(|seen| seen == kind(item));
        seen.extend(is_first.then(|| kind(item).to_owned()));
        is_first || bytes <= LIST_BYTES
    };
    items.into_iter().filter(fits).collect()
}

fn cannot_be_mended(error: &Error) -> bool {
    matches!(error, Error::Envelope(_))
        || matches!(error.code(), Some(Code::Conflict | Code::Invalid | Code::Finished))
}

#[cfg(test)]
mod tests {
    use hivebus_client::participant::Machine;
    use hivebus_contracts::policy::SetPolicy;
    use hivebus_mutants::seeds;
    use hivebus_protocol::control::{Charter, Claim, Reason};
    use hivebus_protocol::{Envelope, Json, Payload, SecretKey};
    use serde_json::{Value, json};

    use super::*;

    fn key(name: &str) -> SecretKey {
        SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
    }

    fn say(machine: &mut Machine<Queue>, seq: u64, from: &str, kind: &str, payload: Value) {
        let (key, now) = (key(from), hivebus_client::now());
        let envelope = Envelope::untyped(from, kind, Json::of(&payload), now);
        let signed = Envelope::clone(&envelope.sign(&key).unwrap());
        let verified = signed.verify(&key.public().verifier().unwrap()).unwrap();
        machine.step_verified(&queue(), &verified, seq, now);
    }

    #[test]
    fn any_proposal_waits_with_the_policy_of_its_time_until_a_verdict_of_its_own() {
        let policies =
            [None, Some(String::new())].map(|notify| Policy { notify, ..Policy::default() });
        let orders = policies.each_ref().map(|policy| SetPolicy::new(policy, ""));
        let charter = Charter::new(None, Reason::Created, &key("operator"), key("bus").public());
        let (charter, stranger) = (charter.unwrap(), key("stranger").public());
        seeds(10, |dice| {
            let (mut machine, mut in_force, mut owed) = (Machine::new(""), None, Vec::new());
            say(&mut machine, 1, "bus", Charter::TYPE, json!(charter));
            say(&mut machine, 2, "stranger", Claim::TYPE, json!(Claim { key: stranger }));
            for seq in 3..60 {
                let (named, counts) = (dice.usize(..2), dice.u8(..4) > 0);
                let subject = json!({
                    "repo": "app", "change": "c-1", "head": dice.choice(["a", "b"]),
                    "target": "main", "policy": orders[named].hash,
                });
                let (kind, payload) = match dice.u8(..5) {
                    0 => {
                        in_force = if counts { Some(named) } else { in_force };
                        (SetPolicy::TYPE, json!(orders[named]))
                    }
                    1 | 2 => {
                        let policy = (in_force == Some(named)).then_some(&policies[named]);
                        owed.extend(counts.then(|| (seq, subject.clone(), policy)));
                        let proposed = json!({
                            "subject": subject, "title": "", "body": "",
                            "commits": {"head": "a", "bundle": 1, "sha256": Digest::default()},
                            "author": {"name": "stranger", "key": stranger},
                        });
                        (Proposed::TYPE, proposed)
                    }
                    _ => {
                        if let Some(oldest) = owed.iter().position(|it| counts && it.1 == subject) {
                            owed.remove(oldest);
                        }
                        let scan = json!({"subject": subject, "verdict": "clear", "tier": 0, "signed_off": true});
                        (Scan::TYPE, scan)
                    }
                };
                say(&mut machine, seq, if counts { "operator" } else { "stranger" }, kind, payload);
                if dice.u8(..8) == 0 {
                    machine = Json::of(&machine).parse().unwrap();
                }
                let jobs = machine.state.waiting.iter();
                let jobs = jobs
                    .map(|(seq, job)| (*seq, json!(job.proposed.subject), job.policy.as_deref()));
                assert_eq!(Vec::from_iter(jobs), owed, "entry {seq}");
            }
        });
    }
}
