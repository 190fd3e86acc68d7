//! What the bus refuses from a connection that does not use the client library's checks.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use hivebus_client::now;
use hivebus_protocol::frame::{Call, Greeting, Hello, Login, Presence, Reply, Request, Response};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, Envelope, Json, SecretKey};

use super::support::{Library, is_stored};
use crate::world::{PATIENCE, World};

struct Raw(BufReader<UnixStream>);

impl Raw {
    fn open(world: &World) -> (Self, Greeting) {
        let stream = UnixStream::connect(world.home().socket()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut raw = Self(BufReader::new(stream));
        let greeting = raw.read();
        (raw, greeting)
    }

    /// A connection under `name`, which has been claimed already.
    fn of(world: &World, name: &str) -> Self {
        let (mut raw, greeting) = Self::open(world);
        let login = Login::new(&greeting, name, &key(world, name), Presence::default()).unwrap();
        assert!(matches!(raw.log_in(login), Reply::Welcome));
        raw
    }

    fn log_in(&mut self, login: Login) -> Reply {
        self.exchange(&Hello::Login(login.into()))
    }

    fn send(&mut self, envelope: &Envelope) -> Reply {
        let request = Request::Send { envelope: Json::of(envelope), terms: Default::default() };
        self.exchange::<Response>(&Call(1, request)).1
    }

    fn exchange<T: serde::de::DeserializeOwned>(&mut self, frame: &impl serde::Serialize) -> T {
        writeln!(self.0.get_mut(), "{}", serde_json::to_string(frame).unwrap()).unwrap();
        self.read()
    }

    fn read<T: serde::de::DeserializeOwned>(&mut self) -> T {
        serde_json::from_str(&self.0.by_ref().lines().next().unwrap().unwrap()).unwrap()
    }
}

/// A running bus on which `alice` and `bob` own their names.
fn acquainted() -> World {
    let world = World::new();
    world.ok("who --agent alice");
    world.ok("who --agent bob");
    world
}

fn key(world: &World, name: &str) -> SecretKey {
    world.home().identity(name).unwrap().key().clone()
}

fn note(from: &str, text: &str) -> Envelope {
    Envelope::new(from, &Message { text: text.into() }, now()).to(["bob"])
}

fn signed(envelope: Envelope, key: &SecretKey) -> Envelope {
    Envelope::clone(&envelope.sign(key).unwrap())
}

#[track_caller]
fn code(reply: Reply) -> Code {
    let Reply::Refused(refusal) = reply else { panic!("accepted: {reply:?}") };
    refusal.code
}

#[test]
fn a_changed_unsigned_or_foreign_signed_envelope_is_refused() {
    let world = acquainted();
    let mut changed = signed(note("alice", "honest"), &key(&world, "alice"));
    changed.payload = Json::of(&Message { text: "FORGED".into() });
    let foreign = signed(note("alice", "FORGED"), &SecretKey::generate());
    let mut alice = Raw::of(&world, "alice");
    for envelope in [changed, note("alice", "FORGED"), foreign] {
        assert_eq!(code(alice.send(&envelope)), Code::BadSignature);
    }
    assert!(!is_stored(&world, "FORGED"));
}

#[test]
fn a_key_cannot_speak_or_log_in_under_a_name_that_it_does_not_own() {
    let world = acquainted();
    let (mut alice, key) = (Raw::of(&world, "alice"), key(&world, "alice"));
    for name in ["bob", "nobody", "operator", "bus", "alice "] {
        let refused = code(alice.send(&signed(note(name, "FORGED"), &key)));
        assert!([Code::NotOwner, Code::Unclaimed].contains(&refused), "{name}: {refused:?}");
    }
    assert!(!is_stored(&world, "FORGED"));
    let (mut raw, greeting) = Raw::open(&world);
    let login = Login::new(&greeting, "bob", &key, Presence::default()).unwrap();
    assert_eq!(code(raw.log_in(login)), Code::NotOwner);
}

#[test]
fn a_weak_key_or_a_proof_from_another_connection_does_not_log_in() {
    let world = acquainted();
    let ((_first, earlier), (mut raw, _)) = (Raw::open(&world), Raw::open(&world));
    let replayed =
        Login::new(&earlier, "alice", &key(&world, "alice"), Presence::default()).unwrap();
    assert_eq!(code(raw.log_in(replayed.clone())), Code::BadSignature);
    // Under the neutral point as a key, this signature holds for every message.
    let (mut key, mut proof) = ([0; 32], [0; 64]);
    (key[0], proof[0]) = (1, 1);
    let weak = Login { name: "weak".into(), key: key.into(), proof: proof.into(), ..replayed };
    assert_eq!(code(raw.log_in(weak)), Code::BadSignature);
}

#[test]
fn a_replay_is_not_delivered_even_after_a_restart() {
    let (world, library) = (acquainted(), Library::new());
    let once = signed(note("alice", "once"), &key(&world, "alice"));
    let send = || match Raw::of(&world, "alice").send(&once) {
        Reply::Receipt(receipt) => (receipt.seq, receipt.duplicate),
        other => panic!("{other:?}"),
    };
    let (seq, duplicate) = send();
    assert_eq!((duplicate, send()), (false, (seq, true)));
    world.ok("stop");
    world.ok("who");
    assert_eq!(send(), (seq, true));
    assert_eq!(code(Raw::of(&world, "bob").send(&once)), Code::BadSignature);
    let other = signed(note("alice", "other").with_id(&once.message_id), &key(&world, "alice"));
    assert_eq!(code(Raw::of(&world, "alice").send(&other)), Code::Conflict);
    let letters = library.0.block_on(library.connect(&world, "bob").inbox().read()).unwrap();
    assert_eq!(letters.iter().map(|letter| letter.text()).collect::<Vec<_>>(), [Some("once")]);
}
