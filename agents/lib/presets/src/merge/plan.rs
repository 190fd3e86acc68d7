//! Which changes take a file's settings to having our entries, or to having none.

use serde_json::{Value, json};

use super::change::{Change, Step, below, name};
use super::entry;
use crate::settings::{self, HOOK_COMMAND, Hook, SERVER_COMMAND, SERVER_NAME};
use crate::{Program, SettingsFile};

const HOOKS: &str = "hooks";
const MATCHER: &str = "matcher";

/// A setting that is not what it must be.
pub(super) struct Misshapen {
    pub(super) path: Vec<Step>,
    pub(super) cause: String,
}

/// One of our hook handlers, where it stands: `hooks.EVENT[group_index].hooks[index]`.
#[derive(Clone, Copy)]
pub(crate) struct Installed<'a> {
    pub(crate) event: &'a str,
    pub(crate) group_index: usize,
    pub(crate) index: usize,
    pub(crate) group: &'a Value,
    pub(crate) handler: &'a Value,
}

type Plan = Result<Vec<Change>, Misshapen>;

pub(super) fn install(file: &SettingsFile, present: &Value, program: &Program) -> Plan {
    check_shape(file, present, program)?;
    let mut changes = Vec::new();
    if let Some(servers) = file.servers {
        let path = vec![servers.into(), SERVER_NAME.into()];
        let wanted = settings::server(file.cli, program);
        match present[servers].get(SERVER_NAME) {
            None => changes.push(Change::add(path, wanted)),
            Some(ours) if server_program(file, present, program).is_some() => {
                changes.extend(entry::update(&path, ours, &wanted));
            }
            Some(_) => {
                let cause = format!(
                    "{} does not run `hivebus {SERVER_COMMAND}`, so it needs another name",
                    name(&path)
                );
                return Err(Misshapen { path, cause });
            }
        }
    }
    let mut spare = installed_hooks(file, present, program);
    for hook in wanted_hooks(file, program) {
        let reusable = spare.iter().position(|found| found.can_become(&hook));
        match reusable.map(|at| spare.remove(at)) {
            Some(found) => changes.extend(found.update(&hook)),
            None => {
                let path = vec![HOOKS.into(), hook.event.into(), Step::End];
                changes.push(Change::add(path, group_of(hook)));
            }
        }
    }
    changes.extend(removals(&spare));
    Ok(changes)
}

pub(super) fn remove(file: &SettingsFile, present: &Value, program: &Program) -> Plan {
    check_shape(file, present, program)?;
    let servers = file.servers.filter(|_| server_program(file, present, program).is_some());
    let server = servers.map(|servers| Change::remove(vec![servers.into(), SERVER_NAME.into()]));
    Ok(server.into_iter().chain(removals(&installed_hooks(file, present, program))).collect())
}

/// The program that our server's entry starts, if the file has that entry.
pub(crate) fn server_program(file: &SettingsFile, all: &Value, this: &Program) -> Option<String> {
    entry::program_of(&all[file.servers?][SERVER_NAME], SERVER_COMMAND, this)
}

/// Our handlers under any event, in the file's order.
pub(crate) fn installed_hooks<'a>(
    file: &SettingsFile,
    present: &'a Value,
    program: &Program,
) -> Vec<Installed<'a>> {
    let mut found = Vec::new();
    for (event, groups) in
        present[HOOKS].as_object().filter(|_| file.has_hooks).into_iter().flatten()
    {
        for (group_index, group) in items(groups).iter().enumerate() {
            for (index, handler) in items(&group[HOOKS]).iter().enumerate() {
                if entry::program_of(handler, HOOK_COMMAND, program).is_some() {
                    found.push(Installed { event, group_index, index, group, handler });
                }
            }
        }
    }
    found
}

impl Installed<'_> {
    /// A matcher that other handlers share is not ours to change.
    fn can_become(&self, hook: &Hook) -> bool {
        self.event == hook.event && (self.matches_as(hook) || self.neighbours() == 0)
    }

    fn update(&self, hook: &Hook) -> Vec<Change> {
        let mut changes = entry::update(&self.path(), self.handler, &hook.handler);
        if !self.matches_as(hook) {
            let path = below(&self.group_path(), MATCHER);
            changes.extend(match hook.matcher {
                Some(matcher) => entry::set(path, self.group.get(MATCHER), matcher.into()),
                None => Some(Change::remove(path)),
            });
        }
        changes
    }

    /// No matcher, an empty one and `*` all match everything.
    fn matches_as(&self, hook: &Hook) -> bool {
        let narrow = |matcher: &&str| !matches!(*matcher, "" | "*");
        self.group[MATCHER].as_str().filter(narrow) == hook.matcher.filter(narrow)
    }

    fn neighbours(&self) -> usize {
        items(&self.group[HOOKS]).len() - 1
    }

    fn group_path(&self) -> Vec<Step> {
        vec![HOOKS.into(), self.event.into(), Step::Index(self.group_index)]
    }

    fn path(&self) -> Vec<Step> {
        below(&below(&self.group_path(), HOOKS), Step::Index(self.index))
    }
}

/// Last first, so that no removal moves a later one. A group that holds only ours goes whole.
fn removals(handlers: &[Installed<'_>]) -> Vec<Change> {
    let of_group = |group: &[Installed<'_>]| match group.len() > group[0].neighbours() {
        true => vec![group[0].group_path()],
        false => group.iter().map(Installed::path).collect(),
    };
    let groups = handlers.chunk_by(|a, b| a.group_path() == b.group_path());
    groups.flat_map(of_group).rev().map(Change::remove).collect()
}

fn wanted_hooks(file: &SettingsFile, program: &Program) -> Vec<Hook> {
    if file.has_hooks { settings::hooks(file.cli, program) } else { Vec::new() }
}

fn group_of(hook: Hook) -> Value {
    match hook.matcher {
        Some(matcher) => json!({MATCHER: matcher, HOOKS: [hook.handler]}),
        None => json!({HOOKS: [hook.handler]}),
    }
}

/// Checks only what we write into, since the CLIs add settings of every shape.
fn check_shape(file: &SettingsFile, present: &Value, program: &Program) -> Result<(), Misshapen> {
    let (object, list) = (json!({}), json!([]));
    expect(Some(present), &object, Vec::new())?;
    for key in file.servers.into_iter().chain(file.has_hooks.then_some(HOOKS)) {
        expect(present.get(key), &object, vec![key.into()])?;
    }
    for Hook { event, .. } in wanted_hooks(file, program) {
        let path = vec![HOOKS.into(), event.into()];
        expect(present[HOOKS].get(event), &list, path.clone())?;
        for (index, group) in items(&present[HOOKS][event]).iter().enumerate() {
            let path = below(&path, Step::Index(index));
            expect(Some(group), &object, path.clone())?;
            expect(group.get(HOOKS), &list, below(&path, HOOKS))?;
        }
    }
    Ok(())
}

fn expect(value: Option<&Value>, like: &Value, path: Vec<Step>) -> Result<(), Misshapen> {
    let Some(found) = value.map(kind).filter(|found| *found != kind(like)) else { return Ok(()) };
    let setting = if path.is_empty() { "the file".into() } else { name(&path) };
    Err(Misshapen { cause: format!("{setting} holds {found} where {} belongs", kind(like)), path })
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a set of keys",
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
