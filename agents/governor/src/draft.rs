//! Orders that quote what the board leaves in the log.

use hivebus_board::{Board, Said, Task};
use hivebus_client::{Client, Error};
use hivebus_contracts::change::{self, Returned};
use hivebus_contracts::policy::Mode;
use hivebus_contracts::work::{Add, Assign, Quoted, Stop};
use hivebus_protocol::{Envelope, Time};

use crate::Intake;

/// Pieces of feedback in an assignment, and the bytes of them all. Even escaped, they fit beside the largest task.
const FEEDBACK_PIECES: usize = 16;
const FEEDBACK_BYTES: usize = 64 << 10;

/// An order that needs something read from the log.
#[derive(Debug)]
pub enum Draft {
    /// Gives out a task.
    Assign(Box<Assignment>),
    /// Makes a task of a work order.
    Intake(Intake),
}

/// An assignment without its task's text and its feedback.
#[derive(Debug)]
pub struct Assignment {
    /// The task's id.
    pub task: String,
    /// The rest.
    pub assign: Assign,
    /// Where the text is.
    pub text: Said<Add>,
    /// Where the feedback is.
    pub feedback: Option<Said<Returned>>,
}

impl Draft {
    pub(crate) async fn finish(self, client: &Client) -> Result<Envelope, Error> {
        match self {
            Self::Assign(draft) => {
                let (task, attempt) = (draft.task.clone(), draft.assign.attempt);
                match draft.finish(client).await {
                    // It is first in line, and would keep every other task waiting.
                    Err(error @ (Error::Envelope(_) | Error::Protocol(_))) => {
                        let stop = Stop { attempt, reason: error.to_string() };
                        Ok(client.envelope(&stop).in_thread(task))
                    }
                    finished => finished,
                }
            }
            Self::Intake(intake) => {
                let add = intake.task(&intake.record.fetch(client, &intake.thread).await?);
                Ok(client.envelope(&add).in_thread(&intake.id))
            }
        }
    }
}

impl Assignment {
    pub(crate) fn of(board: &Board, task: &Task, agent: &str, now: Time) -> Option<Draft> {
        let (policy, allowance) = (board.policy(), board.allowance(now));
        let assign = Assign {
            attempt: task.next_attempt(),
            agent: agent.into(),
            mode: if task.is_review() { Mode::Advisory } else { policy.mode_of(agent) },
            policy: board.fleet().policy()?.hash,
            task: Add::default(),
            resume: task.commits.clone(),
            decisions: task.decisions.clone(),
            feedback: Vec::new(),
            ceiling: policy.governor.turn_ceiling,
            tokens_left: allowance.tokens_left(),
            micros_left: allowance.micros_left(),
        };
        let feedback = task.comeback.as_ref().map(|comeback| comeback.entry.clone());
        let (task, text) = (task.id.clone(), task.entry.clone());
        Some(Draft::Assign(Box::new(Self { task, assign, text, feedback })))
    }

    async fn finish(self, client: &Client) -> Result<Envelope, Error> {
        let Self { task, mut assign, text, feedback } = self;
        assign.task = text.fetch(client, &task).await?;
        if let Some(feedback) = feedback {
            assign.feedback = quote(feedback.fetch(client, &change::id(&task)).await?);
        }
        let envelope = client.envelope(&assign).in_thread(task);
        client.sign(envelope.clone()).map(|_| envelope)
    }
}

/// The reason first. Of a long log the end is kept, which is where it fails.
fn quote(Returned { reason, feedback, .. }: Returned) -> Vec<Quoted> {
    let reason = Quoted { source: "why the change came back".into(), text: reason };
    let share = FEEDBACK_BYTES / (feedback.len().min(FEEDBACK_PIECES) + 1);
    let clip = |Quoted { source, text }| {
        let from = text.ceil_char_boundary(text.len().saturating_sub(share));
        Quoted { source: hivebus_board::headline(&source), text: text[from..].into() }
    };
    [reason].into_iter().chain(feedback.into_iter().take(FEEDBACK_PIECES)).map(clip).collect()
}
