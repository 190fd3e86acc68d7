//! The usual commands, across sites.

use rustix::process::Signal;
use serde_json::Value;

use super::rig::{Cluster, Site, peers};
use crate::world::eventually;

fn pair() -> (Cluster, [Site; 2]) {
    let (cluster, mut sites) = (Cluster::new(1, ""), peers(["oslo", "lima"]));
    sites.iter_mut().for_each(|site| site.start_link(&cluster));
    (cluster, sites)
}

#[track_caller]
fn reads(site: &Site, agent: &str, words: &str) {
    eventually(words, || {
        let inbox = site.world.run(&format!("inbox --ack --agent {agent} --format text")).success();
        inbox.stdout.contains(words).then_some(())
    });
}

#[test]
#[ignore = "needs nats-server; run tests/run"]
fn asking_mail_rooms_and_who_work_across_sites() {
    let (cluster, [oslo, mut lima]) = pair();
    lima.world.repo("app");
    let (repo, _answerer) = (lima.world.path("app"), lima.world.answerer("lima/app", "app"));
    oslo.sees("lima/app", |agent| agent["online"] == true && agent["site"] == "lima");
    let ask =
        format!("ask --to lima/app --type repo_status --timeout 60s --repo {}", repo.display());
    let report = oslo.world.ok(&format!("{ask} --agent oslo/ann"));
    assert_eq!(report["response_status"], "answered");
    assert_eq!(report["binding_level"], "repo_id_only");
    oslo.world.run(&format!("{ask} --agent hidden")).fails("hivebus link export hidden");

    lima.world.ok("room join '#all' --agent lima/bob");
    eventually("bob is in the room at oslo too", || {
        let said = oslo.world.ok("say --agent oslo/ann --to '#all' hello");
        (said["recipients"][0]["name"] == "lima/bob").then_some(())
    });
    let sent = oslo.world.ok("say --agent oslo/ann --to lima/bob ready?");
    reads(&lima, "lima/bob", "ready?");
    let status = format!("status {}", sent["message_id"].as_str().unwrap());
    eventually("the receipt is back", || (oslo.world.ok(&status)["state"] == "read").then_some(()));
    lima.world.ok(&format!("say --agent lima/bob --reply-to {} yes", sent["message_id"]));
    reads(&oslo, "oslo/ann", "yes");
    assert_eq!(oslo.world.ok(&status)["state"], "answered");

    lima.world.run(&format!("link {}", cluster.url())).fails("running already");
    let link = lima.link.take().unwrap();
    link.signal(Signal::TERM);
    link.finish().success();
    oslo.sees("lima/app", |agent| agent["online"] == false);
    oslo.world.ok("say --agent oslo/ann --to lima/bob later");
    assert!(oslo.world.ok("link status")["sites"][0]["backlog"].as_u64() > Some(0));
    oslo.world.ok("link remove lima");
    reads(&oslo, "oslo/ann", "returned unread");
    oslo.sees("lima/bob", Value::is_null);
    [oslo, lima].iter().for_each(|site| _ = site.world.ok("audit verify"));
}

#[test]
#[ignore = "needs nats-server; run tests/run"]
fn a_clash_is_raised_as_an_alert_bounces_mail_and_clears_when_it_is_settled() {
    let (_cluster, [oslo, lima]) = pair();
    [&oslo, &lima].iter().for_each(|site| _ = site.world.run("inbox --agent ci").success());
    oslo.world.run("inbox --agent oslo/ann").success();
    for family in ["'*'", "'lima*'", "lima/"] {
        lima.world.run(&format!("link export {family}")).fails("'PREFIX/*'");
    }
    lima.world.run("link stauts").fails("status");
    lima.world.ok("link export ci");
    let status = oslo.status_when("the clash shows", |status| status["clashes"][0]["name"] == "ci");
    assert_eq!(status["clashes"][0]["site"], "lima");
    let logged = |kind: &str| {
        let log = oslo.world.run(&format!("log --type {kind}")).success().stdout;
        log.contains("link-clash:lima").then_some(())
    };
    eventually("the alert is raised", || logged("alert.raise"));
    lima.knows("oslo/ann");
    lima.world.ok("say --agent ci --to oslo/ann first");
    reads(&lima, "ci", "the site oslo refused it: its sender's name clashes");

    // The bounce must end a wait that is far longer than the test's patience.
    let asked = lima.world.ok("ask --agent ci --to oslo/ann --type repo_status --timeout 1h");
    assert!(asked["returned_reason"].as_str().unwrap().contains("name clashes"), "{asked}");
    assert_eq!(asked["delivered"], false);

    oslo.world.ok("key release ci");
    eventually("the alert is cleared", || logged("alert.clear"));
    lima.world.ok("say --agent ci --to oslo/ann second");
    reads(&oslo, "oslo/ann", "second");
}
