//! What agents and people ask of the relay.

use crate::policy::Mode;

/// The requests that an agent's own key may send in this mode. A `reviewer` may also give verdicts.
pub fn open_to(mode: Mode, reviewer: bool) -> Vec<String> {
    let ladder = [
        (reviewer, "pr.review"),
        (mode >= Mode::Issues, "issue.*"),
        (mode >= Mode::Prs, "pr.open"),
        (mode >= Mode::Prs, "pr.hold"),
        (mode >= Mode::Merge, "pr.merge"),
    ];
    ladder.into_iter().filter(|(open, _)| *open).map(|(_, kind)| kind.into()).collect()
}

/// What an agent's own key may read: enough for `hivebus pr show`.
pub const AGENT_READS: &[&str] = &["fleet.*", "pr.*", "issue.*", "change.*", "forge.*"];
