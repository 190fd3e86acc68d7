//! Judging a response.

use std::fmt::Display;
use std::ops::Deref;

use hyper::HeaderMap;
use hyper::header::{AsHeaderName, CONTENT_TYPE};
use serde_json::Value;

use super::routes::Route;
use super::{Checked, Stop, require};
use crate::contract::ERROR;
use crate::report::{difference, excerpt, summary};
use crate::shape::{Shape, Strictness, text};

pub(super) struct Reply {
    /// The request's method and path, which lead every complaint.
    pub request: String,
    /// The request's body.
    pub sent: String,
    pub route: &'static Route,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

/// A response that has the shape which the contract gives it.
pub(super) struct Body {
    request: String,
    value: Value,
}

impl Reply {
    /// The route's own success status, with the right shape.
    pub fn accepted(&self) -> Checked<Body> {
        self.with_status(self.route.status)?.shaped(self.route.response)
    }

    /// This status, with an error that holds `words`. It may say more.
    pub fn refused(&self, status: u16, words: &str) -> Checked {
        let body = self.with_status(status)?.shaped(&ERROR)?;
        let error = text(&body["error"]);
        self.require(error.contains(words), || {
            format!("error is {:?}, want {words:?}", excerpt(error))
        })
    }

    /// A refusal where the Go server says 500 for the client's mistake, and others say 4xx.
    pub fn rejected(&self) -> Checked {
        self.require(matches!(self.status, 400..=500), || self.unexpected("4xx or 500"))?;
        self.shaped(&ERROR).map(drop)
    }

    /// Success or a refusal, where servers may differ. Gives the body on success.
    pub fn either(&self) -> Checked<Option<Body>> {
        if self.is_success() {
            return self.shaped(self.route.response).map(Some);
        }
        self.rejected().map(|()| None)
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status, 200..300)
    }

    pub fn with_status(&self, status: u16) -> Checked<&Self> {
        self.require(self.status == status, || self.unexpected(status))?;
        Ok(self)
    }

    pub fn with_media_type(&self, want: &str) -> Checked<&Self> {
        let found = self.header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
        self.require(found.eq_ignore_ascii_case(want), || {
            format!("Content-Type is {found:?}, want {want:?}")
        })?;
        Ok(self)
    }

    pub fn with_text(&self, want: &str) -> Checked {
        let problem = difference("the body", &format!("{:?}", self.text), &format!("{want:?}"));
        problem.map_or(Ok(()), |problem| Err(self.failure(problem)))
    }

    /// The header's text, or `""`.
    pub fn header(&self, name: impl AsHeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn require(&self, holds: bool, problem: impl FnOnce() -> String) -> Checked {
        if holds { Ok(()) } else { Err(self.failure(problem())) }
    }

    pub fn failure(&self, problem: impl Display) -> Stop {
        Stop::Failed(format!("{}: {problem}", self.request))
    }

    fn shaped(&self, shape: &'static Shape) -> Checked<Body> {
        self.part(&self.text, shape)
    }

    /// Some of the response's text, such as an event of a stream, if it has this shape.
    pub fn part(&self, text: &str, shape: &'static Shape) -> Checked<Body> {
        let problems = shape.output().problems(text, Strictness::Live);
        self.require(problems.is_empty(), || summary(&problems))?;
        let mut value = serde_json::from_str(text).map_err(|error| self.failure(error))?;
        // Cases compare one response with another, and a server's own fields may differ.
        shape.prune(&mut value);
        Ok(Body { request: self.request.clone(), value })
    }

    fn unexpected(&self, want: impl Display) -> String {
        let body = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        let problem = format!("status is {}, want {want}; received {}", self.status, excerpt(body));
        if self.sent.is_empty() { problem } else { format!("{problem}; sent {}", self.sent) }
    }
}

impl Body {
    /// The part of it that matters to a case.
    pub fn map(self, part: impl FnOnce(&Value) -> Value) -> Self {
        Self { value: part(&self.value), ..self }
    }

    /// Requires everything in `want`. An object may hold more, a list may not, and `null` stands
    /// for a field that must be left out.
    pub fn has(&self, want: Value) -> Checked {
        let mut problems = Vec::new();
        compare("", &self.value, &want, &mut problems);
        require(problems.is_empty(), || format!("{}: {}", self.request, summary(&problems)))
    }
}

impl Deref for Body {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

fn compare(path: &str, got: &Value, want: &Value, problems: &mut Vec<String>) {
    let name = path.trim_start_matches('.');
    match (got, want) {
        (Value::Object(_), Value::Object(want)) => {
            for (field, want) in want {
                compare(&format!("{path}.{field}"), &got[field], want, problems);
            }
        }
        (Value::Array(got), Value::Array(want)) if got.len() != want.len() => {
            problems.push(format!("{name} holds {}, want {}", got.len(), want.len()));
        }
        (Value::Array(got), Value::Array(want)) => {
            for (index, (got, want)) in got.iter().zip(want).enumerate() {
                compare(&format!("{path}[{index}]"), got, want, problems);
            }
        }
        _ => {
            let show =
                |value: &Value| if value.is_null() { "absent".into() } else { value.to_string() };
            problems.extend(difference(name, &show(got), &show(want)));
        }
    }
}
