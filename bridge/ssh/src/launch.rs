//! Starting hivebus on a host, after copying it there if need be.
//!
//! The login shell may be fish or csh, so it only ever starts `sh`, with a script that holds no
//! single quote, backslash, newline or `!`. Only digests, base64 and our release go into one.

use std::env::consts::{ARCH, OS};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hivebus_contracts::task::Tally;
use hivebus_protocol::{Digest, PublicKey};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::connection::{Connection, Dialer, Session};
use crate::exchange::{self, MARK, REQUEST, Reply, Request};
use crate::{Error, RELEASE, blocking};

const COPIES: &str = "${HIVEBUS_HOME:-$HOME/.hivebus}/bin";

/// Where installers put programs, which a shell that runs one command may not have on its PATH.
const USUAL_PLACES: &str = "$HOME/.cargo/bin:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin";

/// Enough to keep a link busy, and small enough for a smooth progress bar.
const COPY_STEP_BYTES: usize = 256 << 10;

/// Hexadecimal digits in a stamp, after the release.
const STAMP_DIGITS: usize = 12;

/// A hivebus program on this machine.
struct Binary {
    path: PathBuf,
    /// Tells this file from any other build without reading it, and names its copy's folder.
    stamp: String,
}

/// Connects, and has the host's hivebus take `request`. A task's key comes back with the session.
pub(crate) async fn open(
    dialer: &Dialer,
    request: &Request,
) -> Result<(Session, Option<PublicKey>), Error> {
    let chosen = dialer.destination.remote_binary.as_deref().map(Binary::at).transpose()?;
    let own = Binary::own()?;
    let line = exchange::line(request);
    let (packed, input) = exchange::packed(&line).map_or((String::new(), &*line), |it| (it, ""));
    let script = start_script(chosen.as_ref().unwrap_or(&own), chosen.is_none(), &packed);
    let connection = dialer.connect().await?;
    let mut outcome = ask(&connection, &script, input).await?;
    if let Some(platform) = outcome.1.strip_prefix("missing ") {
        if chosen.is_none() && !is_ours(platform) {
            let own = format!("this one is for {OS} {ARCH}");
            return Err(unfit(platform, &format!("the host has no hivebus {RELEASE}, and {own}")));
        }
        install(dialer, &connection, chosen.as_ref().unwrap_or(&own), &own, platform).await?;
        outcome = ask(&connection, &script, input).await?;
    }
    let (session, reply) = outcome;
    match serde_json::from_str(&reply) {
        Ok(Reply::Ready(key)) => Ok((session, key)),
        Ok(Reply::Refused(reason)) => Err(Error::Refused(reason)),
        Ok(Reply::Failed(reason)) => Err(Error::Host(reason)),
        Err(_) => Err(Error::Install(format!("the host replied {reply:?}; reinstall its hivebus"))),
    }
}

