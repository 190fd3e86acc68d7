//! A whole bus in this process, and what its clients may send it.

use std::sync::Arc;

use hivebus_client::wire::{self, FrameReader};
use hivebus_client::{Attempt, Identity, Stream, Transport};
use hivebus_protocol::control::Claim;
use hivebus_protocol::frame::{Call, Hello, Login, Presence, Reply, Request, Response, Terms};
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Code, Envelope, Json, SecretKey, limits};
use hivebus_server::{Bus, Clock, Config, audit};
use hivebus_v0::ThreadRules;
use tokio::io::{ReadHalf, WriteHalf};

use crate::support::{Seeds, block_on, key, now, seeds, text};

/// Each is one line, as in a call.
pub(super) const REQUESTS: &str = r##"{"fetch":{"lane":"mail","after":{"era":1,"seq":0},"limit":9,"wait":false}}
{"read":{"filter":{"types":["boardroom.*"],"from":"ann","to":"#a","words":"hello","since":"2026-07-01T09:00:00Z"},"after":0,"before":9,"limit":9}}
{"read":{"filter":{"thread":"t"},"era":1,"after":1,"limit":2,"complete":["name.claim"]}}
{"status":{"id":"m0"}}
{"present":{"answers":["direct"],"branch":"main","activity":"idle"}}
{"who":{"name":"bob"}}
{"who":"all"}
{"last_id":{"prefix":"m"}}
{"rotations":{"name":"ann"}}
{"lease":{"resource":"a:b"}}
{"upload":{"id":"m1","offset":0,"bytes":"aGk="}}
{"consult":{"list":99}}
{"unread":["ann","bob"]}"##;

/// A line is `NAME REQUEST`, or `NAME TYPE TO THREAD PAYLOAD` for an envelope that NAME signs.
/// `$bus` stands for the bus's id, and `$ann` for ann's key.
const SESSIONS: [&str; 4] = [
    r#"ann room.join #a t {}
bob room.join #a t {}
ann room.restrict #a t {"allow":["bob"]}
bob boardroom.message #a,ann t {"text":"hello"}
bob room.leave #a t {}
ann name.handle - t {"handle":"a","repository":"app"}
operator name.release - t {"bus":$bus,"name":"ann"}"#,
    r#"operator role.grant - t {"bus":$bus,"key":$ann,"role":"r","send":["lease.*"],"read":["*"]}
ann lease.take ann a:b {"resource":"a:b","seconds":60}
ann lease.renew ann a:b {"resource":"a:b","generation":5,"seconds":0}
ann thread.open - job {"guest":"ann/g","key":$cat,"lent":{"send":["lease.*"]}}
ann thread.close - job {}
operator role.revoke - t {"bus":$bus,"key":$ann,"role":"r"}"#,
    r##"operator log.retention - t {"bus":$bus,"seconds":60}
operator name.invite - t {"bus":$bus,"prefix":"far","ticket":$cat,"seconds":60}
operator link.peer - t {"bus":$bus,"name":"east","key":$cat}
operator link.export - t {"bus":$bus,"add":["ann","#a","bob/*"]}
operator authority_directive ann t {"bus":$bus,"text":"stop"}
ann query bob t {"question":"?","question_type":"direct","read_only":true}"##,
    r#"ann case.opened - t {"thread":{"thread_id":"t","title":"Slow","status":"reported","customer_tier":"pro","source":"a","participants":[{"id":"a","kind":"agent","agent":{"agent_id":"a"}}],"created_at":"2026-07-01T09:00:00Z","updated_at":"2026-07-01T09:00:00Z"}}
ann case.evidence - t {"artifact_id":"e","name":"a.log","kind":"log","uri":"a:b","sha256":"4c014aa56496b22975d67f8ca5e0bcc726c9087b04ed508a9470dcf652e0d649","size_bytes":1,"content_type":"text/plain"}
bob case.diagnosis - t {"diagnosis":{"problem":"a","likely_cause":"b","proposed_remediation":["c"],"evidence_ids":["e"],"confidence":"high"}}
ann case.moved - t {"status":"cancelled","reason":"no"}
bob {"consult":{"case":"t"}}"#,
];

