//! Finding the CLIs, their files and hivebus itself from this process's environment.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use super::Error;
use crate::{Cli, SettingsFile};

impl Cli {
    /// Whether its program is on `PATH`, or this user has settings for it.
    pub fn is_installed(self) -> bool {
        let has_settings = |files: Vec<SettingsFile>| files.iter().any(|file| file.path.exists());
        find_program(self.program()).is_some() || files(self).is_ok_and(has_settings)
    }
}

/// The executable file that a shell would start for `name`, which may be a path.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let in_home = name.strip_prefix("~/").or_else(|| name.strip_prefix("$HOME/"));
    match in_home.zip(env::home_dir()) {
        Some((rest, home)) => Some(home.join(rest)).filter(|path| is_executable(path)),
        None if name.contains('/') => Some(name.into()).filter(|p: &PathBuf| is_executable(p)),
        None => on_path(name.as_ref()).find(|path| is_executable(path)),
    }
}

/// The path to `program`, which is this process's, that is likeliest to outlive an upgrade.
///
/// Package managers keep each version in its own folder and move a link on `PATH` between them.
pub fn lasting_path(program: &Path) -> PathBuf {
    let real = program.canonicalize().ok();
    let called = env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let listed = on_path("hivebus".as_ref()).chain(on_path(&called));
    let mut links = listed.chain(std::path::absolute(&called));
    links.find(|link| real.is_some() && link.canonicalize().ok() == real).unwrap_or(program.into())
}

pub(super) fn files(cli: Cli) -> Result<Vec<SettingsFile>, Error> {
    let homeless = || Error::at(Path::new("~"))(io::Error::other("HOME is not set"));
    let home = env::home_dir().ok_or_else(homeless)?;
    let moved = env::var_os(cli.home_variable()).and_then(|dir| std::path::absolute(dir).ok());
    Ok(cli.files(&home, moved.as_deref()))
}

/// Relative entries are left out, since they mean another folder wherever a CLI is started.
fn on_path(name: &Path) -> impl Iterator<Item = PathBuf> {
    let dirs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    dirs.into_iter().filter(|dir| dir.is_absolute()).map(move |dir| dir.join(name))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
