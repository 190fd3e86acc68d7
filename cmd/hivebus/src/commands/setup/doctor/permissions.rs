//! Whether the keys and the bus's files are this user's, and nobody else's.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hivebus_client::Home;
use hivebus_server::Layout;

use super::finding::{Check, Finding};

/// The mode bits that a path must have, those that it must lack, and a mode that will do.
#[derive(Clone, Copy)]
struct Rule {
    needs: u32,
    forbids: u32,
    right: u32,
}

const FOLDER: Rule = Rule { needs: 0o700, forbids: 0o077, right: 0o700 };
const SECRET: Rule = Rule { needs: 0o400, forbids: 0o077, right: 0o600 };
const DATA: Rule = Rule { needs: 0o600, ..SECRET };
/// Pins are public keys, so only changing them does harm.
const PINS: Rule = Rule { forbids: 0o022, ..SECRET };

pub(super) fn check(home: &Home, bus: Option<Layout>) -> Vec<Finding> {
    let dir = home.path();
    let mut paths = vec![(dir.into(), FOLDER), (dir.join("keys"), FOLDER)];
    paths.push((dir.join("known_answerers"), PINS));
    paths.extend(home.key_files().unwrap_or_default().into_iter().map(|path| (path, SECRET)));
    if let Some(bus) = bus {
        paths.extend([(bus.database().into(), DATA), (bus.socket(), DATA)]);
        paths.extend([(bus.bus_key(), SECRET), (bus.operator_key(), SECRET)]);
    }
    let user = rustix::process::geteuid().as_raw();
    let faults = paths.iter().filter_map(|(path, rule)| {
        let file = path.metadata().ok()?;
        // A bus elsewhere may be another user's.
        let stranger = Some(file.uid()).filter(|owner| *owner != user && path.starts_with(dir));
        rule.judge(path, file.mode() & 0o777, stranger)
    });
    Check::Permissions.faults_or(faults.collect(), format!("{} is yours alone", dir.display()))
}

impl Rule {
    /// `stranger` is the path's owner, if that is not this user.
    fn judge(self, path: &Path, mode: u32, stranger: Option<u32>) -> Option<Finding> {
        let path = path.to_string_lossy();
        let word = shlex::try_quote(&path).unwrap_or_default();
        let chmod = format!("run `chmod {:o} {word}`", self.right);
        let (problem, fix) = match stranger {
            Some(owner) => (
                format!("belongs to the user with id {owner}"),
                format!("run hivebus as that user, or run `sudo chown \"$USER\" {word}`"),
            ),
            None if mode & self.forbids != 0 => {
                (format!("is open to other users (mode {mode:03o})"), chmod)
            }
            None if mode & self.needs != self.needs => {
                (format!("is closed to you (mode {mode:03o})"), chmod)
            }
            None => return None,
        };
        Some(Check::Permissions.fault(format!("{path} {problem}"), fix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only root could give a file away, so the end-to-end tests cannot.
    #[test]
    fn another_users_file_is_a_fault_whatever_its_mode() {
        let fault = SECRET.judge(Path::new("/my home/a.key"), 0o600, Some(7)).expect("a fault");
        assert_eq!(fault.detail, "/my home/a.key belongs to the user with id 7");
        assert!(fault.fix.is_some_and(|fix| fix.contains("chown \"$USER\" '/my home/a.key'")));
    }
}
