//! People's pull requests and pushes, and the commands in their comments.

use std::time::Duration;

use hivebus_client::now;
use hivebus_contracts::commits::Commits;
use hivebus_contracts::request::{Approve, Open, Opinion, Review, TEXT_BYTES, TITLE_LETTERS};
use hivebus_contracts::work::Decide;
use hivebus_contracts::{change, forge};
use hivebus_protocol::{Digest, Payload, Time};
use hivebus_rules::merge::Change;

use super::api::Api;
use super::command::{Command, VALID_FOR};
use super::dialect::Event;
use super::memory::Sighting;
use super::wire::{self, Comment, Pull};
use super::{BRANCH_PREFIX, Dialect, Hosted};
use crate::Fault;

/// Heads that are taken in at one poll, so that a flood of them leaves time for the rest.
const OFFERS_AT_ONCE: usize = 20;

/// Each poll reads this far back, for a comment that the forge was slow to list.
const OVERLAP: Duration = Duration::from_secs(60);

impl<D: Dialect> Hosted<'_, D> {
    /// Gives the relay each head that a person pushed.
    pub(super) async fn take_pulls(&self, api: Api<'_>, pulls: &[Pull]) -> Result<(), Fault> {
        let mut closed: Vec<_> = self.memory.lock().await.pulls.keys().copied().collect();
        closed.retain(|number| pulls.iter().all(|pull| pull.number != *number));
        for number in closed {
            // One that was opened after the list was read is not in it either.
            if !api.get::<Pull>(&format!("pulls/{number}")).await.is_ok_and(|pull| pull.is_open()) {
                self.remember(|memory| _ = memory.pulls.remove(&number)).await?;
            }
        }
        let (mut offers, mut outcome) = (0, Ok(()));
        for pull in pulls {
            match self.take_pull(api, pull).await {
                Ok(offered) => offers += usize::from(offered),
                Err(fault) => outcome = outcome.and(Err(fault)),
            }
            if offers == OFFERS_AT_ONCE {
                break;
            }
        }
        outcome
    }

    async fn take_pull(&self, api: Api<'_>, pull: &Pull) -> Result<bool, Fault> {
        let (id, change) = self.change_of(pull).await;
        let is_fleets = fleets_change(pull).is_some();
        // The fleet's next head may be on its way, or the branch may be another fleet's.
        if is_fleets && change.as_ref().is_none_or(|change| change.round.published.is_none()) {
            return Ok(false);
        }
        if self.sight(api, pull).await?.offered {
            return Ok(false);
        }
        let is_new = change.is_none_or(|change| change.subject().head != pull.head.sha);
        if is_new && !self.offer(api, pull, &id).await? {
            return Ok(false);
        }
        self.remember(|memory| {
            let sighting = memory.pulls.get_mut(&pull.number).filter(|it| it.head == pull.head.sha);
            sighting.into_iter().for_each(|sighting| sighting.offered = true);
        })
        .await?;
        Ok(is_new)
    }

    /// Returns `false` if the forge's git has another head than its API showed.
    async fn offer(&self, api: Api<'_>, pull: &Pull, id: &str) -> Result<bool, Fault> {
        let (git, client, number) = (&self.mirror.git, self.desk.client, pull.number);
        let (tip, _) = self.sync(api, &pull.base.branch).await?;
        let kept = format!("refs/pull/{number}/head");
        let from =
            if pull.is_local() { format!("refs/heads/{}", pull.head.branch) } else { kept.clone() };
        api.fetch(git, &[&format!("+{from}:{kept}")]).await?;
        if git.commit(&kept).await?.as_ref() != Some(&pull.head.sha) {
            return Ok(false);
        }
        if git.contains(&tip, &pull.head.sha).await? {
            return Ok(true);
        }
        let scratch = self.mirror.scratch()?;
        let file = scratch.path().join("bundle");
        git.run(&["bundle", "create", "-q", &file.to_string_lossy(), &format!("{tip}..{kept}")])
            .await?;
        self.desk.lease.hold().await?;
        let screen = hivebus_screen::Screen::default();
        let body = screen.redact(pull.body.as_deref().unwrap_or_default());
        let mut open = Open {
            repo: self.desk.name.into(),
            target: Some(pull.base.branch.clone()),
            commits: Some(Commits::store(client, id, &pull.head.sha, &file).await?),
            title: screen
                .redact(&pull.title)
                .chars()
                .filter(|c| !c.is_control())
                .take(TITLE_LETTERS)
                .collect(),
            body: body[..body.floor_char_boundary(TEXT_BYTES)].into(),
            pull: Some(number),
            by: Some(wire::login(&pull.user).into()),
        };
        // A forge does not say who pushed. With no name, nobody's review from the forge counts.
        if let (_, Some(change)) = self.change_of(pull).await
            && change.pull.is_none()
        {
            (open.body, open.by) = (change.proposed.body.clone(), None);
        }
        self.desk.say(id, &open).await.map(|()| true)
    }

    /// When `pull` was first seen as it is now.
    pub(super) async fn sight(&self, api: Api<'_>, pull: &Pull) -> Result<Sighting, Fault> {
        let known = self.memory.lock().await.pulls.get(&pull.number).cloned();
        match known.filter(|known| known.head == pull.head.sha && known.target == pull.base.branch)
        {
            Some(known) => Ok(known),
            None => self.sight_anew(api, pull, false).await,
        }
    }

    async fn sight_anew(
        &self,
        api: Api<'_>,
        pull: &Pull,
        offered: bool,
    ) -> Result<Sighting, Fault> {
        let sighting = Sighting {
            head: pull.head.sha.clone(),
            target: pull.base.branch.clone(),
            rewrites: rewrites::<D>(api, pull.number).await?,
            last_comment: last_comment(api, pull.number).await?,
            offered,
        };
        self.remember(|memory| _ = memory.pulls.insert(pull.number, sighting.clone())).await?;
        Ok(sighting)
    }

    /// The id of a pull request's change, and that change if it is open.
    async fn change_of(&self, pull: &Pull) -> (String, Option<Change>) {
        let id = fleets_change(pull)
            .map_or_else(|| forge::change_of(self.desk.name, pull.number), Into::into);
        let is_it = |change: &&Change| {
            change.end.is_none()
                && change.subject().repo == self.desk.name
                && change.number.is_none_or(|number| number == pull.number)
        };
        let change = self.desk.log.read(|all| all.get(&id).filter(is_it).cloned()).await;
        (id, change)
    }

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
        let (sighting, (id, change)) = (self.sight(api, pull).await?, self.change_of(pull).await);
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

/// The id of the change, if the fleet opened this pull request.
fn fleets_change(pull: &Pull) -> Option<&str> {
    let id = pull.head.branch.strip_prefix(BRANCH_PREFIX)?;
    (pull.is_local() && id.starts_with(change::PREFIX)).then_some(id)
}

async fn rewrites<D: Dialect>(api: Api<'_>, number: u64) -> Result<usize, Fault> {
    Ok(D::history(api, number)
        .await?
        .iter()
        .filter(|event| matches!(event, Event::Rewritten))
        .count())
}

/// The id of the last comment on an issue or pull request, or 0.
pub(super) async fn last_comment(api: Api<'_>, number: u64) -> Result<u64, Fault> {
    let comments = api.list::<Comment>(&format!("issues/{number}/comments")).await?;
    Ok(comments.iter().map(|comment| comment.id).max().unwrap_or(0))
}
