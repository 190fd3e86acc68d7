//! Register and heartbeat.

use hivebus_protocol::SecretKey;
use serde_json::{Value, json};

use crate::server::probe::Probe;
use crate::server::routes::{HEARTBEAT, REGISTER, Route};
use crate::server::steps::{Changed, LIFETIME};
use crate::server::{Checked, require};
use crate::shape::time;

cases![
    every_field_is_stored,
    labels_are_trimmed,
    ids_are_free_text,
    the_lease_is_given_in_utc,
    blank_fields_get_400,
    unknown_choices_and_repeats_get_400,
    malformed_values_are_refused,
    an_update_replaces_the_fields,
    an_update_keeps_the_handle_and_first_time,
    register_replaces_other_sessions,
    heartbeat_creates_and_revives_without_replacing,
];

static BOTH: [&Route; 2] = [&REGISTER, &HEARTBEAT];

async fn every_field_is_stored(probe: Probe) -> Checked {
    let full = probe.session("ann").with(optional_fields(&probe));
    for route in BOTH {
        probe.submit(route, &full).await?.has(json!({"session": full}))?;
        probe.inbox("ann").await?.has(json!({"session": full}))?;
    }
    let replaced = probe.session("bob").with(json!({
        "delivery_mode": "outbound_only",
        "session_status": "replaced",
        "replaces_session_id": probe.id("earlier"),
    }));
    probe.submit(&REGISTER, &replaced).await?.has(json!({"session": replaced}))
}

async fn labels_are_trimmed(probe: Probe) -> Checked {
    let (key, handle) = (SecretKey::generate().public(), probe.id("handle"));
    let labels = |pad: &str| {
        json!({
            "capabilities": [format!("{pad}repo_status{pad}")],
            "roles": [format!("{pad}conformance{pad}")],
            "answer_public_key": format!("{pad}{key}{pad}"),
            "handle": format!("{pad}{handle}{pad}"),
            "repository": format!("{pad}lantern{pad}"),
        })
    };
    probe.join_with("ann", labels(" \t")).await?.has(json!({"session": labels("")}))
}

async fn ids_are_free_text(probe: Probe) -> Checked {
    let ids = json!({
        "agent_id": " Ann's agent ",
        "installation_id": " Büro, 2. Stock ",
        "participant_id": probe.participant("Ann (née Lee)"),
    });
    probe.join_with("ann", ids.clone()).await?.has(json!({"session": ids}))?;
    probe.send("note", "Ann (née Lee)").await?;
    probe.holds("ann", &["note"]).await
}

async fn the_lease_is_given_in_utc(probe: Probe) -> Checked {
    for (given, want) in [
        ("2001-02-03T10:00:00.250+05:30", "2001-02-03T04:30:00.25Z"),
        ("2001-02-03T10:00:00.1234567899-00:00", "2001-02-03T10:00:00.123456789Z"),
    ] {
        let registered = probe.join_with("ann", json!({"lease_expires_at": given})).await?;
        registered.has(json!({"session": {"lease_expires_at": want}}))?;
    }
    Ok(())
}

async fn blank_fields_get_400(probe: Probe) -> Checked {
    let fields =
        ["agent_id", "installation_id", "session_id", "participant_id", "lease_expires_at"];
    for route in BOTH {
        probe.demands(route, &probe.session("ann"), &fields).await?;
    }
    probe.is_gone("ann").await
}

