//! Tasks: a thread with a guest, who comes in through a relay.

use hivebus_client::participant::{Actions, Event};
use hivebus_client::{
    Attempt, Client, Connecting, Error, Guard, Identity, Participant, Transport, now, wire,
};
use hivebus_protocol::control::Handle;
use hivebus_protocol::frame::{Hello, Relay, State, Who};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, Envelope, Filter, Json};

use crate::rig::{Rig, identity, log, refused, soon, states, unread, words};

pub const GUEST: &str = "ann/job";

/// Says, before anything else, where the stream goes and who may use it.
pub struct Relayed<T>(pub T, pub &'static str, pub Option<&'static str>);

impl<T: Transport> Transport for Relayed<T> {
    fn connect(&self, attempt: Attempt) -> Connecting<'_> {
        Box::pin(async move {
            let mut stream = self.0.connect(attempt).await?;
            let relay = Relay { machine: self.1.into(), only: self.2.map(Into::into) };
            wire::send(&mut stream, &Hello::Relay(relay)).await?;
            Ok(stream)
        })
    }
}

async fn through_tunnel(rig: &Rig, identity: Identity) -> Result<Client, Error> {
    Client::connect(Relayed(rig.transport(), "far", Some(GUEST)), identity).await
}

/// The sponsor and the guest of a task in the thread `job`.
pub async fn task(rig: &Rig) -> (Client, Client) {
    let ann = rig.client("ann").await;
    ann.open_task("job", GUEST, identity(GUEST).key().public()).await.unwrap();
    (ann, through_tunnel(rig, identity(GUEST)).await.unwrap())
}

pub fn event(from: &Client, kind: &str, thread: &str, to: &str) -> Envelope {
    Envelope::untyped(from.name(), kind, Json::new("{}").unwrap(), now()).in_thread(thread).to([to])
}

#[tokio::test]
async fn a_guest_reports_only_to_its_sponsor_in_its_own_thread() {
    let rig = Rig::new();
    let ((ann, guest), bob) = (task(&rig).await, rig.client("bob").await);
    let receipt = guest.send(event(&guest, "task.status", "job", "ann")).await.unwrap();
    assert_eq!(receipt.machine.as_deref(), Some("far"));
    ann.send(event(&ann, "task.cancel", "job", GUEST)).await.unwrap();
    for (from, kind, thread, to) in [
        (&guest, "task.status", "other", "ann"),
        (&guest, "task.status", "job", "bob"),
        (&guest, "fleet.pause", "job", "ann"),
        (&bob, "task.result", "job", "ann"),
    ] {
        refused(from.send(event(from, kind, thread, to)).await, Code::Forbidden);
    }
    refused(bob.close_task("job").await, Code::NotFound);
    assert_eq!(log(&ann, Filter::types(["task.*"])).await.len(), 2);
    assert!(log(&bob, Filter::types(["task.*"])).await.is_empty());
}

#[tokio::test]
async fn a_guest_cannot_read_the_mail_of_others() {
    let rig = Rig::new();
    let ((ann, guest), bob) = (task(&rig).await, rig.client("bob").await);
    let private = bob.say(["ann"], "private").await.unwrap();
    bob.say([GUEST], "welcome").await.unwrap();
    assert_eq!(unread(&guest).await, ["welcome"]);
    assert!(log(&guest, Filter::default()).await.iter().all(|entry| entry.seq != private.seq));
    refused(guest.status(&private.id).await, Code::NotFound);
    let letter = ann.inbox().read().await.unwrap().remove(0);
    refused(guest.ack([&*letter.entry]).await, Code::Forbidden);
    assert_eq!(unread(&ann).await, ["private"]);
}

#[tokio::test]
async fn a_guest_cannot_take_another_name_or_leave_anything_behind() {
    let rig = Rig::new();
    let (ann, guest) = task(&rig).await;
    for other in [identity("free"), identity("ann"), identity("ann/job/sub")] {
        refused(through_tunnel(&rig, other).await, Code::Forbidden);
    }
    refused(through_tunnel(&rig, Identity::generate(GUEST)).await, Code::NotOwner);
    let widened = Relayed(Relayed(rig.transport(), "far", Some(GUEST)), "far", None);
    refused(Client::connect(widened, identity("free")).await, Code::Forbidden);
    refused(ann.agent("free").await, Code::UnknownName);
    refused(
        guest.send(Envelope::new("ann", &words("obey"), now()).to(["ann"])).await,
        Code::NotOwner,
    );
    refused(guest.rotate().await, Code::Forbidden);
    let handle = Handle { handle: "lead".into(), ..Handle::default() };
    refused(guest.set_handle(&handle).await, Code::Forbidden);
    refused(
        guest.open_task("sub", "ann/job/sub", identity("sub").key().public()).await,
        Code::Forbidden,
    );
}

