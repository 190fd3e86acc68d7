//! Each CLI's command line, variables and settings for one turn.

use std::path::Path;

use serde_json::json;
use toml_edit::{DocumentMut, value};

use super::SignIn;
use crate::Cli;

/// What one turn is to be. Its paths are those that the CLI sees.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    /// The private home.
    pub home: &'a Path,
    /// The checkout to work in.
    pub checkout: &'a Path,
    /// The model, unless it is the CLI's default.
    pub model: Option<&'a str>,
    /// The operator's further arguments.
    pub args: &'a [String],
    /// Millionths of a dollar after which the CLI should stop, if it can count them.
    pub micros_left: Option<u64>,
    /// How it reaches its model.
    pub endpoint: Endpoint<'a>,
}

/// How a CLI reaches its model.
#[derive(Clone, Copy)]
pub enum Endpoint<'a> {
    /// At its provider, as this user.
    Provider(&'a SignIn),
    /// At a gateway.
    Gateway {
        /// The base URL.
        url: &'a str,
        /// What to give as the key.
        key: &'a str,
    },
}

/// How to start a CLI that reads its task from standard input, and asks nobody anything.
#[derive(Clone, Default)]
pub struct Launch {
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables.
    pub variables: Vec<(String, String)>,
    /// Its settings: each a path below the private home, and the text.
    pub files: Vec<(String, String)>,
}

impl Launch {
    /// How to start `cli` for `turn`.
    pub fn of(cli: Cli, turn: &Turn) -> Self {
        let mut launch = Self::default();
        match cli {
            Cli::Claude => launch.claude(turn),
            Cli::Codex => launch.codex(turn),
            Cli::Gemini => launch.gemini(turn),
        }
        match turn.endpoint {
            Endpoint::Provider(sign_in) => launch.variables.extend(sign_in.variables.clone()),
            Endpoint::Gateway { url, key } => {
                let [url_name, key_name] = cli.gateway_variables();
                launch.set(&[(url_name, url), (key_name, key)]);
            }
        }
        launch.args.extend(turn.model.map(|model| format!("--model={model}")));
        launch.args.extend_from_slice(turn.args);
        launch
    }

