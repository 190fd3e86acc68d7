//! What plain git, GitHub and Gitea each do in their own way.

use hivebus_contracts::change::Landed;
use hivebus_contracts::forge::{Check, CheckState, Done, Errand, Intent, Observed, Published};
use hivebus_rules::merge::{Change, Stated, Tested};

use crate::Fault;

/// Where one repository's changes land. Each step can be taken again after a crash.
pub(crate) trait Backend {
    /// What is worth remembering about one proposal. It may be lost at any time.
    type Work: Default;

    /// Lets one merge go out without waiting.
    type Permit;

    /// Puts the head where it gets checked.
    async fn publish(&self, change: &Change) -> Result<Published, Fault>;

    /// Is asked for before the last look, so that nothing waits between that look and the merge.
    async fn permit(&self) -> Result<Self::Permit, Fault>;

    /// How the change stands now. Only a `last` look, which may lead to the merge, must be complete.
    async fn look(
        &self,
        change: &Change,
        work: &mut Self::Work,
        last: bool,
    ) -> Result<Sight, Fault>;

    /// Waits until another look is worth taking, although the log has not moved.
    async fn news(&self, change: &Change);

    /// What `intent` has landed as, if it has.
    async fn landing(&self, change: &Change, intent: &Intent) -> Result<Option<Landed>, Fault>;

    /// Merges. The permit is that of the last look; without one, the state has to be read again.
    ///
    /// A fault leaves open whether it landed.
    async fn merge(
        &self,
        change: &Change,
        intent: &Intent,
        work: &mut Self::Work,
        permit: Option<Self::Permit>,
    ) -> Result<Merge, Fault>;

    /// Attaches the evidence to the commit that landed.
    async fn attach(&self, change: &Change, landed: &Landed, note: &str) -> Result<(), Fault>;

    /// Does an errand, unless it was done.
    async fn run(&self, errand: &Stated<Errand>) -> Result<Done, Fault>;

    /// Takes in what people do there, for as long as it is not dropped.
    async fn watch(&self);
}

/// What a look found.
pub(crate) enum Sight {
    /// It has not landed. What is left out is not known, or has not changed.
    Open { observed: Option<Observed>, tested: Option<Tested> },
    /// A person merged it.
    Merged(Landed),
}

/// How a merge ended.
pub(crate) enum Merge {
    Landed(Landed),
    /// It certainly did not land, because something moved. It is judged again.
    Overtaken(String),
    /// It certainly did not land, and will not until a person has mended this.
    Refused(String),
}

/// Whether none of these checks stands in the way.
pub(crate) fn all_passed(runs: &[Check]) -> bool {
    runs.iter().all(|run| run.state == CheckState::Passed)
}
