//! Runs commands that nobody vouches for.
//!
//! A [`Sandbox`] starts out with a working folder, a private home and temp folder, the system's
//! programs and the user's toolchains. Everything else has to be asked for.
//!
//! ```no_run
//! # use hivebus_contracts::{place::Place, policy::Policy};
//! # use hivebus_process::sandbox::{Caches, Error, Sandbox};
//! # async fn check(place: &Place, policy: &Policy) -> Result<(), Error> {
//! let (private, clone) = (place.state.join("t-1/private"), place.state.join("t-1/clone"));
//! let mut sandbox = Sandbox::new(&place.program, policy.sandbox, private, clone);
//! sandbox.repo(&policy.repos["app"], Caches::Kept(place.state.join("caches/app")))?;
//! let job = sandbox.shell("cargo test").await?;
//! let status = job.finish(std::future::pending(), |_pipe, _bytes| {}).await?;
//! # Ok(()) }
//! ```
//!
//! The first process inside is the [`forwarder`]. It binds the proxy's port there and hands the
//! listener out over a Unix socket, so the sandbox needs no network of its own.

mod confined;
mod environment;
mod error;
mod files;
mod forwarder;
mod mounts;
mod repo;
mod start;
mod toolchains;
mod tree;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hivebus_contracts::policy;

pub use self::confined::{Confined, Meter};
pub use self::error::Error;
pub use self::files::{copy_in, put, remove};
pub use self::forwarder::forwarder;
pub use self::repo::{Caches, check};
use crate::Limits;
use crate::egress::{Gateway, OnRefusal, Refusal, Rule, Rules};

/// What a command may see, write and reach. Paths are absolute, and the same inside as outside.
///
/// Commands that are started from it, or from its clones, share a home. Run one at a time.
#[derive(Clone)]
pub struct Sandbox {
    program: PathBuf,
    kind: policy::Sandbox,
    private: PathBuf,
    work: PathBuf,
    readable: Vec<PathBuf>,
    /// Real working trees, which only `readable` can show.
    checkouts: Vec<PathBuf>,
    /// Their git folders, which hold remotes' tokens. Only what is named within one is shown.
    git_dirs: Vec<PathBuf>,
    /// The names and contents of further files in `/etc`.
    etc: BTreeMap<PathBuf, String>,
    caches: Option<(Caches, Vec<PathBuf>)>,
    env: BTreeMap<OsString, OsString>,
    rules: Rules,
    on_refusal: OnRefusal,
    /// With no sandbox, its listener is bound at once, since the port cannot be chosen.
    gateway: Option<(Arc<Gateway>, Option<Arc<TcpListener>>)>,
    stdin: Option<Vec<u8>>,
    limits: Limits,
}

/// What to tell the command about its gateway.
#[derive(Clone, Debug)]
pub struct Placeholder {
    /// The base URL to use instead of the gateway's.
    pub url: String,
    /// The key to send instead of the real one.
    pub key: String,
}

impl Sandbox {
    /// A sandbox in which commands start in `work`, and may write there.
    ///
    /// `program` is hivebus. `private` is made if need be, and holds the home; it must not be
    /// within anything writable. [`remove`] it afterwards.
    pub fn new(
        program: impl Into<PathBuf>,
        kind: policy::Sandbox,
        private: impl Into<PathBuf>,
        work: impl Into<PathBuf>,
    ) -> Self {
        Self {
            program: program.into(),
            kind,
            private: private.into(),
            work: work.into(),
            readable: Vec::new(),
            checkouts: Vec::new(),
            git_dirs: Vec::new(),
            etc: BTreeMap::new(),
            caches: None,
            env: BTreeMap::new(),
            rules: Rules::default(),
            on_refusal: Arc::new(|_| {}),
            gateway: None,
            stdin: None,
            limits: LIMITS,
        }
    }

