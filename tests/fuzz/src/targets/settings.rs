//! `hivebus.toml`, and the CLIs' settings files that `hivebus init` edits.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use hivebus_contracts::policy::{Policy, SetPolicy};
use hivebus_presets::{Cli, Goal, Program, Setup};
use hivebus_supervisor::Settings;

use crate::support::{Seeds, home, put, repository, seeds, text};

const POLICY: &str = r#"level = 5
budget = { dollars = 0.1, tokens = 1_000 }
governor = { lease = "5m", depth = { quiet = 1, busy = 2 } }
[repos.app]
path = "."
checks = ["make test"] # all of them
hosts = ["*.example.com:443"]
caches = ["a/b"]
copy = [".env"]
[agents.coder]
cli = "claude"
price = 1.5e-3
schedule = { task = "tidy", idle = "09:30", busy = "2h" }
gateway = { url = "https://example.com/v1", key_env = "KEY" }
tools = { allow = ["shell(git 'log' *)", "read(src/)"], deny = ["tool(mcp_*)"], timeout = "1m" }
"#;

const FORGE: &str = r#"[repos.app.forge]
kind = "gitea"
url = "https://example.com/a/b.git"
token_file = "~/token"
webhook = { listen = "127.0.0.1:9", secret_env = "HOOK" }
"#;

pub(super) fn policies() -> Seeds {
    let inline = "repos.app = { hosts = [] }\nagents.a.command = 'true'\n";
    seeds([
        POLICY.into(),
        format!("{POLICY}{FORGE}"),
        inline.into(),
        inline.replace("{ hosts = [] }", "[]"),
    ])
}

/// Participants read the policy that the file gave, and `hivebus allow` only adds its host.
pub(super) fn policy(input: &[u8]) -> Option<()> {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| repository("fleet", &["a"]));
    let settings = Settings::read(&put(ROOT.join("hivebus.toml"), input)).ok()?;
    let mut policy = settings.policy().clone();
    assert_eq!(SetPolicy::new(&policy, "").policy.parse::<Policy>().unwrap(), policy);
    let (host, (name, repo)) = ("new.example".to_owned(), policy.repos.iter_mut().next().unwrap());
    let allowed = settings.allowing(name, &host).ok()?;
    if !repo.hosts.contains(&host) {
        repo.hosts.push(host);
    }
    assert_eq!(*allowed.policy(), policy);
    Some(())
}

/// An input's first byte chooses which of these it is.
const CLI_FILES: [(Cli, &str); 4] = [
    (Cli::Claude, ".claude/settings.json"),
    (Cli::Claude, ".claude.json"),
    (Cli::Codex, ".codex/config.toml"),
    (Cli::Gemini, ".gemini/settings.json"),
];

pub(super) fn cli_files() -> Seeds {
    seeds([
        "\0{\"hooks\": {\"Stop\": [{\"matcher\": \"a\", \"hooks\": [{\"command\": \"/old/hivebus hook claude\"}, {\"command\": \"say\"}]}]}}",
        "\x01\u{feff}{\r\n\t\"mcpServers\": {\"other\": {\"args\": []}},\r\n\t\"n\": 1.0\r\n}",
        "\x02model = 'a' # mine\n\n[mcp_servers.other]\ncommand = \"b\"\n[[list]]\nx.y = 1",
        "\x02mcp_servers = { other = { command = 'b' } }\r\n",
        "\x02[mcp_servers]\nhivebus.command = '/old/hivebus'\nhivebus.args = ['mcp', '--cli=x']\n[mcp_servers.hivebus.env]\nA = 'b'\n",
        "\x03// mine\n{\"hooks\": {\"AfterTool\": [/* none */],}, \"mcpServers\": {},}",
    ])
}

/// Installing twice changes nothing more, and removing then gives the file back byte for byte.
pub(super) fn cli_settings(input: &[u8]) -> Option<()> {
    let (which, before) = text(input)?.split_at_checked(1)?;
    let (cli, name) = *CLI_FILES.get(usize::from(which.as_bytes()[0]))?;
    let (program, notes) = (Program::new("/bin/hivebus".as_ref()).unwrap(), home().join("notes"));
    CLI_FILES.iter().for_each(|(_, name)| _ = fs::remove_file(home().join(name)));
    _ = fs::remove_file(home().join(".codex/hooks.json"));
    let (file, setup) = (put(name, before), || Setup::read(cli, &program).unwrap());
    let had_ours = !setup().plan(Goal::Remove, &notes).ok()?.is_empty();
    setup().apply(Goal::Install, &notes).ok()?;
    assert_eq!(setup().examine().unwrap().gaps, []);
    setup().apply(Goal::Remove, &notes).unwrap();
    assert!(had_ours || fs::read_to_string(file).unwrap() == before);
    assert!(setup().examine().unwrap().programs.is_empty());
    Some(())
}
