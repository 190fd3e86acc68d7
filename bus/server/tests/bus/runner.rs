//! The participant runner.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hivebus_client::participant::{Event, Intent, Outcome};
use hivebus_client::{Client, Identity, Options, Participant, Transport, now};
use hivebus_protocol::control::Grant;
use hivebus_protocol::frame::{Reply, Response};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Body, Code, Digest, Entry, Envelope, Json, Origin, Payload, Route, token};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::rig::{Rig, eventually, identity, refused, soon, unread};
use crate::streams::{Tap, is_send};

#[derive(Serialize, Deserialize)]
struct Built(u32);

impl Payload for Built {
    const TYPE: &str = "build.finished";
    const ROLE: Option<&str> = Some("ci");
}

/// Has the participant show its state, by when it has acted on every earlier event.
#[derive(Serialize, Deserialize)]
struct Probe(String);

impl Payload for Probe {
    const TYPE: &str = "build.probe";
}

type Builds = Vec<u32>;

/// `ci` publishes builds, `counter` is the participant, and `out` gets what it says.
struct Stage {
    rig: Rig,
    operator: Client,
    ci: Client,
    out: Client,
    probed: Arc<Mutex<HashMap<String, Builds>>>,
    handled: Arc<AtomicUsize>,
}

impl Stage {
    async fn new() -> Self {
        let rig = Rig::new();
        let ([ci, out], operator) = (rig.clients(["ci", "out"]).await, rig.operator().await);
        let stage =
            Self { rig, operator, ci, out, probed: Arc::default(), handled: Arc::default() };
        stage.grant(&stage.ci, "ci").await;
        stage.grant(&stage.rig.client("counter").await, "counter").await;
        stage
    }

    async fn grant(&self, holder: &Client, role: &str) {
        self.operator.grant(holder.key(), role, &["build.*"], &["build.*"]).await.unwrap();
    }

    async fn build(&self, numbers: impl IntoIterator<Item = u32>) {
        for number in numbers {
            self.ci.publish(&Built(number)).await.unwrap();
        }
    }

    /// Keeps the builds that it has seen, and does nothing.
    fn silent(&self) -> Participant<Builds> {
        let (probed, handled) = (self.probed.clone(), self.handled.clone());
        Participant::<Builds>::new()
            .on::<Probe>(move |builds, probe, _| {
                probed.lock().unwrap().insert(probe.payload.0, builds.clone());
            })
            .on::<Built>(move |builds, built, _| {
                handled.fetch_add(1, SeqCst);
                builds.push(built.payload.0);
            })
    }

    /// Also says each build's number, and then how many it has seen.
    fn talking(&self) -> Participant<Builds> {
        self.silent().on::<Built>(|builds, built, act| {
            act.say("out", format!("build {}", built.payload.0));
            act.say("out", format!("seen {}", builds.len()));
        })
    }

    async fn connect(&self, transport: impl Transport) -> Client {
        let mut options = Options::new(identity("counter"));
        options.snapshot = Some(self.rig.path("snapshot"));
        Client::connect(transport, options).await.unwrap()
    }

    /// Runs `participant` until `scene` ends, and then drops it.
    async fn run<T>(&self, participant: &Participant<Builds>, scene: impl Future<Output = T>) -> T {
        beside(participant, &self.connect(self.rig.transport()).await, scene).await
    }

    async fn state(&self) -> Builds {
        let id = token();
        self.operator.publish(&Probe(id.clone())).await.unwrap();
        eventually(async || self.probed.lock().unwrap().remove(&id)).await
    }

    async fn saved(&self) {
        self.state().await;
        eventually(async || self.rig.path("snapshot").exists().then_some(())).await;
    }

    fn lose_snapshot(&self) {
        _ = std::fs::remove_file(self.rig.path("snapshot"));
    }
}

async fn beside<T>(
    participant: &Participant<Builds>,
    client: &Client,
    scene: impl Future<Output = T>,
) -> T {
    tokio::select! {
        stopped = participant.run(client) => panic!("it stopped: {}", stopped.unwrap_err()),
        result = soon(scene) => result,
    }
}

fn said(builds: impl IntoIterator<Item = u32>) -> Vec<String> {
    let lines = |(build, seen)| [format!("build {build}"), format!("seen {seen}")];
    builds.into_iter().zip(1..).flat_map(lines).collect()
}

/// Drops the participant at its first frame, then at its second, and so on, always with work to do.
async fn drop_at_every_frame(stage: &Stage, before_each: impl Fn()) {
    const FRAMES: u32 = 18;
    for last in 0..FRAMES {
        before_each();
        stage.build(3 * last..3 * last + 3).await;
        drop_at(stage, last).await;
    }
    assert_eq!(stage.run(&stage.talking(), stage.state()).await, Vec::from_iter(0..3 * FRAMES));
    assert_eq!(unread(&stage.out).await, said(0..3 * FRAMES));
}