    /// Says why no sandbox can be had and what to do, if that is so. It uses `private` and removes it.
    pub async fn probe(program: &Path, kind: policy::Sandbox, private: &Path) -> Result<(), Error> {
        let sandbox = Self::new(program, kind, private, private.join(HOME));
        let ran = sandbox.run(["/bin/sh", "-c", ":"]).await;
        remove(private)?;
        ran.map(drop)
    }

    /// The hivebus program, which is on `PATH` too.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// The folder that commands start in.
    pub fn work(&self) -> &Path {
        &self.work
    }

    /// The private home. Once a command has run, write into it only with [`put`].
    pub fn home(&self) -> PathBuf {
        Self::home_in(&self.private)
    }

    /// Where the home of a sandbox with this `private` folder is.
    pub fn home_in(private: &Path) -> PathBuf {
        private.join(HOME)
    }

    /// Lets commands read a file or folder that exists, or connect to a Unix socket.
    pub fn read(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.readable.push(path.into());
        self
    }

    /// Gives commands a file below `/etc` that they cannot change, and returns its path.
    ///
    /// With no sandbox the path is another, and nothing protects the file.
    pub fn etc(&mut self, name: &str, text: String) -> PathBuf {
        self.etc.insert(name.into(), text);
        if self.is_bare() { self.private.as_path() } else { Path::new("/") }.join("etc").join(name)
    }

    /// Sets a variable. It appears on no command line.
    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Lets through those of this process's variables that are named.
    pub fn pass(&mut self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.env.extend(environment::ours(names));
        self
    }

    /// Lets commands reach the hosts that these [`Rule`]s cover.
    pub fn allow(
        &mut self,
        rules: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<&mut Self, Error> {
        let rules: Result<Vec<Rule>, _> = rules.into_iter().map(|it| it.as_ref().parse()).collect();
        self.rules.extend(rules?);
        Ok(self)
    }

    /// Calls `report` for each of the first few hosts that a command is refused, once.
    pub fn on_refusal(&mut self, report: impl Fn(&Refusal) + Send + Sync + 'static) -> &mut Self {
        self.on_refusal = Arc::new(report);
        self
    }

    /// Lets commands use the model endpoint at `url`, without ever holding its `key`.
    pub fn gateway(&mut self, url: &str, key: &str) -> Result<Placeholder, Error> {
        let gateway = Gateway::new(url, key).map_err(Error::Setting)?;
        let listener = self.is_bare().then(free_port).transpose()?;
        let port = listener.as_ref().map_or(GATEWAY_PORT, |(_, port)| *port);
        let url = format!("http://127.0.0.1:{port}{}", gateway.base());
        let key = gateway.placeholder().into();
        self.gateway = Some((gateway.into(), listener.map(|(listener, _)| listener.into())));
        Ok(Placeholder { url, key })
    }

    /// Gives commands this input. Otherwise they have none.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Bounds each command's time, which is otherwise an hour.
    pub fn time(&mut self, time: Duration) -> &mut Self {
        self.limits.time = time;
        self
    }

    /// Bounds what each command prints on both streams together, which is otherwise 256 MiB.
    pub fn output(&mut self, bytes: usize) -> &mut Self {
        self.limits.output = bytes;
        self
    }

    /// Whether commands run with no sandbox, and get only its variables and proxy.
    pub fn is_bare(&self) -> bool {
        self.kind == policy::Sandbox::None
    }
}

fn free_port() -> Result<(TcpListener, u16), Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(crate::Error::Io)?;
    let port = listener.local_addr().map_err(crate::Error::Io)?.port();
    Ok((listener, port))
}

const HOME: &str = "home";

/// Beyond any build, but an end to a command that hangs or prints for ever.
const LIMITS: Limits = Limits { time: Duration::from_secs(3600), output: 256 << 20 };

/// Inside the sandbox. No common server uses these, and the system hands out only higher ones.
const PROXY_PORT: u16 = 29871;
const GATEWAY_PORT: u16 = 29872;
