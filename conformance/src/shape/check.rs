//! Holds JSON text against its description. It reads the text, since spelling counts.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_protocol::{KeyError, PublicKey, Signature, Time, json};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, Form, Kind, Presence, Rule, Shape};
use crate::read::Members;
use crate::report::excerpt;

/// How much is left to the writer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    /// A fixture shows the contract and nothing else.
    Fixture,
    /// A running server may add fields, as clients ignore them.
    Live,
}

impl Document {
    /// Everything that is wrong with `text`, each problem led by the path to its field.
    pub fn problems(&self, text: &str, strictness: Strictness) -> Vec<String> {
        let mut walk = Walk { form: self.form, strictness, problems: Vec::new() };
        match serde_json::from_str(text) {
            Ok(root) => walk.value("", &Kind::Object(self.shape), root),
            Err(error) => walk.note("", format!("not one JSON document: {error}")),
        }
        walk.problems
    }
}

struct Walk {
    form: Form,
    strictness: Strictness,
    problems: Vec<String>,
}

impl Walk {
    fn note(&mut self, path: &str, problem: impl Display) {
        let separator = if path.is_empty() { "" } else { ": " };
        self.problems.push(format!("{path}{separator}{problem}"));
    }

    fn value(&mut self, path: &str, kind: &Kind, value: &RawValue) {
        if let Err(want) = self.fit(path, kind, value.get()) {
            self.note(path, format!("want {want}, found {}", excerpt(json::compact(value))));
        }
    }

    /// Fails with what was wanted. Problems further in are noted on the way.
    fn fit(&mut self, path: &str, kind: &Kind, json: &str) -> Result<(), String> {
        let string =
            |wanted| serde_json::from_str::<String>(json).map_err(|_| String::from(wanted));
        let list = || serde_json::from_str::<Vec<&RawValue>>(json).map_err(|_| "a list");
        match kind {
            Kind::Any => Ok(()),
            Kind::OrNull(_) if json == "null" => Ok(()),
            Kind::OrNull(kind) => self.fit(path, kind, json),
            Kind::Bool => want(matches!(json, "true" | "false"), "true or false"),
            Kind::True => want(json == "true", "true"),
            Kind::Sequence if self.strictness == Strictness::Fixture => at_least(1, json),
            Kind::Integer | Kind::Sequence => {
                want(json.parse::<i64>().is_ok() && json != "-0", "an integer in plain digits")
            }
            Kind::AtLeast(least) => at_least(*least, json),
            Kind::Text => string("a string").map(drop),
            Kind::Name => {
                want(!string("a string")?.trim().is_empty(), "a string that is not blank")
            }
            Kind::Label => self.trimmed(&string("a string")?).map(drop),
            Kind::Labels => {
                self.labels(&serde_json::from_str::<Vec<_>>(json).map_err(|_| "a list of strings")?)
            }
            Kind::OneOf(choices) => {
                let chosen = string("a string").is_ok_and(|text| choices.contains(&text.as_str()));
                want(chosen, format_args!("\"{}\"", choices.join("\" or \"")))
            }
            Kind::Token(prefix) => token(prefix, &string("a string")?),
            Kind::Key => encoded::<PublicKey>("public key", self.trimmed(&string("a string")?)?),
            Kind::Signature => encoded::<Signature>("signature", &string("a string")?),
            Kind::Instant | Kind::Seconds | Kind::Zoned => self.time(kind, json),
            Kind::List(kind) => {
                for (index, item) in list()?.into_iter().enumerate() {
                    self.value(&format!("{path}[{index}]"), kind, item);
                }
                Ok(())
            }
            Kind::Object(shape) => {
                let members = serde_json::from_str(json).map_err(|_| "an object")?;
                let before = self.problems.len();
                self.fields(path, shape, &members);
                if self.problems.len() == before {
                    self.rules(path, shape, &members);
                }
                Ok(())
            }
        }
    }

