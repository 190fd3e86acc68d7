//! Sending to a participant, and looking a message up.

use hivebus_protocol::SecretKey;
use serde_json::json;

use crate::server::probe::Probe;
use crate::server::routes::{HEARTBEAT, SEND};
use crate::server::steps::Changed;
use crate::server::{Checked, require};
use crate::shape::time;

cases![
    a_message_is_queued_with_a_receipt,
    a_message_can_be_looked_up,
    bodies_are_unchanged,
    blank_fields_get_400,
    the_ttl_sets_the_expiry,
    queue_positions_count_waiting_messages,
    mail_waits_for_an_absent_target,
    the_latest_sessions_key_is_frozen,
    a_repeated_send_delivers_once,
    a_reused_id_changes_nothing,
    concurrent_sends_all_arrive_once,
];

async fn a_message_is_queued_with_a_receipt(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let sent = probe.send("note", "ann").await?;
    sent.has(json!({"message": probe.message("note", "ann").with(json!({"ttl_seconds": null}))}))?;
    sent.has(json!({
        "message": {
            "target_agent_id": probe.agent("ann"), "target_handle": null, "channel_id": null,
        },
        "receipt": {"queue_position": 1},
    }))
}

async fn a_message_can_be_looked_up(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.was_not_stored("note").await?;
    let sent = probe.send("note", "ann").await?;
    probe.record("note").await?.has(json!({
        "message": sent["message"],
        "events": [{"target_session_id": probe.id("ann"), "queue_position": 1}],
    }))
}

async fn bodies_are_unchanged(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let bodies = [
        "  padded\r\n\ttext \n".into(),
        r#"{ "b": 1.0, "a": "\u00E9\/", "a": null }"#.into(),
        "<&> \"\\ \u{1}\u{7f}\u{2028} e\u{301} \u{fffd} 🐝".into(),
        "long ".repeat(13_000),
    ];
    for (index, body) in bodies.iter().enumerate() {
        let (name, want) = (format!("note{index}"), json!({"message": {"body": body}}));
        probe.send_with(&name, "ann", json!({"body": body})).await?.has(want.clone())?;
        probe.inbox("ann").await?.has(json!({"messages": [want]}))?;
        probe.acknowledge(&name, "ann").await?.accepted()?.has(want)?;
    }
    Ok(())
}

async fn blank_fields_get_400(probe: Probe) -> Checked {
    let fields = [
        "message_id",
        "sender_session_id",
        "sender_participant_id",
        "target_participant_id",
        "body",
    ];
    probe.demands(&SEND, &probe.message("note", "ann"), &fields).await?;
    probe.was_not_stored("note").await
}

async fn the_ttl_sets_the_expiry(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let lifetimes =
        [(Some(90), 90), (Some(604_800), 604_800), (None, 3600), (Some(0), 3600), (Some(-5), 3600)];
    for (index, (ttl, want)) in lifetimes.into_iter().enumerate() {
        let name = format!("note{index}");
        let sent = probe.send_with(&name, "ann", json!({"ttl_seconds": ttl})).await?;
        probe.acknowledge(&name, "ann").await?.accepted()?;
        let [created, expires] = ["created_at", "expires_at"].map(|it| time(&sent["message"][it]));
        // A server may read its clock once for each of the two times.
        let got = expires.since(created).as_secs_f64();
        require((got - f64::from(want)).abs() < 1.0, || {
            format!("with ttl_seconds {} the message lasts {got} s, want {want}", json!(ttl))
        })?;
    }
    Ok(())
}

async fn queue_positions_count_waiting_messages(probe: Probe) -> Checked {
    let at = |position: u32| json!({"receipt": {"queue_position": position}});
    probe.join("ann").await?;
    probe.send("first", "ann").await?.has(at(1))?;
    probe.send("elsewhere", "bob").await?.has(at(1))?;
    probe.send("second", "ann").await?.has(at(2))?;
    probe.acknowledge("first", "ann").await?.accepted()?;
    probe.send("third", "ann").await?.has(at(2))?;
    probe.record("second").await?.has(json!({"events": [{"queue_position": 2}]}))
}

async fn mail_waits_for_an_absent_target(probe: Probe) -> Checked {
    let key = SecretKey::generate().public();
    probe.join_with("bob", json!({"session_status": "offline", "answer_public_key": key})).await?;
    for name in ["ann", "bob"] {
        let note = format!("for-{name}");
        let unaddressed = json!({"target_agent_id": null, "target_answer_public_key": null});
        probe.send(&note, name).await?.has(json!({"message": unaddressed}))?;
        probe.join(name).await?;
        probe.inbox(name).await?.has(json!({"messages": [{
            "message": unaddressed,
            "events": [{"message_id": probe.id(&note), "target_session_id": null}],
        }]}))?;
    }
    Ok(())
}

async fn the_latest_sessions_key_is_frozen(probe: Probe) -> Checked {
    let [old, new] = [(); 2].map(|()| SecretKey::generate().public());
    let frozen = |name, key| {
        let agent = probe.agent(name);
        json!({"message": {"target_agent_id": agent, "target_answer_public_key": key}})
    };
    probe.join_with("ann", json!({"answer_public_key": old})).await?;
    probe.send("before", "ann").await?.has(frozen("ann", old))?;
    let second = probe.sibling("second", "ann").with(json!({"answer_public_key": new}));
    probe.pause().await;
    probe.submit(&HEARTBEAT, &second).await?;
    probe.send("after", "ann").await?.has(frozen("second", new))?;
    probe.record("before").await?.has(frozen("ann", old))
}

/// The Go server answers a retry with an error, and others with the first receipt.
async fn a_repeated_send_delivers_once(probe: Probe) -> Checked {
    let message = probe.message("note", "ann");
    probe.join("ann").await?;
    probe.submit(&SEND, &message).await?;
    probe.post(&SEND, &message).await?.either()?;
    probe.holds("ann", &["note"]).await?;
    probe.acknowledge("note", "ann").await?.accepted()?;
    // A success may show the message as it was or as it is, so only the effect is judged.
    let late = probe.post(&SEND, &message).await?;
    if !late.is_success() {
        late.rejected()?;
    }
    probe.holds("ann", &[]).await
}

async fn a_reused_id_changes_nothing(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.join("bob").await?;
    let first = probe.send("note", "ann").await?;
    let other = probe.message("note", "bob").with(json!({"body": "something else"}));
    probe.post(&SEND, &other).await?.rejected()?;
    probe.holds("bob", &[]).await?;
    probe.inbox("ann").await?.has(json!({"messages": [{"message": first["message"]}]}))
}

async fn concurrent_sends_all_arrive_once(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let send = |name| probe.send(name, "ann");
    tokio::try_join!(send("a"), send("b"), send("c"), send("d"))?;
    probe.holds("ann", &["a", "b", "c", "d"]).await
}
