//! Reading an inbox.

use serde_json::json;

use crate::contract::messages::{INBOX_MESSAGES, listed};
use crate::server::probe::Probe;
use crate::server::routes::{HEARTBEAT, INBOX, REGISTER};
use crate::server::steps::LIFETIME;
use crate::server::{Checked, require};
use crate::shape::{items, text, time};

cases![
    a_new_inbox_is_empty,
    only_live_sessions_have_one,
    the_id_is_trimmed,
    reading_changes_nothing,
    only_the_target_sees_a_message,
    a_participants_sessions_share_one_queue,
    the_oldest_comes_first,
    a_read_gives_the_oldest_32,
];

async fn a_new_inbox_is_empty(probe: Probe) -> Checked {
    let registered = probe.join("ann").await?;
    probe.inbox("ann").await?.has(json!({"session": registered["session"], "messages": []}))
}

async fn only_live_sessions_have_one(probe: Probe) -> Checked {
    probe.is_gone("unknown").await?;
    for (name, change) in [
        ("offline", json!({"session_status": "offline"})),
        ("replaced", json!({"session_status": "replaced"})),
        ("lapsed", json!({"lease_expires_at": probe.now() - LIFETIME})),
    ] {
        probe.join_with(name, change).await?;
        probe.is_gone(name).await?;
    }
    Ok(())
}

async fn the_id_is_trimmed(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.get(&INBOX, &format!(" {} ", probe.id("ann"))).await?.accepted()?;
    probe.get(&INBOX, " ").await?.refused(400, "session_id is required")
}

async fn reading_changes_nothing(probe: Probe) -> Checked {
    let registered = probe.join("ann").await?;
    let sent = probe.send("note", "ann").await?;
    let want =
        json!({"session": registered["session"], "messages": [{"message": sent["message"]}]});
    probe.inbox("ann").await?.has(want.clone())?;
    probe.inbox("ann").await?.has(want)
}

async fn only_the_target_sees_a_message(probe: Probe) -> Checked {
    // One agent stands behind all three, so that only the participant tells them apart.
    for name in ["sender", "ann", "bob"] {
        probe.join_with(name, json!({"agent_id": probe.agent("shared")})).await?;
    }
    probe.send("for-ann", "ann").await?;
    probe.send("for-bob", "bob").await?;
    probe.holds("ann", &["for-ann"]).await?;
    probe.holds("bob", &["for-bob"]).await?;
    probe.holds("sender", &[]).await
}

async fn a_participants_sessions_share_one_queue(probe: Probe) -> Checked {
    probe.join_with("ann", json!({"delivery_mode": "outbound_only"})).await?;
    probe.submit(&HEARTBEAT, &probe.sibling("second", "ann")).await?;
    probe.send("taken", "ann").await?;
    probe.send("left", "ann").await?;
    probe.holds("ann", &["taken", "left"]).await?;
    probe.acknowledge("taken", "ann").await?.accepted()?;
    probe.holds("second", &["left"]).await?;
    probe.submit(&REGISTER, &probe.sibling("successor", "ann")).await?;
    probe.holds("successor", &["left"]).await
}

/// The inbox's shape demands the order of `created_at`. This ties that to the order of sending.
async fn the_oldest_comes_first(probe: Probe) -> Checked {
    let names = ["c", "a", "d", "b"];
    probe.join("ann").await?;
    for name in names {
        probe.send(name, "ann").await?;
        probe.pause().await;
    }
    probe.holds("ann", &names).await?;
    let inbox = probe.inbox("ann").await?;
    let mut records: Vec<_> = items(&inbox["messages"]).iter().collect();
    records.sort_by_key(|record| {
        names.iter().position(|name| record["message"]["message_id"] == probe.id(name))
    });
    require(
        records.is_sorted_by_key(|it| time(&it["message"]["created_at"])),
        || "created_at does not follow the order of sending",
    )?;
    let sequences: Vec<_> =
        records.iter().filter_map(|it| it["events"][0]["sequence"].as_i64()).collect();
    require(sequences.is_sorted_by(|a, b| a < b), || {
        format!("messages sent one after another have the sequences {sequences:?}")
    })
}

async fn a_read_gives_the_oldest_32(probe: Probe) -> Checked {
    probe.join("ann").await?;
    let mut sent = Vec::new();
    for index in 0..INBOX_MESSAGES + 2 {
        sent.push(probe.send(&format!("note{index}"), "ann").await?["message"].clone());
    }
    let mut as_text = sent.clone();
    as_text.sort_by(|a, b| text(&a["created_at"]).cmp(text(&b["created_at"])));
    let inbox = probe.inbox("ann").await?;
    let got: Vec<_> = listed(&inbox).map(|message| text(&message["message_id"])).collect();
    let oldest = [sent, as_text].iter().any(|order| {
        order[..INBOX_MESSAGES].iter().map(|message| text(&message["message_id"])).eq(got.clone())
    });
    require(oldest, || {
        format!("the inbox holds {} messages that are not the oldest 32", got.len())
    })?;
    for id in got {
        probe.acknowledge_id(id, "ann").await?.accepted()?;
    }
    probe.inbox("ann").await?.has(json!({"messages": [{}, {}]}))
}
