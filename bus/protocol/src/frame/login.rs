//! The frames that open a connection.

use serde::{Deserialize, Serialize};

use super::VERSION;
use crate::control::Charter;
use crate::{Json, PublicKey, Purpose, SecretKey, Signature, Verifier, is_default};

/// The bus's first frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The protocol versions that the bus speaks.
    pub protocols: Vec<u32>,
    /// The bus's release.
    pub release: String,
    /// Whether a client started it, so that `serve` or a newer release may take over.
    pub on_demand: bool,
    /// The charter in force.
    pub charter: Charter,
    /// What the client must sign. It is new for each connection.
    pub challenge: String,
}

/// The client's first frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hello {
    /// Act under a name.
    Login(Box<Login>),
    /// Stop the bus: the challenge, signed by the bus's own key. Every version accepts this frame.
    Stop(Signature),
    /// Sent by a relay before it hands the stream to someone else. It gets no reply. Once one
    /// has set [`Relay::only`], no other can follow.
    Relay(Relay),
}

/// What a relay says of the stream that it carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relay {
    /// The machine at the far end. Answers between machines are bound as `repo_id_only`.
    pub machine: String,
    /// The only name that may log in, if there is to be only one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only: Option<String>,
}

/// Proves a key and says which name it acts under.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    /// The protocol version that the client chose.
    pub protocol: u32,
    /// The name.
    pub name: String,
    /// The key.
    pub key: PublicKey,
    /// The key's signature on the challenge and the name.
    pub proof: Signature,
    /// A signed [`Claim`](crate::control::Claim) or [`Enrol`](crate::control::Enrol), if the name is free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<Json>,
    /// What this connection offers while it lasts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub presence: Presence,
}

impl Login {
    /// Answers `greeting` as `name`.
    pub fn new(
        greeting: &Greeting,
        name: &str,
        key: &SecretKey,
        presence: Presence,
    ) -> Result<Self, crate::KeyError> {
        let proof =
            key.try_sign(Purpose::Login, &[greeting.challenge.as_bytes(), name.as_bytes()])?;
        Ok(Self {
            protocol: VERSION,
            name: name.into(),
            key: key.public(),
            proof,
            claim: None,
            presence,
        })
    }

    /// The key, if it is sound and signed this greeting's challenge.
    pub fn proven(&self, greeting: &Greeting) -> Option<Verifier> {
        let parts = [greeting.challenge.as_bytes(), self.name.as_bytes()];
        self.key.verifier().ok().filter(|key| key.signed(Purpose::Login, &parts, &self.proof))
    }
}

/// What a connection says about itself. It is unsigned and stays out of the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// The question types that it answers.
    #[serde(skip_serializing_if = "is_default")]
    pub answers: Vec<String>,
    /// The checkout that it answers for.
    #[serde(skip_serializing_if = "is_default")]
    pub checkout: String,
    /// The coding agent behind it, such as `claude`.
    #[serde(skip_serializing_if = "is_default")]
    pub cli: String,
    /// The branch that it is on.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: String,
    /// What that agent is doing.
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Option<Activity>,
}

/// What a coding agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It is in a turn.
    Busy,
    /// Its turn has ended.
    Idle,
    /// It cannot go on without a person.
    Waiting,
}
