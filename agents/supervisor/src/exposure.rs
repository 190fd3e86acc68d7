//! What a policy does past the sandbox, which a person must see before trusting it.

use std::path::Path;

use hivebus_contracts::policy::{Agent, Forge, Policy, Repo, Sandbox};

/// A setting that runs something on this machine, or hands over something of its user's.
#[derive(Clone, Debug, PartialEq)]
pub struct Exposure {
    /// Its keys, as `repos.app.read`.
    pub setting: String,
    /// What it does, in words that the file's author chose in part.
    pub effect: String,
}

type Effects = Vec<(&'static str, String)>;

/// Every such setting of `policy`.
pub fn exposures(policy: &Policy) -> Vec<Exposure> {
    let bare = policy.sandbox == Sandbox::None;
    let mut own = Effects::new();
    own.extend(policy.notify.iter().map(|command| ("notify", runs(command))));
    own.extend(policy.watchdog.reviewer.iter().map(|command| ("watchdog.reviewer", runs(command))));
    let repos = policy.repos.iter().map(|(name, it)| (format!("repos.{name}."), of_repo(it, bare)));
    let agents =
        policy.agents.iter().map(|(name, it)| (format!("agents.{name}."), of_agent(it, bare)));
    let mut all = Vec::new();
    for (table, effects) in [(String::new(), own)].into_iter().chain(repos).chain(agents) {
        for (key, effect) in effects {
            all.push(Exposure { setting: format!("{table}{key}"), effect });
        }
    }
    all
}

fn of_repo(repo: &Repo, bare: bool) -> Effects {
    let mut all = Effects::new();
    if bare {
        all.extend(repo.setup.iter().map(|command| ("setup", runs(command))));
        all.extend(repo.checks.iter().map(|command| ("checks", runs(command))));
    }
    all.extend(repo.read.iter().map(|path| ("read", format!("lets tasks read {}", file(path)))));
    all.extend(repo.copy.iter().map(|name| ("copy", format!("gives tasks a copy of {name}"))));
    all.extend(repo.forge.iter().flat_map(of_forge));
    all
}

fn of_forge(forge: &Forge) -> Effects {
    let api = forge.api_url.as_ref().map(|url| format!(" and {url}")).unwrap_or_default();
    let sends = |secret: String| format!("sends {secret} to {}{api}", forge.url);
    let mut all = Effects::new();
    all.extend(forge.token_env.iter().map(|name| ("forge.token_env", sends(format!("${name}")))));
    all.extend(forge.token_file.iter().map(|path| ("forge.token_file", sends(file(path)))));
    if let Some(app) = &forge.app {
        all.push(("forge.app", sends(format!("tokens signed with {}", file(&app.key_file)))));
    }
    if let Some(webhook) = &forge.webhook {
        let variable = webhook.secret_env.as_ref().map(|name| format!("${name}"));
        let secret = variable.or(webhook.secret_file.as_deref().map(file)).unwrap_or_default();
        all.push(("forge.webhook", format!("listens on {}, and reads {secret}", webhook.listen)));
    }
    all
}

fn of_agent(agent: &Agent, bare: bool) -> Effects {
    let mut all = Effects::new();
    if bare {
        all.extend(agent.command.iter().map(|command| ("command", runs(command))));
    }
    if let Some(cli) = &agent.cli {
        let line = agent.args.iter().fold(cli.clone(), |line, arg| line + " " + arg);
        all.extend(bare.then(|| ("cli", runs(&line))));
        if agent.gateway.is_none() {
            all.push(("cli", format!("gives your {cli} sign-in to: {line}")));
        }
    }
    all.extend(agent.env.iter().map(|name| ("env", format!("gives the agent ${name}"))));
    if let Some(gateway) = &agent.gateway {
        all.push(("gateway", format!("sends ${} to {}", gateway.key_env, gateway.url)));
    }
    all
}

fn runs(command: &str) -> String {
    format!("runs as you: {command}")
}

fn file(path: &Path) -> String {
    path.display().to_string()
}
