//! The behavioural suite, which drives a running server over HTTP.

mod cases;
mod http;
mod probe;
mod reply;
mod routes;
mod steps;
mod thread_steps;

use std::fmt;
use std::time::Duration;

use hivebus_protocol::{Digest, token};

use self::http::Http;
use self::probe::Probe;
use crate::{Error, Report, Status};

/// Long enough for a loaded server to write to a slow disk.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Cases in a row that may go unanswered. After that, more would only cost a time-out each.
const LOST_CASES: usize = 3;

/// Runs the whole suite against the server at `url`, such as `http://127.0.0.1:7097`.
///
/// It is safe on a server that is in use: every id is new for each
/// run, and only the run's own sessions, messages, channels and threads are changed. The contract has no
/// way to delete them, so they are left to lapse. Call it on a Tokio runtime.
///
/// ```no_run
/// # async fn check() -> Result<(), hivebus_conformance::Error> {
/// use hivebus_conformance::{Credentials, server};
///
/// let report = server("http://127.0.0.1:7097", &Credentials::default()).await?;
/// assert!(report.is_success(), "{report}");
/// # Ok(()) }
/// ```
///
/// # Errors
/// If the URL is not plain `http`, nothing answers there, or the server refuses the credentials.
pub async fn server(url: &str, credentials: &Credentials) -> Result<Report, Error> {
    Suite::new(url).credentials(credentials.clone()).run().await
}

/// The bearer tokens to try a server with. Cases that need one that is missing are skipped.
///
/// The default, with neither, is for a server whose authentication is off.
#[derive(Clone, Default)]
pub struct Credentials {
    /// A token of the `operator` role, which most cases use.
    pub operator: Option<String>,
    /// A token of the `worker` role.
    pub worker: Option<String>,
}

/// [`server`], with options.
///
/// ```no_run
/// # async fn check() -> Result<(), hivebus_conformance::Error> {
/// use std::time::Duration;
///
/// let suite = hivebus_conformance::Suite::new("http://127.0.0.1:7097");
/// let report = suite.only("inbox.").timeout(Duration::from_secs(2)).run().await?;
/// println!("{report}");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    url: String,
    credentials: Credentials,
    timeout: Duration,
    only: Vec<String>,
}

/// Why a case did not pass.
enum Stop {
    Failed(String),
    Skipped(String),
    /// A request got no answer.
    Lost(String),
}

type Checked<T = ()> = Result<T, Stop>;

impl Suite {
    /// Every case, without tokens. The URL may hold a path under which the routes are mounted.
    pub fn new(url: impl Into<String>) -> Self {
        let credentials = Credentials::default();
        Self { url: url.into(), credentials, timeout: TIMEOUT, only: Vec::new() }
    }

    /// The name of every case, as `GROUP.BEHAVIOUR`, in the order in which they run.
    pub fn case_names() -> impl Iterator<Item = String> {
        cases::all().map(|(name, _)| name)
    }

    /// Presents these tokens.
    pub fn credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    /// How long to wait for each response, and for an expiry that is due. Ten seconds by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs only the cases whose names start with `prefix`. Call it again to add more.
    pub fn only(mut self, prefix: impl Into<String>) -> Self {
        self.only.push(prefix.into());
        self
    }

    /// Runs the cases, one after another.
    ///
    /// # Errors
    /// As [`server`], and if a prefix given to [`Suite::only`] selects nothing.
    pub async fn run(&self) -> Result<Report, Error> {
        let selects = |prefix: &String| Self::case_names().any(|name| name.starts_with(prefix));
        if let Some(prefix) = self.only.iter().find(|prefix| !selects(prefix)) {
            return Err(Error::NoSuchCase(prefix.clone()));
        }
        // Hex, because the roster's filter ignores case and may take `_` for a wildcard.
        let run = format!("conformance-{:.16}", Digest::of(token().as_bytes()));
        let probe =
            Probe::start(Http::new(&self.url, self.timeout)?, &self.credentials, run).await?;
        let (mut report, mut lost) = (Report::default(), 0);
        for (number, (name, case)) in cases::all().enumerate() {
            if !self.only.is_empty() && !self.only.iter().any(|prefix| name.starts_with(prefix)) {
                continue;
            }
            if lost == LOST_CASES {
                report.add(name, Status::Skipped, "the server has stopped answering".into());
                continue;
            }
            let outcome = case(probe.within(number)).await;
            lost = if matches!(outcome, Err(Stop::Lost(_))) { lost + 1 } else { 0 };
            match outcome {
                Ok(()) => report.judge(name, &[]),
                Err(Stop::Failed(why) | Stop::Lost(why)) => report.judge(name, &[why]),
                Err(Stop::Skipped(why)) => report.add(name, Status::Skipped, why),
            }
        }
        Ok(report)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hidden = |token: &Option<String>| token.as_ref().map(|_| "hidden");
        f.debug_struct("Credentials")
            .field("operator", &hidden(&self.operator))
            .field("worker", &hidden(&self.worker))
            .finish()
    }
}

/// Fails the case unless `holds`.
fn require<T: Into<String>>(holds: bool, problem: impl FnOnce() -> T) -> Checked {
    if holds { Ok(()) } else { Err(Stop::Failed(problem().into())) }
}
