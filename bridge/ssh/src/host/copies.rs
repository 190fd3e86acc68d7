//! The copies of hivebus that dispatchers have left on this host, each in a folder of its own.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::launch::is_stamp;

/// Machines that share an account each bring their own copy, and must not keep evicting each other.
const UNUSED: Duration = Duration::from_secs(7 * 24 * 3600);

/// If this program is a copy, marks it as used, and protects it until the result is dropped.
pub(super) fn hold_own() -> Option<File> {
    hold(std::env::current_exe().ok()?.parent().filter(|folder| is_copy(folder))?).ok()
}

/// Removes the copies in `bin` that nothing has used for long. One that is missed is copied anew.
pub(super) fn sweep(bin: &Path) {
    let entries = fs::read_dir(bin).into_iter().flatten().flatten().map(|entry| entry.path());
    let (links, folders): (Vec<_>, Vec<_>) =
        entries.filter(|path| is_copy(path)).partition(|path| path.is_symlink());
    folders.iter().for_each(|folder| _ = remove_if_unused(folder));
    links.iter().filter(|link| !link.exists()).for_each(|link| _ = fs::remove_file(link));
}

fn hold(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    _ = folder.set_modified(SystemTime::now());
    folder.lock_shared().map(|()| folder)
}

fn remove_if_unused(path: &Path) -> io::Result<()> {
    let folder = File::open(path)?;
    let old = folder.metadata()?.modified()?.elapsed().is_ok_and(|idle| idle > UNUSED);
    if old && folder.try_lock().is_ok() { fs::remove_dir_all(path) } else { Ok(()) }
}

fn is_copy(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(is_stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_copies_that_are_neither_running_nor_recently_used_are_removed() {
        let bin = tempfile::tempdir().unwrap();
        let at = |name| bin.path().join(format!("1.0.0-00000000000{name}"));
        let age = |path: &Path| File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH);
        let [stale, used, running, foreign] = ["a", "b", "c", "-mine"].map(|name| {
            fs::create_dir(at(name)).and_then(|()| age(&at(name))).map(|()| at(name)).unwrap()
        });
        std::os::unix::fs::symlink(&stale, at("d")).unwrap();
        std::os::unix::fs::symlink(&used, at("e")).unwrap();
        drop(hold(&used).unwrap());
        let _held = hold(&running).unwrap();
        age(&running).unwrap();

        sweep(bin.path());
        assert!(!stale.exists() && !at("d").is_symlink());
        assert!([used, running, foreign, at("e")].iter().all(|kept| kept.exists()));
    }
}
