//! Pushes a head, and opens or updates its pull request.

use std::time::Duration;

use hivebus_contracts::change::Proposed;
use hivebus_contracts::forge::Published;
use hivebus_protocol::{Filter, Payload};
use hivebus_rules::merge::Change;
use serde_json::json;
use tokio::time::sleep;
use ureq::http::Method;

use super::api::Api;
use super::wire::Pull;
use super::{Dialect, Hosted, branch_of};
use crate::Fault;

/// A forge takes a moment to notice a push. These are the pause between looks, and their number.
pub(super) const CATCHING_UP: (Duration, u32) = (Duration::from_millis(500), 20);

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn publish_head(
        &self,
        api: Api<'_>,
        change: &Change,
    ) -> Result<Published, Fault> {
        let pull = match change.pull {
            Some(number) => api.get(&format!("pulls/{number}")).await?,
            None => {
                self.push_head(api, change).await?;
                let pull = self.open_pull(api, change).await?;
                self.await_head(api, pull, &change.subject().head).await?
            }
        };
        Ok(Published {
            subject: change.subject().clone(),
            number: Some(pull.number),
            url: Some(pull.html_url),
        })
    }

    /// Replaces a head that the fleet wrote, and never drops a commit that a person pushed.
    async fn push_head(&self, api: Api<'_>, change: &Change) -> Result<(), Fault> {
        let (git, subject) = (&self.mirror.git, change.subject());
        let reference = format!("refs/heads/{}", branch_of(change));
        let there = api.resolve(git, &reference).await?.unwrap_or_default();
        if there == subject.head {
            return Ok(());
        }
        self.mirror.import(self.desk, &change.proposed).await?;
        if !there.is_empty()
            && !git.contains(&subject.head, &there).await?
            && !self.is_fleets(change, &there).await?
        {
            return Err(Fault::new(format!(
                "someone pushed {there:.12} to {}, and this head lacks it; propose a head that has it, or delete that branch",
                branch_of(change)
            )));
        }
        api.push(git, &reference, &there, &subject.head).await
    }

    /// Whether `head` was proposed for this change, and did not come from the forge.
    async fn is_fleets(&self, change: &Change, head: &str) -> Result<bool, Fault> {
        let client = self.desk.client;
        let proposals =
            Filter { thread: Some(change.id().into()), ..Filter::types([Proposed::TYPE]) };
        let (entries, _) = client.tail(proposals, usize::MAX).await?;
        let mut proposals =
            entries.iter().filter_map(|entry| entry.verify().ok()?.payload::<Proposed>().ok());
        Ok(proposals
            .find(|it| it.subject.head == head)
            .is_some_and(|first| first.author.key != client.key()))
    }

    async fn open_pull(&self, api: Api<'_>, change: &Change) -> Result<Pull, Fault> {
        let (branch, Proposed { subject, title, .. }) = (branch_of(change), &change.proposed.what);
        let mut wanted =
            json!({"title": title, "body": self.pull_body(change).await, "base": subject.target});
        let mut open = D::pulls_from(api, &branch).await?.into_iter();
        match open.find(|pull| pull.is_local() && pull.head.branch == branch) {
            Some(pull)
                if wanted
                    == json!({"title": pull.title, "body": pull.body, "base": pull.base.branch}) =>
            {
                Ok(pull)
            }
            Some(pull) => api.write(Method::PATCH, &format!("pulls/{}", pull.number), wanted).await,
            None => {
                wanted["head"] = branch.into();
                api.write(Method::POST, "pulls", wanted).await
            }
        }
    }

    async fn pull_body(&self, change: &Change) -> String {
        let Proposed { body, author, task, .. } = &change.proposed.what;
        let issues = self.memory.lock().await.tasks.clone();
        let issue = issues.into_keys().find(|&number| Some(self.task_of(number)) == *task);
        let closes = issue.map(|number| format!("Closes #{number}. ")).unwrap_or_default();
        let (id, author) = (change.id(), author.agent.as_ref().unwrap_or(&author.name));
        format!(
            "{}\n\n---\n{closes}Proposed by `{author}` through hivebus. `hivebus pr show {id}` lists its gates.",
            body.trim()
        )
    }

    /// Until the pull request shows the head, the old one would pass for a person's push.
    async fn await_head(&self, api: Api<'_>, mut pull: Pull, head: &str) -> Result<Pull, Fault> {
        for _ in 0..CATCHING_UP.1 {
            if pull.head.sha == head {
                self.sight(api, &pull).await?;
                return Ok(pull);
            }
            sleep(CATCHING_UP.0).await;
            pull = api.get(&format!("pulls/{}", pull.number)).await?;
        }
        Err(Fault::new(format!(
            "{} does not show the head that was pushed; see who else pushes there",
            pull.html_url
        )))
    }
}
