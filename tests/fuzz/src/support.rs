//! What the targets share: a scratch home, fixed keys and time, and the usual properties.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::sync::LazyLock;
use std::{env, fs};

use hivebus_presets::Cli;
use hivebus_protocol::{Digest, SecretKey, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) type Seeds = Vec<Vec<u8>>;

/// The home folder. Targets overwrite the CLIs' settings there, so it must be a scratch one.
pub(crate) fn home() -> &'static Path {
    static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
        let is_moved = Cli::ALL.iter().any(|cli| env::var_os(cli.home_variable()).is_some());
        let home = env::var_os("HIVEBUS_FUZZ_HOME").map(PathBuf::from);
        let home = home.filter(|home| !is_moved && env::home_dir().as_ref() == Some(home));
        home.expect("this needs a scratch home; start it with tests/fuzz/run")
    });
    &HOME
}

/// Writes a file in the scratch home.
pub(crate) fn put(name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = home().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// Makes a repository in the scratch home, with one commit of `files`.
pub(crate) fn repository(name: &str, files: &[&str]) -> PathBuf {
    files.iter().for_each(|file| _ = put(format!("{name}/{file}"), format!("{file}\n")));
    let root = home().join(name);
    for line in ["init -q -b main", "add .", "-c user.name=a -c user.email=a@a commit -qm first"] {
        git(&root, line).unwrap();
    }
    root
}

/// What git prints, unless it fails. `line` is never taken from an input.
pub(crate) fn git(root: &Path, line: &'static str) -> Option<Vec<u8>> {
    let output = Command::new("git").args(line.split(' ')).current_dir(root).output().unwrap();
    output.status.success().then_some(output.stdout)
}

/// The files in a folder of this repository, in order.
pub(crate) fn files_in(folder: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    paths.iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
}

pub(crate) fn seeds(all: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Seeds {
    all.into_iter().map(Into::into).collect()
}

pub(crate) fn text(input: &[u8]) -> Option<&str> {
    str::from_utf8(input).ok()
}

pub(crate) fn key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Digest::of(name.as_bytes()).0)
}

pub(crate) fn now() -> Time {
    "2026-07-01T09:30:00Z".parse().unwrap()
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// Parses `text`, and checks that the value reads back from how it prints.
pub(crate) fn reprints<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "printed as {value}");
    Some(value)
}

/// Checks that `value` reads back from its JSON, as something with the same JSON.
pub(crate) fn reencodes<T: Serialize + DeserializeOwned>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    let again: T = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"));
    assert_eq!(serde_json::to_string(&again).unwrap(), json);
}
