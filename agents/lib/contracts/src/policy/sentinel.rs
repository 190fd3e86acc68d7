//! The sentinel's settings.

use serde::{Deserialize, Serialize};

/// What changes are scanned for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sentinel {
    /// Rules that are switched off.
    pub disable: Vec<String>,
    /// Replaces the built-in list of sensitive paths.
    pub sensitive_paths: Option<Vec<String>>,
    /// Authors whose changes are not flagged.
    pub exempt: Vec<String>,
}
