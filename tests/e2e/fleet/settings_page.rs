//! docs/settings.md against the policy's own type.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_contracts::policy::Policy;
use serde_json::{Value, json};

/// Opens every optional table, with only the keys that have no default.
const EVERY_TABLE: &str = "
repos.NAME.forge.kind = 'github'
repos.NAME.forge.url = ''
repos.NAME.forge.app = { id = 1, installation = 2, key_file = '' }
repos.NAME.forge.webhook.listen = '127.0.0.1:0'
agents.NAME.schedule.task = ''
agents.NAME.gateway = { url = '', key_env = '' }
";

/// Each key of the page with its section before it, and its default if that is a value.
fn documented() -> BTreeMap<String, Option<&'static str>> {
    let code = |cell: &'static str| cell.trim().strip_prefix('`')?.strip_suffix('`');
    let (mut section, mut rows) = (String::new(), BTreeMap::new());
    for line in include_str!("../../../docs/settings.md").lines() {
        if let Some(name) = line.strip_prefix("## `[").and_then(|rest| rest.strip_suffix("]`")) {
            section = format!("{name}.");
        } else if let ["", keys, default, ..] = line.split('|').collect::<Vec<_>>()[..] {
            for key in keys.split(',').filter_map(code) {
                rows.insert(format!("{section}{key}"), code(default));
            }
        }
    }
    rows
}

fn keys_in(value: &Value, path: &str) -> BTreeSet<String> {
    let Some(table) = value.as_object() else { return [path[1..].to_owned()].into() };
    table.iter().flat_map(|(key, value)| keys_in(value, &format!("{path}.{key}"))).collect()
}

#[test]
fn the_page_has_every_key_with_its_default_and_no_other() {
    let read = |text: &str| toml_edit::de::from_str::<Policy>(text).unwrap();
    let (policy, page) = (read(EVERY_TABLE), documented());
    assert_eq!(page.keys().cloned().collect::<BTreeSet<_>>(), keys_in(&json!(policy), ""));
    let defaults = page.iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", (*value)?)));
    assert_eq!(read(&(defaults.collect::<String>() + EVERY_TABLE)), policy);
}
