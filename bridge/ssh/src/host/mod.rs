//! The far end: what sshd starts, and the detached runner that outlives it.
//!
//! The program that calls these must do so for its arguments `remote` ([`serve`]),
//! `remote run FOLDER` ([`run`]), `remote check RELEASE` ([`check`]) and `remote environment`
//! ([`environment`]).

mod copies;
mod doorway;
mod folder;
mod login;
mod outcome;
mod reporter;
mod runner;
mod spool;

use std::io;
use std::sync::Arc;

use hivebus_client::{Attempt, Home, Stream, Transport, UnixSocket, wire};
use hivebus_process::stdio;
use hivebus_protocol::PublicKey;
use tokio::io::BufReader;

use self::folder::Folder;
pub use self::login::environment;
pub use self::runner::{Answers, run};
use crate::exchange::{self, Reply, Request};
use crate::{Error, RELEASE};

/// Takes one request, and connects the session to what it asks for.
///
/// `bus` is the way to the default bus of `home`.
pub async fn serve(home: &Home, bus: Arc<dyn Transport>) -> io::Result<()> {
    let (mut input, mut output) = (BufReader::new(stdio::input()), stdio::output());
    let _in_use = copies::hold_own();
    let opened = match exchange::request(&mut input).await {
        Ok(request) => open(request, home, bus).await,
        Err(error) => Err(Error::Install(format!(
            "the host's hivebus {RELEASE} cannot read the request: {error}"
        ))),
    };
    let reply = match &opened {
        Ok((_, key)) => Reply::Ready(*key),
        Err(Error::Task(reason)) => Reply::Refused(reason.clone()),
        Err(error) => Reply::Failed(error.to_string()),
    };
    wire::write(&mut output, exchange::line(&reply).as_bytes()).await?;
    copies::sweep(&home.path().join("bin"));
    let Ok((stream, _)) = opened else { return Ok(()) };
    let (mut reader, mut writer) = tokio::io::split(stream);
    let inward = async {
        // What the other end said before it closed must still get out.
        if tokio::io::copy_buf(&mut input, &mut writer).await.is_err() {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        () = inward => Ok(()),
        copied = tokio::io::copy(&mut reader, &mut output) => copied.map(drop),
    }
}

/// Checks that this hivebus can serve one of that release: it is compatible, and no older.
pub fn check(release: &str) -> Result<(), Error> {
    let versions = semver::VersionReq::parse(release).ok().zip(RELEASE.parse().ok());
    let fits = versions.is_some_and(|(wanted, own)| wanted.matches(&own));
    fits.then_some(()).ok_or_else(|| Error::Install(format!("it is {RELEASE}, not {release}")))
}

async fn open(
    request: Request,
    home: &Home,
    bus: Arc<dyn Transport>,
) -> Result<(Box<dyn Stream>, Option<PublicKey>), Error> {
    match request {
        Request::Bus { socket, again } => {
            let bus = socket.map_or(bus, |path| Arc::new(UnixSocket(path.into())));
            let stream = bus.connect(if again { Attempt::Again } else { Attempt::First }).await;
            Ok((stream.map_err(|error| Error::Host(error.to_string()))?, None))
        }
        Request::Task { order, admitted } => {
            let (runner, key) = Folder::enter(home, *order, admitted).await?;
            Ok((Box::new(runner), Some(key)))
        }
    }
}
