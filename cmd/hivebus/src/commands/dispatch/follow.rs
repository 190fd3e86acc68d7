//! Following tasks to their end, in the foreground or the background.

use std::fs::File;
use std::io;
use std::process::Stdio;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use hivebus_contracts::task::{Attestation, Report};
use hivebus_ssh::{Dispatcher, Error, Record};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::LocalSet;

use super::show::{self, View};
use crate::connect::Server;
use crate::output::{self, Output};
use crate::{Exit, Outcome, on_demand};

/// Tells a copy of this command, run with the same arguments, which task to carry.
const BACKGROUND: &str = "HIVEBUS_DISPATCH_BACKGROUND";

/// What a shell reports for a command that was interrupted.
const INTERRUPTED: u8 = 130;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Ctrl-C, or a reader that goes away, cancels the task, as it would a local command.
    Run,
    /// They leave it running.
    Attach,
    /// Only the result is shown, and any result is a success.
    Cancel,
}

/// Follows the tasks at once. The first that failed, in the order given, decides the status.
pub(super) async fn all(
    dispatcher: Dispatcher,
    records: Vec<Record>,
    purpose: Purpose,
    out: Output,
) -> Outcome {
    let (dispatcher, several, tasks) = (Rc::new(dispatcher), records.len() > 1, LocalSet::new());
    let follow = |record: Record| {
        let dispatcher = dispatcher.clone();
        tasks.spawn_local(async move {
            let view = View::new(&record, out, several);
            let followed = one(&dispatcher, &record, view, purpose).await;
            followed.unwrap_or_else(|error| complain(&record, &error))
        })
    };
    let following: Vec<_> = records.into_iter().map(follow).collect();
    tasks.await;
    let mut first = Exit::Success;
    for task in following {
        first = if first == Exit::Success { task.await? } else { first };
    }
    Ok(first)
}

async fn one(
    dispatcher: &Dispatcher,
    record: &Record,
    mut view: View<'_>,
    purpose: Purpose,
) -> Outcome {
    let (mut interrupts, unread) = (signal(SignalKind::interrupt())?, Notify::new());
    let mut shown = Ok(());
    let following = dispatcher.follow(record, |report| {
        let wanted = purpose != Purpose::Cancel || matches!(report, Report::Result(_));
        if wanted && shown.is_ok() {
            shown = view.show(&report).inspect_err(|_| unread.notify_one());
        }
    });
    let leaving = async {
        tokio::select! { _ = interrupts.recv() => {} () = unread.notified() => {} }
        if purpose == Purpose::Run {
            dispatcher.cancel(record).await?;
            if super::records()?.find(record.id()).is_err() {
                return Ok(Exit::Status(INTERRUPTED));
            }
            tracing::info!("cancelling the task {}; press Ctrl-C not to wait", record.id());
            interrupts.recv().await;
        }
        tracing::info!("`hivebus dispatch attach {}` follows the task again", record.id());
        Ok(Exit::Status(INTERRUPTED))
    };
    let Attestation { exit_status, .. } = tokio::select! {
        result = following => result?,
        left = leaving => return left,
    };
    shown?;
    Ok(if exit_status == 0 || purpose == Purpose::Cancel {
        Exit::Success
    } else {
        Exit::Status(exit_status)
    })
}

/// One host's failure must not end the others, so it is printed here.
fn complain(record: &Record, error: &anyhow::Error) -> Exit {
    if !crate::is_unread(error) {
        let error = output::one_line(&format!("{}: {error:#}", record.destination.host));
        crate::secrets::complain(&format!("Error: {error}"));
    }
    let stored = super::records().ok().and_then(|records| records.find(record.id()).ok());
    if stored.is_some_and(|stored| !stored.has_ended()) {
        let id = record.id();
        tracing::info!("the task is still open; `hivebus dispatch attach {id}` follows it again");
    }
    match error.downcast_ref() {
        Some(Error::Unproven(_) | Error::Inconsistent(_)) => Exit::Unverified,
        _ => Exit::Status(1),
    }
}

/// The task that this process is to carry in the background, if any.
pub(super) fn background_task() -> Option<String> {
    std::env::var(BACKGROUND).ok()
}

/// Starts a process for each task, and passes on the line that it prints once that is under way.
///
/// Until then it shares the terminal, so it can ask about a host's key or for a passphrase.
pub(super) async fn detach(records: &[Record]) -> Outcome {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let format = if io::IsTerminal::is_terminal(&io::stdout()) { "text" } else { "json" };
    let start = |record: &Record| {
        let mut carrier = tokio::process::Command::new(on_demand::own_program()?);
        // A --format of the user's comes later, and so wins.
        carrier.args(["--format", format]).args(std::env::args_os().skip(1));
        carrier.env(BACKGROUND, record.id()).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()
    };
    let mut exit = Exit::Success;
    for mut carrier in records.iter().map(start).collect::<io::Result<Vec<_>>>()? {
        let mut line = String::new();
        carrier.stdout.take().context("no pipe")?.read_to_string(&mut line).await?;
        output::plain(&line)?;
        if line.is_empty() {
            let status = carrier.wait().await?.code().and_then(|code| code.try_into().ok());
            exit = Exit::Status(status.unwrap_or(1));
        }
    }
    Ok(exit)
}

pub(super) async fn in_background(server: &Server, record: Record, out: Output) -> Outcome {
    let dispatcher = super::dispatcher(server, record.sponsor()).await?;
    let log = super::records()?.log(&record);
    let leave = |directory: &str| {
        show::detached(&record, directory, out)?;
        _ = rustix::process::setsid();
        let log = File::options().create(true).append(true).open(&log)?;
        rustix::stdio::dup2_stderr(&log)?;
        Ok::<_, io::Error>(rustix::stdio::dup2_stdout(&log)?)
    };
    let (mut directory, mut left) = (String::new(), None);
    let following = dispatcher.take_over(&record, |report| match report {
        Report::Accepted(accepted) => directory = accepted.directory,
        // A command that could not start is a failure of `dispatch`, not a task under way.
        Report::Result(ref result) if left.is_none() && result.exit_status != 0 => {
            _ = View::new(&record, Output::new(Some(output::Format::Text)), false).show(&report);
        }
        _ => _ = left.get_or_insert_with(|| leave(&directory)),
    });
    match following.await {
        Ok(result) => Ok(left.transpose().map(|_| Exit::Status(result.exit_status))?),
        Err(error) => Ok(complain(&record, &anyhow!(error))),
    }
}
