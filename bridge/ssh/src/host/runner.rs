//! Runs one task's command once, whatever becomes of the connection, and reports on it.
//!
//! A file is saved before the command starts and another once it has ended. A runner that finds
//! the first starts nothing, and one that finds the second only has reports left to send.

use std::cell::Cell;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use hivebus_client::Client;
use hivebus_contracts::task::{Accepted, Attestation, Ending, Observed, Status, Stream};
use hivebus_process::{Job, Pipe};
use hivebus_protocol::Code;
use hivebus_protocol::frame::Presence;
use tokio::process::Command;

use super::doorway::{Doorway, Inside};
use super::folder::{Folder, Plan};
use super::login::{self, Variables};
use super::outcome::{self, BUNDLE, End};
use super::reporter::{Cancellation, Reporter};
use super::spool::Spool;
use crate::{Error, RELEASE, saved};

/// Holds the checkout as it was before.
const STARTED: &str = "started.json";
/// Holds the attestation.
const ENDED: &str = "ended.json";

/// What a shell reports for a command that was interrupted.
const INTERRUPTED: u8 = 130;
/// What ssh reports when it does not know how a command ended.
const UNKNOWN: u8 = 255;

/// Answers questions about a task's checkout.
pub trait Answers {
    /// What `who` should show of `name`, which answers for `checkout`.
    fn presence(&self, name: &str, checkout: &Path) -> Presence;

    /// Answers the client's questions until it cannot.
    fn answer(&self, client: &Client, checkout: &Path) -> impl Future<Output = ()>;
}

struct Runner<'a> {
    folder: &'a Folder,
    plan: &'a Plan,
    reporter: &'a Reporter<'a>,
    spool: Spool,
    running: &'a Cell<bool>,
}

/// Sees the task in `folder` through. Standard input is the socket that sessions connect to.
pub async fn run(folder: PathBuf, answers: impl Answers) -> Result<(), Error> {
    // Otherwise whatever ends the SSH session could end the task.
    _ = rustix::process::setsid();
    let _in_use = super::copies::hold_own();
    let (folder, running) = (Folder(folder), Cell::new(false));
    let working = async {
        let (doorway, inside) = Doorway::open(&folder).map_err(Error::at(&folder.0))?;
        tokio::select! {
            () = doorway.serve(&running) => return Ok(()),
            worked = work(&folder, inside, answers, &running) => match worked {
                Err(Error::Bus(shut_out)) if shut_out.code() == Some(Code::Finished) => {}
                worked => worked?,
            },
        }
        folder.remove();
        Ok(())
    };
    working.await.or_else(|error| folder.fail(&error))
}

async fn work(
    folder: &Folder,
    inside: Inside,
    answers: impl Answers,
    running: &Cell<bool>,
) -> Result<(), Error> {
    let plan = &folder.plan()?;
    let (order, directory) = (&plan.order, Path::new(plan.directory.as_os_str()));
    let checkout = order.work.repo.as_ref().map(|_| directory);
    let mut options = folder.home().options(&order.guest)?;
    options.presence =
        checkout.map(|path| answers.presence(&order.guest, path)).unwrap_or_default();
    let started: Option<Option<Observed>> = saved::read(&folder.file(STARTED))?;
    let fresh = started.is_none();

    let variables = async {
        if fresh && !order.work.command.is_empty() {
            login::variables().await
        } else {
            Ok(Vec::new())
        }
    };
    let before = async {
        if let Some(before) = started { Ok(before) } else { outcome::observe(plan).await }
    };
    let (reporter, before, variables) =
        tokio::join!(Reporter::connect(inside, options, order), before, variables);
    let (reporter, before) = (&reporter?, before?);
    let runner = Runner { folder, plan, reporter, spool: Spool::open(folder)?, running };
    let accepted = Accepted {
        release: RELEASE.into(),
        directory: plan.directory.to_string(),
        branch: plan.worktree.as_ref().map(|_| order.branch()),
    };
    let mut cancellation = reporter.cancellation();
    let cancelled = folder.was_resumed() && cancellation.check(false).await?;
    let sent = if fresh { [0; 2] } else { reporter.reported().await? };

    let answering = async {
        if let Some(checkout) = checkout {
            answers.answer(&reporter.client, checkout).await;
        }
        std::future::pending().await
    };
    let concluding = async {
        let attestation = match saved::read(&folder.file(ENDED))? {
            Some(attestation) => attestation,
            None => {
                saved::write(&folder.file(STARTED), &before)?;
                let end = tokio::select! {
                    end = runner.act(fresh, cancelled, cancellation, variables) => end?,
                    never = answering => never,
                };
                runner.attest(before, end).await?
            }
        };
        runner.spool.close();
        Ok(attestation)
    };
    // The bus stores calls in their order, so nothing need wait a round trip for this receipt.
    let accepting = async { Ok(reporter.send("accepted", &accepted).await?) };
    tokio::try_join!(biased; accepting, runner.report(concluding, sent)).map(drop)
}

