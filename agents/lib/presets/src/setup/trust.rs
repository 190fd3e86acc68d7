//! Whether the user has trusted our hooks in Codex, which silently skips any that they have not.
//!
//! Codex records each decision in `config.toml` as `hooks.state."FILE:event:GROUP:HANDLER"`. We
//! only read those records: writing one would take the decision from the user.

use std::path::Path;

use serde_json::Value;

use super::Obstacle;
use crate::merge::plan::Installed;

pub(super) fn untrusted(file: &Path, hooks: &[Installed<'_>], config: &Value) -> Option<Obstacle> {
    let records = || config["hooks"]["state"].as_object().into_iter().flatten();
    let is_trusted = |hook: &Installed<'_>| {
        records().any(|(key, record)| {
            is_about(key, file, hook)
                && record["trusted_hash"].is_string()
                && record["enabled"] != false
        })
    };
    let skipped = hooks.iter().filter(|hook| !is_trusted(hook)).count();
    (skipped > 0).then(|| Obstacle {
        problem: format!("Codex skips {skipped} of the hivebus hooks until you trust them"),
        fix: "start Codex, type /hooks, and trust and enable each".into(),
    })
}

fn is_about(key: &str, file: &Path, hook: &Installed<'_>) -> bool {
    let place = format!(":{}:{}", hook.group_index, hook.index);
    let Some((path, event)) = key.strip_suffix(&place).and_then(|key| key.rsplit_once(':')) else {
        return false;
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    event.replace('_', "").eq_ignore_ascii_case(hook.event) && real(path.as_ref()) == real(file)
}
