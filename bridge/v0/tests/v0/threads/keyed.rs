//! The same rules, met by clients with keys.

use std::time::Duration;

use hivebus_client::Error;
use hivebus_contracts::case::{Actor, Promotion, Verification};
use hivebus_protocol::Code;
use hivebus_server::{Config, recovery};
use hivebus_threads::{Attachment, Event, Offer, Record, Report, Status, Thread, kind};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn code<T: std::fmt::Debug>(result: Result<T, Error>) -> Code {
    result.unwrap_err().code().unwrap()
}

async fn diagnosed(threads: &Threads) -> (Thread, hivebus_rules::Proposed) {
    let thread = threads.open(Report::new("Export is cut short")).await.unwrap();
    thread.attach(Attachment::new("art_log"), &b"EOF"[..]).await.unwrap();
    let proposed = thread.diagnose(serde_json::from_value(diagnosis()).unwrap()).await.unwrap();
    (thread, proposed)
}

#[tokio::test]
async fn only_another_verifier_opens_the_gate() {
    let site = Site::new().await;
    let (ada, vera, nobody) =
        (site.verifier("ada").await, site.verifier("vera").await, site.keyed("nobody").await);
    let (thread, proposed) = diagnosed(&ada).await;
    let (verifying, outsider) = (vera.thread(thread.id()), nobody.thread(thread.id()));
    assert_eq!(code(thread.promote("p", Vec::new()).await), Code::Invalid);
    assert_eq!(code(thread.verify(&proposed).await), Code::Forbidden);
    assert_eq!(code(outsider.verify(&proposed).await), Code::Forbidden);
    assert_eq!(code(outsider.close("").await), Code::Forbidden);
    outsider.clarify("Which night?", HOUR).await.unwrap();
    assert_eq!(thread.case().await.unwrap().thread.status, Status::WaitingForInput);
    assert_eq!(code(verifying.verify(&proposed).await), Code::Invalid);
    thread.answer("Every night").await.unwrap();
    verifying.verify(&proposed).await.unwrap();

    let promotion = thread.promote("slow", Vec::new()).await.unwrap().seq;
    assert_eq!(
        code(thread.submit(&Failure { promotion, reason: "no".into() }).await),
        Code::Forbidden
    );
    let promotion = thread.promote("p", Vec::new()).await.unwrap().seq;
    assert_eq!(soon(thread.outcome(promotion)).await.unwrap().unwrap().id, 9001);
    let again = thread.promote("p", Vec::new()).await.unwrap();
    assert_eq!((again.seq, again.duplicate), (promotion, true));
    assert_eq!(thread.close("fixed").await.unwrap(), Status::Done);
    assert_eq!(thread.history().await.unwrap().case, thread.case().await.unwrap());
    let listed = nobody.list(10, |_| true).await.unwrap();
    assert!(matches!(&listed[..], [one] if one.status == Status::Done && one.work_order.is_some()));
    site.finish().await;
}

#[tokio::test]
async fn a_verification_ends_when_its_author_changes_the_diagnosis() {
    let site = Site::new().await;
    let (ada, vera) = (site.keyed("ada").await, site.verifier("vera").await);
    let (thread, first) = diagnosed(&ada).await;
    let (verifying, mut changed) = (vera.thread(thread.id()), first.diagnosis.clone());
    verifying.verify(&first).await.unwrap();
    changed.likely_cause = "A cast".into();
    verifying.diagnose(changed.clone()).await.unwrap();
    assert!(thread.case().await.unwrap().verdict.is_some(), "another's opinion withdraws nothing");
    thread.diagnose(changed).await.unwrap();
    let stale = Promotion {
        diagnosis: first.seq,
        workledger_project: "p".into(),
        optional_sync_targets: vec![],
    };
    assert_eq!(code(thread.submit(&stale).await), Code::Invalid);
    verifying.verify(&first).await.unwrap();
    thread.submit(&stale).await.unwrap();
    site.finish().await;
}