    fn fields(&mut self, path: &str, shape: &Shape, Members(members): &Members<'_>) {
        let within = |name: &str| match path {
            "" => excerpt(name),
            _ => format!("{path}.{}", excerpt(name)),
        };
        let fields = shape.all_fields();
        let mut seen = HashSet::new();
        for (name, value) in members {
            let path = within(name);
            match fields.iter().find(|field| field.name == name) {
                _ if !seen.insert(name.as_str()) => self.note(&path, "written twice"),
                Some(field) if field.presence == Presence::Never => self.note(&path, "not allowed"),
                Some(field) if field.presence == Presence::UnlessEmpty && is_empty(value) => {
                    self.note(&path, "must be left out when empty");
                }
                Some(field) => self.value(&path, &field.kind, value),
                None if shape.open || self.strictness == Strictness::Live => {}
                None => self.note(&path, "unknown field"),
            }
        }
        for field in fields {
            if field.presence == Presence::Always && !seen.contains(field.name) {
                self.note(&within(field.name), "missing");
            }
        }
    }

    fn rules(&mut self, path: &str, shape: &Shape, Members(members): &Members<'_>) {
        // A payload need not parse: a signature may cover 1e999 or half a surrogate pair.
        let parsed = |value: &RawValue| serde_json::from_str(value.get()).unwrap_or(Value::Null);
        let object = members.iter().map(|(name, value)| (name.as_str(), parsed(value))).collect();
        for Rule(demand, holds) in shape.all_rules() {
            if !holds(&object) {
                self.note(path, demand);
            }
        }
    }

    fn trimmed<'a>(&self, text: &'a str) -> Result<&'a str, String> {
        let tidy = !text.is_empty() && text.trim() == text;
        want(self.form == Form::Input || tidy, "a trimmed string that is not empty")?;
        Ok(text.trim())
    }

    fn labels(&self, labels: &[String]) -> Result<(), String> {
        let mut seen = HashSet::new();
        labels.iter().try_for_each(|label| {
            let label = self.trimmed(label)?;
            want(!label.is_empty(), "no blank item")?;
            want(seen.insert(label), "no repeated item")
        })
    }

    fn time(&self, kind: &Kind, json: &str) -> Result<(), String> {
        const WANTED: &str = "an RFC 3339 time such as 2027-01-31T09:30:00Z";
        // Borrowing fails on an escape, which a time may not hold.
        let text: &str = serde_json::from_str(json).map_err(|_| WANTED)?;
        let time: Time = text.parse().map_err(|_| WANTED)?;
        let written = match kind {
            Kind::Seconds => time.whole_seconds(),
            // Arithmetic gives UTC.
            Kind::Instant => time + Duration::ZERO,
            _ => time,
        };
        let written = written.to_string();
        want(self.form == Form::Input || text == written, format_args!("the form \"{written}\""))
    }
}

fn want(holds: bool, wanted: impl Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(wanted.to_string()) }
}

fn is_empty(value: &RawValue) -> bool {
    matches!(json::compact(value).as_str(), "\"\"" | "0" | "null" | "[]")
}

fn at_least(least: u64, json: &str) -> Result<(), String> {
    let in_range = json.parse::<u64>().is_ok_and(|number| number >= least);
    want(in_range, format_args!("an integer from {least} in plain digits"))
}

fn token(prefix: &str, text: &str) -> Result<(), String> {
    let bytes = text.strip_prefix(prefix).and_then(|token| URL_SAFE_NO_PAD.decode(token).ok());
    let wanted = format_args!("\"{prefix}\" and then 16 bytes in base64url");
    want(bytes.is_some_and(|bytes| bytes.len() == 16), wanted)
}

fn encoded<T: std::str::FromStr<Err = KeyError>>(what: &str, text: &str) -> Result<(), String> {
    text.parse::<T>().map_err(|error| format!("an Ed25519 {what} ({error})"))?;
    want(!text.contains(['\r', '\n']), "base64 on one line")
}
