//! The tools `who` and `ask`.

use std::path::PathBuf;
use std::time::Duration;

use hivebus_client::{Question, Respondent};
use hivebus_protocol::ask::{self, Outcome};
use hivebus_protocol::frame::Who;
use serde::Serialize;

use super::catalogue::{self, Ask};
use super::{Call, Failure, Handout, Said};
use crate::frame::{self, CAUTION, Frame, RESULT_BYTES};
use crate::roster;

/// How long a model is given to answer, unless the asker says.
const MODEL_WAIT: Duration = Duration::from_secs(30);

/// How long a tool is given. It takes a millisecond, unless the checkout is vast or far away.
const TOOL_WAIT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    state: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cli: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    branch: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    checkout: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    handle: &'a str,
}

impl Call<'_> {
    pub(super) async fn who(&self) -> Result<Said, Failure> {
        let client = &self.member.client;
        let mut agents = client.who(Who::Current).await?;
        agents.retain(|agent| {
            agent.name != client.name()
                && !agent.revoked
                && !roster::is_retired(agent, self.bus_is_here)
        });
        agents.sort_by_key(|agent| !agent.online);
        let mut text = format!("You are {}.", client.name());
        for (shown, agent) in agents.iter().enumerate() {
            let row = frame::line(&Row {
                name: &agent.name,
                state: agent.state(false),
                cli: &agent.presence.cli,
                branch: &agent.presence.branch,
                checkout: &agent.presence.checkout,
                machine: agent.machine.as_deref(),
                handle: &agent.handle.handle,
            });
            if text.len() + row.len() > RESULT_BYTES {
                text += &format!("\n`hivebus who` lists {} more.", agents.len() - shown);
                break;
            }
            text.extend(["\n", &row]);
        }
        Ok(text.into())
    }

    pub(super) async fn ask(&self, asked: Ask) -> Result<Said, Failure> {
        let client = &self.member.client;
        let [to] = &self.recipients(&asked.to).await?[..] else {
            return Err("ask one agent at a time".into());
        };
        let direct = asked.kind.as_deref().is_none_or(|kind| kind == ask::DIRECT);
        if direct && to == client.name() {
            return Err(format!("{to} is you").into());
        }
        let question = question(&asked, direct)?.to([to]);
        let repo = asked.repo.filter(|repo| !repo.is_empty()).map(PathBuf::from);
        let subject = self.subject(to, repo.clone()).await?;
        if direct {
            self.agent.spoke();
        }
        let report = client.ask(question.expecting(move || subject.expectation())).await?;
        if let Some(repo) = repo {
            self.agent.memory().note_repo(&report.question.message_id, repo);
        }
        let respondent = report.respondents.first().ok_or("the question reached nobody")?;
        let outcome = describe(respondent, &report.question.message_id, direct);
        let handout = match report.in_mailbox.is_empty() {
            true => None,
            false => {
                let turn = self.agent.turn_to_read().await;
                Some(Handout { client: client.clone(), entries: report.in_mailbox, turn })
            }
        };
        Ok(Said(outcome?, handout))
    }
}

fn question(asked: &Ask, direct: bool) -> Result<Question, Failure> {
    let usual = if direct { MODEL_WAIT } else { TOOL_WAIT };
    let wait = asked.wait_seconds.map_or(usual, |seconds| catalogue::wait(Some(seconds)));
    let mut question = Question::new(asked.kind.as_deref().unwrap_or(ask::DIRECT));
    match asked.question.as_deref().filter(|words| !words.trim().is_empty()) {
        Some(words) => question = question.text(words),
        None if direct => return Err("give the question in words, or choose a type".into()),
        None => {}
    }
    if let Some(path) = asked.path.as_deref().filter(|path| !path.is_empty()) {
        question = question.path(path);
    }
    Ok(if direct {
        question.lasting().timeout(wait)
    } else {
        question.timeout(wait.max(TOOL_WAIT))
    })
}

fn describe(respondent: &Respondent, id: &str, direct: bool) -> Result<String, Failure> {
    let Respondent { name, online, outcome, returned, .. } = respondent;
    let signed = |kind, envelope: &hivebus_protocol::Verified| Frame {
        kind,
        from: name.clone(),
        signer: frame::signer(envelope.signer()),
        id: envelope.message_id.clone(),
        ..Frame::default()
    };
    let frame = match outcome {
        Outcome::Answered(answer) => signed("answer", answer.envelope()).with_answer(answer),
        Outcome::Refused(declined, envelope) => {
            Frame { says: Some(declined.reason.clone()), ..signed("refusal", envelope) }
        }
        Outcome::Unverified(failure) => {
            let detail = frame::line(&frame::label(&failure.detail));
            return Err(format!("NOT VERIFIED, {}: {detail}", failure.kind).into());
        }
        Outcome::Silent => {
            if let Some(reason) = returned {
                return Ok(format!("The question did not reach {name}: {reason}."));
            }
            let state = if *online { "has not answered yet" } else { "is offline" };
            return Ok(match direct {
                true => format!(
                    "{name} {state}. The question {id} stays, and its answer will come as mail."
                ),
                false => format!("{name} {state}."),
            });
        }
    };
    Ok(format!("{CAUTION}\n{}", frame.line(0)))
}
