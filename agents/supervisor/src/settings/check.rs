//! What the types alone do not rule out.

use std::path::{Component, Path};

use hivebus_contracts::policy::{Agent, Forge, Period, Policy, Repo, Schedule};
use hivebus_presets::Cli;
use hivebus_process::egress::{Gateway, Rule};
use hivebus_process::sandbox;

use super::NAME_BYTES;

/// A setting that cannot be right.
pub(super) struct Fault {
    /// The keys that lead to it.
    pub(super) keys: Vec<String>,
    pub(super) cause: String,
}

type Checked = Result<(), Fault>;

/// A table of the file.
struct Table<'a>(&'a [&'a str]);

impl Table<'_> {
    fn fault(&self, key: &str, cause: impl std::fmt::Display) -> Fault {
        let keys: Vec<_> = self.0.iter().chain([&key]).map(ToString::to_string).collect();
        Fault { cause: format!("{}: {cause}", keys.join(".")), keys }
    }

    fn ensure(&self, key: &str, holds: bool, cause: impl std::fmt::Display) -> Checked {
        if holds { Ok(()) } else { Err(self.fault(key, cause)) }
    }

    fn counts(&self, counts: &[(&str, u32)]) -> Checked {
        counts.iter().try_for_each(|(key, n)| self.ensure(key, *n > 0, "write 1 or more"))
    }

    fn periods(&self, periods: &[(&str, Period)]) -> Checked {
        periods.iter().try_for_each(|(key, Period(period))| {
            self.ensure(key, !period.is_zero(), "write a duration longer than 0")
        })
    }

    fn amount(&self, key: &str, amount: f64) -> Checked {
        self.ensure(key, amount.is_finite() && amount >= 0.0, "write 0 or more")
    }

    fn name(&self, name: &str) -> Checked {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let fits = (1..=NAME_BYTES).contains(&name.len()) && !name.starts_with('-');
        let cause = format!("a name takes up to {NAME_BYTES} letters, digits, - and _");
        self.ensure(name, plain && fits, cause)
    }

    /// An empty command succeeds, so it would pass for a check or for a task that is done.
    fn commands<'c>(&self, key: &str, commands: impl IntoIterator<Item = &'c String>) -> Checked {
        let given = commands.into_iter().all(|command| !command.trim().is_empty());
        self.ensure(key, given, "an empty command does nothing; write one, or leave it out")
    }

    fn hosts(&self, rules: &[String]) -> Checked {
        let read = rules.iter().try_for_each(|rule| rule.parse::<Rule>().map(drop));
        read.map_err(|error| self.fault("hosts", error))
    }

    fn inner_paths(&self, key: &str, paths: &[String]) -> Checked {
        paths.iter().try_for_each(|path| {
            let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
            let inner = parts.clone().all(|part| matches!(part, Component::Normal(_)));
            let cause = format!("{path:?} must be a relative path with no ~ or .. in it");
            self.ensure(key, inner && parts.next().is_some() && !path.starts_with('~'), cause)
        })
    }
}

pub(super) fn values(policy: &Policy) -> Checked {
    let Policy { budget, governor, watchdog, repos, agents, .. } = policy;
    let top = Table(&[]);
    top.ensure("repos", !repos.is_empty(), "name a repository, as [repos.NAME]")?;
    let example = "name an agent, as [agents.NAME] with cli = \"claude\" or a command";
    top.ensure("agents", !agents.is_empty(), example)?;

    let table = Table(&["budget"]);
    table.amount("dollars", budget.dollars)?;
    table.ensure("warn_percent", (1..=100).contains(&budget.warn_percent), "write 1 to 100")?;
    let (table, depth) = (Table(&["governor"]), &governor.depth);
    table.counts(&[("max_running", governor.max_running), ("breaker", governor.breaker)])?;
    table.periods(&[("turn_ceiling", governor.turn_ceiling), ("lease", governor.lease)])?;
    let depths: Vec<_> = [depth.quiet, depth.busy, depth.surge].into_iter().flatten().collect();
    table.ensure("depth", depths.is_sorted(), "quiet, busy and surge must rise in that order")?;
    Table(&["watchdog"]).periods(&[
        ("probe", watchdog.probe),
        ("hung_after", watchdog.hung_after),
        ("healthy_after", watchdog.healthy_after),
        ("review_every", watchdog.review_every),
        ("review_timeout", watchdog.review_timeout),
    ])?;

    repos.iter().try_for_each(|(name, repo)| check_repo(name, repo))?;
    agents.iter().try_for_each(|(name, agent)| check_agent(name, agent, policy))
}

