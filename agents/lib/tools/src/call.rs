//! A tool call, in terms that are the same for every CLI.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::shell;

/// What a CLI tells its pre-tool hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The CLI's name for the tool.
    #[serde(rename = "tool_name")]
    pub tool: String,
    /// Its arguments.
    #[serde(rename = "tool_input", default)]
    pub input: Value,
    /// The folder that relative paths start from.
    #[serde(default)]
    pub cwd: PathBuf,
}

/// One thing that a call does. What cannot be known before it runs is `None`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Deed {
    /// A simple command, by its words.
    Run(Vec<Option<String>>),
    /// Words that another command, such as `timeout`, may run.
    MayRun(Vec<Option<String>>),
    /// Shell syntax that runs no command, but may change what a later one means.
    Syntax,
    Read(Option<PathBuf>),
    Edit(Option<PathBuf>),
    Web,
    /// A call of a tool that is none of the above.
    Other,
}

impl Call {
    /// The shell command, if that is what this is.
    pub fn command(&self) -> Option<&str> {
        SHELLS.contains(&&*self.tool).then(|| self.text(&["command", "cmd"]))?
    }

    /// Paths in them are relative to `checkout` if they are in it, and absolute otherwise.
    pub(crate) fn deeds(&self, checkout: &Path) -> Vec<Deed> {
        let path =
            || self.text(&["file_path", "notebook_path", "dir_path", "path"]).map(Into::into);
        let mut deeds = match &*self.tool {
            tool if SHELLS.contains(&tool) => {
                self.command().map_or_else(|| vec![Deed::Run(vec![None])], shell::deeds)
            }
            "Read" | "read_file" | "read_many_files" | "view_image" => vec![Deed::Read(path())],
            "Grep" | "Glob" | "glob" | "grep_search" | "list_directory" => {
                vec![Deed::Read(path().or_else(|| Some(".".into())))]
            }
            "Edit" | "MultiEdit" | "NotebookEdit" | "Write" | "replace" | "write_file" => {
                vec![Deed::Edit(path())]
            }
            "apply_patch" => patched(self.text(&["command", "input"]).unwrap_or_default()),
            "WebFetch" | "WebSearch" | "google_web_search" | "web_fetch" => vec![Deed::Web],
            _ => vec![Deed::Other],
        };
        let from = checkout.join(&self.cwd);
        for deed in &mut deeds {
            if let Deed::Read(Some(path)) | Deed::Edit(Some(path)) = deed {
                let whole = plain(&from.join(&path));
                *path = whole.strip_prefix(checkout).unwrap_or(&whole).into();
            }
        }
        deeds
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.input.get(key)?.as_str())
    }
}

/// The files that one of Codex's patches touches.
pub(crate) fn patched(patch: &str) -> Vec<Deed> {
    let headers = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    let files = patch
        .lines()
        .filter_map(|line| headers.iter().find_map(|header| line.trim().strip_prefix(header)));
    let deeds: Vec<_> = files.map(|file| Deed::Edit(Some(file.trim().into()))).collect();
    if deeds.is_empty() { vec![Deed::Edit(None)] } else { deeds }
}

/// `path` with no `..` in it.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
        plain
    })
}

const SHELLS: [&str; 5] = ["Bash", "Monitor", "PowerShell", "exec_command", "run_shell_command"];
