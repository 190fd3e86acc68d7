//! Acknowledging a message.

use serde_json::json;

use crate::server::probe::Probe;
use crate::server::routes::{DELIVER, HEARTBEAT};
use crate::server::steps::{NO_MESSAGE, NO_SESSION};
use crate::server::{Checked, require};
use crate::shape::time;

cases![
    it_takes_one_message_from_the_inbox,
    it_is_recorded,
    blank_ids_get_400,
    it_needs_a_live_session,
    an_unknown_message_gets_404,
    anothers_message_gets_409,
    a_repeat_changes_nothing,
    a_race_delivers_once,
];

async fn it_takes_one_message_from_the_inbox(probe: Probe) -> Checked {
    probe.join("ann").await?;
    for name in ["a", "b", "c"] {
        probe.send(name, "ann").await?;
    }
    probe.acknowledge("b", "ann").await?.accepted()?;
    probe.holds("ann", &["a", "c"]).await
}

async fn it_is_recorded(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let sent = probe.send("note", "ann").await?;
    let delivered = probe.acknowledge("note", "ann").await?.accepted()?;
    let (message, session) = (&delivered["message"], probe.id("ann"));
    delivered.has(json!({"message": {
        "message_id": probe.id("note"),
        "created_at": sent["message"]["created_at"],
        "delivered_session_id": session,
    }}))?;
    let in_order = time(&message["delivered_at"]) >= time(&message["created_at"]);
    require(in_order, || "delivered_at is before created_at")?;
    let events = json!([{"state": "queued"}, {"state": "delivered", "target_session_id": session}]);
    probe.record("note").await?.has(json!({"message": message, "events": events}))
}

async fn blank_ids_get_400(probe: Probe) -> Checked {
    for request in [json!({}), json!({"session_id": " "})] {
        let call = probe.call(&DELIVER, &probe.id("note"), Some(&request));
        probe.make(call).await?.refused(400, "session_id is required")?;
    }
    probe.acknowledge_id(" ", "ann").await?.refused(400, "is required")
}

async fn it_needs_a_live_session(probe: Probe) -> Checked {
    probe.join_with("ann", json!({"session_status": "offline"})).await?;
    probe.send("note", "ann").await?;
    // The session is judged before the message.
    for (message, session) in [("note", "ann"), ("note", "unknown"), ("unknown", "unknown")] {
        probe.acknowledge(message, session).await?.refused(404, NO_SESSION)?;
    }
    probe.join("ann").await?;
    probe.holds("ann", &["note"]).await
}

async fn an_unknown_message_gets_404(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.acknowledge("unknown", "ann").await?.refused(404, NO_MESSAGE)
}

async fn anothers_message_gets_409(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.join("bob").await?;
    probe.send("note", "ann").await?;
    let reply = probe.acknowledge("note", "bob").await?;
    reply.refused(409, "agent message does not belong to the requesting session")?;
    probe.holds("ann", &["note"]).await?;
    // A server that forgives a repeat must still not show the message to a stranger.
    probe.acknowledge("note", "ann").await?.accepted()?;
    probe.acknowledge("note", "bob").await?.refused(409, "")
}

/// The Go server answers a repeat with 409, and others with success.
async fn a_repeat_changes_nothing(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.send("note", "ann").await?;
    probe.send("next", "ann").await?;
    let first = probe.acknowledge("note", "ann").await?.accepted()?;
    let unchanged = json!({"message": first["message"]});
    if let Some(repeat) = probe.acknowledge("note", "ann").await?.either()? {
        repeat.has(unchanged.clone())?;
    }
    probe.record("note").await?.has(unchanged)?;
    probe.holds("ann", &["next"]).await
}

async fn a_race_delivers_once(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.submit(&HEARTBEAT, &probe.sibling("second", "ann")).await?;
    probe.send("note", "ann").await?;
    let (one, other) =
        tokio::try_join!(probe.acknowledge("note", "ann"), probe.acknowledge("note", "second"))?;
    let successes: Vec<_> = one.either()?.into_iter().chain(other.either()?).collect();
    require(!successes.is_empty(), || "both sessions' acknowledgements were refused")?;
    let record = probe.record("note").await?;
    successes.iter().try_for_each(|success| success.has(json!({"message": record["message"]})))?;
    probe.holds("ann", &[]).await
}