/// Runs the participant until its connection has carried the frame numbered `last`.
async fn drop_at(stage: &Stage, last: u32) {
    let (frames, reached) = (AtomicUsize::new(0), Arc::new(Notify::new()));
    let signal = reached.clone();
    let tap = Tap::new(&stage.rig, move |frame| {
        if frame.starts_with('[') && frames.fetch_add(1, SeqCst) == last as usize {
            signal.notify_one();
        }
        Some(frame)
    });
    beside(&stage.talking(), &stage.connect(tap).await, reached.notified()).await;
}

#[test]
fn the_example_participant_fits_in_thirty_lines() {
    assert!(include_str!("../../../client/examples/red_builds.rs").lines().count() <= 30);
}

#[tokio::test]
async fn events_come_in_log_order_whoever_sent_them_and_across_a_restart_of_the_bus() {
    let stage = Stage::new().await;
    stage.build([3, 1]).await;
    let scene = async {
        stage.operator.publish(&Built(4)).await.unwrap();
        stage.rig.restart(|_| {}).await;
        let undecodable = Envelope::untyped("ci", Built::TYPE, Json::of("red"), now());
        stage.ci.send(undecodable).await.unwrap();
        stage.build([2]).await;
        stage.state().await
    };
    assert_eq!(stage.run(&stage.talking(), scene).await, [3, 1, 4, 2]);
    assert_eq!(unread(&stage.out).await, said([3, 1, 4, 2]));
}

#[tokio::test]
async fn dropped_at_any_point_without_a_snapshot_it_acts_once_and_in_order() {
    let stage = Stage::new().await;
    drop_at_every_frame(&stage, || stage.lose_snapshot()).await;
}

#[tokio::test]
async fn dropped_at_any_point_with_a_snapshot_it_acts_once_and_in_order() {
    let stage = Stage::new().await;
    stage.run(&stage.talking(), stage.saved()).await;
    drop_at_every_frame(&stage, || {}).await;
}

#[tokio::test]
async fn whichever_old_snapshot_it_starts_from_it_acts_once_and_in_order() {
    const ROUNDS: u32 = 6;
    let history = async |seed| {
        let (stage, mut dice) = (Stage::new().await, fastrand::Rng::with_seed(seed));
        let (file, mut snapshots) = (stage.rig.path("snapshot"), vec![Vec::new()]);
        for round in 0..ROUNDS {
            stage.build(3 * round..3 * round + 3).await;
            if round % 3 != 1 {
                std::fs::write(&file, dice.choice(&snapshots).unwrap()).unwrap();
                drop_at(&stage, dice.u32(..12)).await;
            } else {
                stage.lose_snapshot();
                stage.run(&stage.talking(), stage.saved()).await;
                snapshots.push(std::fs::read(&file).unwrap());
            }
        }
        std::fs::write(&file, dice.choice(&snapshots).unwrap()).unwrap();
        let state = stage.run(&stage.talking(), stage.state()).await;
        assert_eq!(state, Vec::from_iter(0..3 * ROUNDS), "seed {seed}");
        assert_eq!(unread(&stage.out).await, said(state), "seed {seed}");
    };
    // Together, since each mostly waits for a snapshot to fall due.
    tokio::join!(history(0), history(1), history(2));
}

#[tokio::test]
async fn a_snapshot_saves_the_replay_unless_it_is_of_another_version_or_damaged() {
    let stage = Stage::new().await;
    stage.build([1, 2]).await;
    stage.run(&stage.silent(), stage.saved()).await;
    let snapshot = std::fs::read(stage.rig.path("snapshot")).unwrap();
    for (version, bytes, replayed) in
        [(0, &snapshot[..], 0), (1, &snapshot, 2), (0, &snapshot[..99], 2)]
    {
        std::fs::write(stage.rig.path("snapshot"), bytes).unwrap();
        stage.handled.store(0, SeqCst);
        assert_eq!(stage.run(&stage.silent().version(version), stage.state()).await, [1, 2]);
        assert_eq!(stage.handled.load(SeqCst), replayed);
    }
}

#[tokio::test]
async fn a_replay_sends_nothing() {
    let stage = Stage::new().await;
    stage.build([1, 2]).await;
    stage.run(&stage.talking(), stage.state()).await;
    stage.lose_snapshot();
    let sent = Arc::new(AtomicBool::new(false));
    let flag = sent.clone();
    let tap = Tap::new(&stage.rig, move |frame| {
        flag.fetch_or(is_send(&frame), SeqCst);
        Some(frame)
    });
    assert_eq!(beside(&stage.talking(), &stage.connect(tap).await, stage.state()).await, [1, 2]);
    assert!(!sent.load(SeqCst));
}

