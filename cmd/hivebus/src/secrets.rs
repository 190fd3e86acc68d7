//! Keeps secrets out of what this process prints on stderr, and out of what it signs.
//!
//! Nothing is prepared until there is something to look at.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hivebus_screen::Screen;

use crate::output::harmless;

static ALLOWED: AtomicBool = AtomicBool::new(false);

/// Knows the usual forms, and the values of this process's secret-like variables.
pub(crate) fn screen() -> &'static Screen {
    static SCREEN: LazyLock<Screen> = LazyLock::new(|| {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Screen::default().knowing_variables(variables)
    });
    &SCREEN
}

/// Prints a line of our own on stderr, without secrets and without control characters.
pub(crate) fn complain(text: &str) {
    _ = io::stderr().write_all((harmless(&screen().redact(text)) + "\n").as_bytes());
}

/// The standard hook would print a panic's message as it is.
pub(crate) fn scrub_panics() {
    std::panic::set_hook(Box::new(|panic| complain(&describe(panic))));
}

fn describe(panic: &PanicHookInfo<'_>) -> String {
    let (text, trace) = (format!("hivebus {panic}"), Backtrace::capture());
    match trace.status() {
        BacktraceStatus::Captured => format!("{text}\n{trace}"),
        _ => text + "\nThis is a bug. Please report it, with what RUST_BACKTRACE=1 adds.",
    }
}

/// Lets this process sign messages that hold credentials.
pub(crate) fn allow() {
    ALLOWED.store(true, Ordering::Relaxed);
}

/// Refuses a payload that holds a credential.
pub(crate) fn refuse(payload: &str) -> Result<(), String> {
    credential(payload).map_or(Ok(()), |kind| {
        Err(format!(
            "not sent: it holds a credential ({kind}), and the log cannot forget; take it out, or \
             if it is harmless give the hivebus command --allow-secret"
        ))
    })
}

/// Only warns of one. Scripts for the Go hivebus know of no refusal, and of no flag to lift it.
pub(crate) fn warn(payload: &str) -> Result<(), String> {
    if let Some(kind) = credential(payload) {
        tracing::warn!("warning: this holds a credential ({kind}), and the log cannot forget it");
    }
    Ok(())
}

fn credential(payload: &str) -> Option<&'static str> {
    let wanted = !ALLOWED.load(Ordering::Relaxed);
    wanted.then(|| Screen::default().credential(payload)).flatten().map(|found| found.kind)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// The hook is the whole process's, so the test runs itself again to panic there.
    #[test]
    fn a_panic_shows_no_secret() {
        let (token, known) = (format!("ghp_{}", "a1B2".repeat(9)), "plain words here");
        if std::env::var("DEPLOY_PASSWORD").as_deref() == Ok(known) {
            super::scrub_panics();
            panic!("cannot push with {token} or {known}");
        }
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.arg("a_panic_shows_no_secret").env("DEPLOY_PASSWORD", known).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(said.contains("with [REDACTED:github-token] or [REDACTED:known-secret]"), "{said}");
    }
}
