//! Reads how a change's pull request stands.

use std::collections::BTreeMap;

use hivebus_client::now;
use hivebus_contracts::change::{Landed, Subject};
use hivebus_contracts::forge::{Checks, Conflict, Observed, PullState};
use hivebus_rules::merge::{Change, Tested};
use serde::Deserialize;
use tokio::time::sleep;

use super::address::escaped;
use super::api::Api;
use super::checks::{Required, tally};
use super::publish::CATCHING_UP;
use super::wire::{Pull, User};
use super::{Dialect, Hosted, Work};
use crate::Fault;
use crate::backend::{Sight, all_passed};
use crate::mirror::Merged;

/// The labels with which people keep a pull request from merging. `do-not-merge/REASON` counts too.
const BLOCKING_LABELS: [&str; 4] = ["hold", "blocked", "do-not-merge", "needs-human"];

#[derive(Deserialize)]
struct Review {
    user: Option<User>,
    state: String,
    /// Gitea's way to say so. GitHub changes the state.
    #[serde(default)]
    dismissed: bool,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn look_at(
        &self,
        api: Api<'_>,
        change: &Change,
        work: &mut Work,
        last: bool,
    ) -> Result<Sight, Fault> {
        let Some(number) = change.number else {
            return Ok(Sight::Open { observed: None, tested: None });
        };
        let (subject, path) = (change.subject(), format!("pulls/{number}"));
        let is_published = change.round.published.is_some();
        let mut pull: Pull = api.get(&path).await?;
        let is_current = is_published && pull.is_open() && pull.shows(subject);
        let tested = if is_current { Some(self.test(api, change, work).await?) } else { None };
        let is_opposed = is_current && self.is_opposed(api, number).await?;
        let is_ready = matches!(&tested, Some(Tested::Checks(checks)) if all_passed(&checks.runs));
        for _ in (0..CATCHING_UP.1).filter(|_| last) {
            // Nothing pins the target or the labels, so they are what is read last.
            pull = api.get(&path).await?;
            // Until the forge has worked out that it merges, it refuses to.
            if !is_ready || !pull.is_open() || pull.mergeable == Some(true) {
                break;
            }
            sleep(CATCHING_UP.0).await;
        }
        if let Some(landed) = self.landed(api, &pull, subject).await? {
            return Ok(Sight::Merged(landed));
        }
        if !is_published && change.pull.is_none() {
            // It still shows an earlier head, and is opened again if it was closed meanwhile.
            return Ok(Sight::Open { observed: None, tested: None });
        }
        let state = match pull.is_open() {
            true if is_opposed || pull.draft || has_blocking_label(&pull) => PullState::Blocked,
            true => PullState::Open,
            false => PullState::Closed,
        };
        if pull.is_open() && pull.base.branch != subject.target {
            self.sync(api, &pull.base.branch).await?;
        }
        let observed = Observed {
            subject: subject.clone(),
            head: pull.head.sha,
            target: pull.base.branch,
            state,
        };
        Ok(Sight::Open { observed: Some(observed), tested })
    }

    /// The merge is tried here too, since a forge says neither what conflicts nor what would land.
    async fn test(&self, api: Api<'_>, change: &Change, work: &mut Work) -> Result<Tested, Fault> {
        let (subject, forge) = (change.subject().clone(), &self.access.forge);
        let reports = D::reports(api, &subject.head).await?;
        let (tip, mut required) = self.sync(api, &subject.target).await?;
        required.extend(forge.required_checks.iter().cloned().map(Required::named));
        let merged = match work.merged.take().filter(|(onto, _)| *onto == tip) {
            Some((_, merged)) => merged,
            None => {
                self.mirror.import(self.desk, &change.proposed).await?;
                self.mirror.merge(&tip, change).await?
            }
        };
        work.merged = Some((tip.clone(), merged.clone()));
        let age = change.round.published.as_ref().map(|published| now().since(published.at));
        Ok(match merged {
            Merged::Conflict(paths) => Tested::Conflict(Conflict { subject, tip, paths }),
            Merged::Tree(tree) => {
                let runs = tally(reports, &required, age.unwrap_or_default(), forge.settle.0);
                Tested::Checks(Checks { subject, tip, tree, runs })
            }
        })
    }

    /// Whether the last verdict of someone with write access asks for changes.
    async fn is_opposed(&self, api: Api<'_>, number: u64) -> Result<bool, Fault> {
        let mut verdicts = BTreeMap::new();
        for Review { user, state, dismissed } in
            api.list(&format!("pulls/{number}/reviews")).await?
        {
            let opposes = ["CHANGES_REQUESTED", "REQUEST_CHANGES"].contains(&&*state);
            if opposes || ["APPROVED", "DISMISSED"].contains(&&*state) {
                verdicts.extend(user.map(|user| (user.login, opposes && !dismissed)));
            }
        }
        for (login, _) in verdicts.iter().filter(|(_, opposes)| **opposes) {
            if self.may_write(api, login).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn may_write(&self, api: Api<'_>, login: &str) -> Result<bool, Fault> {
        match api.get(&format!("collaborators/{}/permission", escaped(login))).await {
            Ok(Permission { permission }) => {
                Ok(["write", "admin", "owner"].contains(&&*permission))
            }
            // There is no such user any more.
            Err(fault) if fault.status == Some(404) => Ok(false),
            Err(fault) => Err(fault),
        }
    }

    /// What `pull` landed as, if it has, and how that differs from `subject`.
    pub(super) async fn landed(
        &self,
        api: Api<'_>,
        pull: &Pull,
        subject: &Subject,
    ) -> Result<Option<Landed>, Fault> {
        let Some(commit) = pull.merged_as() else { return Ok(None) };
        let (git, target) = (&self.mirror.git, pull.base.branch.clone());
        self.sync(api, &target).await?;
        let lagging =
            || Fault::new(format!("{} is merged, but {target} lacks its commit", pull.html_url));
        let commit = git.commit(commit).await?.ok_or_else(lagging)?;
        let tree = git.run(&["rev-parse", &format!("{commit}^{{tree}}")]).await?;
        let discrepancy = (!pull.shows(subject)).then(|| {
            let Subject { head, target: judged, .. } = subject;
            format!(
                "the forge merged {:.12} into {target}, and not {head:.12} into {judged}",
                pull.head.sha
            )
        });
        Ok(Some(Landed { subject: subject.clone(), commit, tree, target, discrepancy }))
    }

    /// Brings `branch` into the policy's folder, where tasks and scans start from it.
    ///
    /// Returns its tip, and the checks that it requires.
    pub(super) async fn sync(
        &self,
        api: Api<'_>,
        branch: &str,
    ) -> Result<(String, Vec<Required>), Fault> {
        let mut synced = self.synced.lock().await;
        let (mut tip, required) = D::branch(api, branch).await?;
        if synced.get(branch) != Some(&tip) {
            let (git, kept) = (&self.mirror.git, self.desk.repo.tips(branch).swap_remove(0));
            api.fetch(git, &[&format!("+refs/heads/{branch}:{kept}")]).await?;
            self.mirror.hand_over(&format!("+{kept}:{kept}")).await?;
            tip = git.run(&["rev-parse", "--verify", &kept]).await?;
            synced.insert(branch.into(), tip.clone());
        }
        Ok((tip, required))
    }
}

fn has_blocking_label(pull: &Pull) -> bool {
    let mut names =
        pull.labels.iter().flatten().map(|label| label.name.to_lowercase().replace(' ', "-"));
    names.any(|name| name.split('/').next().is_some_and(|name| BLOCKING_LABELS.contains(&name)))
}
