//! GitHub's own words.

use std::collections::BTreeSet;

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

pub(super) struct GitHub;

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
    #[serde(default)]
    protection: Protection,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Default, Deserialize)]
struct Protection {
    required_status_checks: Option<Requirements>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    #[serde(alias = "required_status_checks")]
    checks: Vec<Requirement>,
}

#[derive(Deserialize)]
struct Requirement {
    context: String,
    /// Negative for "any".
    #[serde(alias = "integration_id")]
    app_id: Option<i64>,
}

#[derive(Deserialize)]
struct Rule {
    parameters: Option<Requirements>,
}

/// A check run, or a suite of them.
#[derive(Deserialize)]
struct Run {
    name: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
    app: Option<App>,
    html_url: Option<String>,
    #[serde(default)]
    output: Output,
    latest_check_runs_count: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    id: u64,
    #[serde(default)]
    slug: String,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
    creator: Option<User>,
}

#[derive(Deserialize)]
struct Happening {
    event: String,
    actor: Option<User>,
    label: Option<Label>,
    created_at: Time,
}

impl Dialect for GitHub {
    async fn branch(api: Api<'_>, branch: &str) -> Result<(String, Vec<Required>), Fault> {
        let rules = match api.list::<Rule>(&format!("rules/branches/{}", escaped(branch))).await {
            // A private repository on the free plan can have none.
            Err(fault) if fault.status == Some(403) && fault.text.contains("Upgrade to") => {
                Vec::new()
            }
            rules => rules?,
        };
        let Branch { commit, protection } =
            api.get(&format!("branches/{}", escaped(branch))).await?;
        let all = rules
            .into_iter()
            .filter_map(|rule| rule.parameters)
            .chain(protection.required_status_checks);
        let required = all.flat_map(|all| all.checks).map(|Requirement { context, app_id }| {
            Required { app: app_id.and_then(|id| id.try_into().ok()), ..Required::named(context) }
        });
        Ok((commit.sha, required.collect()))
    }

    async fn reports(api: Api<'_>, commit: &str) -> Result<Vec<Report>, Fault> {
        // Suites come first: a run that appears in between is then covered by one or the other.
        let suites: Vec<Run> =
            api.list_in(&format!("commits/{commit}/check-suites"), "/check_suites").await?;
        let runs: Vec<Run> = api
            .list_in(&format!("commits/{commit}/check-runs?filter=latest"), "/check_runs")
            .await?;
        let mut statuses: Vec<Status> = api.list(&format!("commits/{commit}/statuses")).await?;
        // They are listed newest first.
        let mut seen = BTreeSet::new();
        statuses.retain(|status| seen.insert(status.context.to_lowercase()));
        let runs = suites.into_iter().filter(Run::is_telling_suite).chain(runs).map(Run::report);
        Ok(runs.chain(statuses.into_iter().map(Status::report)).collect())
    }

    async fn history(api: Api<'_>, number: u64) -> Result<Vec<Event>, Fault> {
        let event = |it: Happening| match it.event.as_str() {
            "labeled" => {
                Some(Event::Labelled { label: it.label?.name, by: it.actor, at: it.created_at })
            }
            "head_ref_force_pushed" | "base_ref_changed" => Some(Event::Rewritten),
            _ => None,
        };
        Ok(api
            .list(&format!("issues/{number}/events"))
            .await?
            .into_iter()
            .filter_map(event)
            .collect())
    }

    async fn own_login(api: Api<'_>) -> Result<String, Fault> {
        Ok(match &api.access.forge.app {
            Some(app) => format!("{}[bot]", api.get_as_app::<App>(app, "/app").await?.slug),
            None => api.get::<User>("/user").await?.login,
        })
    }

    async fn pulls_from(api: Api<'_>, branch: &str) -> Result<Vec<Pull>, Fault> {
        let head = escaped(&format!("{}:{branch}", api.access.address.owner));
        api.list(&format!("pulls?state=open&head={head}")).await
    }

    fn merge(head: &str, method: MergeMethod, title: &str, message: &str) -> (Method, Value) {
        (
            Method::PUT,
            json!({"sha": head, "merge_method": method, "commit_title": title, "commit_message": message}),
        )
    }

    fn label_key(label: &Label) -> String {
        escaped(&label.name)
    }
}

impl Run {
    /// A workflow can fail before it has made a job, and can have jobs yet to make. Other Apps get
    /// a suite for every commit, and most leave it queued for ever.
    fn is_telling_suite(&self) -> bool {
        match self.state() {
            CheckState::Failed => {
                self.latest_check_runs_count == Some(0)
                    && self.conclusion.as_deref() != Some("stale")
            }
            CheckState::Pending => {
                self.app.as_ref().is_some_and(|app| app.slug == "github-actions")
            }
            _ => false,
        }
    }

    fn state(&self) -> CheckState {
        match (self.status.as_deref(), self.conclusion.as_deref()) {
            (Some("completed"), Some("success" | "neutral" | "skipped")) => CheckState::Passed,
            (Some("completed"), _) => CheckState::Failed,
            _ => CheckState::Pending,
        }
    }

    fn report(self) -> Report {
        let (state, Self { name, app, html_url, output, conclusion, .. }) = (self.state(), self);
        let suite = || format!("a suite of {}", app.as_ref().map_or("checks", |app| &app.slug));
        Report {
            name: name.unwrap_or_else(suite),
            state,
            words: vec![conclusion, html_url, output.title, output.summary, output.text],
            reporter: app.map_or(Reporter::Person, |app| Reporter::App(app.id)),
        }
    }
}

impl Status {
    fn report(self) -> Report {
        let state = match self.state.as_str() {
            "success" => CheckState::Passed,
            "pending" => CheckState::Pending,
            _ => CheckState::Failed,
        };
        let is_app = self.creator.is_some_and(|creator| !creator.is_person());
        let reporter = if is_app { Reporter::SomeApp } else { Reporter::Person };
        Report {
            name: self.context,
            state,
            words: vec![self.target_url, self.description],
            reporter,
        }
    }
}
