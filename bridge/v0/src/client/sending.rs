//! Turns a client's envelopes into v0 messages and acknowledgements.

use std::time::Duration;

use hivebus_protocol::ask::{ANSWER, QUERY};
use hivebus_protocol::frame::{Receipt, Recipient, Terms};
use hivebus_protocol::mail::{self, Read};
use hivebus_protocol::{Code, Envelope, Json, Payload, Refusal, name};

use super::http::Fault;
use super::translate::{Translator, unsupported};
use crate::lock;
use crate::wire::{Message, Outgoing, usable_key};

/// The lifetime of mail that has none. v0 needs one, and overflows past 292 years.
const LONGEST_TTL: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// How a Go bus's error starts when a message id has been used.
const USED_ID: &str = "insert agent message: ";

impl Translator {
    pub(super) async fn send(&self, text: &Json, terms: &Terms) -> Result<Receipt, Fault> {
        let envelope = Envelope::decode(text.text()).map_err(Refusal::from)?;
        let (id, to) = (envelope.message_id.clone(), envelope.recipients());
        let mut receipt = Receipt { id, ..Receipt::default() };
        let unguarded =
            Terms { expect: terms.expect.clone(), queue: terms.queue, ..Terms::default() };
        let body = match envelope.kind.as_str() {
            _ if *terms != unguarded => Err(unsupported("a guarded send")),
            Read::TYPE => {
                for (number, _) in envelope.payload::<Read>().map_err(Refusal::from)?.messages {
                    self.acknowledge(number).await?;
                }
                return Ok(receipt);
            }
            _ if to.iter().any(|to| name::is_room(to)) => Err(unsupported("using a room")),
            // A Go answerer drops a question that is not for it alone.
            QUERY | ANSWER if to.len() > 1 => Err(unsupported("asking several names at once")),
            QUERY | ANSWER => Ok(text.text().into()),
            mail::Message::TYPE => {
                envelope.payload().map(|mail::Message { text }| text).map_err(Refusal::from)
            }
            kind => Err(unsupported(&format!("sending {kind}"))),
        }?;
        Code::Invalid.unless(!to.is_empty(), || format!("{} needs a recipient", envelope.kind))?;
        self.check_pins(terms).await?;
        let ttl = envelope.ttl().unwrap_or(LONGEST_TTL).min(LONGEST_TTL);
        let mut outgoing = Outgoing {
            sender_session_id: self.session_id.clone(),
            sender_participant_id: envelope.from.clone(),
            body,
            ttl_seconds: Some(ttl.as_millis().div_ceil(1000).max(1) as i64),
            ..Outgoing::default()
        };
        for (recipient, nth) in to.iter().zip(1..) {
            outgoing.target_participant_id.clone_from(recipient);
            // A v0 message has one recipient, and an id that is unique on the bus.
            outgoing.message_id =
                if nth == 1 { receipt.id.clone() } else { format!("{}~{nth}", receipt.id) };
            let (Message { addressing: found, .. }, repeated) = self.send_once(&outgoing).await?;
            receipt.duplicate = repeated && (nth == 1 || receipt.duplicate);
            receipt.recipients.push(Recipient {
                name: recipient.clone(),
                key: usable_key(recipient, &found.target_answer_public_key),
                online: !found.target_agent_id.is_empty(),
            });
        }
        // As on our own bus, a reply takes what it replies to out of the mailbox.
        let replies_to_own_mail = lock(&self.seen).has(&envelope.reply_to);
        if replies_to_own_mail {
            self.acknowledge_id(&envelope.reply_to).await?;
        }
        Ok(receipt)
    }

    /// Without a roster, the client can only check the key in the receipt, after the send.
    async fn check_pins(&self, terms: &Terms) -> Result<(), Fault> {
        for (name, pinned) in &terms.expect {
            let agents = self.agents(name).await?.unwrap_or_default();
            let offered = agents.iter().find(|agent| agent.name == *name).and_then(|a| a.key);
            Code::KeyChanged.unless(offered.is_none_or(|key| key == *pinned), || {
                format!("{name} no longer has the expected key")
            })?;
        }
        Ok(())
    }

    /// The stored message, and whether it was there already. A Go bus fails every repeat.
    async fn send_once(&self, outgoing: &Outgoing) -> Result<(Message, bool), Fault> {
        match self.http.send(outgoing).await {
            Err(fault) if fault.says(USED_ID) => {
                // The same words start its error for a failing disk, and then nothing is stored.
                let first = self.http.message(&outgoing.message_id).await.map_err(|_| fault)?;
                let same = first.sender_participant_id == outgoing.sender_participant_id
                    && first.target_participant_id == outgoing.target_participant_id
                    && first.body == outgoing.body;
                Code::Conflict.unless(same, || {
                    format!("another message has the id {:?}; use a new id", first.message_id)
                })?;
                Ok((first, true))
            }
            sent => Ok((sent?, false)),
        }
    }
}
