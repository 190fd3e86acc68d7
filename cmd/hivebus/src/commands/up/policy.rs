//! `policy`, `policy apply` and `allow`.

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use hivebus_client::{Client, Home, now};
use hivebus_contracts::fleet::Fleet;
use hivebus_contracts::policy::{self, InForce, Sandbox};
use hivebus_supervisor::{Settings, Standing, Trusted, exposures};
use serde_json::json;

use super::settings::SettingsFlags;
use crate::connect::{Operator, Server};
use crate::output::{Output, Table, one_line, roughly};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Policy {
    #[command(subcommand)]
    apply: Option<Apply>,
    /// Show every setting, defaults too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

#[derive(Subcommand)]
enum Apply {
    /// Sign hivebus.toml onto the bus; a running fleet follows it
    Apply {
        #[command(flatten)]
        settings: SettingsFlags,
        #[command(flatten)]
        operator: Operator,
    },
}

#[derive(Args)]
pub(crate) struct Allow {
    /// HOST, HOST:PORT or '*.DOMAIN'
    host: String,
    /// The repository whose tasks may reach it [default: the only one]
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    #[command(flatten)]
    operator: Operator,
}

const NO_POLICY: &str = "no policy is in force; `hivebus up` signs one";

impl Policy {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let in_force = match self.apply {
            None => {
                in_force(&self.server.view(self.me.chosen()).await?).await?.context(NO_POLICY)?
            }
            Some(Apply::Apply { settings, operator }) => {
                let client = operator.connect().await?;
                let usual = in_force(&client).await?.map(|in_force| in_force.source.into());
                let trusted = settings.trusted(&Home::from_env()?, usual)?;
                settings.apply(&client, &operator.server, &trusted).await?
            }
        };
        let InForce { policy, hash, source, seq, at } = &in_force;
        let file_differs =
            Settings::read(source.as_ref()).ok().map(|file| *file.policy() != **policy);
        let modes = policy.agents.keys().map(|name| (name.clone(), json!(policy.mode_of(name))));
        let report = json!({
            "hash": hash, "source": source, "seq": seq, "signed_at": at, "file_differs": file_differs,
            "modes": modes.collect::<serde_json::Map<_, _>>(), "policy": policy,
        });
        let settings = match self.all {
            true => toml_edit::ser::to_string_pretty(policy)?,
            false => summary(policy) + "\n`hivebus policy --all` shows every setting.\n",
        };
        let drift = match file_differs {
            Some(false) => "",
            Some(true) => {
                "\nThe file now says otherwise; `hivebus policy apply` puts that in force."
            }
            None => {
                "\nThe file is not here, or has a mistake that `hivebus policy apply` would name."
            }
        };
        let age = roughly(now().since(*at));
        out.show(&report, || {
            format!("Policy {hash:.12}, from {source}, signed {age} ago.{drift}\n\n{settings}")
        })?;
        Ok(Exit::Success)
    }
}

impl Allow {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (operator, home) = (self.operator.connect().await?, Home::from_env()?);
        let InForce { policy, source, .. } = in_force(&operator).await?.context(NO_POLICY)?;
        let names = policy.repos.keys().cloned().collect::<Vec<_>>();
        let repo = self.repo.or_else(|| names.first().filter(|_| names.len() == 1).cloned());
        let repo = repo.filter(|repo| names.contains(repo));
        let repo = repo.with_context(|| format!("give --repo, one of: {}", names.join(", ")))?;
        // One host must not carry other changes into force unseen.
        let changed = format!("{source} has changed; run `hivebus policy apply` first");
        let Standing::Trusted(before) = Standing::of(Settings::read(source.as_ref())?, &home)?
        else {
            bail!(changed);
        };
        ensure!(*before.settings().policy() == *policy, changed);
        let after = before.settings().allowing(&repo, self.host.trim())?;
        after.save()?;
        let (after, bus) =
            (Trusted::record(after, &home)?, self.operator.server.address()?.transport());
        let appointed = hivebus_supervisor::parts(&policy);
        let now = hivebus_supervisor::apply(&operator, &after, (&home, bus), &appointed).await?;
        out.show(&json!({ "host": self.host, "repo": repo, "hash": now.hash }), || {
            format!("From their next attempt, the tasks of {repo} may reach {}.", self.host)
        })?;
        Ok(Exit::Success)
    }
}

async fn in_force(client: &Client) -> anyhow::Result<Option<InForce>> {
    let view = Fleet::view(client).await?;
    Ok(view.state().policy().cloned())
}

/// The settings that decide what the fleet can do to its owner.
pub(super) fn summary(policy: &policy::Policy) -> String {
    let merges = match policy.level.holds_merges() {
        true => "a person approves each merge",
        false => "green changes merge unasked",
    };
    let sandbox = match policy.sandbox {
        Sandbox::Bubblewrap => "bubblewrap",
        Sandbox::None => "NONE: agents can do whatever you can",
    };
    let policy::Budget { tokens, dollars, .. } = policy.budget;
    let limits = [
        (tokens > 0).then(|| format!("{tokens} tokens")),
        (dollars > 0.0).then(|| format!("${dollars}")),
    ];
    let budget = match limits.into_iter().flatten().collect::<Vec<_>>().join(" and ") {
        limits if limits.is_empty() => "NONE".into(),
        limits => format!("{limits} in any seven days"),
    };
    let repos = policy.repos.iter().map(|(name, repo)| {
        let forge = repo.forge.as_ref().map(|forge| forge.url.clone()).unwrap_or_default();
        let (path, branch) = (repo.path.display().to_string(), repo.branch.clone());
        [name.clone(), path, branch, forge, repo.checks.join("; "), repo.hosts.join(" ")]
    });
    let agents = policy.agents.iter().map(|(name, agent)| {
        let mode = policy.mode_of(name);
        let capped = agent.mode.filter(|asked| *asked != mode);
        let capped = capped.map(|asked| format!(" ({} allows no {asked})", policy.level));
        let reviews = if agent.reviewer { ", reviews" } else { "" };
        let runs = agent.cli.clone().or(agent.command.clone()).unwrap_or_default();
        let mode = format!("{mode}{}{reviews}", capped.unwrap_or_default());
        [name.clone(), mode, agent.repos.join(" "), agent.hosts.join(" "), runs]
    });
    let exposed = exposures(policy).into_iter();
    let exposed: String =
        exposed.map(|it| format!("  {} {}\n", it.setting, one_line(&it.effect))).collect();
    let heading = if exposed.is_empty() { "" } else { "\nPast the sandbox\n" };
    format!(
        "Level    {}: {merges}\nSandbox  {sandbox}\nBudget   {budget}\n\n{}\n{}{heading}{exposed}",
        policy.level,
        Table::new(["REPOSITORY", "FOLDER", "BRANCH", "FORGE", "CHECKS", "HOSTS"], repos),
        Table::new(["AGENT", "MODE", "REPOSITORIES", "HOSTS", "RUNS"], agents),
    )
}
