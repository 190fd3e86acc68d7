//! The first `hivebus.toml` for a repository.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use hivebus_checkout::{Checkout, Location};
use hivebus_contracts::policy::Budget;
use hivebus_presets::{Cli, find_program};
use toml_edit::Value;

use crate::Error;
use crate::settings::{FILE_NAME, NAME_BYTES};

/// What was found of a repository and of this machine.
#[derive(Debug)]
pub struct Starter {
    /// Where the file goes: the repository's top folder.
    pub file: PathBuf,
    /// What the file calls the repository.
    pub repo: String,
    /// The CLIs that are installed.
    pub clis: Vec<Cli>,
    branch: String,
    kind: Option<&'static Kind>,
}

/// How one kind of project is usually built.
#[derive(Debug)]
struct Kind {
    /// A file that marks it.
    mark: &'static str,
    setup: Option<&'static str>,
    check: &'static str,
    hosts: &'static [&'static str],
    caches: &'static [&'static str],
}

const PYPI: &[&str] = &["pypi.org", "files.pythonhosted.org"];

const KINDS: &[Kind] = &[
    Kind {
        mark: "Cargo.toml",
        setup: None,
        check: "cargo test",
        hosts: &["index.crates.io", "static.crates.io"],
        caches: &[".cargo/registry"],
    },
    Kind {
        mark: "go.mod",
        setup: None,
        check: "go test ./...",
        hosts: &["proxy.golang.org", "sum.golang.org"],
        caches: &["go/pkg/mod"],
    },
    Kind {
        mark: "package-lock.json",
        setup: Some("npm ci"),
        check: "npm test",
        hosts: &["registry.npmjs.org"],
        caches: &[".npm"],
    },
    Kind {
        mark: "uv.lock",
        setup: None,
        check: "uv run pytest",
        hosts: PYPI,
        caches: &[".cache/uv"],
    },
];

impl Starter {
    /// Looks at the repository that holds `dir`, and at `PATH`.
    pub fn survey(dir: &Path) -> Result<Self, Error> {
        let status = Checkout::open(dir).and_then(|mut checkout| checkout.status());
        let status = status.map_err(|error| {
            Error::NoRepository(error.to_string().split(';').next().unwrap_or_default().into())
        })?;
        let root = &status.location.root;
        let mut branches = ["main", "master"].map(String::from).into_iter().chain(status.branch);
        let branch = branches.find(|branch| has_branch(&status.location, branch));
        let empty = || Error::NoRepository(format!("{} has no branch yet", root.display()));
        let folder = root.file_name().unwrap_or_default().to_string_lossy();
        let name = folder.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("app");
        Ok(Self {
            file: root.join(FILE_NAME),
            repo: format!("{name:.NAME_BYTES$}"),
            clis: Cli::ALL
                .into_iter()
                .filter(|cli| find_program(cli.program()).is_some())
                .collect(),
            branch: branch.ok_or_else(empty)?,
            kind: KINDS.iter().find(|kind| root.join(kind.mark).exists()),
        })
    }

    /// Writes the file, unless there is one.
    pub fn write(&self) -> Result<(), Error> {
        let text = [self.general(), self.repository(), self.agents()].join("\n");
        let written = File::create_new(&self.file).and_then(|mut f| f.write_all(text.as_bytes()));
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::file(&self.file, "it exists; edit it, or move it away")
            }
            _ => Error::file(&self.file, error),
        })
    }

    fn general(&self) -> String {
        let Budget { tokens, dollars, .. } = Budget::default();
        let millions = tokens / 1_000_000;
        format!(
            r#"# A hivebus fleet. `hivebus up` starts it, and `hivebus policy` shows every setting in force.

# At 5, agents propose changes and a person approves each merge. At 6, green changes merge unasked.
# At 3 and 4, only agents with mode = "prs" propose. At 1 and 2, agents only advise.
level = 5

# Runs for each alert, with its text in $HIVEBUS_ALERT.
# notify = 'notify-send -- hivebus "$HIVEBUS_ALERT"'

# For any seven days. At either limit, running turns are halted and no more start.
[budget]
tokens = {millions}_000_000
dollars = {dollars}
"#
        )
    }

    fn repository(&self) -> String {
        let (name, branch) = (&self.repo, Value::from(&self.branch));
        let head = format!("[repos.{name}]\npath = \".\"\nbranch = {branch}\n");
        let Some(Kind { setup, check, hosts, caches, .. }) = self.kind else {
            return format!(
                r#"{head}# setup = "make deps"          # prepares each task's clone
# hosts = ["example.com"]      # what tasks may reach, besides their model
# checks = ["make test"]       # must pass on the merged result
merge.no_ci = true             # remove this once there are checks
"#
            );
        };
        let setup =
            setup.map_or_else(|| "# setup = \"make deps\"".into(), |s| format!("setup = {s:?}"));
        format!(
            r#"{head}# Prepares each task's clone.
{setup}
# These must pass on the merged result.
checks = [{check:?}]
# What tasks may reach, besides their model, and what they keep of their home folder.
hosts = {hosts:?}
caches = {caches:?}
"#
        )
    }

    /// Another maker's model makes the better reviewer.
    fn agents(&self) -> String {
        let Some(coder) = self.clis.first() else {
            return r#"# None of claude, codex and gemini was found. Any command that reads a task on stdin works:
# [agents.coder]
# command = "my-agent --headless"
"#
            .into();
        };
        let (coder, reviewer) = (coder.name(), self.clis.get(1).unwrap_or(coder).name());
        format!(
            r#"[agents.coder]
cli = "{coder}"

# Reviews each change under a key of its own.
[agents.reviewer]
cli = "{reviewer}"
reviewer = true
"#
        )
    }
}

fn has_branch(repository: &Location, branch: &str) -> bool {
    hivebus_checkout::tip(repository, &[format!("refs/heads/{branch}")]).is_ok()
}