#[tokio::test]
async fn only_the_timer_set_last_fires_and_a_replay_has_it_in_the_same_place() {
    let stage = Stage::new().await;
    let participant = stage
        .silent()
        .on::<Built>(|_, built, act| {
            act.wake_at(built.at + Duration::from_millis(built.payload.0.into()))
        })
        .on_timer(|builds, _, act| {
            builds.push(0);
            act.say("out", "rang");
        });
    stage.build([1, 2]).await;
    let scene = async {
        stage.out.inbox().wait().await.unwrap();
        stage.build([86_400_000]).await;
        stage.state().await
    };
    assert_eq!(stage.run(&participant, scene).await, [1, 2, 0, 86_400_000]);
    stage.lose_snapshot();
    assert_eq!(stage.run(&participant, stage.state()).await, [1, 2, 0, 86_400_000]);
    assert_eq!(unread(&stage.out).await, ["rang"]);
}

#[tokio::test]
async fn an_intent_cut_short_is_recovered_with_its_key_and_then_never_again() {
    let stage = Stage::new().await;
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let noted = attempts.clone();
    let participant = stage
        .silent()
        .on::<Built>(|_, built, act| _ = act.intend(&built.payload))
        .on::<Outcome>(|_, outcome, act| act.say("out", outcome.payload.key))
        .perform(move |Intent::<Built> { key, recovered, .. }| {
            noted.lock().unwrap().push((key, recovered));
            async move { if recovered { Ok(()) } else { std::future::pending().await } }
        });
    let attempted = || attempts.lock().unwrap().clone();
    stage.build([1]).await;
    let (key, _) = stage.run(&participant, eventually(async || attempted().pop())).await;
    stage.run(&participant, stage.out.inbox().wait()).await.unwrap();
    stage.lose_snapshot();
    stage.run(&participant, async { (stage.state().await, stage.state().await) }).await;
    assert_eq!(attempted(), [(key.clone(), false), (key.clone(), true)]);
    assert_eq!(unread(&stage.out).await, [key]);
}

#[tokio::test]
async fn a_payload_counts_only_if_its_signer_held_the_role_at_that_place() {
    let stage = Stage::new().await;
    let intern = stage.rig.client("intern").await;
    stage.grant(&intern, "intern").await;
    intern.publish(&Built(1)).await.unwrap();
    stage.grant(&intern, "ci").await;
    intern.publish(&Built(2)).await.unwrap();
    stage.operator.revoke(intern.key(), Some("ci")).await.unwrap();
    intern.publish(&Built(3)).await.unwrap();
    assert_eq!(stage.run(&stage.silent(), stage.state()).await, [2]);
}

#[tokio::test]
async fn a_bus_that_lies_gets_no_payload_past_the_roles() {
    let stage = Stage::new().await;
    let (eve, old) = (stage.rig.client("eve").await, stage.rig.client("old").await);
    stage.grant(&old, "ci").await;
    stage.operator.revoke(old.key(), None).await.unwrap();
    let forge = |signer: &str, envelope: Envelope| {
        let key = identity(signer).key().clone();
        let signed = envelope.sign(&key).unwrap();
        let (origin, body) = (Origin::Key(key.public()), Body::Envelope(signed.text().clone()));
        Arc::new(Entry::new(Digest::default(), 99, now(), origin, Route::of(&signed), body))
    };
    let all = vec!["*".to_owned()];
    let grant =
        Grant { bus: eve.bus(), key: eve.key(), role: "ci".into(), send: all.clone(), read: all };
    let lies = [
        forge("eve", Envelope::new("operator", &grant, now())),
        forge("eve", Envelope::new("eve", &grant, now())),
        forge("eve", Envelope::new("eve", &Built(1), now())),
        forge("eve", Envelope::new("ci", &Built(2), now())),
        forge("old", Envelope::new("old", &Built(3), now())),
        // Rightly signed, which shows that the others got as far as the runner.
        forge("ci", Envelope::new("ci", &Built(4), now())),
    ];
    let tap = Tap::new(&stage.rig, move |frame| {
        let Ok(Response(id, Reply::Page(mut page))) = serde_json::from_str(&frame) else {
            return Some(frame);
        };
        if let Some(at) = page.entries.iter().position(|entry| entry.route.kind == Probe::TYPE) {
            page.entries.splice(at..at, lies.clone());
        }
        serde_json::to_string(&Response(id, Reply::Page(page))).ok()
    });
    assert_eq!(beside(&stage.silent(), &stage.connect(tap).await, stage.state()).await, [4]);
}

