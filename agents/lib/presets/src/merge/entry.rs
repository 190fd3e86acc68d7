//! One hook handler or server: whether it is ours, and how it differs from what it should be.

use std::path::Path;

use serde_json::Value;

use super::change::{Action, Change, Step, below};
use crate::Program;
use crate::settings::SERVER_COMMAND;

const ARGS: &str = "args";

/// The program that `entry` starts, if that is hivebus running `command` and nothing else.
pub(crate) fn program_of(entry: &Value, command: &str, this: &Program) -> Option<String> {
    let words = words(entry)?;
    let [program, first, rest @ ..] = &words[..] else { return None };
    // A download such as `hivebus-linux` is often renamed when it is moved.
    let name = Path::new(program).file_name()?;
    let is_hivebus = name.as_encoded_bytes().starts_with(b"hivebus")
        || Some(name) == Path::new(this.path()).file_name();
    // A pipeline or a list that includes hivebus is the user's own work.
    let is_simple = !rest.iter().any(|word| word.contains([';', '&', '|', '<', '>', '`', '(']))
        && !entry["command"].as_str()?.trim().contains('\n');
    (is_hivebus && first == command && is_simple).then(|| program.clone())
}

/// The changes that give `entry` the `wanted` fields. Fields that the user added stay.
pub(super) fn update(path: &[Step], entry: &Value, wanted: &Value) -> Vec<Change> {
    let fields = wanted.as_object().into_iter().flatten();
    let mut changes: Vec<_> = fields
        .filter_map(|(key, wanted)| {
            let present = entry.get(key);
            let value = match (present, wanted) {
                // Any list but the arguments is a set, such as the variables to forward.
                (Some(Value::Array(present)), Value::Array(wanted)) if key != ARGS => {
                    let missing = wanted.iter().filter(|item| !present.contains(item));
                    present.iter().chain(missing).cloned().collect()
                }
                (Some(Value::Array(present)), Value::Array(wanted)) => arguments(present, wanted),
                _ => wanted.clone(),
            };
            set(below(path, key.as_str()), present, value)
        })
        .collect();
    if entry.get(ARGS).is_some() && wanted.get(ARGS).is_none() {
        changes.push(Change::remove(below(path, ARGS)));
    }
    changes
}

/// The flags that a user gave the server choose its name, bus or folder, so they stay.
fn arguments(present: &[Value], wanted: &[Value]) -> Value {
    let mut all = wanted.to_vec();
    let is_server = wanted.first().is_some_and(|command| command == SERVER_COMMAND);
    let mut flags = present.iter().skip(1).filter(|_| is_server);
    while let Some(flag) = flags.next() {
        match flag.as_str() {
            Some("--cli") => _ = flags.next(),
            Some(flag) if flag.starts_with("--cli=") => {}
            _ => all.push(flag.clone()),
        }
    }
    all.into()
}

/// The change from `present` to `value`, if they differ.
pub(super) fn set(path: Vec<Step>, present: Option<&Value>, value: Value) -> Option<Change> {
    let action = if present.is_some() { Action::Update } else { Action::Add };
    (present != Some(&value)).then_some(Change { action, path, value })
}

/// With `args`, the command is a program's path. Without, a shell reads it.
fn words(entry: &Value) -> Option<Vec<String>> {
    let command = entry["command"].as_str()?;
    let Some(args) = entry[ARGS].as_array() else { return shlex::split(command) };
    let words = [Some(command)].into_iter().chain(args.iter().map(Value::as_str));
    words.map(|word| word.map(String::from)).collect()
}