async fn unknown_choices_and_repeats_get_400(probe: Probe) -> Checked {
    for (change, error) in [
        (json!({"delivery_mode": "pigeon"}), r#"unsupported delivery_mode "pigeon""#),
        (json!({"delivery_mode": null}), r#"unsupported delivery_mode """#),
        (json!({"session_status": "ONLINE"}), r#"unsupported session_status "ONLINE""#),
        (json!({"session_status": null}), r#"unsupported session_status """#),
        (json!({"capabilities": ["a", "b", "a"]}), r#"duplicate capability "a""#),
        (json!({"roles": ["a", "a"]}), r#"duplicate role "a""#),
    ] {
        let request = probe.session("ann").with(change);
        for route in BOTH {
            probe.post(route, &request).await?.refused(400, error)?;
        }
    }
    probe.is_gone("ann").await
}

async fn malformed_values_are_refused(probe: Probe) -> Checked {
    let session = probe.session("ann");
    for change in [
        json!({"lease_expires_at": "tomorrow"}),
        json!({"lease_expires_at": "2001-02-03T10:00:00"}),
        json!({"answer_public_key": "not base64"}),
        json!({"answer_public_key": "c2hvcnQ="}),
        json!({"capabilities": ["a", " "]}),
        json!({"roles": [""]}),
        json!({"replaces_session_id": probe.id("earlier")}),
    ] {
        let request = session.with(change);
        for route in BOTH {
            probe.post(route, &request).await?.rejected()?;
        }
    }
    let replacing =
        json!({"session_status": "replaced", "replaces_session_id": probe.id("earlier")});
    probe.post(&HEARTBEAT, &session.with(replacing)).await?.rejected()?;
    probe.is_gone("ann").await
}

async fn an_update_replaces_the_fields(probe: Probe) -> Checked {
    for route in BOTH {
        probe.join_with("ann", optional_fields(&probe)).await?;
        let update = probe.sibling("ann", "bob").with(json!({
            "agent_id": probe.agent("bob"),
            "handle": probe.id("renamed"),
            "lease_expires_at": (probe.now() + LIFETIME * 2).whole_seconds(),
        }));
        probe.submit(route, &update).await?;
        let inbox = probe.inbox("ann").await?;
        inbox.has(json!({"session": update}))?;
        inbox.has(json!({"session": {
            "answer_public_key": null, "capabilities": null, "roles": null, "host_alias": null,
        }}))?;
    }
    Ok(())
}

async fn an_update_keeps_the_handle_and_first_time(probe: Probe) -> Checked {
    let first = probe.join_with("ann", optional_fields(&probe)).await?;
    let first = &first["session"];
    let mut seen = time(&first["last_seen_at"]);
    for route in BOTH {
        probe.pause().await;
        let updated = probe.submit(route, &probe.session("ann")).await?;
        updated.has(json!({"session": {
            "handle": first["handle"],
            "repository": first["repository"],
            "registered_at": first["registered_at"],
        }}))?;
        let before = std::mem::replace(&mut seen, time(&updated["session"]["last_seen_at"]));
        require(seen > before, || format!("last_seen_at is {seen}, want later than {before}"))?;
    }
    Ok(())
}

async fn register_replaces_other_sessions(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.join("bob").await?;
    probe.submit(&REGISTER, &probe.sibling("second", "ann")).await?;
    probe.is_gone("ann").await?;
    probe.inbox("second").await?;
    let offline = probe.sibling("third", "ann").with(json!({"session_status": "offline"}));
    probe.submit(&REGISTER, &offline).await?;
    probe.is_gone("second").await?;
    probe.inbox("bob").await.map(drop)
}

async fn heartbeat_creates_and_revives_without_replacing(probe: Probe) -> Checked {
    probe.submit(&HEARTBEAT, &probe.session("ann")).await?;
    probe.inbox("ann").await?;
    probe.submit(&REGISTER, &probe.sibling("second", "ann")).await?;
    probe.submit(&HEARTBEAT, &probe.session("ann")).await?;
    probe.inbox("ann").await?;
    probe.inbox("second").await.map(drop)
}

fn optional_fields(probe: &Probe) -> Value {
    json!({
        "capabilities": ["repo_status", "canonical_worktree_status"],
        "roles": ["conformance-b", "conformance-a"],
        "answer_public_key": SecretKey::generate().public(),
        "handle": probe.id("handle"),
        "repository": "lantern",
        "host_alias": "attic",
    })
}
