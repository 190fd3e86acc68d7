//! A task's private folder on its host, which is also its command's hivebus home.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hivebus_checkout::{Location, branch};
use hivebus_client::{Home, files};
use hivebus_contracts::task::Bytes;
use hivebus_protocol::PublicKey;
use hivebus_protocol::ask::Remote;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use crate::exchange::{Order, Work};
use crate::{Error, saved};

/// The [`Plan`]. The task exists once this does.
const PLAN: &str = "plan.json";
/// Why the runner gave up, for the next session to pass on.
const FAILURE: &str = "failure.json";
/// Where sessions reach the runner. If it takes a connection, the runner is alive.
const DOOR: &str = "door.sock";
/// Left by each session that comes after the task was admitted.
const RESUMED: &str = "resumed";

#[derive(Clone, Debug)]
pub(super) struct Folder(pub(super) PathBuf);

/// An order, and where on this machine it is carried out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) order: Order,
    pub(super) directory: Bytes,
    /// The repository that the task's worktree was added to, and that worktree.
    pub(super) worktree: Option<[Bytes; 2]>,
}

impl Folder {
    /// Connects to the task's runner, after setting the task up or starting the runner if need be.
    pub(super) async fn enter(
        home: &Home,
        order: Order,
        admitted: bool,
    ) -> Result<(UnixStream, PublicKey), Error> {
        if order.id.is_empty() || !order.id.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Error::Task(format!("{:?} is not a task's id", order.id)));
        }
        let folder = Self(home.path().join("tasks").join(&order.id));
        let _turn = folder.take_turn().map_err(Error::at(&folder.0))?;
        let planned = folder.file(PLAN).try_exists().map_err(Error::at(&folder.0))?;
        let prepared = match (saved::read(&folder.file(FAILURE))?, planned) {
            (Some(failure), _) => Err(Error::Task(failure)),
            (None, true) => Ok(()),
            (None, false) if admitted => Err(Error::Task(
                "the host no longer has this task, and it will not be run again; dispatch a new one".into(),
            )),
            (None, false) => folder.prepare(home, order.clone()),
        };
        prepared.inspect_err(|_| folder.remove())?;
        if admitted {
            // A full disk must not keep out the session that would empty the spool.
            _ = File::create(folder.file(RESUMED));
        }
        let key = folder.home().identity(&order.guest)?.key().public();
        let door = folder.file(DOOR);
        if let Ok(runner) = UnixStream::connect(&door).await {
            return Ok((runner, key));
        }
        folder.start_runner().map_err(Error::at(&door))?;
        Ok((UnixStream::connect(&door).await.map_err(Error::at(&door))?, key))
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn home(&self) -> Home {
        Home::at(&self.0)
    }

    pub(super) fn plan(&self) -> Result<Plan, Error> {
        saved::read(&self.file(PLAN))?.ok_or_else(|| Error::at(&self.0)("it holds no task"))
    }

    /// If not, the task was admitted only a moment ago, so no cancellation can be waiting.
    pub(super) fn was_resumed(&self) -> bool {
        self.file(RESUMED).exists()
    }

    pub(super) fn fail(&self, error: &Error) -> Result<(), Error> {
        saved::write(&self.file(FAILURE), &format!("the task's runner failed: {error}"))
    }

    /// Deletes the task's key and output.
    pub(super) fn remove(&self) {
        _ = fs::remove_file(self.file(PLAN));
        _ = fs::remove_dir_all(&self.0);
    }

    /// Keeps out other sessions, such as one whose connection died while it was setting up.
    fn take_turn(&self) -> std::io::Result<File> {
        files::make_private_dir(&self.0)?;
        let turn = File::create(self.file("turn"))?;
        turn.lock().map(|()| turn)
    }

    fn prepare(&self, home: &Home, order: Order) -> Result<(), Error> {
        let own = std::env::home_dir().unwrap_or_else(|| "/".into());
        let (mut directory, mut worktree) = (own.clone(), None);
        if let Some(repo) = &order.work.repo {
            let repo = Path::new(repo.as_os_str());
            directory = own.join(repo.strip_prefix("~").unwrap_or(repo)).components().collect();
            let repository = examine(&directory, &order.work)?;
            if order.work.worktree {
                let at = home.path().join("worktrees").join(&order.id);
                let real = directory.canonicalize().map_err(Error::at(&directory))?;
                branch::add_worktree(&repository, &at, &order.branch())?;
                let below = real.strip_prefix(&repository.root).unwrap_or(Path::new(""));
                directory = at.join(below).components().collect();
                worktree = Some([Bytes::of(repository.root), Bytes::of(at)]);
            }
        }
        self.home().pins().set(&order.sponsor, order.sponsor_key)?;
        saved::write(&self.file(PLAN), &Plan { order, directory: Bytes::of(directory), worktree })
    }

    /// The runner gets its door already open, as standard input, so nobody has to wait for it.
    fn start_runner(&self) -> std::io::Result<()> {
        let door = self.listen(DOOR)?;
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let log = File::options().create(true).append(true).open(self.file("log"))?;
        let mut runner = Command::new(std::env::current_exe()?);
        runner.args(["remote", "run"]).arg(&self.0).current_dir("/");
        runner.stdin(OwnedFd::from(door)).stdout(Stdio::null()).stderr(log).spawn().map(drop)
    }

    /// Listens at `name`, in place of a socket that a dead runner left.
    pub(super) fn listen(&self, name: &str) -> std::io::Result<UnixListener> {
        _ = fs::remove_file(self.file(name));
        UnixListener::bind(self.file(name))
    }
}

/// The checkout that holds `directory`, if it is the one that `work` expects.
fn examine(directory: &Path, work: &Work) -> Result<Location, Error> {
    let missing = || hivebus_checkout::Error::NotACheckout(directory.into());
    let location =
        hivebus_checkout::locate(directory)?.filter(|_| directory.is_dir()).ok_or_else(missing)?;
    let Some(expected) = &work.expect_remote else { return Ok(location) };
    let origin = location.origin_url().and_then(|url| Remote::parse(&url));
    if origin.is_some() && origin == Remote::parse(expected) {
        return Ok(location);
    }
    let origin = origin.map_or("no origin".into(), |origin| format!("the origin {origin}"));
    Err(Error::Task(format!(
        "wrong repository: {} has {origin}, not {expected}; check --repo",
        directory.display()
    )))
}
