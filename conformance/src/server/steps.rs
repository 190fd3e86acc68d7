//! The requests that cases are built from.
//!
//! Things go by short names, which [`Probe::id`] makes unique. Unless a case says otherwise, the
//! session `ann` has the participant `ann.participant` and the agent `ann.agent`.

use std::time::Duration;

use serde_json::{Value, json};

use super::probe::Probe;
use super::reply::{Body, Reply};
use super::routes::{DELIVER, INBOX, MESSAGE, REGISTER, Route, SEND, STORE_CHANNEL};
use super::{Checked, Stop};
use crate::contract::messages::listed;
use crate::report::difference;
use crate::shape::text;

/// How long sessions and messages last: beyond any case, yet soon gone from a server in use.
pub(super) const LIFETIME: Duration = Duration::from_secs(300);

pub(super) const NO_SESSION: &str = "agent session not found";
pub(super) const NO_MESSAGE: &str = "agent message not found";

pub(super) trait Changed {
    /// The object with these fields set. `null` removes one.
    fn with(&self, changes: Value) -> Value;
}

impl Changed for Value {
    fn with(&self, changes: Value) -> Value {
        let objects = [self, &changes].into_iter().filter_map(Value::as_object);
        let mut fields: serde_json::Map<_, _> = objects.flat_map(Clone::clone).collect();
        fields.retain(|_, value| !value.is_null());
        fields.into()
    }
}

impl Probe {
    pub fn participant(&self, name: &str) -> String {
        self.id(&format!("{name}.participant"))
    }

    pub fn agent(&self, name: &str) -> String {
        self.id(&format!("{name}.agent"))
    }

    /// The least that registers a live session.
    pub fn session(&self, name: &str) -> Value {
        json!({
            "agent_id": self.agent(name),
            "installation_id": "conformance",
            "session_id": self.id(name),
            "participant_id": self.participant(name),
            "delivery_mode": "queued_delivery",
            "session_status": "online",
            "lease_expires_at": (self.now() + LIFETIME).whole_seconds(),
        })
    }

    /// Another session for the participant of the session `of`.
    pub fn sibling(&self, name: &str, of: &str) -> Value {
        self.session(name).with(json!({"participant_id": self.participant(of)}))
    }

    /// A message for the participant of `to`, from a sender that has no session.
    pub fn message(&self, name: &str, to: &str) -> Value {
        json!({
            "message_id": self.id(name),
            "sender_session_id": self.id("sender"),
            "sender_participant_id": self.participant("sender"),
            "target_participant_id": self.participant(to),
            "body": format!("conformance check: {name}"),
            "ttl_seconds": LIFETIME.as_secs(),
        })
    }

    /// A channel that is open to all.
    pub fn channel(&self, name: &str) -> Value {
        json!({"channel_id": self.id(name), "display_name": "Conformance", "restricted": false})
    }

    /// Posts a request that must succeed.
    pub async fn submit(&self, route: &'static Route, request: &Value) -> Checked<Body> {
        self.post(route, request).await?.accepted()
    }

    pub async fn join(&self, name: &str) -> Checked<Body> {
        self.submit(&REGISTER, &self.session(name)).await
    }

    pub async fn join_with(&self, name: &str, changes: Value) -> Checked<Body> {
        self.submit(&REGISTER, &self.session(name).with(changes)).await
    }

    pub async fn send(&self, name: &str, to: &str) -> Checked<Body> {
        self.submit(&SEND, &self.message(name, to)).await
    }

    pub async fn send_with(&self, name: &str, to: &str, changes: Value) -> Checked<Body> {
        self.submit(&SEND, &self.message(name, to).with(changes)).await
    }

    pub async fn store_channel(&self, name: &str, changes: Value) -> Checked<Body> {
        self.submit(&STORE_CHANNEL, &self.channel(name).with(changes)).await
    }

    pub async fn acknowledge(&self, message: &str, session: &str) -> Checked<Reply> {
        self.acknowledge_id(&self.id(message), session).await
    }

    /// For a message whose id the case did not get from [`Probe::id`].
    pub async fn acknowledge_id(&self, id: &str, session: &str) -> Checked<Reply> {
        self.make(self.call(&DELIVER, id, Some(&json!({"session_id": self.id(session)})))).await
    }

    pub async fn inbox(&self, session: &str) -> Checked<Body> {
        self.get(&INBOX, &self.id(session)).await?.accepted()
    }

    pub async fn record(&self, message: &str) -> Checked<Body> {
        self.get(&MESSAGE, &self.id(message)).await?.accepted()
    }

    /// Requires the session's inbox to hold these messages and no others. The order is left to
    /// the inbox's shape, which knows the orders that servers may use.
    pub async fn holds(&self, session: &str, messages: &[&str]) -> Checked {
        let (inbox, prefix) = (self.inbox(session).await?, self.id(""));
        let ids = listed(&inbox).map(|message| text(&message["message_id"]));
        let mut got: Vec<_> = ids.map(|id| id.strip_prefix(&prefix).unwrap_or(id)).collect();
        let mut want = messages.to_vec();
        got.sort_unstable();
        want.sort_unstable();
        let what = format!("the inbox of {}", self.id(session));
        let problem = difference(&what, &format!("{got:?}"), &format!("{want:?}"));
        problem.map_or(Ok(()), |problem| Err(Stop::Failed(problem)))
    }

    /// Requires the session to be unknown or not live.
    pub async fn is_gone(&self, session: &str) -> Checked {
        self.get(&INBOX, &self.id(session)).await?.refused(404, NO_SESSION)
    }

    /// Requires the message never to have been stored.
    pub async fn was_not_stored(&self, message: &str) -> Checked {
        self.get(&MESSAGE, &self.id(message)).await?.refused(404, NO_MESSAGE)
    }

    /// Requires a 400 that names the field, when any one of `fields` is missing or blank.
    pub async fn demands(
        &self,
        route: &'static Route,
        request: &Value,
        fields: &[&str],
    ) -> Checked {
        for &field in fields {
            for nothing in [Value::Null, " \t".into()] {
                let reply = self.post(route, &request.with(json!({field: nothing}))).await?;
                reply.refused(400, &format!("{field} is required"))?;
            }
        }
        Ok(())
    }
}