pub(super) fn sessions() -> Seeds {
    let calls = REQUESTS.lines().map(|request| format!("\nann {request}")).collect::<String>();
    let reads = format!(r#"ann boardroom.message bob t {{"text":"hello"}}{calls}"#);
    seeds(SESSIONS.map(String::from).into_iter().chain([reads]))
}

/// Runs `scene` on a new bus. The bus must survive it, and its log must then pass the audit.
pub(super) fn on_a_bus<T>(scene: impl AsyncFnOnce(&Bus) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("bus.db");
    let mut config = Config::new(&database);
    (config.clock, config.disk_reserve) = (Clock::new(now), 0);
    config.judge = Some(Arc::new(ThreadRules::default()));
    let outcome = block_on(async {
        let bus = Bus::open(config).unwrap();
        let outcome = scene(&bus).await;
        assert!(!bus.has_failed());
        bus.shutdown().await;
        outcome
    });
    audit::verify(&database, Vec::new(), |_| {}).unwrap();
    outcome
}

/// No call of a client's is a storage fault, or leaves a log that fails the audit.
pub(super) fn calls(input: &[u8]) -> Option<()> {
    let script = ["ann", "bob", "cat"].iter().fold(text(input)?.to_owned(), |script, name| {
        script.replace(&format!("${name}"), Json::of(&key(name).public()).text())
    });
    on_a_bus(async |bus| {
        let operator = Identity::open(&bus.layout().operator_key()).unwrap().unwrap();
        let mut peers = Vec::new();
        for (name, key) in
            [(OPERATOR, operator.key().clone()), ("ann", key("ann")), ("bob", key("bob"))]
        {
            peers.push(Peer::log_in(bus, name, key).await);
        }
        let mut taken = Some(());
        let script = script.replace("$bus", Json::of(&bus.charter().bus).text());
        for (number, line) in script.lines().enumerate() {
            let (name, rest) = line.split_once(' ').unwrap_or_default();
            let Some(peer) = peers.iter_mut().find(|peer| peer.name == name) else { continue };
            taken = taken.and(peer.say(rest, number).await);
        }
        taken
    })
}

struct Peer {
    name: &'static str,
    key: SecretKey,
    reader: FrameReader<ReadHalf<Box<dyn Stream>>>,
    writer: WriteHalf<Box<dyn Stream>>,
}

impl Peer {
    async fn log_in(bus: &Bus, name: &'static str, key: SecretKey) -> Self {
        let (reader, mut writer) = tokio::io::split(bus.connect(Attempt::First).await.unwrap());
        let mut reader = FrameReader::new(reader, limits::REPLY_BYTES);
        let greeting = reader.next().await.unwrap();
        let mut login = Login::new(&greeting, name, &key, Presence::default()).unwrap();
        if name != OPERATOR {
            let claim = Envelope::new(name, &Claim { key: key.public() }, now());
            login.claim = Some(claim.sign(&key).unwrap().text().clone());
        }
        wire::send(&mut writer, &Hello::Login(login.into())).await.unwrap();
        assert!(matches!(reader.next().await.unwrap(), Reply::Welcome));
        Self { name, key, reader, writer }
    }

    async fn say(&mut self, line: &str, number: usize) -> Option<()> {
        let request = serde_json::from_str(line).ok().or_else(|| self.sending(line, number))?;
        if request.waits() || matches!(request, Request::Cancel(_)) {
            return None;
        }
        wire::send(&mut self.writer, &Call(1, request)).await.ok()?;
        let Response(_, Reply::Refused(refusal)) = self.reader.next().await.ok()? else {
            return Some(());
        };
        assert_ne!(refusal.code, Code::Storage, "{}", refusal.message);
        None
    }

    fn sending(&self, line: &str, number: usize) -> Option<Request> {
        let [kind, to, thread, payload] = Vec::from_iter(line.splitn(4, ' ')).try_into().ok()?;
        let envelope = Envelope::untyped(self.name, kind, Json::new(payload).ok()?, now());
        let envelope = if to == "-" { envelope } else { envelope.to(to.split(',')) };
        let signed =
            envelope.in_thread(thread).with_id(format!("m{number}")).sign(&self.key).ok()?;
        Some(Request::Send { envelope: signed.text().clone(), terms: Terms::default() })
    }
}
