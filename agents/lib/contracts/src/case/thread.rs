//! A thread, its participants and its evidence, in v0's shapes.

use hivebus_protocol::{Digest, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// A reported problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Thread {
    /// Unique on the bus.
    pub thread_id: String,
    /// The problem in a line.
    pub title: String,
    /// How far it has got.
    pub status: Status,
    /// Sets its work order's priority, and its limits where those are enforced.
    pub customer_tier: Tier,
    /// What reported it.
    pub source: String,
    /// The problem at more length.
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: String,
    /// Who takes part. At least one.
    pub participants: Vec<Participant>,
    /// Its artifacts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<Artifact>,
    /// When it was reported.
    #[schemars(with = "String")]
    pub created_at: Time,
    /// When its status last changed.
    #[schemars(with = "String")]
    pub updated_at: Time,
}

/// How far a thread has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nobody has looked yet.
    Reported,
    /// Evidence is coming in.
    Collecting,
    /// Somebody is looking for the cause.
    Investigating,
    /// A question needs its answer.
    WaitingForInput,
    /// There is work to do.
    ReadyForWorkOrder,
    /// The work is done.
    Done,
    /// It came to nothing.
    Failed,
    /// It was called off.
    Cancelled,
}

/// A customer's plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// The smallest limits, and priority P3.
    Free,
    /// Priority P2.
    #[default]
    Pro,
    /// Priority P1.
    Teams,
    /// The largest limits, and priority P1.
    Enterprise,
}

/// Somebody who takes part in a thread. It describes, and gives no authority.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Participant {
    /// Its name.
    pub id: String,
    /// `human`, `agent` or `service`. Without one it follows from `kind`.
    #[serde(skip_serializing_if = "is_default")]
    pub participant_type: String,
    /// As the type, or `collector` for a service.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// What to call it.
    #[serde(skip_serializing_if = "is_default")]
    pub display_name: String,
    /// `thread` or `internal`.
    #[serde(skip_serializing_if = "is_default")]
    pub visibility: String,
    /// What it says that it can do.
    #[serde(skip_serializing_if = "is_default")]
    pub capabilities: Vec<String>,
    /// Who it is, if a human.
    #[serde(skip_serializing_if = "is_default")]
    pub human: Option<HumanIdentity>,
    /// Who it is, if an agent.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<AgentIdentity>,
    /// Who it is, if a service.
    #[serde(skip_serializing_if = "is_default")]
    pub service: Option<ServiceIdentity>,
}

/// Which human a participant is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HumanIdentity {
    /// The person.
    pub human_id: String,
    /// Their job.
    #[serde(skip_serializing_if = "is_default")]
    pub role: String,
    /// `in_thread` or `triage_queue`.
    #[serde(skip_serializing_if = "is_default")]
    pub delivery_preference: String,
}

/// Which agent a participant is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentIdentity {
    /// The agent.
    pub agent_id: String,
    /// Where it is installed.
    #[serde(skip_serializing_if = "is_default")]
    pub installation_id: String,
}

/// Which service a participant is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServiceIdentity {
    /// The service.
    pub service_name: String,
}

/// One piece of evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// Unique in its thread. A diagnosis cites it.
    pub artifact_id: String,
    /// What to call it.
    pub name: String,
    /// What sort of thing it is, such as `log`.
    pub kind: String,
    /// Where its bytes are: `artifact://sha256/` and the digest, if the bus has them.
    pub uri: String,
    /// The SHA-256 of the bytes.
    #[schemars(with = "String")]
    #[serde(deserialize_with = "lower_case")]
    pub sha256: Digest,
    /// How many there are.
    #[serde(default)]
    pub size_bytes: u64,
    /// Their media type.
    pub content_type: String,
    /// Whether secrets were taken out.
    #[serde(default)]
    pub redacted: bool,
}

/// Opens the thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    /// The thread as it starts.
    pub thread: Thread,
}

/// Changes the thread's status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    /// The new status.
    pub status: Status,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// When, if not at the entry's time. Only an import gives one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updated_at: Option<Time>,
}

/// Describes evidence whose bytes the bus was not given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declared(pub Artifact);

/// Adds evidence whose bytes the bus holds, and has checked against the digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attached(pub Artifact);

impl Artifact {
    /// The address of bytes that the bus holds.
    pub fn uri_of(sha256: Digest) -> String {
        format!("artifact://sha256/{sha256}")
    }
}

fn lower_case<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Digest, D::Error> {
    let text = String::deserialize(from)?;
    let digest = text.parse().ok().filter(|digest: &Digest| digest.to_string() == text);
    digest.ok_or_else(|| serde::de::Error::custom("sha256 must be 64 lower-case hex digits"))
}
