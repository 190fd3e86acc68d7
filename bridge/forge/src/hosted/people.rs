//! People's pull requests and pushes.

use hivebus_contracts::commits::Commits;
use hivebus_contracts::request::{Open, TEXT_BYTES, TITLE_LETTERS};
use hivebus_contracts::{change, forge};
use hivebus_rules::merge::Change;

use super::api::Api;
use super::dialect::Event;
use super::memory::Sighting;
use super::wire::{self, Comment, Pull};
use super::{BRANCH_PREFIX, Dialect, Hosted};
use crate::Fault;

/// Heads that are taken in at one poll, so that a flood of them leaves time for the rest.
const OFFERS_AT_ONCE: usize = 20;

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
        if self.sight(api, pull).await?.is_none_or(|sighting| sighting.offered) {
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

    /// When `pull` was first seen as it is, unless it has changed since it was read.
    pub(super) async fn sight(&self, api: Api<'_>, pull: &Pull) -> Result<Option<Sighting>, Fault> {
        let is_same =
            |head: &str, target: &str| head == pull.head.sha && target == pull.base.branch;
        let known = self.memory.lock().await.pulls.get(&pull.number).cloned();
        if let Some(known) = known.filter(|known| is_same(&known.head, &known.target)) {
            return Ok(Some(known));
        }
        let now: Pull = api.get(&format!("pulls/{}", pull.number)).await?;
        if !is_same(&now.head.sha, &now.base.branch) {
            return Ok(None);
        }
        self.sight_anew(api, pull, false).await.map(Some)
    }

    pub(super) async fn sight_anew(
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
    pub(super) async fn change_of(&self, pull: &Pull) -> (String, Option<Change>) {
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
}

/// The id of the change, if the fleet opened this pull request.
pub(super) fn fleets_change(pull: &Pull) -> Option<&str> {
    let id = pull.head.branch.strip_prefix(BRANCH_PREFIX)?;
    (pull.is_local() && id.starts_with(change::PREFIX)).then_some(id)
}

pub(super) async fn rewrites<D: Dialect>(api: Api<'_>, number: u64) -> Result<usize, Fault> {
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
