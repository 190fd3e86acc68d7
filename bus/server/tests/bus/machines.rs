//! Invitations, and the door that enrolled machines come in by.

use std::time::Duration;

use hivebus_client::{Attempt, Client, Connecting, Error, Identity, Options, Transport};
use hivebus_protocol::{Code, PublicKey, SecretKey};
use hivebus_server::Door;

use crate::rig::{Current, Rig, identity, refused, soon, unread};
use crate::tasks::Relayed;

const HOUR: Duration = Duration::from_secs(3600);

/// The door as it is for the machine that proved this key.
#[derive(Clone)]
struct Machine(Current, PublicKey);

impl Transport for Machine {
    fn connect(&self, _: Attempt) -> Connecting<'_> {
        let ((near, far), bus, key) = (tokio::io::duplex(64 << 10), self.0.bus(), self.1);
        tokio::spawn(async move { bus.serve(far, Door::Machine(key)).await });
        Box::pin(async { Ok(Box::new(near) as _) })
    }
}

async fn enrol(rig: &Rig, identity: Identity, ticket: &SecretKey) -> Result<Machine, Error> {
    let machine = Machine(rig.transport(), identity.key().public());
    let mut options = Options::new(identity);
    options.ticket = Some(ticket.clone());
    Client::connect(machine.clone(), options).await.map(|_| machine)
}

async fn invite(rig: &Rig, prefix: &str) -> SecretKey {
    rig.operator().await.invite(prefix, HOUR).await.unwrap()
}

async fn enrolled(rig: &Rig, prefix: &str) -> Machine {
    enrol(rig, Identity::generate(prefix), &invite(rig, prefix).await).await.unwrap()
}

async fn on(machine: &Machine, name: &str) -> Result<Client, Error> {
    Client::connect(machine.clone(), identity(name)).await
}

#[tokio::test]
async fn a_machine_has_the_names_below_its_prefix_and_no_others() {
    let rig = Rig::new();
    let (lab, _farm, ann) =
        (enrolled(&rig, "lab").await, enrolled(&rig, "farm").await, rig.client("ann").await);
    rig.restart(|_| {}).await;
    let app = on(&lab, "lab/app").await.unwrap();
    assert_eq!(app.say(["ann"], "hello").await.unwrap().machine.as_deref(), Some("lab"));
    assert_eq!(unread(&ann).await, ["hello"]);
    refused(ann.say(["lab"], "anyone?").await, Code::Invalid);
    for name in ["ann", "free", "labs/app", "farm/app", "operator", "bus"] {
        refused(on(&lab, name).await, Code::Forbidden);
    }
    refused(Client::connect(rig.transport(), identity("lab/other")).await, Code::Forbidden);
    let stranger = Machine(rig.transport(), SecretKey::generate().public());
    for name in ["lab/app", "free"] {
        refused(on(&stranger, name).await, Code::Forbidden);
    }
    assert!(rig.bus().is_machine(lab.1).await);
    assert!(!rig.bus().is_machine(stranger.1).await && !rig.bus().is_machine(app.key()).await);
    rig.audit();
}

#[tokio::test]
async fn an_invitation_serves_one_key_for_its_prefix_in_its_time() {
    let rig = Rig::new();
    let [lab, farm, shed] =
        [invite(&rig, "lab").await, invite(&rig, "farm").await, invite(&rig, "shed").await];
    refused(enrol(&rig, identity("lab"), &SecretKey::generate()).await.map(drop), Code::Forbidden);
    refused(enrol(&rig, identity("farm"), &lab).await.map(drop), Code::Forbidden);
    rig.operator().await.revoke(shed.public(), None).await.unwrap();
    refused(enrol(&rig, identity("shed"), &shed).await.map(drop), Code::Revoked);
    rig.advance(HOUR - Duration::from_secs(1));
    enrol(&rig, identity("lab"), &lab).await.unwrap();
    rig.advance(Duration::from_secs(1));
    rig.restart(|_| {}).await;

    // A machine that never heard the outcome may try again.
    enrol(&rig, identity("lab"), &lab).await.unwrap();
    refused(enrol(&rig, Identity::generate("lab"), &lab).await.map(drop), Code::Replayed);
    refused(enrol(&rig, identity("farm"), &farm).await.map(drop), Code::Expired);
    rig.operator().await.release("lab").await.unwrap();
    refused(enrol(&rig, identity("lab"), &lab).await.map(drop), Code::Replayed);
    rig.audit();
}

#[tokio::test]
async fn only_the_operator_invites_and_never_over_names_in_use() {
    let rig = Rig::new();
    let ([ann, _], operator) = (rig.clients(["ann", "me/app"]).await, rig.operator().await);
    refused(ann.invite("lab", HOUR).await, Code::Forbidden);
    refused(operator.invite("ann", HOUR).await, Code::NotOwner);
    refused(operator.invite("me", HOUR).await, Code::Conflict);
    refused(operator.invite("no spaces", HOUR).await, Code::Invalid);
}

#[tokio::test]
async fn revoking_a_machine_cuts_its_agents_off_until_it_is_invited_again() {
    let rig = Rig::new();
    let (lab, operator) = (enrolled(&rig, "lab").await, rig.operator().await);
    let app = on(&lab, "lab/app").await.unwrap();
    operator.say(["lab/app"], "kept").await.unwrap();
    operator.revoke(lab.1, None).await.unwrap();
    refused(soon(app.rooms()).await, Code::Revoked);
    refused(on(&lab, "lab/new").await, Code::Revoked);
    assert!(!rig.bus().is_machine(lab.1).await);

    operator.release("lab").await.unwrap();
    let successor = enrolled(&rig, "lab").await;
    rig.restart(|_| {}).await;
    refused(on(&lab, "lab/app").await, Code::Revoked);
    assert_eq!(unread(&on(&successor, "lab/app").await.unwrap()).await, ["kept"]);
    rig.audit();
}

#[tokio::test]
async fn a_machine_can_relay_a_guest_of_its_own() {
    let rig = Rig::new();
    let lab = enrolled(&rig, "lab").await;
    let (me, job) = (on(&lab, "lab/me").await.unwrap(), identity("lab/me/job"));
    me.open_task("job", job.name(), job.key().public()).await.unwrap();
    let guest =
        Client::connect(Relayed(lab.clone(), "far", Some("lab/me/job")), job).await.unwrap();
    assert_eq!(guest.say(["lab/me"], "hi").await.unwrap().machine.as_deref(), Some("far via lab"));
    refused(Client::connect(Relayed(lab, "far", None), identity("free")).await, Code::Forbidden);
}
