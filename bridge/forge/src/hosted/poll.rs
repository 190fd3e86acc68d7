//! Asks the forge what is new, at each period and whenever a webhook rings.

use std::collections::BTreeMap;
use std::time::Duration;

use hivebus_contracts::forge::{CheckState, PullState};
use hivebus_protocol::Digest;
use hivebus_rules::merge::{Change, Tested};
use tokio::time::{sleep, timeout};

use super::api::Api;
use super::meter::Purpose;
use super::wire::Pull;
use super::{Dialect, Hosted};
use crate::Fault;

/// A burst of deliveries leads to one poll in this time.
const RUNG_APART: Duration = Duration::from_secs(1);

/// A change whose checks have ended, and whose pull request is as it was, is read at every so many
/// polls. The look before a merge reads everything anyway.
const QUIET_POLLS: u64 = 10;

/// What the polls so far have shown.
#[derive(Default)]
pub(super) struct Poll {
    count: u64,
    /// Each open pull request's digest, and the poll at which that last changed.
    pulls: BTreeMap<u64, (Digest, u64)>,
}

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn poll_forever(&self) {
        let (purpose, period) = (Purpose::default(), self.access.forge.poll.0);
        loop {
            self.desk.persist("forge", async || self.poll(self.api(&purpose)).await).await;
            sleep(RUNG_APART.min(period)).await;
            _ = timeout(period.saturating_sub(RUNG_APART), self.desk.bell.notified()).await;
        }
    }

    /// Comments are read before the pull requests, so no comment is about a newer head than is known.
    async fn poll(&self, api: Api<'_>) -> Result<(), Fault> {
        self.sync(api, &self.desk.repo.branch).await?;
        let comments = self.new_comments(api).await?;
        let pulls: Vec<Pull> = api.list("pulls?state=open").await?;
        self.polled.send_modify(|poll| poll.take(&pulls));
        // None of these may keep the others from their turn.
        let taken = [
            self.take_pulls(api, &pulls).await,
            self.take_issues(api).await,
            self.take_commands(api, &comments, &pulls).await,
        ];
        taken.into_iter().collect()
    }

    pub(super) async fn await_news(&self, change: &Change) {
        let Some(number) = change.number else { return std::future::pending().await };
        let mut polled = self.polled.subscribe();
        // What the last poll brought may have come during the look.
        let since = polled.borrow().count;
        let is_news = |poll: &Poll| {
            let is_as_it_was = poll.pulls.get(&number).is_some_and(|(_, changed)| *changed < since);
            poll.count > since
                && (!is_as_it_was || !is_settled(change) || poll.count >= since + QUIET_POLLS)
        };
        _ = polled.wait_for(is_news).await;
    }
}

impl Poll {
    fn take(&mut self, pulls: &[Pull]) {
        self.count += 1;
        let seen = pulls.iter().map(|pull| {
            let Pull { updated_at, draft, labels, head, base, .. } = pull;
            let digest = Digest::of(
                format!("{:?}", (updated_at, draft, labels, &head.sha, &base.branch)).as_bytes(),
            );
            let before = self.pulls.get(&pull.number).filter(|(before, _)| *before == digest);
            (pull.number, before.copied().unwrap_or((digest, self.count)))
        });
        self.pulls = seen.collect();
    }
}

fn is_settled(change: &Change) -> bool {
    let has_ended = |state| matches!(state, CheckState::Passed | CheckState::Failed);
    let is_open = change.round.observed.as_ref().is_none_or(|seen| seen.state == PullState::Open);
    match change.round.tested.as_deref() {
        _ if change.round.published.is_none() => true,
        Some(Tested::Checks(checks)) => {
            is_open && !checks.runs.is_empty() && checks.runs.iter().all(|run| has_ended(run.state))
        }
        Some(Tested::Conflict(_)) => is_open,
        Some(Tested::Failed(_)) | None => false,
    }
}
