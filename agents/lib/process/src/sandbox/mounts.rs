//! The files that a sandbox has. Its root starts empty, and gets only what is listed here.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::environment::{CERTIFICATES, ours};
use super::toolchains::{self, User};
use super::{Error, Sandbox};

/// By path inside. That order puts each folder before what is in it.
#[derive(Default)]
pub(super) struct Mounts(BTreeMap<PathBuf, Mount>);

enum Mount {
    Read(PathBuf),
    Write(PathBuf),
    Link(PathBuf),
    /// A new folder in memory, which covers whatever was there.
    Empty,
}

impl Sandbox {
    pub(super) fn mounts(
        &self,
        user: &User,
        program: &OsStr,
        caches: &[PathBuf],
    ) -> Result<Mounts, Error> {
        let mut mounts = Mounts::system();
        let keys = user.keys.canonicalize().unwrap_or_else(|_| user.keys.clone());
        let certificates = ours(CERTIFICATES).map(|(_, path)| PathBuf::from(path));
        let mut secrets = self.git_dirs.clone();
        for path in toolchains::paths(user, program, is_system).into_iter().chain(certificates) {
            let Ok(real) = path.canonicalize() else { continue };
            let wanted = path.is_absolute() && !is_shared(&real) && !real.starts_with(&keys);
            for inside in [&path, &real].into_iter().filter(|it| wanted && !is_system(it)) {
                mounts.0.insert(inside.clone(), Mount::Read(real.clone()));
            }
            // A folder of scripts is often a checkout itself.
            secrets.push(real.join(".git"));
        }
        self.checkouts.iter().for_each(|checkout| mounts.hide(checkout));
        for name in self.etc_files().into_keys() {
            let file = self.private.join("etc").join(&name);
            mounts.0.insert(Path::new("/etc").join(name), Mount::Read(file));
        }
        let (home, bin) = (self.home(), self.private.join("bin"));
        let writable: Vec<_> = [&self.work, &home].into_iter().chain(caches).collect();
        for path in self.readable.iter().chain([&self.program, &bin]) {
            mounts.0.insert(path.clone(), Mount::Read(source(path, &writable)?));
        }
        for path in &writable {
            mounts.0.insert(path.into(), Mount::Write(source(path, &writable)?));
        }
        secrets.extend(user.home.canonicalize().into_iter().chain([keys]));
        secrets.iter().for_each(|secret| mounts.hide(secret));
        Ok(mounts)
    }
}

/// Where `path` really is. Within a writable folder, a link could have been put to lead anywhere.
fn source(path: &Path, writable: &[&PathBuf]) -> Result<PathBuf, Error> {
    let planted = |dir: &Path| {
        writable.iter().any(|root| dir != *root && dir.starts_with(root)) && dir.is_symlink()
    };
    let real = if !path.is_absolute() {
        Err(io::Error::other("give the whole path"))
    } else if path.ancestors().any(planted) {
        Err(io::Error::other("a link has taken its place; remove that"))
    } else {
        path.canonicalize()
    };
    real.map_err(Error::at(path))
}

impl Mounts {
    fn system() -> Self {
        let mut mounts = BTreeMap::new();
        for path in SYSTEM.map(PathBuf::from) {
            match path.read_link() {
                Ok(target) => mounts.insert(path, Mount::Link(target)),
                Err(_) if path.exists() => mounts.insert(path.clone(), Mount::Read(path)),
                Err(_) => None,
            };
        }
        let listed = Path::new("/etc").read_dir().into_iter().flatten().flatten();
        let runtimes = listed.map(|entry| entry.path()).filter(|path| {
            path.to_str().is_some_and(|path| RUNTIMES.iter().any(|it| path.starts_with(it)))
        });
        for path in ETC.iter().map(|name| Path::new("/etc").join(name)).chain(runtimes) {
            mounts.extend(path.canonicalize().map(|real| (path, Mount::Read(real))));
        }
        mounts.extend(["/tmp", "/var/tmp"].map(|path| (path.into(), Mount::Empty)));
        Self(mounts)
    }

    /// Covers `secret` wherever a folder that holds it is shown.
    fn hide(&mut self, secret: &Path) {
        if !secret.is_dir() {
            return;
        }
        let shown = self.0.iter().filter_map(|(inside, mount)| match mount {
            Mount::Read(real) | Mount::Write(real) => {
                Some(inside.join(secret.strip_prefix(real).ok()?))
            }
            _ => None,
        });
        let shown: Vec<_> = shown.collect();
        self.0.extend(shown.into_iter().map(|inside| (inside, Mount::Empty)));
    }

    /// As bubblewrap takes them.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        let mut arguments = Vec::from(["--proc", "/proc", "--dev", "/dev"].map(OsString::from));
        for (inside, mount) in &self.0 {
            let around = inside.ancestors().skip(1).find_map(|dir| self.0.get(dir));
            let (option, source) = match mount {
                Mount::Read(_) if matches!(around, Some(Mount::Read(_) | Mount::Link(_))) => {
                    continue;
                }
                Mount::Read(real) => ("--ro-bind", Some(real)),
                Mount::Write(real) => ("--bind", Some(real)),
                Mount::Link(target) => ("--symlink", Some(target)),
                Mount::Empty => ("--tmpfs", None),
            };
            arguments.push(option.into());
            arguments.extend(source.into_iter().chain([inside]).map(OsString::from));
        }
        // A write outside fails, instead of seeming to work and then vanishing.
        arguments.extend(["--remount-ro", "/"].map(OsString::from));
        arguments
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|dir| path.starts_with(dir))
}

/// Whether it is where others keep their files and sockets, whatever `PATH` says.
fn is_shared(path: &Path) -> bool {
    let whole = path.components().count() <= 2
        || ["/var/tmp", "/dev/shm"].iter().any(|it| path == Path::new(it));
    whole && path.is_dir() || path.starts_with("/run") || path.starts_with("/proc")
}

const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// What programs need in order to start and to check certificates. The rest may hold credentials.
const ETC: [&str; 14] = [
    "alternatives",
    "ca-certificates/extracted",
    "fonts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Debian links parts of these languages' libraries into folders whose names start so.
const RUNTIMES: [&str; 2] = ["/etc/java", "/etc/python3"];
