//! Labels, comments and issues. Each looks first, so that after a crash none is made twice.

use hivebus_contracts::forge::{Done, Errand, Job};
use hivebus_contracts::request::same_title;
use hivebus_rules::merge::Stated;
use serde_json::{Value, json};
use ureq::http::Method;

use super::api::Api;
use super::wire::{self, Comment, Issue, Label};
use super::{Dialect, Hosted};
use crate::Fault;

/// The sentinel's label, and its colour.
const SENTINEL: (&str, &str) = ("sentinel-alert", "b60205");

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn run_errand(
        &self,
        api: Api<'_>,
        errand: &Stated<Errand>,
    ) -> Result<Done, Fault> {
        let key = format!("errand {} of {}", errand.seq, errand.at.micros());
        let (number, comment) = match &errand.job {
            Job::OpenIssue { title, body } => return self.open_issue(api, &key, title, body).await,
            Job::Comment { number, body } => {
                // Asked for the comments of an issue that does not exist, Gitea reports a fault of its own.
                api.get::<Issue>(&format!("issues/{number}")).await?;
                (*number, Some(body))
            }
            Job::Label { number, flagged, comment } => {
                self.set_flag(api, *number, *flagged).await?;
                (*number, comment.as_ref())
            }
            Job::Close { number, reason } => {
                let path = format!("pulls/{number}");
                if api.get::<wire::Pull>(&path).await?.is_open() {
                    api.tell(Method::PATCH, &path, json!({"state": "closed"})).await?;
                }
                (*number, Some(reason))
            }
        };
        let mut done = Done { number: Some(number), ..Done::default() };
        if let Some(comment) = comment {
            done.url = Some(self.comment_once(api, number, &key, comment).await?.html_url);
        }
        Ok(done)
    }

    /// Comments, unless the bridge has a comment there with this `key`.
    pub(super) async fn comment_once(
        &self,
        api: Api<'_>,
        number: u64,
        key: &str,
        text: &str,
    ) -> Result<Comment, Fault> {
        let (path, marker) = (format!("issues/{number}/comments"), marker(key));
        for comment in api.list::<Comment>(&path).await? {
            let own = async || D::own_login(api).await;
            if comment.body.starts_with(&marker)
                && wire::login(&comment.user) == self.own_login.get_or_try_init(own).await?
            {
                return Ok(comment);
            }
        }
        api.write(Method::POST, &path, json!({"body": format!("{marker}\n{text}")})).await
    }

    async fn open_issue(
        &self,
        api: Api<'_>,
        key: &str,
        title: &str,
        body: &str,
    ) -> Result<Done, Fault> {
        let (marker, mut open) =
            (marker(key), api.list::<Issue>("issues?state=open").await?.into_iter());
        let issue = match open
            .find(|issue| issue.pull_request.is_none() && same_title(&issue.title, title))
        {
            Some(issue) => issue,
            None => {
                api.write(
                    Method::POST,
                    "issues",
                    json!({"title": title, "body": format!("{marker}\n{body}")}),
                )
                .await?
            }
        };
        let reused = !issue.body.is_some_and(|body| body.starts_with(&marker));
        Ok(Done {
            number: Some(issue.number),
            url: Some(issue.html_url),
            reused,
            ..Done::default()
        })
    }

    async fn set_flag(&self, api: Api<'_>, number: u64, flagged: bool) -> Result<(), Fault> {
        let ((name, colour), path) = (SENTINEL, format!("issues/{number}/labels"));
        match wire::label(&api.get::<Issue>(&format!("issues/{number}")).await?.labels, name) {
            Some(label) if !flagged => {
                api.tell(Method::DELETE, &format!("{path}/{}", D::label_key(label)), Value::Null)
                    .await
            }
            None if flagged => {
                // Gitea agrees to add a label that does not exist, and adds nothing.
                if wire::label(&Some(api.list::<Label>("labels").await?), name).is_none() {
                    api.tell(Method::POST, "labels", json!({"name": name, "color": colour}))
                        .await?;
                }
                api.tell(Method::POST, &path, json!({"labels": [name]})).await
            }
            _ => Ok(()),
        }
    }
}

/// It is not shown. As the first line, it also keeps whatever follows from being a command.
fn marker(key: &str) -> String {
    format!("<!-- hivebus: {key} -->")
}
