//! A question and its answer, with the suite playing both parts as v0's clients do.
//!
//! The server only carries the envelopes, so these cases fail when it loses, alters or misroutes
//! one, or does not hand on the key by which the asker verifies the answer.

use std::fmt::Display;

use hivebus_protocol::ask::{
    Card, Declined, Expectation, Head, Outcome, Query, REPO_STATUS, TrustClass,
};
use hivebus_protocol::{Envelope, Json, PublicKey, SecretKey, Time, Verified, token};
use serde_json::json;

use crate::contract::messages::listed;
use crate::server::probe::Probe;
use crate::server::reply::Body;
use crate::server::routes::SEND;
use crate::server::steps::LIFETIME;
use crate::server::{Checked, Stop, require};
use crate::shape::text;

cases![
    a_card_comes_back_verified,
    a_refusal_comes_back_verified,
    a_targeted_question_is_answered,
    an_asker_may_return_without_acknowledging,
    envelopes_are_carried_without_being_verified,
];

const CHECKOUT: &str = "/conformance/checkout";

async fn a_card_comes_back_verified(probe: Probe) -> Checked {
    let answerer = Answerer::join(&probe).await?;
    is_card(exchange(&probe, &answerer, REPO_STATUS, false).await?)
}

async fn a_refusal_comes_back_verified(probe: Probe) -> Checked {
    let answerer = Answerer::join(&probe).await?;
    let outcome = exchange(&probe, &answerer, "estimate", false).await?;
    require(matches!(outcome, Outcome::Refused(..)), || "the asker received no refusal")
}

async fn a_targeted_question_is_answered(probe: Probe) -> Checked {
    let answerer = Answerer::join(&probe).await?;
    is_card(exchange(&probe, &answerer, REPO_STATUS, true).await?)
}

/// Each ask is a new process with a new key, under the same session id.
async fn an_asker_may_return_without_acknowledging(probe: Probe) -> Checked {
    const ASKS: usize = 3;
    let answerer = Answerer::join(&probe).await?;
    for _ in 0..ASKS {
        is_card(exchange(&probe, &answerer, REPO_STATUS, false).await?)?;
    }
    probe.inbox("asker").await?.has(json!({"messages": vec![json!({}); ASKS]}))
}

