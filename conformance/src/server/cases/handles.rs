//! Sending to a handle, which the server resolves to a participant.

use serde_json::{Value, json};

use crate::server::Checked;
use crate::server::probe::Probe;
use crate::server::reply::Reply;
use crate::server::routes::{HEARTBEAT, SEND};
use crate::server::steps::{Changed, LIFETIME};

cases![
    a_handle_names_its_live_session,
    a_handle_overrides_the_participant,
    an_unknown_handle_gets_404,
    a_handle_with_no_live_session_gets_409,
    an_ambiguous_handle_gets_409,
    the_repository_narrows_the_choice,
    a_numbered_handle_takes_the_latest_session,
    a_message_is_resolved_once,
    a_channel_discards_the_handle,
];

const NOT_FOUND: &str = "target_handle_not_found";

async fn a_handle_names_its_live_session(probe: Probe) -> Checked {
    hold(&probe, "bob", json!({"session_status": "offline"})).await?;
    hold(&probe, "ann", json!({"repository": "lantern"})).await?;
    let padded = json!({"target_handle": format!(" {} ", probe.id("handle"))});
    let sent = send(&probe, padded).await?.accepted()?;
    sent.has(resolved_to(&probe, "ann"))?;
    sent.has(json!({"message": {
        "target_handle": probe.id("handle"),
        "target_agent_id": probe.agent("ann"),
        "target_repository": null,
        "ignored_target_participant_id": null,
    }}))?;
    probe.inbox("ann").await?.has(json!({"messages": [{"message": sent["message"]}]}))
}

async fn a_handle_overrides_the_participant(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({})).await?;
    probe.join("bob").await?;
    let bob = probe.participant("bob");
    let sent =
        send(&probe, json!({"target_participant_id": format!(" {bob} ")})).await?.accepted()?;
    sent.has(resolved_to(&probe, "ann"))?;
    sent.has(json!({"message": {"ignored_target_participant_id": bob}}))?;
    probe.holds("bob", &[]).await?;
    let agreeing = probe.send_with("again", "ann", json!({"target_handle": probe.id("handle")}));
    agreeing.await?.has(json!({"message": {"ignored_target_participant_id": null}}))
}

async fn an_unknown_handle_gets_404(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({})).await?;
    for handle in [probe.id("unknown"), probe.id("HANDLE"), probe.id("hand")] {
        let named =
            json!({"target_handle": handle, "target_participant_id": probe.participant("ann")});
        send(&probe, named).await?.refused(404, NOT_FOUND)?;
    }
    probe.was_not_stored("note").await
}

async fn a_handle_with_no_live_session_gets_409(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({"session_status": "offline"})).await?;
    hold(&probe, "bob", json!({"lease_expires_at": probe.now() - LIFETIME})).await?;
    send(&probe, json!({})).await?.refused(409, "target_handle_not_live")?;
    probe.was_not_stored("note").await
}

async fn an_ambiguous_handle_gets_409(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({})).await?;
    for second in [probe.session("second"), probe.sibling("second", "ann")] {
        probe.submit(&HEARTBEAT, &second.with(json!({"handle": probe.id("handle")}))).await?;
        send(&probe, json!({})).await?.refused(409, "target_handle_ambiguous")?;
    }
    probe.was_not_stored("note").await
}

async fn the_repository_narrows_the_choice(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({"repository": "lantern"})).await?;
    hold(&probe, "bob", json!({"repository": "compass"})).await?;
    send(&probe, json!({"repository": "Lantern"})).await?.refused(404, NOT_FOUND)?;
    let sent = send(&probe, json!({"repository": " lantern "})).await?.accepted()?;
    sent.has(resolved_to(&probe, "ann"))?;
    sent.has(json!({"message": {"target_repository": "lantern"}}))
}

async fn a_numbered_handle_takes_the_latest_session(probe: Probe) -> Checked {
    let handle = probe.id("handle#1");
    for name in ["ann", "bob", "cat", "bob"] {
        probe.submit(&HEARTBEAT, &probe.session(name).with(json!({"handle": handle}))).await?;
        probe.pause().await;
    }
    send(&probe, json!({"target_handle": handle}))
        .await?
        .accepted()?
        .has(resolved_to(&probe, "bob"))
}

async fn a_message_is_resolved_once(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({})).await?;
    send(&probe, json!({})).await?.accepted()?;
    probe.join_with("ann", json!({"handle": probe.id("renamed")})).await?;
    hold(&probe, "bob", json!({})).await?;
    probe.holds("bob", &[]).await?;
    probe.inbox("ann").await?.has(json!({"messages": [resolved_to(&probe, "ann")]}))
}

async fn a_channel_discards_the_handle(probe: Probe) -> Checked {
    hold(&probe, "ann", json!({})).await?;
    probe.store_channel("room", json!({})).await?;
    let (room, bob) = (probe.id("room"), probe.participant("bob"));
    let sent = send(&probe, json!({"channel_id": room, "target_participant_id": bob})).await?;
    sent.accepted()?.has(json!({"message": {"target_participant_id": bob, "target_handle": null}}))
}

/// Registers a session that holds the case's handle.
async fn hold(probe: &Probe, name: &str, changes: Value) -> Checked {
    probe.join_with(name, changes.with(json!({"handle": probe.id("handle")}))).await.map(drop)
}

/// Sends `note` to the case's handle.
async fn send(probe: &Probe, changes: Value) -> Checked<Reply> {
    let addressed = json!({"target_participant_id": "", "target_handle": probe.id("handle")});
    probe.post(&SEND, &probe.message("note", "").with(addressed).with(changes)).await
}

fn resolved_to(probe: &Probe, name: &str) -> Value {
    json!({"message": {
        "target_participant_id": probe.participant(name),
        "resolved_target_session_id": probe.id(name),
    }})
}
