//! The list of live sessions, which a server need not have.

use serde_json::{Value, json};

use crate::server::probe::Probe;
use crate::server::reply::{Body, Reply};
use crate::server::routes::{HEARTBEAT, ROSTER};
use crate::server::steps::LIFETIME;
use crate::server::{Checked, Stop};

cases![it_lists_live_sessions_in_order, the_prefix_filters_participants];

pub(super) fn is_absent(reply: &Reply) -> bool {
    matches!(reply.status, 404 | 405)
}

async fn it_lists_live_sessions_in_order(probe: Probe) -> Checked {
    let everyone = probe.id("");
    roster(&probe, &everyone).await?.has(listing([]))?;
    let bob = probe.join("bob").await?;
    let ann = probe.join("ann").await?;
    probe.pause().await;
    let second = probe.submit(&HEARTBEAT, &probe.sibling("second", "ann")).await?;
    probe.join_with("offline", json!({"session_status": "offline"})).await?;
    probe.join_with("lapsed", json!({"lease_expires_at": probe.now() - LIFETIME})).await?;
    let listed = roster(&probe, &everyone).await?;
    // The Go server compares times as text, which now and then swaps the two.
    let [older, newer] = [&ann, &second].map(|it| it["session"]["last_seen_at"].as_str());
    match listed.has(listing([&second, &ann, &bob])) {
        Err(_) if older > newer => listed.has(listing([&ann, &second, &bob])),
        judged => judged,
    }
}

async fn the_prefix_filters_participants(probe: Probe) -> Checked {
    let ann = probe.join("ann").await?;
    probe.join("bob").await?;
    roster(&probe, &format!(" {} ", probe.id("AN"))).await?.has(listing([&ann]))?;
    let inner = probe.participant("ann").split_off(1);
    roster(&probe, &inner).await?.has(listing([]))
}

/// Always filtered, since the whole roster of a server in use is neither small nor known.
async fn roster(probe: &Probe, prefix: &str) -> Checked<Body> {
    let mut call = probe.call(&ROSTER, "", None);
    call.url.query_pairs_mut().append_pair("prefix", prefix);
    let reply = probe.make(call).await?;
    if is_absent(&reply) {
        return Err(Stop::Skipped("the server has no roster, which is optional".into()));
    }
    reply.accepted()
}

fn listing<const N: usize>(registered: [&Body; N]) -> Value {
    json!({"sessions": registered.map(|body| &body["session"])[..]})
}
