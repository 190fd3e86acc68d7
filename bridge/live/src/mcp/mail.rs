//! The tools `say`, `read`, `reply` and `status`.

use std::time::Duration;

use hivebus_client::{Content, Letter, Response};
use hivebus_protocol::ask::{self, TrustClass};
use hivebus_protocol::control::Handle;
use hivebus_protocol::frame::Receipt;
use hivebus_protocol::mail::Message;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{Call, Failure, Handout, Said};
use crate::frame::{self, CAUTION, Frame, RESULT_BYTES};

impl Call<'_> {
    pub(super) async fn say(&self, to: &str, text: String) -> Result<Said, Failure> {
        let receipt = self.member.client.say(self.recipients(to).await?, worded(text)?).await?;
        self.agent.spoke();
        Ok(stored(&receipt))
    }

    pub(super) async fn read(&self, wait: Duration) -> Result<Said, Failure> {
        if self.subagent {
            return Err("this mailbox is the main agent's, and a sub-agent may not read it".into());
        }
        self.agent.fetched();
        let (client, deadline) = (&self.member.client, Instant::now() + wait);
        let (turn, letters, more) = loop {
            let arrival = self.agent.arrivals.notified();
            let turn = self.agent.turn_to_read().await;
            let (letters, more) = self.agent.unread(client).await?;
            if !letters.is_empty() {
                break (turn, letters, more);
            }
            drop(turn);
            if wait.is_zero() || timeout_at(deadline, arrival).await.is_err() {
                return Ok(format!("No unread mail for {}.", client.name()).into());
            }
        };
        let (mut text, mut entries) = (String::from(CAUTION), Vec::new());
        for letter in &letters {
            let line = self.frame(letter).await?.line(0);
            if !entries.is_empty() && text.len() + line.len() > RESULT_BYTES {
                break;
            }
            text.extend(["\n", &line]);
            entries.push(letter.entry.clone());
        }
        if more || entries.len() < letters.len() {
            text += "\nMore mail is waiting: call read again.";
        }
        Ok(Said(text, Some(Handout { client: client.clone(), entries, turn })))
    }

    pub(super) async fn read_again(
        &self,
        id: &str,
        offset: Option<usize>,
    ) -> Result<Said, Failure> {
        let line = self.frame(&self.letter(id).await?).await?.line(offset.unwrap_or_default());
        Ok(format!("{CAUTION}\n{line}").into())
    }

    pub(super) async fn reply(&self, id: &str, text: String) -> Result<Said, Failure> {
        let (client, letter, text) = (&self.member.client, self.letter(id).await?, worded(text)?);
        let from = &letter.entry.route.from;
        let said = match (&letter.content, &letter.proof) {
            (Content::Question(query), _) if query.question_type != ask::DIRECT => {
                return Err("a tool answers that type of question, and a model may not".into());
            }
            (Content::Question(_), _)
                if !letter.entry.route.to.iter().any(|to| to == client.name()) =>
            {
                return Err("that question was not put to you; use say".into());
            }
            (Content::Question(_), Err(doubt)) => {
                return Err(format!("nothing shows that {from} asked that: {doubt}").into());
            }
            (Content::Question(_), Ok(question)) => {
                client.respond(question, self.inferred(text).await?, None).await?;
                frame::line(&json!({"answered": id, "to": from})).into()
            }
            _ => stored(&client.send(client.reply(&letter.entry, &Message { text })).await?),
        };
        self.agent.spoke();
        Ok(said)
    }

    pub(super) async fn status(&self, id: &str) -> Result<Said, Failure> {
        let status = self.member.client.status(id.trim()).await?;
        let recipients = status.deliveries.iter().map(|delivery| {
            let seconds = status.now.since(delivery.since).as_secs();
            json!({"name": delivery.recipient, "state": delivery.state, "for_seconds": seconds})
        });
        Ok(frame::line(&json!({"id": id, "to": recipients.collect::<Vec<_>>()})).into())
    }

    /// Handles become names before anything is signed, so that pins apply to them too.
    pub(super) async fn recipients(&self, list: &str) -> Result<Vec<String>, Failure> {
        let mut names = Vec::new();
        for to in list.split(',').map(str::trim).filter(|to| !to.is_empty()) {
            names.push(match to.strip_prefix('@') {
                Some(handle) => {
                    let handle = Handle { handle: handle.into(), ..Handle::default() };
                    self.member.client.resolve(&handle).await?
                }
                None => to.into(),
            });
        }
        match names.is_empty() {
            true => Err("to is empty; the who tool lists the names".into()),
            false => Ok(names),
        }
    }

    async fn letter(&self, id: &str) -> Result<Letter, Failure> {
        let (client, shown) = (&self.member.client, self.agent.memory().shown(id.trim()));
        let entry = match shown {
            Some(entry) => entry,
            None => client.status(id.trim()).await?.entry,
        };
        Ok(client.open(entry).await?)
    }

    async fn frame(&self, letter: &Letter) -> Result<Frame, Failure> {
        let frame = Frame { id: self.agent.memory().show(&letter.entry), ..Frame::of(letter) };
        let (Content::Answer(_), Ok(answer)) = (&letter.content, &letter.proof) else {
            return Ok(frame);
        };
        Ok(match self.check_late(letter, answer).await? {
            Ok(answer) => frame.with_answer(&answer),
            Err(why) => {
                Frame { binding: Some(frame::label(&format!("NOT VERIFIED, {why}"))), ..frame }
            }
        })
    }

    /// Outside a checkout the answer names none, and so passes no asker's check for one.
    async fn inferred(&self, words: String) -> Result<Response, Failure> {
        let Ok(repository) = &self.member.repository else {
            return Ok(Response::answer(&json!({
                "question_type": ask::DIRECT,
                "read_only": true,
                "trust_class": TrustClass::ModelInferred,
                "answer": words,
            })));
        };
        match repository.inferred(words).await {
            Response::Refusal { reason, .. } => Err(format!("{reason}; use say instead").into()),
            answer => Ok(answer),
        }
    }
}

fn worded(text: String) -> Result<String, Failure> {
    if text.trim().is_empty() { Err("text is empty".into()) } else { Ok(text) }
}

fn stored(receipt: &Receipt) -> Said {
    let to = receipt.recipients.iter().map(|to| json!({"name": to.name, "online": to.online}));
    frame::line(&json!({"stored": receipt.id, "for": to.collect::<Vec<_>>()})).into()
}
