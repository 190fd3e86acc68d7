//! A user's settings that turn our hooks or our server off.

use serde_json::Value;

use super::Obstacle;
use crate::settings::SERVER_NAME;
use crate::{Cli, SettingsFile};

/// The value at which a setting turns something of ours off.
#[derive(Clone, Copy)]
enum Off {
    Is(bool),
    ListsUs,
    OmitsUs,
}

pub(super) fn turned_off(file: &SettingsFile, settings: &Value) -> Vec<Obstacle> {
    let obstacle = |(keys, off, what): &(&[&str], Off, &str)| {
        let value = keys.iter().try_fold(settings, |value, key| value.get(key))?;
        let lists_us = value.as_array().map(|names| names.iter().any(|name| name == SERVER_NAME));
        let fix = match *off {
            Off::Is(off) if *value == off => format!("set it to {}", !off),
            Off::ListsUs if lists_us? => format!("take {SERVER_NAME} off that list"),
            Off::OmitsUs if !lists_us? => format!("add {SERVER_NAME} to that list"),
            _ => return None,
        };
        let problem = format!("{} in {} turns {what} off", keys.join("."), file.path.display());
        Some(Obstacle { problem, fix })
    };
    switches(file.cli).iter().filter_map(obstacle).collect()
}

fn switches(cli: Cli) -> &'static [(&'static [&'static str], Off, &'static str)] {
    const HOOKS: &str = "our hooks";
    const SERVER: &str = "our MCP server";
    match cli {
        Cli::Claude => &[(&["disableAllHooks"], Off::Is(true), HOOKS)],
        Cli::Codex => &[
            (&["features", "hooks"], Off::Is(false), HOOKS),
            (&["mcp_servers", SERVER_NAME, "enabled"], Off::Is(false), SERVER),
        ],
        Cli::Gemini => &[
            (&["hooksConfig", "enabled"], Off::Is(false), HOOKS),
            (&["hooksConfig", "disabled"], Off::ListsUs, HOOKS),
            (&["mcp", "excluded"], Off::ListsUs, SERVER),
            (&["mcp", "allowed"], Off::OmitsUs, SERVER),
        ],
    }
}
