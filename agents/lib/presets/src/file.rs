//! Where each CLI keeps a user's settings, and which of ours go in each file.

use std::path::{Path, PathBuf};

use crate::Cli;

/// One user-level settings file, which need not exist.
#[derive(Clone, Debug)]
pub(crate) struct SettingsFile {
    pub(crate) cli: Cli,
    pub(crate) path: PathBuf,
    pub(crate) syntax: Syntax,
    pub(crate) has_hooks: bool,
    /// The key of its MCP servers, if it holds them.
    pub(crate) servers: Option<&'static str>,
}

/// What a CLI's own reader accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json { comments: bool, byte_order_mark: bool },
    Toml,
}

impl Cli {
    /// The variable that moves its settings.
    pub const fn home_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
            Self::Gemini => "GEMINI_CLI_HOME",
        }
    }

    /// Its files for the user at `home`. `moved` is the value of [`Cli::home_variable`].
    pub(crate) fn files(self, home: &Path, moved: Option<&Path>) -> Vec<SettingsFile> {
        let file = |path, syntax, has_hooks, servers| SettingsFile {
            cli: self,
            path,
            syntax,
            has_hooks,
            servers,
        };
        let json = |comments, byte_order_mark| Syntax::Json { comments, byte_order_mark };
        let folder = |name| moved.map_or_else(|| home.join(name), PathBuf::from);
        match self {
            Self::Claude => {
                // Early releases kept their state here, and the file still wins if it exists.
                let early = Some(folder(".claude").join(".config.json")).filter(|p| p.exists());
                let state = early.unwrap_or_else(|| moved.unwrap_or(home).join(".claude.json"));
                vec![
                    file(folder(".claude").join("settings.json"), json(false, true), true, None),
                    file(state, json(false, true), false, Some("mcpServers")),
                ]
            }
            Self::Codex => vec![
                file(folder(".codex").join("hooks.json"), json(false, false), true, None),
                file(
                    folder(".codex").join("config.toml"),
                    Syntax::Toml,
                    false,
                    Some("mcp_servers"),
                ),
            ],
            Self::Gemini => {
                let path = moved.unwrap_or(home).join(".gemini/settings.json");
                vec![file(path, json(true, false), true, Some("mcpServers"))]
            }
        }
    }
}
