//! v0's rules for an envelope's fields, in v0's order and with its error texts.

use std::collections::HashSet;

use super::{Envelope, EnvelopeError};
use crate::{Time, json, limits, name};

type Checked = Result<(), EnvelopeError>;

impl Envelope {
    /// Checks every field but the signature. The first failure wins.
    pub fn validate(&self) -> Checked {
        required("message_id", &self.message_id)?;
        required("thread_id", &self.thread_id)?;
        required("from", &self.from)?;
        rule(self.kind.len() <= limits::NAME_BYTES, || {
            format!("unsupported type: a type takes at most {} bytes", limits::NAME_BYTES)
        })?;
        rule(name::is_type(&self.kind), || format!("unsupported type {:?}", self.kind))?;
        let routed = !self.to.is_empty()
            || !self.scope.is_empty()
            || !blank(&self.capability)
            || !blank(&self.recipient);
        rule(routed, || "either to, recipient, scope, or capability is required")?;
        rule(self.sent_at != Time::ZERO, || "sent_at is required")?;
        required("idempotency_key", &self.idempotency_key)?;
        required("trace.correlation_id", &self.trace.correlation_id)?;
        let status = &self.trace.promotion_status;
        one_of("trace.promotion_status", status, &["pending", "passed", "failed"])?;
        required("security.scheme", &self.security.scheme)?;
        required("security.nonce", &self.security.nonce)?;
        rule(json::depth(self.payload.text()) <= limits::JSON_DEPTH, || {
            format!("payload nests deeper than {} levels", limits::JSON_DEPTH)
        })?;
        let in_order = self.deadline.is_none_or(|deadline| deadline >= self.sent_at);
        rule(in_order, || "deadline must be after sent_at")?;
        distinct("to", "recipient", &self.to)?;
        distinct("artifact_ids", "artifact id", &self.artifact_ids)?;
        self.validate_choices()?;
        self.validate_scope()?;
        self.validate_replies()?;
        let in_the_open = self.visibility == "offband" && !self.security.signed;
        rule(!in_the_open, || "security.signed is required for offband envelopes")
    }

    fn validate_choices(&self) -> Checked {
        let replies = ["none", "reply_to_sender", "reply_to_target", "collect"];
        let collections = ["none", "first", "all_until_timeout", "quorum", "manual_review"];
        one_of("visibility", &self.visibility, &["inband", "offband"])?;
        one_of("scope", &self.scope, &["targeted", "broadcast"])?;
        one_of("reply_policy", &self.reply_policy, &replies)?;
        one_of("collection_policy", &self.collection_policy, &collections)
    }

    fn validate_scope(&self) -> Checked {
        let when =
            |holds, problem| rule(holds, || format!("{problem} when scope is {}", self.scope));
        match self.scope.as_str() {
            "broadcast" => {
                when(self.to.is_empty(), "to must be empty")?;
                when(blank(&self.recipient), "recipient must be empty")
            }
            "targeted" => {
                when(!blank(&self.recipient), "recipient is required")?;
                let trimmed = self.recipient.trim() == self.recipient;
                when(trimmed, "recipient must not have leading or trailing whitespace")?;
                when(self.to.len() <= 1, "to must contain exactly one recipient")?;
                let mirrored = self.to.iter().all(|to| to.trim() == self.recipient);
                when(mirrored, "to recipient must match recipient")
            }
            _ => Ok(()),
        }
    }

    fn validate_replies(&self) -> Checked {
        let only_under = |policy, field, is_set: bool, is_present: bool| {
            if self.reply_policy == policy {
                rule(is_set, || format!("{field} is required when reply_policy is {policy}"))
            } else {
                rule(!is_present, || {
                    format!("{field} is only allowed when reply_policy is {policy}")
                })
            }
        };
        let target = !blank(&self.reply_target);
        only_under("reply_to_target", "reply_target", target, target)?;
        let collection = !self.collection_policy.is_empty();
        let collects = collection && self.collection_policy != "none";
        only_under("collect", "collection_policy", collects, collection)
    }
}

pub(super) fn rule<T: Into<String>>(holds: bool, problem: impl FnOnce() -> T) -> Checked {
    if holds { Ok(()) } else { Err(EnvelopeError::Invalid(problem().into())) }
}

pub(super) fn required(field: &str, value: &str) -> Checked {
    rule(!blank(value), || format!("{field} is required"))
}

fn one_of(field: &str, value: &str, allowed: &[&str]) -> Checked {
    rule(value.is_empty() || allowed.contains(&value), || format!("unsupported {field} {value:?}"))
}

fn distinct(field: &str, noun: &str, items: &[String]) -> Checked {
    let mut seen = HashSet::new();
    items.iter().map(|item| item.trim()).try_for_each(|item| {
        rule(!item.is_empty(), || format!("{field} contains an empty {noun}"))?;
        rule(items.len() == 1 || seen.insert(item), || format!("duplicate {noun} {item:?}"))
    })
}

fn blank(text: &str) -> bool {
    text.trim().is_empty()
}