#[tokio::test]
async fn a_participant_that_may_not_read_its_types_is_told_which_grant_it_lacks() {
    let stage = Stage::new().await;
    let error = refused(soon(stage.silent().run(&stage.out)).await, Code::Forbidden);
    assert!(error.to_string().contains("--read build.finished"), "{error}");
}

/// Saves a snapshot that has seen build 2, restores the backup, and outgrows its cursor.
async fn state_after_restore(stage: &Stage) -> Builds {
    stage.build([2]).await;
    stage.run(&stage.silent(), stage.saved()).await;
    stage.rig.restore().await;
    stage.build([3, 4, 5]).await;
    stage.run(&stage.silent(), stage.state()).await
}

#[tokio::test]
async fn a_restore_voids_the_snapshot() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    stage.rig.back_up();
    assert_eq!(state_after_restore(&stage).await, [1, 3, 4, 5]);
}

#[tokio::test]
async fn restoring_the_same_backup_again_voids_the_snapshot_again() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    stage.rig.back_up();
    stage.rig.restore().await;
    assert_eq!(state_after_restore(&stage).await, [1, 3, 4, 5]);
}

#[tokio::test]
async fn a_running_participant_forgets_what_a_restore_undid() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    stage.rig.back_up();
    let scene = async {
        stage.build([2]).await;
        assert_eq!(stage.state().await, [1, 2]);
        stage.rig.restore().await;
        stage.build([3]).await;
        stage.state().await
    };
    assert_eq!(stage.run(&stage.talking(), scene).await, [1, 3]);
    assert_eq!(unread(&stage.out).await, said([1, 3]));
}

#[tokio::test]
async fn an_action_in_flight_during_a_restore_neither_lands_nor_silences_later_ones() {
    let stage = Stage::new().await;
    stage.rig.back_up();
    for _ in 0..10 {
        stage.ci.say(["ci"], "lengthens the log that is lost").await.unwrap();
    }
    stage.build([1]).await;
    let (restored, sending) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
    let (open, signal) = (restored.clone(), sending.clone());
    let tap = Tap::new(&stage.rig, move |frame| {
        let passes = open.load(SeqCst) || !is_send(&frame);
        if !passes {
            signal.notify_one();
        }
        passes.then_some(frame)
    });
    let scene = async {
        sending.notified().await;
        stage.rig.restore().await;
        restored.store(true, SeqCst);
        stage.build([2]).await;
        stage.state().await
    };
    assert_eq!(beside(&stage.talking(), &stage.connect(tap).await, scene).await, [2]);
    assert_eq!(unread(&stage.out).await, said([2]));
}

#[tokio::test]
async fn a_reply_to_a_sender_that_was_since_revoked_does_not_stop_the_participant() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    stage.operator.revoke(stage.ci.key(), None).await.unwrap();
    let thanking =
        stage.silent().on::<Built>(|_, built, act| act.say(&built.envelope.from, "thanks"));
    assert_eq!(stage.run(&thanking, stage.state()).await, [1]);
}

#[tokio::test]
async fn words_for_a_room_that_nobody_has_made_do_not_stop_the_participant() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    let telling = stage.silent().on::<Built>(|_, _, act| act.say("#builds", "red"));
    assert_eq!(stage.run(&telling, stage.state()).await, [1]);
}

#[tokio::test]
async fn a_participant_whose_key_was_lost_goes_on_under_its_released_name() {
    let stage = Stage::new().await;
    stage.build([1]).await;
    stage.run(&stage.talking(), stage.state()).await;
    stage.operator.release("counter").await.unwrap();
    let heir = Client::connect(stage.rig.transport(), Identity::generate("counter")).await.unwrap();
    stage.grant(&heir, "counter").await;
    stage.build([2]).await;
    assert_eq!(beside(&stage.talking(), &heir, stage.state()).await, [1, 2]);
    assert_eq!(unread(&stage.out).await, said([1, 2]));
}

#[tokio::test]
async fn a_view_starts_from_a_borrowed_snapshot_only_if_it_fits() {
    let rig = Rig::new();
    let ann = rig.client("ann").await;
    let counting = |step: u32| {
        Participant::new().on(move |count: &mut u32, _: Event<Message>, _| *count += step)
    };
    ann.say(["ann"], "one").await.unwrap();
    let (kept, file) = (counting(100).view(&ann, "kept").await.unwrap(), rig.path("kept.json"));
    std::fs::write(&file, kept.into_snapshot().unwrap()).unwrap();
    ann.say(["ann"], "two").await.unwrap();
    for (version, count) in [(0, 101), (1, 2)] {
        let view = counting(1).version(version).view_from(&ann, "own", Some(&file)).await.unwrap();
        assert_eq!(*view.state(), count);
    }
}
