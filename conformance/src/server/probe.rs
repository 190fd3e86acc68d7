//! What a case holds: a way to call the server, the tokens, its own ids and the server's clock.

use std::time::{Duration, Instant, SystemTime};

use hivebus_protocol::{Time, json};
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};

use super::http::{Call, Http};
use super::reply::Reply;
use super::routes::{Access, REGISTER, Route};
use super::steps::Changed;
use super::{Checked, Credentials, Stop};
use crate::Error;
use crate::shape::time;

/// Between looks at something that is due to expire.
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Probe {
    http: Http,
    operator: Option<HeaderValue>,
    worker: Option<HeaderValue>,
    /// What is presented. It starts as the strongest token, since a server may tie a session to
    /// the token that registered it, and only an operator can send.
    authorization: Option<HeaderValue>,
    /// Whether that is the worker's token for want of an operator's.
    falls_short: bool,
    prefix: String,
    /// A reading of the server's clock, and when it was taken. Leases are set by it.
    clock: (Time, Instant),
}

impl Probe {
    /// Makes sure that the server answers and takes the tokens, and reads its clock.
    pub async fn start(http: Http, tokens: &Credentials, prefix: String) -> Result<Self, Error> {
        let operator = tokens.operator.as_deref().map(|it| bearer("operator", it)).transpose()?;
        let worker = tokens.worker.as_deref().map(|it| bearer("worker", it)).transpose()?;
        let mut probe = Self {
            http,
            authorization: operator.clone().or_else(|| worker.clone()),
            falls_short: operator.is_none() && worker.is_some(),
            operator,
            worker,
            prefix,
            clock: (SystemTime::now().into(), Instant::now()),
        };
        let role = if probe.falls_short { "worker" } else { "operator" };
        if let Some(now) = probe.greet(role).await? {
            probe.clock = (now, Instant::now());
        }
        if let (Ok(worker), false) = (probe.as_worker(), probe.falls_short) {
            worker.greet("worker").await?;
        }
        Ok(probe)
    }

    /// Registers a session that is offline. Any other fault is left for the cases to describe.
    async fn greet(&self, role: &'static str) -> Result<Option<Time>, Error> {
        let session = self.session(role).with(json!({"session_status": "offline"}));
        match self.post(&REGISTER, &session).await {
            Err(Stop::Lost(cause)) => {
                Err(Error::Unreachable { url: self.http.base.to_string(), cause })
            }
            Ok(Reply { status: 401, .. }) if self.has_token() => Err(Error::TokenRefused(role)),
            Ok(Reply { status: 401, .. }) => Err(Error::TokenRequired),
            reply => {
                let body = reply.and_then(|reply| reply.accepted()).ok();
                Ok(body.map(|body| time(&body["session"]["last_seen_at"])))
            }
        }
    }

    /// A probe whose ids no other case shares.
    pub fn within(&self, case: usize) -> Self {
        Self { prefix: self.id(&case.to_string()), ..self.clone() }
    }

    pub fn id(&self, name: &str) -> String {
        format!("{}-{name}", self.prefix)
    }

    /// About what the server's clock shows.
    pub fn now(&self) -> Time {
        self.clock.0 + self.clock.1.elapsed()
    }

    /// Lets the server's clock move on, even if it only counts milliseconds.
    pub async fn pause(&self) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    fn has_token(&self) -> bool {
        self.authorization.is_some()
    }

    /// The header that is presented. Skips the case if there is none.
    pub fn authorization(&self) -> Checked<&str> {
        let header = self.authorization.as_ref().and_then(|header| header.to_str().ok());
        header.ok_or_else(|| Stop::Skipped("needs a token".into()))
    }

    pub fn as_operator(&self) -> Checked<Self> {
        Ok(self.presenting(Some(self.operator.clone().ok_or_else(needs_operator)?)))
    }

    pub fn as_worker(&self) -> Checked<Self> {
        let missing = || Stop::Skipped("needs a worker token".into());
        Ok(self.presenting(Some(self.worker.clone().ok_or_else(missing)?)))
    }

    pub fn presenting(&self, authorization: Option<HeaderValue>) -> Self {
        Self { authorization, falls_short: false, ..self.clone() }
    }

    /// A request as a client would make it. `id` goes into the path, if that takes one.
    pub fn call(&self, route: &'static Route, id: &str, body: Option<&Value>) -> Call {
        let mut headers = HeaderMap::new();
        headers.extend(self.authorization.clone().map(|header| (AUTHORIZATION, header)));
        headers.extend(body.map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        let (method, url) = (route.method.clone(), self.http.locate(route.path, id));
        let body = body.map(json::compact).unwrap_or_default();
        Call { route, method, url, headers, body, last_event: None }
    }

    pub async fn make(&self, call: Call) -> Checked<Reply> {
        if self.falls_short && call.route.access == Access::Operator {
            return Err(needs_operator());
        }
        self.http.make(call).await
    }

    pub async fn get(&self, route: &'static Route, id: &str) -> Checked<Reply> {
        self.make(self.call(route, id, None)).await
    }

    pub async fn post(&self, route: &'static Route, body: &Value) -> Checked<Reply> {
        self.make(self.call(route, "", Some(body))).await
    }

    /// Reads `route` until the reply is no longer `pending`, or is overdue. Gives the last reply.
    pub async fn await_change(
        &self,
        (route, id): (&'static Route, &str),
        due_in: Duration,
        pending: impl Fn(&Reply) -> bool,
    ) -> Checked<Reply> {
        self.repeat_while(self.call(route, id, None), due_in, pending).await
    }

    /// As [`await_change`](Self::await_change), with any request.
    pub async fn repeat_while(
        &self,
        call: Call,
        due_in: Duration,
        pending: impl Fn(&Reply) -> bool,
    ) -> Checked<Reply> {
        let (start, patience) = (Instant::now(), due_in.saturating_add(self.http.timeout));
        loop {
            let reply = self.make(call.clone()).await?;
            if !pending(&reply) || start.elapsed() > patience {
                return Ok(reply);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn bearer(role: &'static str, token: &str) -> Result<HeaderValue, Error> {
    let token = token.trim();
    let printable = !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| printable);
    header.ok_or(Error::Token(role))
}

fn needs_operator() -> Stop {
    Stop::Skipped("needs an operator token".into())
}