#[tokio::test]
async fn a_refused_upload_leaves_no_bytes_behind() {
    let site = Site::new().await;
    let (thread, _) = diagnosed(&site.keyed("ada").await).await;
    let dir = site.bus.layout().artifacts();
    let count = || [dir.clone(), dir.join("incoming")].map(|dir| dir.read_dir().unwrap().count());
    let (before, mut taken) = (count(), Attachment::new("other"));
    taken.id = "art_log".into();
    assert_eq!(code(thread.attach(taken, &b"other bytes"[..]).await), Code::Conflict);
    // These bytes are another entry's too.
    assert_eq!(code(thread.attach(Attachment::new(" "), &b"EOF"[..]).await), Code::Invalid);
    assert_eq!(count(), before);
    thread.fetch("art_log", Vec::new()).await.unwrap();
    site.finish().await;
}

#[tokio::test]
async fn the_bridge_refuses_what_a_bus_should_not_have_let_in() {
    let site = Site::new().await;
    let (thread, proposed) = diagnosed(&site.verifier("ada").await).await;
    let (mut docket, records) = (Docket::default(), thread.history().await.unwrap().records);
    records.iter().for_each(|record| assert!(docket.apply(record).is_none()));
    let own = records.iter().find(|record| record.seq == proposed.seq).unwrap();
    let mut promotes_after = |by: Actor| {
        let forged = |event: Event| Record { event, by: by.clone(), ..own.clone() };
        let (diagnosis, sha256) = (proposed.seq, proposed.diagnosis.digest());
        docket.apply(&forged(Verification { diagnosis, sha256 }.into()));
        let promotion = Promotion {
            diagnosis,
            workledger_project: "p".into(),
            optional_sync_targets: Vec::new(),
        };
        docket.apply(&forged(promotion.into())).unwrap().is_ok()
    };
    assert!(!promotes_after(own.by.clone()));
    assert!(!promotes_after(Actor::token("w", "ann", false)));
    assert!(promotes_after(Actor::token("lead", "ops", true)));
    site.finish().await;
}

#[tokio::test]
async fn a_guest_can_neither_report_nor_read() {
    let site = Site::new().await;
    site.report().await;
    let identity = Identity::generate("lead/guest");
    site.native("lead")
        .await
        .open_task("errand", "lead/guest", identity.key().public())
        .await
        .unwrap();
    let guest = Threads::new(Client::connect(site.bus.clone(), identity).await.unwrap());
    assert_eq!(code(guest.open(Report::new("x")).await), Code::Forbidden);
    assert_eq!(code(guest.list(1, |_| true).await), Code::Forbidden);
    assert!(guest.watch(0).read().await.unwrap().is_empty());
    site.finish().await;
}

#[tokio::test]
async fn a_restore_keeps_threads_whole_and_voids_their_leases() {
    let site = Site::new().await;
    let identity = Identity::generate("ada");
    let ada = Threads::new(Client::connect(site.bus.clone(), identity.clone()).await.unwrap());
    let (thread, _) = diagnosed(&ada).await;
    thread.post(thread.message(kind::TASK, &"look").with_id("job")).await.unwrap();
    assert!(
        matches!(ada.poll(&[]).await.unwrap(), Offer::Available(task) if task.message_id == "job")
    );
    let lease = ada.renew(&thread.claim("job", HOUR).await.unwrap(), HOUR * 2).await.unwrap();
    assert_eq!(
        ada.client().lease(&lease.fence().resource).await.unwrap().unwrap().fence,
        lease.fence()
    );
    site.report().await;
    site.ops.upload("a", "aGk=").await.ok();
    let (before, dir) = (thread.history().await.unwrap().records, tempfile::tempdir().unwrap());
    let backup = dir.path().join("backup");
    assert_eq!(recovery::backup(&database(&site.dir), &backup).unwrap().artifacts, 2);
    site.finish().await;

    recovery::restore(&backup, &Config::new(database(&dir))).unwrap();
    let site = Site::start(dir, tokens(), false).await;
    let ada = Threads::new(Client::connect(site.bus.clone(), identity).await.unwrap());
    let (thread, mut bytes) = (ada.thread(thread.id()), Vec::new());
    assert_eq!(thread.history().await.unwrap().records, before);
    thread.fetch("art_log", &mut bytes).await.unwrap();
    ada.thread("t").fetch("a", &mut bytes).await.unwrap();
    assert_eq!(bytes, b"EOFhi");
    assert_eq!(code(ada.complete(&lease, &"late").await), Code::Fenced);
    ada.complete(&thread.claim("job", HOUR).await.unwrap(), &"done").await.unwrap();
    site.finish().await;
}
