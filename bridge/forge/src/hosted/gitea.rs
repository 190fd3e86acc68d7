//! Gitea's own words.

use hivebus_contracts::forge::CheckState;
use hivebus_contracts::policy::MergeMethod;
use hivebus_protocol::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::address::escaped;
use super::api::Api;
use super::checks::{Report, Reporter, Required};
use super::dialect::{Dialect, Event};
use super::wire::{Label, Pull, User};
use crate::Fault;

pub(super) struct Gitea;

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    status: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct Happening {
    #[serde(rename = "type")]
    kind: String,
    user: Option<User>,
    label: Option<Label>,
    body: String,
    created_at: Time,
}

impl Dialect for Gitea {
    async fn branch(api: Api<'_>, branch: &str) -> Result<(String, Vec<Required>), Fault> {
        let branch: Branch = api.get(&format!("branches/{}", escaped(branch))).await?;
        let patterns = branch.status_check_contexts.filter(|_| branch.enable_status_check);
        let required = patterns
            .into_iter()
            .flatten()
            .map(|name| Required { is_pattern: true, ..Required::named(name) });
        Ok((branch.commit.id, required.collect()))
    }

    /// Its combined state takes a warning for a success, so each status is judged here.
    async fn reports(api: Api<'_>, commit: &str) -> Result<Vec<Report>, Fault> {
        let report = |Status { context, status, description, target_url }| {
            let state = match status.as_str() {
                "success" | "skipped" => CheckState::Passed,
                "pending" => CheckState::Pending,
                _ => CheckState::Failed,
            };
            Report {
                name: context,
                state,
                words: vec![target_url, description],
                reporter: Reporter::Person,
            }
        };
        Ok(api
            .list_in(&format!("commits/{commit}/status"), "/statuses")
            .await?
            .into_iter()
            .map(report)
            .collect())
    }

    async fn history(api: Api<'_>, number: u64) -> Result<Vec<Event>, Fault> {
        let is_forced = |body: &str| {
            serde_json::from_str::<Value>(body).is_ok_and(|push| push["is_force_push"] == true)
        };
        let event = |it: Happening| match it.kind.as_str() {
            // Taking a label off leaves the body empty.
            "label" if it.body == "1" => {
                Some(Event::Labelled { label: it.label?.name, by: it.user, at: it.created_at })
            }
            "pull_push" if is_forced(&it.body) => Some(Event::Rewritten),
            "change_target_branch" => Some(Event::Rewritten),
            _ => None,
        };
        Ok(api
            .list(&format!("issues/{number}/timeline"))
            .await?
            .into_iter()
            .filter_map(event)
            .collect())
    }

    async fn own_login(api: Api<'_>) -> Result<String, Fault> {
        Ok(api.get::<User>("/user").await?.login)
    }

    async fn pulls_from(api: Api<'_>, _: &str) -> Result<Vec<Pull>, Fault> {
        api.list("pulls?state=open").await
    }

    /// It would ignore GitHub's `sha`, and merge whatever head it has.
    fn merge(head: &str, method: MergeMethod, title: &str, message: &str) -> (Method, Value) {
        (
            Method::POST,
            json!({"head_commit_id": head, "Do": method, "MergeTitleField": title, "MergeMessageField": message}),
        )
    }

    fn label_key(label: &Label) -> String {
        label.id.unwrap_or_default().to_string()
    }
}
