//! From a reported problem to tracked work.

mod clarify;
mod diagnose;
mod events;
mod fetch;
mod promote;
mod report;
mod sample;
mod show;
mod thread;
mod watch;

use clap::Args;
use hivebus_client::{Client, Home, Identity};
use hivebus_contracts::case::Status;
use hivebus_protocol::Code;
use hivebus_rules::{Case, status};
use hivebus_screen::{Screen, Tally};
use hivebus_threads::Threads;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(super) use self::clarify::Clarify;
pub(super) use self::diagnose::{Diagnose, Verify};
pub(super) use self::promote::{Promote, Recover};
pub(super) use self::report::Report;
pub(super) use self::sample::{sample_case, spec};
pub(super) use self::thread::Thread;
pub(super) use self::watch::Watch;
use crate::connect::Server;
use crate::flags::trimmed;
use crate::output::one_line;
use crate::whoami::Me;
use crate::{Exit, Outcome};

// A thread, on a bus, and who is acting. As a doc comment, this would replace each command's help.
#[derive(Args, Debug)]
struct Target {
    /// The thread's id, as `hivebus thread list` shows it
    #[arg(value_name = "THREAD", value_parser = trimmed)]
    thread: String,
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Target {
    /// Connects under one's own name.
    async fn connect(&self) -> anyhow::Result<(hivebus_threads::Thread, Case)> {
        self.with_case(self.server.connect(&self.me.name()).await?).await
    }

    /// Connects to decide. A person who has the operator's key does so with that.
    async fn connect_with_authority(&self) -> anyhow::Result<(hivebus_threads::Thread, Case)> {
        self.with_case(self.server.view(self.me.chosen()).await?).await
    }

    async fn with_case(&self, client: Client) -> anyhow::Result<(hivebus_threads::Thread, Case)> {
        let thread = Threads::new(client).thread(&self.thread);
        let case = thread.case().await?;
        Ok((thread, case))
    }
}

/// Knows the secrets that this process holds, besides the usual forms.
fn screen() -> Screen {
    let stored = Home::from_env().ok().into_iter().flat_map(|home| {
        let operator = hivebus_server::Layout::of(home.database()).operator_key();
        let operator = Identity::open(&operator).ok().flatten();
        home.identities().unwrap_or_default().into_iter().chain(operator)
    });
    let keys = stored.flat_map(|identity| Vec::from_iter(identity.keys().map(|key| key.reveal())));
    crate::secrets::screen().clone().knowing(keys)
}

/// Takes the secrets out of texts that are about to be stored, and says so.
fn redact<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    let (screen, mut tally) = (screen(), Tally::default());
    texts.into_iter().for_each(|text| *text = screen.redact_counting(text, &mut tally));
    if tally.total() > 0 {
        tracing::warn!("redacted {tally}");
    }
}

/// The command that takes the thread on from where it is.
fn next_step(case: &Case) -> String {
    let id = as_argument(&case.thread.thread_id);
    let verified = case.verdict.as_ref().map(|verdict| verdict.proposed.seq);
    let promoted = case.last_promoted().map(|done| done.attempt.verdict.proposed.seq);
    let unverified = case.proposals.last().filter(|last| Some(last.seq) > verified);
    let step = match (case.thread.status, unverified) {
        (Status::Done, _) if promoted.is_some() => format!("recover {id}"),
        (ended, _) if status::is_closed(ended) => return String::new(),
        _ if case.open_question(hivebus_client::now()).is_some() => {
            format!("clarify {id} --answer TEXT")
        }
        (_, Some(last)) if last.diagnosis.missing_info.is_empty() => {
            format!("verify {id} --diagnosis {}", last.seq)
        }
        (_, None) if verified > promoted => format!("promote {id} --project NAME"),
        (_, None) if promoted.is_some() => {
            format!("recover {id}, and once the work is done, hivebus thread close {id}")
        }
        _ if case.thread.evidence.is_empty() => format!("thread attach {id} --attach FILE"),
        _ => format!("diagnose {id} --problem TEXT --cause TEXT --fix TEXT --evidence ID"),
    };
    format!("Next: hivebus {step}")
}

/// Another's id, written so that it is one word when it is pasted into a shell.
fn as_argument(id: &str) -> String {
    let id = one_line(id);
    shlex::try_quote(&id).map_or_else(|_| "THREAD".into(), Into::into)
}

/// Ends with status 3 where the gate or a verifier's role says no.
fn verdict(error: hivebus_client::Error) -> Outcome {
    if !matches!(error.code(), Some(Code::Invalid | Code::Forbidden)) {
        return Err(error.into());
    }
    crate::secrets::complain(&format!("Refused: {error}"));
    Ok(Exit::Unverified)
}

/// A bar on stderr, if that is a terminal, which leaves nothing behind.
fn progress(name: &str, size_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match size_bytes {
        Some(size) => (ProgressBar::new(size), "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {bytes}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    bar.with_style(style).with_message(one_line(name)).with_finish(ProgressFinish::AndClear)
}
