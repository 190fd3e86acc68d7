//! How an agent is described to people.

use crate::frame::{Activity, Agent};

impl Agent {
    /// What the agent is doing, in a word or a few.
    pub fn state(&self, retired: bool) -> &'static str {
        match self {
            Self { revoked: true, .. } => "revoked",
            Self { enrolled: true, .. } => "machine",
            _ if retired => "retired",
            Self { online: false, .. } => "offline",
            _ if let Some(activity) = self.presence.activity => match activity {
                Activity::Busy => "busy",
                Activity::Idle => "idle",
                Activity::Waiting => "waiting for a person",
            },
            _ if self.presence.answers.is_empty() || !self.presence.cli.is_empty() => "online",
            _ => "answering",
        }
    }
}