impl Runner<'_> {
    /// Sends the output after the `sent` bytes of each stream, then the commits and the result.
    async fn report(
        &self,
        concluding: impl Future<Output = Result<Attestation, Error>>,
        sent: [u64; 2],
    ) -> Result<(), Error> {
        let Self { folder, reporter, spool, .. } = self;
        let (attestation, ()) = tokio::try_join!(concluding, spool.report(reporter, sent))?;
        if attestation.bundle_sha256.is_some() {
            reporter.attach(BUNDLE, &folder.file(BUNDLE)).await?;
        }
        Ok(reporter.send("result", &attestation).await?)
    }

    async fn act(
        &self,
        fresh: bool,
        cancelled: bool,
        mut cancellation: Cancellation<'_>,
        variables: Result<Variables, Box<dyn std::error::Error>>,
    ) -> Result<End, Error> {
        let end = |ending, exit_status| End { ending, exit_status, notes: Vec::new() };
        if self.plan.order.work.command.is_empty() {
            if !cancelled {
                self.reporter.send("answering", &Status::Answering).await?;
                cancellation.check(true).await?;
            }
            return Ok(end(Ending::Cancelled, 0));
        }
        let mut notes = Vec::new();
        let variables = variables.unwrap_or_else(|error| {
            notes.push(format!(
                "the login shell gave no environment, so its PATH was not used: {error}"
            ));
            login::inherited()
        });
        let mut end = match (fresh, cancelled) {
            (false, _) => end(Ending::Lost, UNKNOWN),
            (true, true) => end(Ending::Cancelled, INTERRUPTED),
            (true, false) => self.execute(self.command(variables)?, cancellation).await?,
        };
        end.notes.extend(notes);
        Ok(end)
    }

    async fn execute(
        &self,
        command: Command,
        mut cancellation: Cancellation<'_>,
    ) -> Result<End, Error> {
        let job = match Job::start(command) {
            Ok(job) => job,
            Err(error) => {
                let missing = matches!(&error, hivebus_process::Error::Start { cause, .. } if cause.kind() == ErrorKind::NotFound);
                let exit_status = if missing { 127 } else { 126 };
                return Ok(End {
                    ending: Ending::Unstartable,
                    exit_status,
                    notes: vec![error.to_string()],
                });
            }
        };
        self.running.set(true);
        let mut ending = Ending::Finished;
        // A runner that the bus has shut out stops its command too.
        let stop = async {
            _ = cancellation.check(true).await;
            ending = Ending::Cancelled;
        };
        let finishing = async {
            let stream = |pipe| if pipe == Pipe::Stdout { Stream::Stdout } else { Stream::Stderr };
            let status =
                job.finish(stop, |pipe, bytes| self.spool.append(stream(pipe), bytes)).await;
            status.map_err(|error| Error::Task(error.to_string()))
        };
        // A quick command's result need not wait a round trip for this receipt.
        let announcing = async {
            _ = self.reporter.send("running", &Status::Running).await;
            std::future::pending().await
        };
        let status =
            tokio::select! { biased; never = announcing => never, status = finishing => status? };
        if ending == Ending::Cancelled {
            self.spool.cut_short()?;
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(End { ending, exit_status: code.map_or(UNKNOWN, |code| code as u8), notes: Vec::new() })
    }

    async fn attest(&self, before: Option<Observed>, end: End) -> Result<Attestation, Error> {
        let attestation = outcome::attest(self.folder, self.plan, &self.spool, before, end).await?;
        // On a full disk, the result can still be sent for as long as this process lives.
        if saved::write(&self.folder.file(ENDED), &attestation).is_ok() {
            self.running.set(false);
        }
        Ok(attestation)
    }

    /// The command, with a `hivebus` on its PATH that acts as the guest on the sponsor's bus.
    fn command(&self, variables: Variables) -> Result<Command, Error> {
        let Plan { order, directory, .. } = self.plan;
        let tools = self.folder.file("bin");
        std::fs::create_dir_all(&tools)
            .and_then(|()| {
                std::os::unix::fs::symlink(std::env::current_exe()?, tools.join("hivebus"))
            })
            .map_err(Error::at(&tools))?;
        let mut path = tools.into_os_string();
        for (_, login) in variables.iter().filter(|(name, _)| name.0 == b"PATH") {
            path.extend([":".as_ref(), login.as_os_str()]);
        }
        let mut words = order.work.command.iter().map(|word| word.as_os_str());
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(directory.as_os_str()).env_clear();
        let foreign = variables.iter().filter(|(name, _)| !name.0.starts_with(b"HIVEBUS_"));
        command.envs(foreign.map(|(name, value)| (name.as_os_str(), value.as_os_str())));
        command.env("PATH", path).env("PWD", directory.as_os_str());
        command
            .env("HIVEBUS_HOME", &self.folder.0)
            .env("HIVEBUS_SERVER", self.folder.home().socket());
        command.env("HIVEBUS_AGENT", &order.guest).env("HIVEBUS_DISPATCHER", &order.sponsor);
        Ok(command)
    }
}