    fn claude(&mut self, turn: &Turn) {
        // Only the partial messages have a reply's tokens as soon as it ends.
        self.pass("--print --output-format=stream-json --verbose --include-partial-messages");
        self.pass("--permission-mode=bypassPermissions");
        let dollars = turn.micros_left.map(|micros| micros.max(1) as f64 / 1e6);
        self.args.extend(dollars.map(|dollars| format!("--max-budget-usd={dollars}")));
        // Without IS_SANDBOX it refuses that permission mode to root.
        self.set(&[("IS_SANDBOX", "1"), ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")]);
    }

    fn codex(&mut self, turn: &Turn) {
        self.pass("exec --json --dangerously-bypass-approvals-and-sandbox");
        let mut config = DocumentMut::new();
        // A login shell would reset PATH, and lose hivebus.
        config["allow_login_shell"] = value(false);
        config["check_for_update_on_startup"] = value(false);
        config["cli_auth_credentials_store"] = value("file");
        config["analytics"]["enabled"] = value(false);
        config["features"]["apps"] = value(false);
        config["features"]["plugins"] = value(false);
        config["projects"][&*turn.checkout.to_string_lossy()]["trust_level"] = value("trusted");
        let [url_name, key_name] = Cli::Codex.gateway_variables();
        let elsewhere = match turn.endpoint {
            Endpoint::Gateway { url, .. } => Some(url),
            Endpoint::Provider(SignIn { variables, credential }) => {
                let url = variables.iter().find(|(name, _)| name == url_name);
                url.filter(|_| credential.is_none()).map(|(_, url)| url.as_str())
            }
        };
        if let Some(url) = elsewhere {
            config["model_provider"] = value("gateway");
            let provider = &mut config["model_providers"]["gateway"];
            provider["name"] = value("gateway");
            provider["base_url"] = value(url);
            provider["env_key"] = value(key_name);
        }
        self.files.push((".codex/config.toml".into(), config.to_string()));
    }

    fn gemini(&mut self, turn: &Turn) {
        self.pass("--output-format=stream-json --approval-mode=yolo --skip-trust");
        let person = matches!(turn.endpoint, Endpoint::Provider(s) if s.credential.is_some());
        let settings = json!({
            "security": {"auth": {"selectedType": if person { "oauth-personal" } else { "gemini-api-key" }}},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "privacy": {"usageStatisticsEnabled": false},
        });
        self.files.push((".gemini/settings.json".into(), settings.to_string()));
        // Only this local file counts every request, as it happens. Variables outrank a project's settings.
        let journal = turn.home.join(Cli::Gemini.journals()).join("requests.jsonl");
        self.files.push((format!("{}/requests.jsonl", Cli::Gemini.journals()), String::new()));
        self.set(&[
            ("GEMINI_TELEMETRY_ENABLED", "true"),
            ("GEMINI_TELEMETRY_TARGET", "local"),
            ("GEMINI_TELEMETRY_LOG_PROMPTS", "false"),
            ("GEMINI_TELEMETRY_OUTFILE", &journal.to_string_lossy()),
            // It would hold its records back for seconds, which a kill would lose.
            ("OTEL_BLRP_SCHEDULE_DELAY", "100"),
            ("GEMINI_SANDBOX", "false"),
            ("NO_BROWSER", "true"),
        ]);
    }

    fn pass(&mut self, words: &str) {
        self.args.extend(words.split(' ').map(String::from));
    }

    fn set(&mut self, variables: &[(&str, &str)]) {
        self.variables.extend(variables.iter().map(|&(name, text)| (name.into(), text.into())));
    }
}

impl Cli {
    /// Where it signs in and asks its model.
    pub const fn hosts(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["api.anthropic.com", "platform.claude.com"],
            Self::Codex => &["api.openai.com", "auth.openai.com", "chatgpt.com"],
            Self::Gemini => &[
                "generativelanguage.googleapis.com",
                "cloudcode-pa.googleapis.com",
                "oauth2.googleapis.com",
            ],
        }
    }

    /// The folder below its home whose `.jsonl` files [`Meter::journal`](super::Meter::journal) reads.
    pub const fn journals(self) -> &'static str {
        match self {
            Self::Claude => ".claude/projects",
            Self::Codex => ".codex/sessions",
            Self::Gemini => ".gemini/usage",
        }
    }

    /// A gateway's URL as it wants it. Codex expects the API's version there, and the others add it.
    pub fn base_url(self, gateway: &str) -> String {
        let gateway = gateway.trim_end_matches('/');
        match self {
            Self::Claude => gateway.trim_end_matches("/v1").into(),
            Self::Codex if gateway.matches('/').count() == 2 => format!("{gateway}/v1"),
            Self::Codex => gateway.into(),
            Self::Gemini => gateway.trim_end_matches("/v1beta").into(),
        }
    }

    /// What a person does when it is not signed in.
    pub const fn sign_in_advice(self) -> &'static str {
        match self {
            Self::Claude => {
                "run `claude` to renew its sign-in for some hours, or give `hivebus up` \
                 ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`"
            }
            Self::Codex => "run `codex login`, or set CODEX_API_KEY for `hivebus up`",
            Self::Gemini => "run `gemini` and sign in, or set GEMINI_API_KEY for `hivebus up`",
        }
    }

    /// The variables that name a gateway, and its key.
    const fn gateway_variables(self) -> [&'static str; 2] {
        match self {
            Self::Claude => ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"],
            Self::Codex => ["OPENAI_BASE_URL", "CODEX_API_KEY"],
            Self::Gemini => ["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"],
        }
    }
}