fn check_repo(name: &str, repo: &Repo) -> Checked {
    Table(&["repos"]).name(name)?;
    let table = Table(&["repos", name]);
    table.counts(&[("max_running", repo.max_running.unwrap_or(1))])?;
    table.periods(&[("timeout", repo.timeout)])?;
    repo.forge.iter().try_for_each(|forge| check_forge(name, forge))?;
    table.commands("checks", &repo.checks)?;
    table.inner_paths("caches", &repo.caches)?;
    table.inner_paths("copy", &repo.copy)?;
    table.hosts(&repo.hosts)?;
    sandbox::check(repo).map_err(|error| Table(&["repos"]).fault(name, error))
}

fn check_forge(repo: &str, forge: &Forge) -> Checked {
    let table = Table(&["repos", repo, "forge"]);
    table.counts(&[("writes_per_hour", forge.writes_per_hour)])?;
    table.periods(&[("poll", forge.poll)])?;
    forge.check().map_err(|unfit| table.fault(unfit.key, unfit.cause))
}

fn check_agent(name: &str, agent: &Agent, policy: &Policy) -> Checked {
    let agents = Table(&["agents"]);
    agents.name(name)?;
    agents.ensure(
        name,
        agent.cli.is_some() != agent.command.is_some(),
        "give either cli or command",
    )?;
    let table = Table(&["agents", name]);
    agent.cli.as_deref().map(str::parse::<Cli>).transpose().map_err(|e| table.fault("cli", e))?;
    table.commands("command", &agent.command)?;
    for (key, given) in [("model", agent.model.is_some()), ("args", !agent.args.is_empty())] {
        let cause = "only a cli takes this; put it in the command itself";
        table.ensure(key, !given || agent.cli.is_some(), cause)?;
    }
    table.counts(&[("max_running", agent.max_running)])?;
    table.amount("price", agent.price.unwrap_or_default())?;
    if let Some(Schedule { task, idle, quiet, busy, surge }) = &agent.schedule {
        let complete = !task.trim().is_empty() && idle.or(*quiet).or(*busy).or(*surge).is_some();
        table.ensure("schedule", complete, "give it a task, and how often, as idle = \"6h\"")?;
    }
    table.hosts(&agent.hosts)?;
    let gateway = agent.gateway.iter().try_for_each(|gateway| Gateway::check(&gateway.url));
    gateway.map_err(|error| table.fault("gateway", error))?;
    let tools = hivebus_tools::Rules::new(&agent.tools);
    tools.map_err(|error| Table(&["agents", name, "tools"]).fault(error.key, error))?;
    let known = policy.repos.keys().cloned().collect::<Vec<_>>().join(", ");
    agent.repos.iter().try_for_each(|repo| {
        let cause = format!("there is no repository {repo:?}; choose from {known}");
        table.ensure("repos", policy.repos.contains_key(repo), cause)
    })
}

/// Makes each repository's path that of its root, starting from `dir`, and finds its branch.
pub(super) fn places(policy: &mut Policy, dir: &Path) -> Checked {
    for (name, repo) in &mut policy.repos {
        let table = Table(&["repos", name]);
        let absolute = |path: &Path| {
            let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
            in_home.map_or_else(|| dir.join(path), |(rest, home)| home.join(rest))
        };
        repo.forge.iter_mut().flat_map(Forge::secret_files).for_each(|file| *file = absolute(file));
        let path = absolute(&repo.path);
        let found = hivebus_checkout::locate(&path).map_err(|error| table.fault("path", error))?;
        // A mistyped folder inside some other repository must not stand for that one.
        let found = found.filter(|found| path.canonicalize().is_ok_and(|path| path == found.root));
        let not_one = format!("{} is not the top folder of a git repository", path.display());
        let found = found.ok_or_else(|| table.fault("path", not_one))?;
        let cause = format!(
            "{} has no branch {:?}; set `branch` to the one that changes should land on",
            found.root.display(),
            repo.branch
        );
        table.ensure(
            "branch",
            hivebus_checkout::tip(&found, &repo.tips(&repo.branch)).is_ok(),
            cause,
        )?;
        repo.path = found.root;
    }
    Ok(())
}
