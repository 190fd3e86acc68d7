//! What needs a person's attention.

use hivebus_screen::Screen;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Something is wrong. It stands until it is [`Clear`]ed, or replaced by one with the same key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// What it is about, as `KIND:SUBJECT`, such as `crash-loop:coder`.
    pub key: String,
    /// What happened, for people. It may quote others.
    pub text: String,
    /// The one command that would mend it, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fix: Option<String>,
}

/// The alert with this key no longer stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clear {
    /// Its key.
    pub key: String,
}

payloads! {
    Alert = "alert.raise",
    Clear = "alert.clear",
}

/// Enough for a reason and an excerpt. The rest is in the task's output.
const TEXT_LETTERS: usize = 2000;

impl Alert {
    /// An alert that holds no secret, whatever `text` quotes.
    pub fn new(key: impl Into<String>, text: impl AsRef<str>) -> Self {
        let text = Screen::default().redact(text.as_ref()).chars().take(TEXT_LETTERS).collect();
        Self { key: key.into(), text, fix: None }
    }

    /// Names the command that would mend it.
    #[must_use]
    pub fn fixed_by(self, command: impl Into<String>) -> Self {
        Self { fix: Some(command.into()), ..self }
    }

    /// The part of the key before the colon.
    pub fn kind(&self) -> &str {
        self.key.split(':').next().unwrap_or_default()
    }
}
