//! One change to a settings file, whatever its syntax.

use serde_json::Value;

/// One setting that is added, updated or removed.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(super) path: Vec<Step>,
    /// The new value. It is null for a removal.
    pub(super) value: Value,
}

/// What a [`Change`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Writes a setting that is missing, with whatever must hold it.
    Add,
    /// Replaces a value where it stands.
    Update,
    /// Takes a setting out.
    Remove,
}

/// One step from a file's root towards a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Key(String),
    Index(usize),
    /// The place after a list's last item.
    End,
}

impl Change {
    /// The setting's name, such as `hooks.Stop[0]`.
    pub(crate) fn setting(&self) -> String {
        name(&self.path)
    }

    pub(super) fn add(path: Vec<Step>, value: Value) -> Self {
        Self { action: Action::Add, path, value }
    }

    pub(super) fn remove(path: Vec<Step>) -> Self {
        Self { action: Action::Remove, path, value: Value::Null }
    }
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.into())
    }
}

/// `path` and one step more.
pub(super) fn below(path: &[Step], step: impl Into<Step>) -> Vec<Step> {
    path.iter().cloned().chain([step.into()]).collect()
}

pub(super) fn name(path: &[Step]) -> String {
    let part = |step: &Step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Index(index) => format!("[{index}]"),
        Step::End => String::new(),
    };
    path.iter().map(part).collect::<String>().trim_start_matches('.').into()
}
