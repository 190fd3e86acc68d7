//! Each gate on a running fleet: the refusal names it, and nothing but the real statement passes it.

use hivebus_contracts::change::{Eligible, Scan, Subject};
use hivebus_contracts::forge::Checks;
use hivebus_contracts::request::{Approve, Lift, Merge, Release, Review};
use hivebus_protocol::Payload;
use serde_json::{Value, json};

use super::{agentless, text_of};
use crate::fleet::rig::Rig;

/// Signs `fields` as a `P`: about the change under a key that lacks the role, and about another
/// head under the key of `signer`.
fn counterfeit<P: Payload>(rig: &Rig, id: &str, signer: &str, mut fields: Value) {
    rig.admit("mallory", "gossip");
    let subject = rig.subject(id);
    let stale = Subject { head: "0".repeat(40), ..subject.clone() };
    for (name, subject) in [("mallory", subject), (signer, stale)] {
        fields["subject"] = json!(subject);
        rig.sign(name, id, &serde_json::from_value::<P>(fields.clone()).unwrap());
    }
}

/// The relay answers in order, so by its answer it has seen all that came before.
#[track_caller]
fn assert_stopped(rig: &Rig, id: &str, gate: &str) {
    let answer = rig.run(&format!("pr merge {id}")).json();
    assert!(text_of(&answer["text"]).contains(&format!("{gate} (")), "{answer}");
    assert!(rig.events("change.land").is_empty());
    assert_eq!(rig.git("app", "rev-list --count main"), "1");
}

fn without<P: Payload>(participant: &str, gates: &[&str], fields: Value) {
    let mut rig = Rig::new(&agentless(""));
    rig.start(&format!("--except {participant}"));
    rig.ok(&format!("inbox --agent {participant}"));
    rig.ok(&format!("appoint {participant} --as {participant}"));
    let id = rig.propose("notes/a.md", "fine");
    rig.ok(&format!("approve {id}"));
    counterfeit::<P>(&rig, &id, participant, fields);
    rig.await_unmet(&id, gates);
    assert_stopped(&rig, &id, gates[0]);
    let _revived = rig.world.start(&format!("run {participant}"));
    assert_eq!(rig.await_landing(&id), rig.tip());
}

#[test]
fn a_dead_sentinel_means_no_merge() {
    let clear = json!({ "verdict": "clear", "tier": 0, "signed_off": true });
    without::<Scan>("sentinel", &["sentinel", "checks"], clear);
}

#[test]
fn a_dead_governor_means_no_merge() {
    without::<Eligible>("governor", &["eligible"], json!({}));
}

#[test]
fn nothing_merges_unchecked() {
    let runs = json!([{ "name": "! grep -r BROKEN notes", "state": "passed" }]);
    without::<Checks>("forge", &["checks"], json!({ "tip": "", "tree": "", "runs": runs }));
}

#[test]
fn review_request_approval_hold_and_pause_each_stop_a_merge() {
    let rig = Rig::up(&agentless(""));
    let id = rig.propose("notes/a.md", "fine");
    rig.admit("ann", "reviewer");
    counterfeit::<Review>(&rig, &id, "ann", json!({ "verdict": "approve" }));
    counterfeit::<Merge>(&rig, &id, "operator", json!({}));
    counterfeit::<Approve>(&rig, &id, "operator", json!({}));
    let own = rig.run(&format!("pr review {id} --approve --agent dev")).exits(3);
    assert!(own.stdout.contains("their own change"));
    assert!(rig.run(&format!("pr merge {id} --agent dev")).exits(3).stdout.contains("mode merge"));
    rig.await_unmet(&id, &["review", "approval", "request"]);
    assert_stopped(&rig, &id, "review");
    rig.ok(&format!("pr review {id} --approve --agent ann"));
    rig.await_unmet(&id, &["approval"]);
    assert_stopped(&rig, &id, "approval");

    rig.ok(&format!("pr hold {id} --reason 'not before Monday'"));
    rig.ok(&format!("approve {id}"));
    counterfeit::<Release>(&rig, &id, "operator", json!({}));
    rig.await_unmet(&id, &["hold"]);
    assert_stopped(&rig, &id, "hold");
    rig.ok("pause --repo app");
    rig.ok(&format!("pr release {id}"));
    assert_stopped(&rig, &id, "pause");
    rig.ok("resume --repo app");
    rig.await_landing(&id);
    assert_eq!(rig.run(&format!("pr hold {id}")).exits(3).json()["outcome"], "too_late");
}

#[test]
fn a_new_head_voids_the_approval_and_needs_its_sign_off() {
    let rig = Rig::up(&agentless("merge.dco = true"));
    let id = rig.propose("notes/a.md", "fine");
    let seen = format!("{id}@{:.8}", rig.subject(&id).head);
    rig.ok(&format!("approve {seen}"));
    rig.await_unmet(&id, &["dco"]);
    assert_stopped(&rig, &id, "dco");
    rig.git("dev", "commit -q --amend --no-edit --signoff");
    assert_eq!(rig.run_in("dev", "pr open --agent dev").success().json()["change"], *id);
    rig.await_unmet(&id, &["review", "approval", "request"]);
    rig.run(&format!("approve {seen}")).fails("is no longer at");
    rig.ok(&format!("approve {id} --wait"));
}

#[test]
fn a_flag_is_lifted_only_by_a_maintainer_who_says_so() {
    let rig = Rig::up(&agentless(""));
    let id = rig.propose("CODEOWNERS", "* @dev\n");
    rig.await_event("alert.raise", |alert| alert["key"] == format!("flagged:{id}"));
    assert!(
        rig.run(&format!("pr show {id} --format text"))
            .stdout
            .contains("sensitive_path: CODEOWNERS")
    );
    assert!(rig.run(&format!("approve {id}")).exits(3).stderr.contains("--lift"));
    rig.run(&format!("approve {id} --lift --as dev")).exits(3);
    counterfeit::<Lift>(&rig, &id, "operator", json!({}));
    assert_stopped(&rig, &id, "sentinel");
    assert!(rig.events("change.publish").is_empty());
    rig.ok(&format!("approve {id} --lift --wait"));
}
