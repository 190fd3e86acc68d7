//! Where GitHub's API and Gitea's differ. Everything else is written once, for both.

use hivebus_contracts::policy::MergeMethod;
use hivebus_protocol::Time;
use serde_json::Value;
use ureq::http::Method;

use super::api::Api;
use super::checks::{Report, Required};
use super::wire::{Label, Pull, User};
use crate::Fault;

pub(super) trait Dialect {
    /// The tip of `branch`, and the checks that its protection requires.
    async fn branch(api: Api<'_>, branch: &str) -> Result<(String, Vec<Required>), Fault>;

    /// The newest report of each check on `commit`.
    async fn reports(api: Api<'_>, commit: &str) -> Result<Vec<Report>, Fault>;

    /// What happened to an issue or pull request, oldest first.
    async fn history(api: Api<'_>, number: u64) -> Result<Vec<Event>, Fault>;

    /// The login that the bridge's writes appear under.
    async fn own_login(api: Api<'_>) -> Result<String, Fault>;

    /// Open pull requests, among which are those from the repository's own `branch`.
    async fn pulls_from(api: Api<'_>, branch: &str) -> Result<Vec<Pull>, Fault>;

    /// The request to merge, which the forge has to refuse if the head is another.
    fn merge(head: &str, method: MergeMethod, title: &str, message: &str) -> (Method, Value);

    /// What stands for `label` in a path.
    fn label_key(label: &Label) -> String;
}

/// Something in the history of an issue or pull request.
pub(super) enum Event {
    Labelled {
        label: String,
        by: Option<User>,
        at: Time,
    },
    /// A forced push, or a change of target.
    Rewritten,
}
