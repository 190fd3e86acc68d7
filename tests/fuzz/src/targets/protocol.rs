//! Canonical JSON, envelopes, frames and answers.

use hivebus_client::wire::{self, FrameReader};
use hivebus_protocol::ask::{self, Expectation, Outcome, Query, Remote};
use hivebus_protocol::frame::{Call, Greeting, Hello, Response};
use hivebus_protocol::{Envelope, Json, Verified, json};
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::support::{Seeds, block_on, files_in, key, now, reencodes, seeds, text};

/// Small, so that inputs run into it.
const FRAME_BYTES: usize = 2048;

pub(super) fn documents() -> Seeds {
    seeds([r#"{"a": [1.0, {}, [ ]], "<&>": "\"\\ \u00e9 é"}"#, "[\n\"\u{2028}\",\t-0e1, null]"])
}

/// Compacting and indenting keep what serde reads, and are fixed points.
pub(super) fn json(input: &[u8]) -> Option<()> {
    let text = text(input)?;
    let depth = json::depth(text);
    let raw = Json::new(text).ok()?;
    let (compact, pretty) = (json::compact(&raw), json::pretty(&raw));
    for written in [&compact, &pretty] {
        assert_eq!(json::compact(&Json::new(written).unwrap()), compact);
        assert_eq!(json::depth(written), depth);
        assert_eq!(serde_json::from_str::<Value>(written).ok(), raw.parse().ok());
    }
    assert!(!compact.contains(['<', '>', '&', '\n', '\u{2028}', '\u{2029}']));
    assert!(raw.parse().map_or(0, |value| depth_of(&value)) <= depth);
    Some(())
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

fn fixtures() -> impl Iterator<Item = Envelope> {
    let decoded = files_in("conformance/fixtures").into_iter().map(|it| Envelope::decode(&it));
    decoded.flatten().filter(|envelope| envelope.validate().is_ok())
}

pub(super) fn envelopes() -> Seeds {
    seeds(fixtures().map(|envelope| json::compact(&envelope)))
}

/// Whatever decodes has one canonical form, and whatever can be signed then verifies.
pub(super) fn envelope(input: &[u8]) -> Option<()> {
    let envelope = Envelope::decode(text(input)?).ok()?;
    let canonical = json::compact(&envelope);
    assert_eq!(json::compact(&Envelope::decode(&canonical).unwrap()), canonical);
    let (key, _) = (key("fuzzer"), Query::of(&envelope));
    let verifier = key.public().verifier().unwrap();
    assert!(envelope.clone().verify(&verifier).is_err(), "the key signed no input");
    let signed = envelope.sign(&key).ok()?;
    assert_eq!(Verified::from_text(signed.text().text(), &verifier).unwrap().text(), signed.text());
    Some(())
}

pub(super) fn streams() -> Seeds {
    let entry = super::log::log().pop().map(|entry| Json::of(&entry)).unwrap();
    let page = format!(r#"[3,{{"page":{{"entries":[{entry:?}],"cursor":{{"era":1,"seq":2}}}}}}]"#);
    let calls = super::bus::REQUESTS.lines().map(|request| format!("[1,{request}]\n"));
    seeds(calls.chain([
        page + "\n",
        "{\"relay\":{\"machine\":\"far\",\"only\":\"ann\"}}\n[1,\"welcome\"]\n".into(),
        "[2,{\"agents\":[{\"name\":\"ann\",\"handle\":\"a\",\"activity\":\"busy\"}]}]\r\n".into(),
        "[4,{\"refused\":{\"code\":\"busy\",\"message\":\"\",\"retry_after_ms\":5}}]\n".into(),
    ]))
}

/// A stream gives the frames that its lines hold, wherever it is cut, and each can be passed on.
pub(super) fn frames(input: &[u8]) -> Option<()> {
    let whole = |line: &&[u8]| line.ends_with(b"\n") && line.len() <= FRAME_BYTES;
    let lines = input.split_inclusive(|byte| *byte == b'\n').take_while(whole);
    let expected: Vec<Json> = lines.map_while(|it| serde_json::from_str(text(it)?).ok()).collect();
    let (start, end) = input.split_at(input.last().map_or(0, |at| usize::from(*at) % input.len()));
    let mut reader = FrameReader::new(start.chain(end), FRAME_BYTES);
    block_on(async {
        for frame in &expected {
            assert_eq!(reader.next::<Json>().await.unwrap(), *frame);
        }
        assert!(reader.next::<Json>().await.is_err());
    });
    let known = expected.iter().filter(|frame| {
        let mut line = Vec::new();
        wire::encode(frame, &mut line);
        assert_eq!(line.iter().filter(|byte| **byte == b'\n').count(), 1);
        frame.parse::<Call>().inspect(reencodes).is_ok()
            | frame.parse::<Response>().inspect(reencodes).is_ok()
            | frame.parse::<Hello>().inspect(reencodes).is_ok()
            | frame.parse::<Greeting>().inspect(reencodes).is_ok()
    });
    (known.count() > 0).then_some(())
}

pub(super) fn cards() -> Seeds {
    let answers = fixtures().filter(|envelope| envelope.kind == ask::ANSWER);
    let own = r#"{"question_type":"repo_status","read_only":true,"trust_class":"tool_asserted",
        "repo_id":"/work/app","remote":"git@example.com:a/app.git","git_head_sha":"ab",
        "head":{"full":"ab"},"worktree_role":"linked_worktree","absolute_git_dir":"/a/b/c/d",
        "changed_files":{"base":{"name":"main","merge_base":"cd"},"uncommitted":["a"],"ahead":[]},
        "observed_at":"2026-07-01T09:30:00Z","expires_at":"2026-07-01T09:31:00Z"}"#;
    let own = [own.into(), own.replace("git@example.com:", "https://example.com/")];
    seeds(answers.map(|envelope| json::compact(&envelope.payload)).chain(own))
}

/// No signed payload passes as an answer about a checkout or a remote that it does not name.
pub(super) fn answer(input: &[u8]) -> Option<()> {
    let (path, remote) = ("/work/app", Remote::parse("https://example.com/a/app"));
    let query = Query { question_type: ask::REPO_STATUS.into(), ..Query::default() };
    let question = Envelope::new("ann", &query, now()).to(["bob"]);
    let (answer, key) = (Json::new(text(input)?).ok()?, key("bob"));
    let signed = Envelope::answer("bob", &question, answer, now()).sign(&key).ok()?;
    let answer = Envelope::clone(&signed).verify(&key.public().verifier().unwrap()).unwrap();
    let wanted = Expectation { path: Some(path.into()), remote, ..Expectation::default() };
    match wanted.check(&question, answer, now()) {
        Outcome::Answered(answer) => {
            let card = answer.card().unwrap();
            assert!(card.repo_id == path || card.worktree_root == path);
            assert!(Remote::parse(&card.remote) == wanted.remote && card.read_only);
            ask::overlaps([("ann", card), ("bob", card)]);
            Some(())
        }
        Outcome::Refused(..) => Some(()),
        _ => None,
    }
}
