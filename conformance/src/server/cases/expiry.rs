//! What time does to messages and leases. These cases need the server's clock to run.

use std::time::Duration;

use serde_json::json;

use crate::server::probe::Probe;
use crate::server::reply::Reply;
use crate::server::routes::{HEARTBEAT, INBOX, MESSAGE};
use crate::server::steps::NO_SESSION;
use crate::server::{Checked, require};
use crate::shape::time;

cases![unread_mail_expires, a_lease_lapses_and_the_mail_stays];

/// The shortest life that a message can be given.
const MOMENT: Duration = Duration::from_secs(1);

async fn unread_mail_expires(probe: Probe) -> Checked {
    probe.join("ann").await?;
    probe.send_with("brief", "ann", json!({"ttl_seconds": MOMENT.as_secs()})).await?;
    probe.send("lasting", "ann").await?;
    let queued =
        |reply: &Reply| reply.accepted().is_ok_and(|it| it["message"]["state"] == "queued");
    let reply = probe.await_change((&MESSAGE, &probe.id("brief")), MOMENT, queued).await?;
    let record = reply.accepted()?;
    record.has(
        json!({"message": {"state": "expired"}, "events": [{}, {"target_session_id": null}]}),
    )?;
    let (due, expired) =
        (time(&record["message"]["expires_at"]), time(&record["events"][1]["event_at"]));
    require(due <= expired, || format!("the message expired at {expired}, before {due}"))?;
    probe.holds("ann", &["lasting"]).await?;
    probe.acknowledge("brief", "ann").await?.refused(409, "agent message is already finalized")?;
    probe.send("later", "ann").await?.has(json!({"receipt": {"queue_position": 2}}))
}

/// The inbox is read all the while, which must not renew the lease.
async fn a_lease_lapses_and_the_mail_stays(probe: Probe) -> Checked {
    probe.send("note", "ann").await?;
    probe.join_with("ann", json!({"lease_expires_at": probe.now() + MOMENT})).await?;
    let reply = probe.await_change((&INBOX, &probe.id("ann")), MOMENT, Reply::is_success).await?;
    reply.refused(404, NO_SESSION)?;
    probe.acknowledge("note", "ann").await?.refused(404, NO_SESSION)?;
    probe.submit(&HEARTBEAT, &probe.session("ann")).await?;
    probe.holds("ann", &["note"]).await
}
