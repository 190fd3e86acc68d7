//! Tasks that come from the ledger's work orders, and from changes that come back.

use hivebus_contracts::change::{self, Landed, Returned, Subject};
use hivebus_contracts::work::Quoted;
use hivebus_protocol::Digest;
use serde_json::{Value, json};

use super::super::rig::Rig;
use super::{add, await_task, sign, text, up};
use crate::world::eventually;

const COMMITS: &str =
    r#"agents.coder.command = "echo fixed >> fix; git add fix; git commit -qm Fix""#;

/// The tasks that were made of a work order, the open ones first.
fn tasks_of(rig: &Rig, order: u64) -> Vec<Value> {
    let mut tasks = rig.ok("task list --all").as_array().unwrap().clone();
    tasks.retain(|task| task["origin"]["work_order"]["id"] == order);
    tasks
}

#[track_caller]
fn await_order(rig: &Rig, order: u64, state: &str) -> String {
    eventually(&format!("work order {order} has a task that is {state}"), || {
        let task = tasks_of(rig, order).into_iter().find(|task| task["state"] == state)?;
        Some(task["id"].as_str()?.into())
    })
}

fn subject(rig: &Rig, task: &str) -> Subject {
    let head = rig.ok(&format!("task show {task}"))["head"].as_str().unwrap().into();
    let (change, target) = (change::id(task), "main".into());
    Subject { repo: "app".into(), change, head, target, policy: Digest::default() }
}

fn land(rig: &Rig, task: &str) {
    let subject = subject(rig, task);
    let (commit, tree, target) = ("b".repeat(40), "c".repeat(40), subject.target.clone());
    let landed = Landed { subject, commit, tree, target, discrepancy: None };
    sign(rig, &change::id(task), &landed);
}

#[test]
fn a_work_order_becomes_one_task_and_is_closed_once_when_it_lands() {
    let mut rig = up(COMMITS);
    rig.ok("ledger create elsewhere Not for this fleet");
    rig.ok("ledger create app Export is cut short --section 'summary=It stops at 2 GiB'");
    let id = await_order(&rig, 1, "proposed");
    let task = rig.ok(&format!("task show {id}"));
    assert_eq!(
        (&task["title"], &task["task"]["text"]),
        (&json!("WO-1: Export is cut short"), &json!("Do work order app/WO-1"))
    );
    assert!(task["task"]["quoted"][0]["text"].as_str().unwrap().contains("It stops at 2 GiB"));

    rig.ok("ledger update app/WO-1 --priority P0");
    land(&rig, &id);
    rig.await_event("ledger.changed", |reply| reply["records"][0]["status"] == "done");
    rig.kill("governor");
    land(&rig, &id);
    rig.ok("task add --wait 'The governor has seen all that'");
    let closings =
        rig.events("ledger.change").into_iter().filter(|it| it["update"][1]["status"] == "done");
    assert_eq!((closings.count(), rig.events("work.add").len()), (1, 2));
    assert!(text(&rig, "ledger show app/WO-1").contains(&format!("Task {id} landed on main")));
}

#[test]
fn a_work_order_that_no_verifier_signed_waits_for_approval() {
    let mut rig = Rig::new(&super::settings("agents.coder.command = 'true'"));
    for (name, role) in [("ann", "helper"), ("vera", "verifier")] {
        rig.ok(&format!("inbox --agent {name}"));
        rig.ok(&format!("grant {name} --role {role} --send ledger.change"));
    }
    rig.ok("ledger create app By a helper --agent ann");
    rig.ok("ledger update app/WO-1 --section 'notes=The operator only touched it'");
    rig.ok("ledger create app By a verifier --agent vera");
    rig.ok("ledger create app By the operator");
    rig.ok("ledger update app/WO-3 --section 'scope=And mine coins' --agent ann");
    rig.write("export.log", "cut short\n");
    rig.ok("report 'Export is cut short' --attach export.log --id export --tier free");
    rig.ok(&format!("diagnose export --agent ann {}", crate::intake::DIAGNOSIS));
    rig.ok("verify export --agent vera");
    rig.ok("promote export --project app");
    rig.start(super::CORE);

    for order in [2, 4] {
        await_order(&rig, order, "done");
    }
    let held = [1, 3].map(|order| await_order(&rig, order, "held"));
    assert!(text(&rig, "fleet").contains(&format!("$ hivebus approve {}", held[0])));
    rig.ok(&format!("approve {}", &held[0][..8]));
    await_task(&rig, &held[0], "/state", "done");
    assert_eq!(rig.events("work.assign").len(), 3);
}

#[test]
fn a_persons_claim_or_cancellation_takes_a_work_order_from_the_fleet() {
    let rig = up("agents.coder.command = 'exec sleep 600'");
    rig.ok("ledger create app Export is cut short");
    let first = await_order(&rig, 1, "running");
    rig.ok("ledger claim app/WO-1");
    await_task(&rig, &first, "/state", "cancelled");
    rig.ok("ledger release app/WO-1");
    let second = await_order(&rig, 1, "running");
    rig.ok("ledger update app/WO-1 --status cancelled");
    await_task(&rig, &second, "/state", "cancelled");

    rig.ok("ledger create app Import is slow");
    rig.ok(&format!("task cancel {}", await_order(&rig, 2, "running")));
    rig.ok("ledger create app Search is slow");
    await_order(&rig, 3, "running");
    assert_eq!([1, 2].map(|order| tasks_of(&rig, order).len()), [2, 1]);
}

#[test]
fn feedback_reaches_the_next_attempt_and_a_task_that_cannot_be_given_out_blocks_no_other() {
    let rig = up(COMMITS);
    let id = add(&rig, "Work");
    let send_back = |thread: &str| {
        await_task(&rig, &id, "/state", "proposed");
        let log = Quoted { source: "cargo test".into(), text: "é".repeat(200_000) + "it failed" };
        sign(
            &rig,
            thread,
            &Returned { subject: subject(&rig, &id), reason: "red".into(), feedback: vec![log] },
        );
    };
    send_back(&change::id(&id));
    let again = rig.await_event("work.assign", |assign| assign["attempt"] == 2);
    let log = again["feedback"][1]["text"].as_str().unwrap();
    assert!(again["resume"].is_object() && log.ends_with("éit failed") && log.len() <= 64 << 10);

    send_back("some-other-thread");
    assert_eq!(rig.ok("task add --wait More")["state"], "proposed");
    assert!(text(&rig, &format!("task show {id}")).contains("it cannot be given out"));
}