/// Whether a folder of this name holds a copy.
pub(crate) fn is_stamp(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(release, digits)| {
        semver::Version::parse(release).is_ok()
            && digits.len() == STAMP_DIGITS
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

async fn ask(
    connection: &Connection,
    script: &str,
    input: &str,
) -> Result<(Session, String), Error> {
    let mut session = connection.run(script).await?;
    let (reader, mut writer) = tokio::io::split(&mut session);
    // A shell that finds no hivebus replies without reading.
    let sending = async {
        if !input.is_empty() {
            _ = hivebus_client::wire::write(&mut writer, input.as_bytes()).await;
        }
        std::future::pending().await
    };
    // A byte at a time, since what follows the reply belongs to the caller.
    let reply = tokio::select! {
        never = sending => never,
        reply = exchange::said(BufReader::with_capacity(1, reader)) => reply.map_err(Error::broken)?,
    };
    match reply {
        Some(reply) => Ok((session, reply)),
        None => Err(Error::Install(format!(
            "the host did not start hivebus ({}); check that `ssh HOST sh -c true` works",
            connection.complaint().await?
        ))),
    }
}

/// Runs our copy, or else with `or_installed` a hivebus that is not outdated, or else says so.
fn start_script(binary: &Binary, or_installed: bool, packed: &str) -> String {
    let copy =
        format!(r#"b="{COPIES}/{}/hivebus"; test -x "$b" && exec "$b" remote;"#, binary.stamp);
    let installed = format!(
        r#"b=$(PATH="$PATH:{USUAL_PLACES}"; command -v hivebus) && "$b" remote check {RELEASE} </dev/null >/dev/null 2>&1 && exec "$b" remote;"#
    );
    let missing = format!(r#"echo "{MARK}missing $(uname -sm)""#);
    let installed = if or_installed { &installed } else { "" };
    format!("exec sh -c 'export {REQUEST}={packed}; {copy} {installed} {missing}'")
}

/// The copy gets its name only once it has the right digest and has been seen to run.
///
/// One for another platform is also linked under `own`'s stamp, so that it need be named only once.
async fn install(
    dialer: &Dialer,
    connection: &Connection,
    binary: &Binary,
    own: &Binary,
    platform: &str,
) -> Result<(), Error> {
    let (path, stamp, alias) = (&binary.path, &binary.stamp, &own.stamp);
    let reading = path.clone();
    let summed =
        blocking(|| Tally::of(std::fs::File::open(reading)?)).await.map_err(Error::at(path))?;
    let script = format!(
        r#"exec sh -c 'umask 077; d="{COPIES}/{stamp}"; mkdir -p "$d" && cd "$d" || exit; t=part.$$; trap "rm -f $t" EXIT; cat >$t || exit; s=$(sha256sum <$t 2>/dev/null || shasum -a 256 <$t) || exit; case "$s" in {}*) chmod 700 $t && ./$t remote check {RELEASE} && mv -f $t hivebus || exit; test -e ../{alias} || ln -s {stamp} ../{alias}; echo {MARK}installed;; *) echo {MARK}damaged;; esac'"#,
        summed.sha256
    );
    let mut session = connection.run(&script).await?;
    let progress = dialer.console.copying(&dialer.destination.host, summed.size_bytes);
    let file = tokio::fs::File::open(path).await.map_err(Error::at(path))?;
    let (reader, mut writer) = tokio::io::split(&mut session);
    let sending = async {
        let (mut file, mut sent) = (BufReader::with_capacity(COPY_STEP_BYTES, file), 0);
        loop {
            let bytes = file.fill_buf().await.map_err(Error::at(path))?;
            let length = bytes.len();
            // If the far end has given up, its complaint says more than the write's error.
            if length == 0 || writer.write_all(bytes).await.is_err() {
                _ = writer.shutdown().await;
                return std::future::pending().await;
            }
            file.consume(length);
            sent += length as u64;
            progress(sent);
        }
    };
    let reply = tokio::select! {
        failed = sending => return failed,
        reply = exchange::said(BufReader::new(reader)) => reply.map_err(Error::broken)?,
    };
    match reply.as_deref() {
        Some("installed") => Ok(()),
        Some(_) => {
            Err(Error::Install("the copy of hivebus does not match its digest; try again".into()))
        }
        None => {
            let complaint = connection.complaint().await?;
            Err(unfit(
                platform,
                &format!("{} cannot be used on the host ({complaint})", path.display()),
            ))
        }
    }
}

fn unfit(platform: &str, problem: &str) -> Error {
    Error::Install(format!(
        "{problem}; give `hivebus dispatch` a build of hivebus {RELEASE} for {platform} with \
         --remote-binary FILE, or run `cargo install --locked --path cmd/hivebus` on the host, in \
         the source of that release"
    ))
}

/// Whether `uname -sm` printed this for the platform that we were built for.
fn is_ours(platform: &str) -> bool {
    let platform = platform.to_lowercase().replace("darwin", "macos");
    platform.replace("arm64", "aarch64").replace("amd64", "x86_64") == format!("{OS} {ARCH}")
}

impl Binary {
    fn own() -> Result<Self, Error> {
        // On Linux this still is the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        let path = running.map_or_else(std::env::current_exe, Ok);
        Self::at(&path.map_err(Error::at(Path::new("hivebus")))?)
    }

    fn at(path: &Path) -> Result<Self, Error> {
        let file = path.metadata().map_err(Error::at(path))?;
        let facts = format!("{} {} {} {}", file.len(), file.ino(), file.mtime(), file.mtime_nsec());
        Ok(Self {
            path: path.into(),
            stamp: format!("{RELEASE}-{:.STAMP_DIGITS$}", Digest::of(facts.as_bytes())),
        })
    }
}
