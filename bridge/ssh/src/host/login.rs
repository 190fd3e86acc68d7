//! The environment that the user would have after logging in, where their PATH is set.

use std::ffi::OsString;
use std::time::Duration;

use hivebus_contracts::task::Bytes;
use hivebus_process::Limits;

use crate::exchange;

/// A profile that takes longer is waiting for a terminal.
const LIMITS: Limits = Limits { time: Duration::from_secs(15), output: 16 << 20 };

pub(super) type Variables = Vec<(Bytes, Bytes)>;

/// This process's environment, as the runner reads it from a login shell.
pub fn environment() -> String {
    exchange::line(&inherited())
}

pub(super) fn inherited() -> Variables {
    std::env::vars_os().map(|(name, value)| (Bytes::of(name), Bytes::of(value))).collect()
}

/// Has the login shell read its profile and then run this program, which works in any shell.
pub(super) async fn variables() -> Result<Variables, Box<dyn std::error::Error>> {
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| OsString::from("/bin/sh"));
    let mut command = tokio::process::Command::new(&shell);
    // csh takes -l only on its own.
    match shell.as_encoded_bytes().ends_with(b"csh") {
        true => command.arg0("-csh"),
        false => command.arg("-l"),
    };
    command.args(["-c", r#"exec "$HIVEBUS_PROGRAM" remote environment"#]);
    command.env("HIVEBUS_PROGRAM", std::env::current_exe()?);
    command.current_dir(
        std::env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()),
    );
    let printed = hivebus_process::run(command, b"", LIMITS).await?;
    Ok(exchange::read(&printed[..]).await?)
}
