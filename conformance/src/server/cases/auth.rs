//! Bearer tokens and the two roles.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_protocol::SecretKey;
use hyper::Method;
use hyper::header::HeaderValue;
use serde_json::json;

use crate::server::probe::Probe;
use crate::server::reply::Reply;
use crate::server::routes::threads::{ALL, POLL};
use crate::server::routes::{Access, GUARDED, HEARTBEAT, INBOX, REGISTER, ROSTER, Route, SEND};
use crate::server::steps::Changed;
use crate::server::{Checked, Stop};

cases![
    a_missing_token_gets_401,
    other_schemes_get_401,
    an_unknown_token_gets_401,
    a_self_signed_api_key_gets_401,
    workers_get_403_on_operator_routes,
    thread_routes_need_their_role,
    workers_can_receive_mail,
    operators_can_use_worker_routes,
    another_tokens_session_changes_fully_or_not_at_all,
];

const NO_HEADER: &str = "missing or invalid Authorization header";
const BAD_TOKEN: &str = "invalid bearer token";

async fn a_missing_token_gets_401(probe: Probe) -> Checked {
    probe.authorization()?;
    let anonymous = probe.presenting(None);
    for route in GUARDED {
        knock(&anonymous, route).await?.refused(401, NO_HEADER)?;
    }
    let roster = knock(&anonymous, &ROSTER).await?;
    if !super::roster::is_absent(&roster) {
        roster.refused(401, NO_HEADER)?;
    }
    anonymous.post(&REGISTER, &probe.session("ann")).await?.refused(401, NO_HEADER)?;
    probe.is_gone("ann").await
}

async fn other_schemes_get_401(probe: Probe) -> Checked {
    let header = probe.authorization()?;
    for scheme in ["Basic ", "bearer ", ""] {
        let other = presenting(&probe, &header.replacen("Bearer ", scheme, 1))?;
        knock(&other, &INBOX).await?.refused(401, NO_HEADER)?;
    }
    Ok(())
}

async fn an_unknown_token_gets_401(probe: Probe) -> Checked {
    probe.authorization()?;
    let stranger = presenting(&probe, &format!("Bearer {}", probe.id("unknown")))?;
    for route in GUARDED {
        knock(&stranger, route).await?.refused(401, BAD_TOKEN)?;
    }
    Ok(())
}

async fn a_self_signed_api_key_gets_401(probe: Probe) -> Checked {
    probe.authorization()?;
    let expiry = probe.now().micros() / 1_000_000 + 60;
    let claims = json!({"sub": probe.id("unknown"), "role": "operator", "exp": expiry}).to_string();
    let signature = SecretKey::generate().sign_bytes(claims.as_bytes());
    let [claims, signature] =
        [claims.as_bytes(), signature.as_bytes()].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
    let stranger = presenting(&probe, &format!("Bearer hbk1.{claims}.{signature}"))?;
    knock(&stranger, &INBOX).await?.refused(401, BAD_TOKEN)
}

async fn workers_get_403_on_operator_routes(probe: Probe) -> Checked {
    const WRONG_ROLE: &str = r#"role "worker" cannot access this endpoint"#;
    let worker = probe.as_worker()?;
    for route in GUARDED.into_iter().filter(|route| route.access == Access::Operator) {
        knock(&worker, route).await?.refused(403, WRONG_ROLE)?;
    }
    worker.join("ann").await?;
    worker.post(&SEND, &probe.message("note", "ann")).await?.refused(403, WRONG_ROLE)?;
    worker.holds("ann", &[]).await
}

async fn thread_routes_need_their_role(probe: Probe) -> Checked {
    let worker = probe.as_worker()?;
    for route in ALL {
        knock(&probe.presenting(None), route).await?.refused(401, NO_HEADER)?;
        if route.access == Access::Operator {
            knock(&worker, route).await?.refused(403, "")?;
        }
    }
    worker.post(&POLL, &json!({"worker_id": probe.id("ann")})).await?.accepted().map(drop)
}

async fn workers_can_receive_mail(probe: Probe) -> Checked {
    receive(&probe.as_worker()?, &probe.as_operator()?).await
}

async fn operators_can_use_worker_routes(probe: Probe) -> Checked {
    let operator = probe.as_operator()?;
    receive(&operator, &operator).await
}

/// The Go server lets any token act on any session. Others keep it for the one that made it.
async fn another_tokens_session_changes_fully_or_not_at_all(probe: Probe) -> Checked {
    let (owner, other) = (probe.as_operator()?, probe.as_worker()?);
    owner.join("ann").await?;
    owner.send("note", "ann").await?;
    other.get(&INBOX, &probe.id("ann")).await?.either()?;
    let acknowledged = other.acknowledge("note", "ann").await?.either()?.is_some();
    owner.holds("ann", if acknowledged { &[] } else { &["note"] }).await?;
    let key = SecretKey::generate().public();
    let rekeyed = probe.session("ann").with(json!({"answer_public_key": key}));
    let (reader, key) = match other.post(&HEARTBEAT, &rekeyed).await?.either()? {
        Some(_) => (other, Some(key)),
        None => (owner, None),
    };
    reader.inbox("ann").await?.has(json!({"session": {"answer_public_key": key}}))
}

async fn receive(reader: &Probe, sender: &Probe) -> Checked {
    reader.join("ann").await?;
    reader.submit(&HEARTBEAT, &reader.session("ann")).await?;
    sender.send("note", "ann").await?;
    reader.holds("ann", &["note"]).await?;
    reader.acknowledge("note", "ann").await?.accepted().map(drop)
}

/// Calls a route with a body that does not decode, since the token must be judged first.
async fn knock(probe: &Probe, route: &'static Route) -> Checked<Reply> {
    let body = json!("no object");
    let body = (route.method == Method::POST).then_some(&body);
    probe.make(probe.call(route, &probe.id("nothing"), body)).await
}

fn presenting(probe: &Probe, header: &str) -> Checked<Probe> {
    let header = HeaderValue::try_from(header).map_err(|error| Stop::Skipped(error.to_string()))?;
    Ok(probe.presenting(Some(header)))
}
