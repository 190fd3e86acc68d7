//! Channels, and how they filter what a session may read.

use serde_json::{Value, json};

use crate::contract::messages::INBOX_MESSAGES;
use crate::server::probe::Probe;
use crate::server::routes::{CHANNEL, SEND, STORE_CHANNEL};
use crate::server::steps::{Changed, LIFETIME, NO_MESSAGE};
use crate::server::{Checked, require};
use crate::shape::time;

cases![
    a_channel_is_stored,
    an_update_keeps_the_first_time,
    an_unknown_channel_gets_404,
    blanks_and_repeats_get_400,
    malformed_values_are_refused,
    an_open_channel_admits_everyone,
    a_restricted_channel_admits_those_listed,
    a_restricted_channel_hides_mail_from_others,
    hidden_mail_does_not_fill_the_inbox,
];

const NO_CHANNEL: &str = "channel not found";

async fn a_channel_is_stored(probe: Probe) -> Checked {
    let fields = |pad: &str| {
        probe.channel("room").with(json!({
            "description": "Safe to ignore",
            "restricted": true,
            "allowed_participants": [format!("{pad}b"), format!("a{pad}")],
            "allowed_agents": [format!("{pad}c")],
            "allowed_roles": [format!("d{pad}")],
        }))
    };
    let stored = probe.submit(&STORE_CHANNEL, &fields(" ")).await?;
    stored.has(json!({"channel": fields("")}))?;
    let created = time(&stored["channel"]["created_at"]);
    let recent = (probe.now() - LIFETIME..probe.now() + LIFETIME).contains(&created);
    require(recent, || format!("created_at is {created}, want the present time"))?;
    probe.get(&CHANNEL, &probe.id("room")).await?.accepted()?.has(stored["channel"].clone())
}

async fn an_update_keeps_the_first_time(probe: Probe) -> Checked {
    let first = json!({"description": "Old", "created_at": "2001-02-03T10:00:00+02:00"});
    probe.store_channel("room", first).await?;
    probe.store_channel("room", json!({"display_name": "Renamed"})).await?;
    probe.get(&CHANNEL, &probe.id("room")).await?.accepted()?.has(json!({
        "display_name": "Renamed",
        "description": null,
        "created_at": "2001-02-03T08:00:00Z",
    }))
}

async fn an_unknown_channel_gets_404(probe: Probe) -> Checked {
    probe.get(&CHANNEL, &probe.id("room")).await?.refused(404, NO_CHANNEL)?;
    let message = probe.message("note", "ann").with(in_room(&probe));
    probe.post(&SEND, &message).await?.refused(404, NO_CHANNEL)?;
    probe.was_not_stored("note").await
}

async fn blanks_and_repeats_get_400(probe: Probe) -> Checked {
    let channel = probe.channel("room");
    probe.demands(&STORE_CHANNEL, &channel, &["channel_id", "display_name"]).await?;
    for kind in ["participant", "agent", "role"] {
        let repeated = channel.with(json!({format!("allowed_{kind}s"): ["a", "a"]}));
        let error = format!(r#"duplicate allowed {kind} "a""#);
        probe.post(&STORE_CHANNEL, &repeated).await?.refused(400, &error)?;
    }
    Ok(())
}

async fn malformed_values_are_refused(probe: Probe) -> Checked {
    for change in [
        json!({"restricted": true}),
        json!({"allowed_participants": [" "]}),
        json!({"allowed_agents": [""]}),
        json!({"allowed_roles": ["a", ""]}),
        json!({"created_at": probe.now() + LIFETIME}),
    ] {
        probe.post(&STORE_CHANNEL, &probe.channel("room").with(change)).await?.rejected()?;
    }
    probe.get(&CHANNEL, &probe.id("room")).await?.refused(404, NO_CHANNEL)
}

async fn an_open_channel_admits_everyone(probe: Probe) -> Checked {
    let stored = probe.store_channel("room", json!({"allowed_agents": ["another"]})).await?;
    probe.join("ann").await?;
    probe.send_with("note", "ann", in_room(&probe)).await?;
    let record = json!({"message": in_room(&probe), "channel": stored["channel"]});
    probe.inbox("ann").await?.has(json!({"messages": [record]}))?;
    probe.acknowledge("note", "ann").await?.accepted().map(drop)
}

async fn a_restricted_channel_admits_those_listed(probe: Probe) -> Checked {
    let rules = json!({
        "restricted": true,
        "allowed_participants": [probe.participant("ann")],
        "allowed_agents": [probe.agent("bob")],
        "allowed_roles": ["conformance"],
    });
    probe.store_channel("room", rules).await?;
    for (name, roles) in [("ann", None), ("bob", None), ("cat", Some(["other", "conformance"]))] {
        let note = format!("for-{name}");
        probe.join_with(name, json!({"roles": roles})).await?;
        probe.send_with(&note, name, in_room(&probe)).await?;
        probe.holds(name, &[&note]).await?;
        probe.acknowledge(&note, name).await?.accepted()?;
    }
    Ok(())
}

async fn a_restricted_channel_hides_mail_from_others(probe: Probe) -> Checked {
    shut_out_ann(&probe).await?;
    probe.send_with("note", "ann", in_room(&probe)).await?;
    probe.holds("ann", &[]).await?;
    probe.acknowledge("note", "ann").await?.refused(404, NO_MESSAGE)?;
    // Access is judged on reading, by the channel as it is then.
    let opened = probe.store_channel("room", json!({})).await?;
    probe.inbox("ann").await?.has(json!({"messages": [{"channel": {
        "channel_id": opened["channel"]["channel_id"],
        "restricted": false,
    }}]}))
}

async fn hidden_mail_does_not_fill_the_inbox(probe: Probe) -> Checked {
    shut_out_ann(&probe).await?;
    for index in 0..INBOX_MESSAGES {
        probe.send_with(&format!("hidden{index}"), "ann", in_room(&probe)).await?;
    }
    probe.send("plain", "ann").await?;
    probe.holds("ann", &["plain"]).await
}

async fn shut_out_ann(probe: &Probe) -> Checked {
    probe.join_with("ann", json!({"roles": ["other"]})).await?;
    let rules = json!({"restricted": true, "allowed_roles": ["conformance"]});
    probe.store_channel("room", rules).await.map(drop)
}

fn in_room(probe: &Probe) -> Value {
    json!({"channel_id": probe.id("room")})
}
