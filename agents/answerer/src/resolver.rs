//! Runs the owner's own command for a question.

use std::path::Path;
use std::time::Duration;

use hivebus_client::{Asked, Response};
use hivebus_process::{Error, Limits};

/// Commands that may run at once. Anyone on the bus can ask, so the rest wait their turn.
pub(crate) const AT_ONCE: usize = 16;

/// The longest answer. Even if every byte needs escaping, it fits in an envelope.
const OUTPUT_BYTES: usize = 128 << 10;

const SECRETS: [&str; 5] = [
    "HIVEBUS_SIGNING_KEY",
    "HIVEBUS_TOKEN",
    "HIVEBUS_OPERATOR_TOKEN",
    "HIVEBUS_WORKER_TOKEN",
    "HIVEBUS_TOKENS_JSON",
];

/// The command is the owner's. The asker's words reach it only on stdin and in variables.
pub(crate) async fn run(
    script: &str,
    repo: &Path,
    asked: &Asked,
    time: Duration,
) -> Result<String, Response> {
    let Asked { query, envelope } = asked;
    let mut command = tokio::process::Command::new("sh");
    command.arg("-c").arg(script).current_dir(repo);
    // Whatever the command prints is signed into the log for good.
    for secret in SECRETS {
        command.env_remove(secret);
    }
    command.env("HIVEBUS_QUESTION_TYPE", &query.question_type).env("HIVEBUS_ASKER", &envelope.from);
    let question = format!("{}\n", query.question);
    match hivebus_process::run(command, question.as_bytes(), Limits { time, output: OUTPUT_BYTES })
        .await
    {
        Ok(output) => Ok(String::from_utf8_lossy(&output).trim_end().into()),
        Err(error @ (Error::TimedOut(_) | Error::TooMuchOutput(_))) => {
            Err(Response::refusal("resolver_failed", error))
        }
        // Its stderr may hold secrets, and the log cannot forget.
        Err(error) => {
            tracing::warn!("the resolver for {} failed: {error}", query.question_type);
            Err(Response::refusal(
                "resolver_failed",
                "the resolver failed; the answerer's own output says why",
            ))
        }
    }
}
