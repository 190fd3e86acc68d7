//! Makes a task of each issue that someone with write access has labelled.

use std::time::Duration;

use hivebus_contracts::work::{self, Add, Origin, Quoted};
use hivebus_screen::Screen;

use super::address::escaped;
use super::api::Api;
use super::dialect::Event;
use super::people::last_comment;
use super::wire::{self, Issue};
use super::{Dialect, Hosted};
use crate::Fault;

/// GitHub's limit, in the widest letters. Gitea has none.
const ISSUE_BYTES: usize = 4 * 65_536;

/// A forge stamps the label and the issue one after the other, in whole seconds.
const SAME_MOMENT: Duration = Duration::from_secs(1);

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn take_issues(&self, api: Api<'_>) -> Result<(), Fault> {
        let label = &self.access.forge.label;
        let mut issues: Vec<Issue> =
            api.list(&format!("issues?state=open&labels={}", escaped(label))).await?;
        // Gitea lists every issue if it has no such label.
        issues.retain(|issue| {
            issue.pull_request.is_none() && wire::label(&issue.labels, label).is_some()
        });
        issues.sort_by_key(|issue| issue.number);
        let mut outcome = Ok(());
        for issue in &issues {
            let is_task = self.memory.lock().await.tasks.contains_key(&issue.number);
            if !is_task
                && self.passed_over.lock().await.get(&issue.number) != Some(&issue.updated_at)
            {
                outcome = outcome.and(self.take_issue(api, issue).await);
            }
        }
        outcome
    }

    async fn take_issue(&self, api: Api<'_>, issue: &Issue) -> Result<(), Fault> {
        let (number, author, wanted) =
            (issue.number, wire::login(&issue.user), self.access.forge.label.to_lowercase());
        let labelled =
            D::history(api, number).await?.into_iter().rev().find_map(|event| match event {
                Event::Labelled { label, by, at } if label.to_lowercase() == wanted => {
                    Some((by, at))
                }
                _ => None,
            });
        // The history may lag behind the issue.
        let Some((labeller, at)) = labelled else { return Ok(()) };
        let labeller = match labeller.filter(wire::User::is_person) {
            Some(labeller) if self.may_write(api, &labeller.login).await? => labeller.login,
            _ => {
                // Within the same second, another label would not show as a change.
                if hivebus_client::now().since(issue.updated_at) > 2 * SAME_MOMENT {
                    self.passed_over.lock().await.insert(number, issue.updated_at);
                }
                return Ok(());
            }
        };
        let may_differ =
            issue.updated_at.since(at) > SAME_MOMENT && !self.may_write(api, author).await?;
        let text = format!("{}\n\n{}", issue.title, issue.body.as_deref().unwrap_or_default());
        let text = Screen::default().redact(&text);
        let text = text[..text.floor_char_boundary(ISSUE_BYTES)].into();
        let add = Add {
            repo: self.desk.name.into(),
            text: format!(
                "Resolve issue {number}\n\nIt is at {}, and is quoted below.",
                issue.html_url
            ),
            quoted: vec![Quoted { source: format!("issue {number} by {author}"), text }],
            origin: Origin::Issue(number),
            held: may_differ
                .then(|| format!("issue {number} has changed since {labeller} labelled it")),
            by: Some(labeller),
            ..Add::default()
        };
        let (last, task) = (last_comment(api, number).await?, self.task_of(number));
        self.desk
            .send(self.desk.client.envelope(&add).in_thread(&task).with_id(format!("add-{task}")))
            .await?;
        self.remember(|memory| _ = memory.tasks.insert(number, last)).await
    }

    /// The id of the task that an issue is, or would be.
    pub(super) fn task_of(&self, issue: u64) -> String {
        work::id(&format!("issue {issue} of {}", self.access.address.remote))
    }
}