#[tokio::test]
async fn a_task_needs_a_new_thread_and_a_new_name_below_its_sponsor() {
    let rig = Rig::new();
    let ((ann, _), bob) = (task(&rig).await, rig.client("bob").await);
    let key = identity("new").key().public();
    assert!(ann.open_task("job", GUEST, identity(GUEST).key().public()).await.unwrap().duplicate);
    refused(ann.open_task("two", "annex", key).await, Code::Forbidden);
    refused(bob.open_task("two", "ann/two", key).await, Code::Forbidden);
    refused(bob.open_task("job", "bob/job", key).await, Code::Conflict);
    let operator = rig.operator().await;
    operator.send(event(&operator, "task.queued", "queued", "ann")).await.unwrap();
    refused(bob.open_task("queued", "bob/job", key).await, Code::Conflict);
    operator.grant(key, "ci", &["build.*"], &["*"]).await.unwrap();
    refused(bob.open_task("two", "bob/job", key).await, Code::Invalid);
}

#[tokio::test]
async fn a_finished_task_shuts_its_guest_out_for_good() {
    let rig = Rig::new();
    let (ann, guest) = task(&rig).await;
    for member in [&guest, &ann] {
        member.join("#all").await.unwrap();
    }
    rig.restart(|_| {}).await;
    guest.send(event(&guest, "task.result", "job", "ann")).await.unwrap();
    let late = ann.say([GUEST], "one more thing").await.unwrap();
    ann.close_task("job").await.unwrap();
    assert!(ann.close_task("job").await.unwrap().duplicate);

    refused(soon(guest.rooms()).await, Code::Finished);
    assert_eq!(states(&ann, &late.id).await, [State::Returned]);
    refused(ann.say([GUEST], "hello?").await, Code::Finished);
    assert!(ann.say(["#all"], "done").await.unwrap().recipients.is_empty());
    rig.restart(|_| {}).await;
    refused(through_tunnel(&rig, identity(GUEST)).await, Code::Finished);
    refused(Client::connect(rig.transport(), identity(GUEST)).await, Code::Finished);
    assert!(ann.agent(GUEST).await.unwrap().finished);
    rig.audit();
}

#[tokio::test]
async fn readers_and_lists_keep_no_finished_guest() {
    let rig = Rig::new();
    let (ann, guest) = task(&rig).await;
    ann.open_task("next", "ann/next", identity("ann/next").key().public()).await.unwrap();
    guest.say(["ann"], "in time").await.unwrap();
    ann.close_task("job").await.unwrap();

    let hear = |said: &mut Vec<String>, event: Event<Message>, _: &mut Actions| {
        said.push(event.payload.text)
    };
    let view = Participant::new().on(hear).view(&ann, "all").await.unwrap();
    assert_eq!(view.state(), &["in time"]);
    assert_eq!((view.registry().owner(GUEST), view.registry().task("job")), (None, None));
    assert!(view.registry().task_of("ann/next").is_some());
    let deaf = Participant::new().ignoring_guests().on(hear).view(&ann, "deaf").await.unwrap();
    assert!(deaf.state().is_empty() && deaf.registry().owner("ann/next").is_none());

    let names = async |who| Vec::from_iter(ann.who(who).await.unwrap().into_iter().map(|a| a.name));
    assert_eq!(names(Who::Current).await, ["ann", "ann/next"]);
    assert_eq!(names(Who::All).await, ["ann", GUEST, "ann/next"]);
}

#[tokio::test]
async fn a_guest_goes_when_the_operator_removes_it_or_its_sponsor() {
    for (released, code) in
        [(Some("ann"), Code::Finished), (Some(GUEST), Code::Finished), (None, Code::Revoked)]
    {
        let rig = Rig::new();
        let ((ann, guest), operator) = (task(&rig).await, rig.operator().await);
        match released {
            Some(name) => operator.release(name).await.unwrap(),
            None => operator.revoke(ann.key(), None).await.unwrap(),
        };
        soon(guest.rooms()).await.unwrap_err();
        refused(through_tunnel(&rig, identity(GUEST)).await, code);
        rig.restart(|_| {}).await;
        rig.audit();
    }
}

#[tokio::test]
async fn of_two_who_saw_the_same_end_of_a_thread_only_one_may_append() {
    let rig = Rig::new();
    let (ann, guest) = task(&rig).await;
    let at = |seq| Guard { thread_at: Some(seq), ..Guard::default() };
    let seen = guest.send(event(&guest, "task.status", "job", "ann")).await.unwrap().seq;
    ann.send(ann.in_thread("job", GUEST, &words("talk moves nothing"))).await.unwrap();
    let result = event(&guest, "task.result", "job", "ann");
    let last = guest.send_if(result.clone(), at(seen)).await.unwrap().seq;
    rig.restart(|_| {}).await;
    assert!(guest.send_if(result, at(seen)).await.unwrap().duplicate);
    let cancel = || event(&ann, "task.cancel", "job", GUEST);
    refused(ann.send_if(cancel(), at(seen)).await, Code::Outdated);
    refused(ann.send_if(cancel(), at(0)).await, Code::Outdated);
    ann.send_if(cancel(), at(last)).await.unwrap();
}

#[tokio::test]
async fn a_guest_whose_task_a_restore_undid_cannot_claim_its_name() {
    let rig = Rig::new();
    rig.back_up();
    task(&rig).await;
    rig.restore().await;
    refused(through_tunnel(&rig, identity(GUEST)).await, Code::Finished);
}