async fn envelopes_are_carried_without_being_verified(probe: Probe) -> Checked {
    Answerer::join(&probe).await?;
    let (question, signed) = question(&probe, REPO_STATUS, false)?;
    let altered = signed.replace(r#""read_only":true"#, r#""read_only": false"#);
    post(&probe, ("asker", "answerer"), &question, &altered).await?;
    probe.inbox("answerer").await?.has(json!({"messages": [{"message": {"body": altered}}]}))
}

/// Asks, lets the answerer work, and judges what comes back.
async fn exchange(
    probe: &Probe,
    answerer: &Answerer,
    kind: &str,
    targeted: bool,
) -> Checked<Outcome> {
    probe.join("asker").await?;
    let (question, signed) = question(probe, kind, targeted)?;
    let sent = post(probe, ("asker", "answerer"), &question, &signed).await?;
    let key = answerer.key.public();
    sent.has(json!({"message": {"target_answer_public_key": key}}))?;
    answerer.answer(probe).await?;
    let inbox = probe.inbox("asker").await?;
    let mut envelopes = listed(&inbox).filter_map(|it| Envelope::decode(text(&it["body"])).ok());
    let answer = envelopes.find(|envelope| envelope.reply_to == question.message_id);
    let answer =
        verify(answer.ok_or("it is not in the asker's inbox").map_err(about("the answer"))?, key)?;
    let expectation = Expectation { path: Some(CHECKOUT.into()), ..Expectation::default() };
    Ok(expectation.check(&question, answer, probe.now()))
}

/// A question and its signed text. The words hold what a careless server would re-encode.
fn question(probe: &Probe, kind: &str, targeted: bool) -> Checked<(Envelope, String)> {
    let key = SecretKey::generate();
    let query = Query {
        question: "Is <HEAD> clean & current?\n\u{2028}é".into(),
        question_type: kind.into(),
        read_only: true,
        query_public_key: Some(key.public()),
        ..Query::default()
    };
    let (from, to) = (probe.participant("asker"), probe.participant("answerer"));
    let mut question = Envelope::new(&from, &query, probe.now()).to([&to]).vouched();
    if targeted {
        (question.scope, question.recipient) = ("targeted".into(), to);
    }
    sign(question, &key)
}

struct Answerer {
    key: SecretKey,
}

impl Answerer {
    async fn join(probe: &Probe) -> Checked<Self> {
        let key = SecretKey::generate();
        let offer = json!({"capabilities": [REPO_STATUS], "answer_public_key": key.public()});
        probe.join_with("answerer", offer).await?;
        Ok(Self { key })
    }

    /// Verifies, answers and acknowledges the one question that must be waiting.
    async fn answer(&self, probe: &Probe) -> Checked {
        let inbox = probe.inbox("answerer").await?;
        inbox.has(json!({"messages": [{}]}))?;
        let message = &inbox["messages"][0]["message"];
        let question = Envelope::decode(text(&message["body"])).map_err(about("the question"))?;
        let query = Query::of(&question).map_err(about("the question"))?;
        let key =
            query.query_public_key.ok_or("it has lost its key").map_err(about("the question"))?;
        let question = verify(question, key)?;
        let (from, now) = (probe.participant("answerer"), probe.now());
        let payload = observe(&from, query.question_type, now);
        let answer = Envelope::answer(&from, &question, payload, now).expiring_after(LIFETIME);
        let (answer, signed) = sign(answer, &self.key)?;
        post(probe, ("answerer", "asker"), &answer, &signed).await?;
        probe.acknowledge_id(text(&message["message_id"]), "answerer").await?.accepted().map(drop)
    }
}

/// A card for a made-up checkout, or a refusal.
fn observe(answerer: &str, question_type: String, observed_at: Time) -> Json {
    let (expires_at, nonce, sha) = (observed_at + LIFETIME, token(), "c0ffee".repeat(6) + "cafe");
    if question_type != REPO_STATUS {
        return Json::of(&Declined {
            unsupported_query_class: question_type.clone(),
            question_type,
            read_only: true,
            answered_by: answerer.into(),
            observed_at,
            expires_at,
            nonce,
            ..Declined::default()
        });
    }
    Json::of(&Card {
        question_type,
        read_only: true,
        trust_class: Some(TrustClass::ToolAsserted),
        agent_id: answerer.into(),
        repo_id: CHECKOUT.into(),
        canonical_repo_path: CHECKOUT.into(),
        branch: "main".into(),
        head: Head { short: sha[..7].into(), full: sha.clone() },
        git_head_sha: sha,
        absolute_git_dir: format!("{CHECKOUT}/.git"),
        // More than a double holds, so that a server which parses the body breaks the signature.
        git_dir_ino: u64::MAX - 2,
        worktree_role: "primary_worktree".into(),
        observed_at,
        expires_at,
        nonce,
        ..Card::default()
    })
}

async fn post(
    probe: &Probe,
    (from, to): (&str, &str),
    envelope: &Envelope,
    body: &str,
) -> Checked<Body> {
    let request = json!({
        "message_id": envelope.message_id,
        "sender_session_id": probe.id(from),
        "sender_participant_id": probe.participant(from),
        "target_participant_id": probe.participant(to),
        "body": body,
        "ttl_seconds": LIFETIME.as_secs(),
    });
    probe.submit(&SEND, &request).await
}

fn sign(envelope: Envelope, key: &SecretKey) -> Checked<(Envelope, String)> {
    let signed = envelope.clone().sign(key).map_err(about("the suite's own envelope"))?;
    Ok((envelope, signed.text().text().into()))
}

fn verify(envelope: Envelope, key: PublicKey) -> Checked<Verified> {
    let what = format!("the {} as it arrived", envelope.kind);
    envelope.verify(&key.verifier().map_err(about(&what))?).map_err(about(&what))
}

fn is_card(outcome: Outcome) -> Checked {
    match outcome {
        Outcome::Unverified(failure) => Err(about("the answer")(failure)),
        other => require(matches!(other, Outcome::Answered(_)), || "the asker received no card"),
    }
}

fn about<E: Display>(what: &str) -> impl Fn(E) -> Stop {
    move |error| Stop::Failed(format!("{what}: {error}"))
}
