//! Passes on the commands in people's comments, as far as they count.

use std::time::Duration;

use hivebus_client::now;
use hivebus_contracts::request::{Approve, Opinion, Review};
use hivebus_contracts::work::Decide;
use hivebus_protocol::{Digest, Payload, Time};

use super::api::Api;
use super::command::{Command, VALID_FOR};
use super::people::{fleets_change, rewrites};
use super::wire::{self, Comment, Pull};
use super::{Dialect, Hosted};
use crate::Fault;

/// Each poll reads this far back, for a comment that the forge was slow to list.
const OVERLAP: Duration = Duration::from_secs(60);

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn new_comments(&self, api: Api<'_>) -> Result<Vec<Comment>, Fault> {
        // A comment from before the first poll is from before any sighting, and cannot count.
        let since = self.memory.lock().await.read_until.unwrap_or_else(now);
        self.remember(|memory| memory.read_until = Some(since)).await?;
        let since = (since - OVERLAP).whole_seconds().to_string();
        let mut comments: Vec<Comment> =
            api.list(&format!("issues/comments?since={since}")).await?;
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    pub(super) async fn take_commands(
        &self,
        api: Api<'_>,
        comments: &[Comment],
        pulls: &[Pull],
    ) -> Result<(), Fault> {
        let (mut until, mut outcome) =
            (comments.iter().map(|comment| comment.updated_at).max(), Ok(()));
        for comment in comments {
            let Some(command) = Command::of(comment, now()) else { continue };
            if self.memory.lock().await.commands.contains_key(&comment.id) {
                continue;
            }
            match self.obey(api, comment, command, pulls).await {
                Ok(true) => {
                    self.remember(|memory| {
                        _ = memory.commands.insert(comment.id, comment.created_at)
                    })
                    .await?
                }
                later => {
                    (until, outcome) =
                        (until.min(Some(comment.created_at)), outcome.and(later.map(drop)))
                }
            }
        }
        self.remember(|memory| {
            memory.read_until = until.or(memory.read_until);
            memory.commands.retain(|_, at: &mut Time| now().since(*at) < VALID_FOR);
        })
        .await?;
        outcome
    }

    /// Returns `false` if it has to wait for the relay. A stranger's command gets no answer.
    async fn obey(
        &self,
        api: Api<'_>,
        comment: &Comment,
        command: Command,
        pulls: &[Pull],
    ) -> Result<bool, Fault> {
        let (number, login) = (comment.number().unwrap_or_default(), wire::login(&comment.user));
        let pull = pulls.iter().find(|pull| pull.number == number);
        let is_on_task =
            self.memory.lock().await.tasks.get(&number).is_some_and(|last| comment.id > *last);
        if (pull.is_none() && !is_on_task) || !self.may_write(api, login).await? {
            return Ok(true);
        }
        if let Some(pull) = pull {
            return self.obey_on_pull(api, comment, command, pull).await;
        }
        let text = if let Command::Decision(text) = command { Some(text) } else { None };
        self.pass_on(comment, &self.task_of(number), &Decide { text, by: Some(login.into()) })
            .await
            .map(|()| true)
    }

    async fn obey_on_pull(
        &self,
        api: Api<'_>,
        comment: &Comment,
        command: Command,
        pull: &Pull,
    ) -> Result<bool, Fault> {
        let Some(sighting) = self.sight(api, pull).await? else { return Ok(false) };
        let (id, change) = self.change_of(pull).await;
        if change.is_none() && fleets_change(pull).is_some() {
            return Ok(true);
        }
        let was_rewritten = rewrites::<D>(api, pull.number).await? != sighting.rewrites;
        if was_rewritten {
            self.sight_anew(api, pull, sighting.offered).await?;
        }
        let names_another = matches!(&command, Command::Approve(Some(commit)) if !pull.head.sha.starts_with(commit));
        if was_rewritten || names_another || comment.id <= sighting.last_comment {
            let text = format!(
                "@{}, that did not count: it may have been about another head or target. This is now {} onto `{}`. If that is what you mean, say it again.",
                wire::login(&comment.user),
                pull.head.sha,
                pull.base.branch
            );
            return self
                .comment_once(api, pull.number, &format!("answer to {}", comment.id), &text)
                .await
                .map(|_| true);
        }
        let Some(change) = change.filter(|change| pull.shows(change.subject())) else {
            return Ok(false);
        };
        let (subject, by) = (change.subject().clone(), Some(wire::login(&comment.user).to_owned()));
        let Command::Decision(text) = command else {
            return self.pass_on(comment, &id, &Approve { subject, by }).await.map(|()| true);
        };
        // Once a head has gone back to its task, a review no longer reaches that task.
        if let Some(task) =
            change.proposed.task.as_ref().filter(|_| change.round.returned.is_some())
        {
            self.pass_on(comment, task, &Decide { text: Some(text.clone()), by: by.clone() })
                .await?;
        }
        self.pass_on(comment, &id, &Review { subject, verdict: Opinion::RequestChanges, text, by })
            .await
            .map(|()| true)
    }

    /// The id follows from the comment, so it takes effect once, whatever is forgotten.
    async fn pass_on<P: Payload>(
        &self,
        comment: &Comment,
        thread: &str,
        payload: &P,
    ) -> Result<(), Fault> {
        let seed =
            format!("{} for comment {} on {}", P::TYPE, comment.id, self.access.address.remote);
        let envelope = self.desk.client.envelope(payload).in_thread(thread);
        self.desk
            .send(envelope.with_id(format!("comment-{:.32}", Digest::of(seed.as_bytes()))))
            .await
    }
}
