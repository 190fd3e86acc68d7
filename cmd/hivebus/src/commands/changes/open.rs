//! `pr open`.

use anyhow::{Context, ensure};
use clap::Args;
use hivebus_checkout::{Checkout, Location, branch, log, tip};
use hivebus_contracts::change::{self, Landed};
use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::Repo;
use hivebus_contracts::request;
use hivebus_protocol::{Filter, Payload};
use hivebus_rules::merge::{check_body, check_title};

use super::{Body, Bus, Counter, checkout, is_checkout_of};
use crate::Outcome;
use crate::flags::trimmed;
use crate::output::Output;
use crate::whoami::variable;

#[derive(Args)]
pub(crate) struct Open {
    /// One line [default: the first commit's]
    #[arg(long, short, value_parser = trimmed)]
    title: Option<String>,
    #[command(flatten)]
    body: Body,
    /// The repository's name in the policy [default: this checkout's]
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    repo: Option<String>,
    /// The branch to land on [default: the repository's]
    #[arg(long, alias = "base", value_name = "BRANCH", value_parser = trimmed)]
    target: Option<String>,
    /// The change to give this head [default: this branch's]
    #[arg(long, value_name = "ID", value_parser = trimmed)]
    change: Option<String>,
    #[command(flatten)]
    bus: Bus,
}

impl Open {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let (here, body, mut counter) = (checkout()?, self.body.text()?, self.bus.open().await?);
        let (repo, settings) = counter.repo(self.repo)?;
        let task = variable("HIVEBUS_TASK");
        let id = match (&self.change, &task) {
            (Some(named), _) => counter.find(Some(named)).await?.id().to_owned(),
            (None, Some(task)) => change::id(task),
            (None, None) => counter.id_for_branch(&repo, &here).await?,
        };
        let earlier = counter.changes().get(&id).map(|change| change.proposed.what.clone());
        let target = self.target.or(earlier.as_ref().map(|it| it.subject.target.clone()));
        let branch = target.as_deref().unwrap_or(&settings.branch);
        // A task's clone may have no other branch than the one that it works on.
        let base = match base(&here, &settings, branch) {
            Err(_) if task.is_some() => "HEAD~".into(),
            base => base?,
        };
        let messages = log::messages(&here, &format!("{base}..HEAD"))?;
        let first = messages.first().and_then(|message| message.lines().next());
        let (old_title, old_body) = earlier.map(|it| (it.title, it.body)).unzip();
        let lacking = || {
            format!(
                "HEAD has no commits that {branch} lacks; commit your work first, on a branch of its own"
            )
        };
        let title = self.title.or(old_title).or(first.map(Into::into)).with_context(lacking)?;
        let body = body.or(old_body).unwrap_or_else(|| describe(&title, &messages));
        check_title(&title).and_then(|()| check_body(&body))?;
        let commits = match task {
            Some(_) => None,
            None => Some(store(&counter, &id, &here, &base).await?.with_context(lacking)?),
        };
        let open = request::Open { repo, target, commits, title, body, ..Default::default() };
        counter.ask_about(&id, &open).await?.show(out)
    }
}

impl Counter {
    /// The id of one's change from this branch. A branch that has landed starts a new one.
    pub(super) async fn id_for_branch(
        &self,
        repo: &str,
        here: &Location,
    ) -> anyhow::Result<String> {
        let head = Checkout::open(&here.root)?.status()?;
        let branch =
            head.branch.context("HEAD is on no branch; make one with `git switch -c NAME`")?;
        let mut seed = format!("{branch} of {repo} by {}", self.client.name());
        loop {
            let id = change::id(&seed);
            let landed = Filter { thread: Some(id.clone()), ..Filter::types([Landed::TYPE]) };
            if self.client.tail(landed, 1).await?.0.is_empty() {
                return Ok(id);
            }
            seed = id;
        }
    }
}

/// The target's commit, as near as this checkout knows it.
fn base(here: &Location, repo: &Repo, branch: &str) -> anyhow::Result<String> {
    let (mut tips, pushed) = (repo.tips(branch), format!("refs/remotes/origin/{branch}"));
    let is_the_target = repo.forge.is_none() && is_checkout_of(here, repo);
    let place = if is_the_target { tips.len() } else { tips.len() - 1 };
    tips.insert(place, pushed);
    tip(here, &tips).with_context(|| format!("this checkout has no branch {branch}; fetch it"))
}

/// The commits' messages, without a first line that the title repeats.
fn describe(title: &str, messages: &[String]) -> String {
    let all = messages.join("\n\n");
    let rest = all.strip_prefix(title).filter(|rest| rest.starts_with('\n'));
    rest.unwrap_or(&all).trim().into()
}

async fn store(
    counter: &Counter,
    id: &str,
    here: &Location,
    base: &str,
) -> anyhow::Result<Option<Commits>> {
    let folder = tempfile::tempdir()?;
    let (file, head) = (folder.path().join("bundle"), || log::commits(here, "HEAD"));
    let before = head()?;
    if !branch::bundle(here, Some(base), &file)? {
        return Ok(None);
    }
    ensure!(before == head()?, "HEAD moved meanwhile; try again");
    let head = &before.first().context("HEAD is no commit")?.id;
    Ok(Some(Commits::store(&counter.client, id, head, &file).await?))
}
