//! Finds the programs that the user has installed, apart from the credentials beside them.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Whoever runs this process.
pub(super) struct User {
    pub(super) home: PathBuf,
    /// Where hivebus keeps its keys.
    pub(super) keys: PathBuf,
    /// The absolute folders of `PATH`.
    pub(super) path: Vec<PathBuf>,
}

impl User {
    pub(super) fn from_env() -> Self {
        let home = env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        let chosen = env::var_os("HIVEBUS_HOME").and_then(|dir| std::path::absolute(dir).ok());
        let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let path = env::split_paths(&path).filter(|dir| dir.is_absolute()).collect();
        Self { keys: chosen.unwrap_or_else(|| home.join(".hivebus")), home, path }
    }
}

/// Where the program called `name` is.
pub(super) fn find(user: &User, name: &OsStr) -> Option<PathBuf> {
    user.path.iter().map(|dir| dir.join(name)).find(|file| is_program(file))
}

/// The version managers' folders, by the variable that leads each there from another home.
pub(super) fn roots(user: &User) -> impl Iterator<Item = (&'static str, PathBuf)> {
    MANAGERS.iter().filter_map(|manager| Some((manager.variable, manager.root(user)?)))
}

/// What has to be readable for `program`, and all else on `PATH`, to run. Some of it may not exist.
pub(super) fn paths(user: &User, program: &OsStr, is_system: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut paths: Vec<_> = INSTALLS.iter().map(|install| user.home.join(install)).collect();
    for manager in &MANAGERS {
        let Some(root) = manager.root(user) else { continue };
        paths.extend(manager.parts.iter().map(|part| root.join(part)));
    }
    let mut links = Vec::new();
    for dir in user.path.iter().filter(|dir| !is_system(dir) || dir.starts_with("/usr/local")) {
        paths.extend(installation(user, dir));
        let entries = dir.read_dir().into_iter().flatten().flatten();
        let linked = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()));
        links.extend(linked.map(|entry| entry.path()));
    }
    paths.retain(|path| path.exists() && !user.home.starts_with(path));
    let mut followed = 0;
    for link in find(user, program).into_iter().chain(links) {
        let Ok(file) = link.canonicalize() else { continue };
        let shown = is_system(&file) || paths.iter().any(|path| file.starts_with(path));
        if !shown && followed < LINKS && is_program(&file) {
            paths.extend(package(user, &file));
            followed += 1;
        }
    }
    paths
}

/// A folder of programs, with the libraries that they look for next to it.
fn installation(user: &User, dir: &Path) -> Vec<PathBuf> {
    let mut paths = vec![modules(dir).unwrap_or(dir).to_owned()];
    let prefix = dir.parent().filter(|prefix| dir.ends_with("bin") && *prefix != user.home);
    let Some(prefix) = prefix else { return paths };
    let parts: &[&str] = if prefix.ends_with(".local") {
        // Its `share` is where applications keep their data, keyrings too.
        &["lib"]
    } else if prefix.join("go.env").exists() {
        &["go.env", "VERSION", "lib", "pkg", "src"]
    } else if prefix.join("Cellar").exists() {
        &["Cellar", "include", "lib", "opt", "share"]
    } else if prefix.join("jmods").exists() {
        &["conf", "include", "jmods", "lib", "release"]
    } else {
        &["include", "lib", "lib64", "libexec", "pyvenv.cfg", "share"]
    };
    paths.extend(parts.iter().map(|part| prefix.join(part)));
    paths
}

/// A program that a link leads to, with what was installed along with it.
fn package(user: &User, file: &Path) -> Vec<PathBuf> {
    match (modules(file), file.parent()) {
        (Some(modules), _) => vec![modules.into()],
        (None, Some(dir)) if dir.ends_with("bin") => installation(user, dir),
        _ => vec![file.into()],
    }
}

fn modules(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|dir| dir.ends_with("node_modules")).last()
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// A version manager, whose programs on `PATH` only lead to the real ones.
struct Manager {
    variable: &'static str,
    /// Its usual folder in the home.
    folder: &'static str,
    /// What it needs of that.
    parts: &'static [&'static str],
}

impl Manager {
    fn root(&self, user: &User) -> Option<PathBuf> {
        let chosen = env::var_os(self.variable).map(PathBuf::from);
        Some(chosen.unwrap_or_else(|| user.home.join(self.folder)))
            .filter(|root| root.is_absolute() && root.is_dir())
    }
}

/// It does not start unless it finds or can make the last three.
const RUSTUP: &[&str] = &["settings.toml", "toolchains", "downloads", "tmp", "update-hashes"];

/// Without their own hooks, which rewrite the shims after each install and fail if they cannot.
const SHIMMED: &[&str] = &["bin", "libexec", "plugins", "version", "versions"];

const MANAGERS: [Manager; 6] = [
    Manager { variable: "RUSTUP_HOME", folder: ".rustup", parts: RUSTUP },
    Manager { variable: "PYENV_ROOT", folder: ".pyenv", parts: SHIMMED },
    Manager { variable: "RBENV_ROOT", folder: ".rbenv", parts: SHIMMED },
    Manager { variable: "ASDF_DATA_DIR", folder: ".asdf", parts: &["installs", "lib", "plugins"] },
    Manager { variable: "MISE_DATA_DIR", folder: ".local/share/mise", parts: &["installs"] },
    Manager { variable: "VOLTA_HOME", folder: ".volta", parts: &["layout.v4", "tools"] },
];

/// Folders in the home that hold installed programs and nothing else.
const INSTALLS: [&str; 5] = [
    ".local/pipx/venvs",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nvm/versions",
];

/// Links on `PATH` that are followed elsewhere. Each adds mounts, and so time, to every start.
const LINKS: usize = 24;
