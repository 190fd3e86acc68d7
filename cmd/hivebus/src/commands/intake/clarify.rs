//! `clarify`.

use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use hivebus_rules::status::is_closed;
use serde_json::json;

use super::{Target, next_step, redact};
use crate::flags::{positive_duration, words_or_stdin};
use crate::output::Output;
use crate::{Exit, Outcome};

#[derive(Args, Debug)]
pub(crate) struct Clarify {
    #[command(flatten)]
    target: Target,
    /// The question, or with --answer the answer [default: stdin]
    text: Vec<String>,
    /// Answer the open question
    #[arg(long)]
    answer: bool,
    /// How long the question holds the thread up
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "24h", conflicts_with = "answer")]
    deadline: Duration,
}

impl Clarify {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let (thread, case) = self.target.connect().await?;
        let status = case.thread.status;
        ensure!(!is_closed(status), "the thread is {status}; report the problem anew");
        let mut text = words_or_stdin(&self.text, if self.answer { "answer" } else { "question" })?;
        redact([&mut text]);
        let (done, question) = if self.answer {
            thread.answer(&text).await?;
            ("answered", case.question.map(|question| question.message_id))
        } else {
            ("asked", Some(thread.clarify(&text, self.deadline).await?))
        };
        let case = thread.case().await?;
        let shown = json!({"status": done, "thread_id": thread.id(), "question_id": question});
        out.show(&shown, || {
            format!(
                "The question is {done}, and the thread is {}.\n{}",
                case.thread.status,
                next_step(&case)
            )
        })?;
        Ok(Exit::Success)
    }
}
