//! The settings of linters, coverage tools and test runners, as far as they set a bar.

mod builds;
mod table;

use hivebus_contracts::policy::SentinelRule;

use tree_sitter::Node;

use super::syntax::{self, Code, children};
use super::{Source, Trouble};
use crate::paths::is_inert;
use crate::words::{among, base_name, mentions};

/// The items of a list are compared pair by pair, so a file may hold only so many.
const MAX_SETTINGS: usize = 5000;

/// One value of one setting. A list gives one for each item.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub(crate) tool: &'static str,
    /// The same in whichever of the tool's files it is written.
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) sense: Sense,
    pub(crate) line: u32,
}

/// Which way a setting loosens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sense {
    /// By falling, or going.
    Floor,
    /// By rising.
    Ceiling,
    /// A lint's severity: by falling.
    Level,
    /// A switch: by being turned off, or going.
    Strict,
    /// A switch: by being turned on.
    Lax,
    /// A switch that is on unless it is turned off.
    Enabled,
    /// A list of rules: by losing one.
    Selects,
    /// A list of where to look, which is everywhere if it is empty: by narrowing.
    Covers,
    /// A list: by gaining an item.
    Excludes,
    /// Arguments for the tool's command line.
    Arguments,
    /// Shared settings, which may hold whatever is no longer spelled out.
    Inherits,
    /// It shows only that the tool is set up.
    Neutral,
}

impl Setting {
    /// The rule that loosening it falls under.
    pub(crate) fn rule(&self) -> SentinelRule {
        match among(self.tool, "pytest jest mocha cargo nextest junit") {
            true => SentinelRule::TestRemoval,
            false => SentinelRule::CiGateWeakening,
        }
    }
}

pub(crate) fn read(source: &Source<'_>) -> Vec<Setting> {
    if is_inert(source.path) {
        return Vec::new();
    }
    let settings = builds::read(source).unwrap_or_else(|| structured(source));
    if settings.len() > MAX_SETTINGS {
        source.note(Trouble::Unread(format!("it has more than {MAX_SETTINGS} settings")));
        return Vec::new();
    }
    settings
}

fn structured(source: &Source<'_>) -> Vec<Setting> {
    let (mut settings, path) = (Vec::new(), source.path);
    let Some(home) = table::home(path) else { return settings };
    let mut add = |tool, key: &str, value: &str, sense, line| {
        settings.push(Setting { tool, key: key.into(), value: value.into(), sense, line });
    };
    if base_name(path).ends_with("ignore") {
        add(home, "", "", Sense::Neutral, 1);
        let lines = source.text.lines().zip(1..).filter(|(line, _)| !line.starts_with(['#', '!']));
        lines.for_each(|(line, number)| add(home, "ignore", line.trim(), Sense::Excludes, number));
        return settings;
    }
    if let Some(line) = collection_hook(source) {
        add(home, "collection hook", "some of what is collected", Sense::Excludes, line);
    }
    let mut last_level = String::new();
    source.doc().leaves(&mut |keys, leaf| {
        let keys: Vec<_> = keys.iter().map(|key| key.to_lowercase().replace('_', "-")).collect();
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        let Some(tool) = table::tool(home, &keys) else { return };
        let (key, sense) = table::sense(tool, &keys, leaf.text());
        match sense {
            Sense::Selects | Sense::Covers | Sense::Excludes if key != "default-filter" => {
                // A list may be one string, but a brace holds one pattern's alternatives.
                let whole = leaf.text().contains(['{', '(', ':']) && !leaf.text().contains('\n');
                let is_break = |c: char| {
                    c == '\n'
                        || !whole
                            && (c == ',' || c == ' ' && !among(&key, "exclude-lines exclude-also"))
                };
                let items =
                    leaf.text().split(is_break).map(str::trim).filter(|item| !item.is_empty());
                items.for_each(|item| add(tool, &key, item, sense, leaf.line));
            }
            // A lint's options follow its level.
            Sense::Level if last_level == key => {}
            Sense::Neutral => add(tool, "", "", sense, leaf.line),
            _ => add(tool, &key, leaf.text(), sense, leaf.line),
        }
        last_level = key;
    });
    settings.dedup_by(|one, other| one.sense == Sense::Neutral && one.tool == other.tool);
    settings
}

/// The line of a pytest hook that drops or skips tests.
fn collection_hook(source: &Source<'_>) -> Option<u32> {
    let code = Code(&source.text);
    let drops = |hook: &Node<'_>| match code.field(*hook, "name") {
        "pytest_ignore_collect" => true,
        "pytest_collection_modifyitems" | "pytest_runtest_setup" => {
            mentions(code.text(*hook), "skip xfail items[:] items.remove items.clear")
        }
        _ => false,
    };
    children(source.tree()?).into_iter().find(drops).map(syntax::line)
}
