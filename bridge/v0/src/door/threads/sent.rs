//! An envelope in a request or a response.

use hivebus_protocol::{Envelope, Json};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::door::decode;

/// An envelope that has no unknown field, at any depth but in its payload.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct Sent(#[schemars(with = "Shape")] pub(super) Envelope);

/// One message of a thread. The bus signs for it. Its own signature counts if its sender's
/// live session has the key.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename = "Envelope")]
struct Shape {
    message_id: String,
    thread_id: String,
    from: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    visibility: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recipient: Option<String>,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    capability: Option<String>,
    #[schemars(with = "serde_json::Value")]
    payload: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact_ids: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    collection_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<String>,
    sent_at: String,
    idempotency_key: String,
    trace: Trace,
    security: Security,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Trace {
    correlation_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    promotion_status: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Security {
    scheme: String,
    nonce: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    signed: bool,
}

impl Sent {
    /// The envelope, which must be of the type that its route takes.
    pub(super) fn of_type(self, kind: &str) -> Result<Envelope, hivebus_protocol::Refusal> {
        let wanted = || format!("the envelope's type must be {kind}");
        hivebus_protocol::Code::Invalid.unless(self.0.kind == kind, wanted).map(|()| self.0)
    }
}

impl<'de> Deserialize<'de> for Sent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = Json::deserialize(from)?;
        decode::leniently::<Shape>(text.parse().map_err(Error::custom)?).map_err(Error::custom)?;
        Envelope::decode(text.text()).map(Self).map_err(Error::custom)
    }
}
