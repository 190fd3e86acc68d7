//! The plain HTTP routes, with one curl for each request.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Client, Letter, string};
use crate::door::Door;
use crate::stage::{Setting, Stage, pause};

/// Ten years, so that no jump of the clock expires a message.
const TTL_SECONDS: u64 = 10 * 365 * 24 * 3600;

pub(super) fn register(stage: &Stage, setting: &Setting) -> Result<()> {
    let name = Door::V0.reader();
    let session = json!({
        "agent_id": name, "installation_id": "curl", "session_id": "reading", "participant_id": name,
        "delivery_mode": "queued_delivery", "session_status": "online",
        "lease_expires_at": "2999-01-01T00:00:00Z",
    });
    stage.wait_for(|| {
        let reply = curl(stage, setting, &name, "sessions/register", Some(&session));
        (reply["status"] != "registered").then(|| format!("a v0 session, but got {reply}"))
    })
}

pub(super) fn write(mut client: Client) {
    while client.stage.is_sending() {
        let Letter { id, to, text } = client.compose_for_anyone();
        let message = json!({
            "message_id": id, "sender_session_id": "writing", "sender_participant_id": client.name,
            "target_participant_id": to, "body": text, "ttl_seconds": TTL_SECONDS,
        });
        while client.stage.is_sending() {
            let reply = client.request("messages/send", Some(&message));
            if reply["status"] == "queued" {
                client.note_receipt(&reply["message"]["message_id"], &reply, Some(&text));
                break;
            }
            pause(50);
        }
        client.rest(300);
    }
}

pub(super) fn read(client: Client) {
    let session = json!({ "session_id": "reading" });
    while client.stage.is_running() {
        client.note_opening();
        let inbox = client.request("sessions/reading/inbox?wait=5s", None);
        for record in inbox["messages"].as_array().into_iter().flatten() {
            let message = &record["message"];
            client.note_delivery(&message["sender_participant_id"], &message["body"], None);
            let path = format!("messages/{}/deliver", string(&message["message_id"]));
            client.request(&path, Some(&session));
        }
        pause(50);
    }
}

impl Client<'_> {
    fn request(&self, path: &str, body: Option<&Value>) -> Value {
        curl(self.stage, &self.setting, &self.name, path, body)
    }
}

fn curl(stage: &Stage, setting: &Setting, label: &str, path: &str, body: Option<&Value>) -> Value {
    let mut curl = stage.tool("curl");
    curl.args(["-sS", "--oauth2-bearer", &setting.token]);
    curl.arg(format!("http://{}/v0/agents/{path}", setting.v0));
    curl.args(body.into_iter().flat_map(|body| ["--data-raw".into(), body.to_string()]));
    stage.attempt(label, &mut curl).unwrap_or_default()
}
