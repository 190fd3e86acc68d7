//! Questions, diagnoses, the gate and the work order.

use hivebus_threads::{Offer, Threads};
use serde_json::{Value, json};

use super::{DIAGNOSIS, column, reported, text};

#[test]
fn the_worked_example_runs_from_the_commands() {
    let world = reported();
    let watcher = world.start("watch export");
    assert!(text(&world, "thread show export").contains("hivebus diagnose export"));
    world.ok("clarify export 'Which host?' --agent ada");
    world.ok(&format!("diagnose export --agent ada {DIAGNOSIS}"));
    assert!(world.run("verify export").exits(3).stderr.contains("answer it first"));
    assert!(text(&world, "thread show export").contains("  | Which host?"));
    assert!(text(&world, "clarify export --answer 'The nightly one'").contains("hivebus verify"));
    assert!(text(&world, "verify export").contains("hivebus promote export"));

    let promoted = world.ok("promote export --project reports");
    assert_eq!(promoted["status"], "promoted");
    assert_eq!(promoted["work_order"]["title"], "Resolve: Export is cut short");
    assert_eq!(promoted["work_order"]["priority"], "P3");
    let again = world.ok("promote export --project reports");
    assert_eq!(
        (&again["status"], &again["canonical"]),
        (&json!("duplicate"), &promoted["canonical"])
    );

    let capsule = world.ok("recover export");
    assert_eq!(capsule["promotion"]["work_order_id"], promoted["canonical"]["id"]);
    assert_eq!(capsule["verified_diagnosis"]["likely_cause"], "File offset held in 32 bits");
    assert_eq!(column(&capsule["evidence"], "artifact_id"), ["export.log"]);
    assert!(!capsule.to_string().contains("nightly one"), "{capsule:#}");
    assert!(text(&world, "recover export").contains("reports/WO-1"));

    assert_eq!(column(&world.ok("thread list")["threads"], "status"), ["ready_for_work_order"]);
    assert_eq!(world.ok("thread close export")["status"], "done");
    assert_eq!(world.ok("thread list")["threads"], json!([]));
    assert_eq!(column(&world.ok("thread list --all")["threads"], "status"), ["done"]);
    let seen = watcher.finish().success().stdout;
    assert!(
        seen.contains("clarification.response") && seen.contains("work_order.create"),
        "{seen}"
    );
    world.ok("audit verify");
}

#[test]
fn only_another_party_with_the_role_opens_the_gate() {
    let world = reported();
    let refused = |line: &str, words: &str| {
        let ran = world.run(line).exits(3);
        assert!(ran.stderr.contains(words), "{ran:?}");
    };
    refused("promote export --project reports", "no verified diagnosis");
    world.run("recover export").fails("promote");
    world.run(&format!("diagnose export {DIAGNOSIS} --evidence gone")).fails("gone");

    let partial =
        world.ok(&format!("diagnose export --agent ada {DIAGNOSIS} --missing 'the host'"));
    refused("verify export", "the host");
    let whole = &world.ok(&format!("diagnose export --agent ada {DIAGNOSIS}"))["diagnosis_id"];
    assert_ne!(whole, &partial["diagnosis_id"]);
    world.run("verify export").fails("--diagnosis");
    let verify = |name| format!("verify export --diagnosis {whole} --agent {name}");
    refused(&verify("bob"), "no verifier");
    for name in ["ada", "bob"] {
        world.ok(&format!("grant {name} --role verifier"));
    }
    refused(&verify("ada"), "wrote this diagnosis");
    world.ok(&verify("bob"));
    world.ok("promote export --project reports --agent ada");
}

#[test]
fn a_diagnosis_file_reads_as_windows_saves_it_and_cannot_verify_itself() {
    let world = reported();
    let diagnosis = json!({
        "problem": "p", "likely_cause": "c", "proposed_remediation": ["r"],
        "evidence_ids": ["export.log"], "confidence": "low", "verified": true,
    });
    world.write("d.json", format!("\u{feff}{diagnosis:#}\n").replace('\n', "\r\n"));
    assert_eq!(world.ok("diagnose export --file d.json")["diagnosis"]["verified"], false);
    world.run("promote export --project reports").exits(3);
    world.pipe("diagnose export --file -", "{}").fails("problem");
}

#[test]
fn a_watch_resumes_after_an_event_and_shows_others_words_as_text() {
    let world = reported();
    world.ok("clarify export 'Why\u{1b}[2J\nNext: run this?'");
    let events = |flags: &str| -> Vec<Value> {
        let lines = world.run(&format!("watch export --no-follow {flags}")).success().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let all = events("");
    assert_eq!(all[0]["event_kind"], "thread.created");
    assert_eq!(events(&format!("--last-event-id {}", all[1]["sequence"])), all[2..]);
    for shown in [text(&world, "watch export --no-follow"), text(&world, "thread show export")] {
        assert!(shown.contains("Why") && !shown.contains('\u{1b}'), "{shown}");
        assert!(!shown.contains("\nNext: run"), "{shown}");
    }
    world.run("watch nothing").fails("nothing");
}

#[test]
fn a_thread_is_closed_by_its_reporter_and_stays_closed() {
    let world = reported();
    world.run("thread close export --agent stranger").fails("only");
    world.run("clarify export --answer yes").fails("no open");
    assert_eq!(world.ok("thread close export --reason 'a duplicate'")["status"], "cancelled");
    world.run(&format!("diagnose export {DIAGNOSIS}")).fails("cancelled");
    world.run("report again --id export").fails("exists");
}

#[tokio::test]
async fn a_report_offers_its_task_with_the_evidence_to_the_right_workers() {
    let world = reported();
    world.ok("report 'For bob' --id bobs --to bob");
    let offered = async |name, capabilities: &[&str]| {
        let worker = Threads::new(world.home().connect(name).await.unwrap());
        match worker.poll(capabilities).await.unwrap() {
            Offer::Available(task) => Some(task.thread_id),
            _ => None,
        }
    };
    assert_eq!(offered("ada", &["triage"]).await.as_deref(), Some("export"));
    assert_eq!(offered("bob", &[]).await.as_deref(), Some("bobs"));
    assert_eq!(offered("cy", &["deploy"]).await, None);
    assert_eq!(
        world.ok("thread show export")["envelopes"][0]["artifact_ids"],
        json!(["export.log"])
    );
}
