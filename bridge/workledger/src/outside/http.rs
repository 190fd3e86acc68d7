//! Calls to Workledger, and what their statuses mean.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use hivebus_contracts::ledger::{Cause, Failure};
use hivebus_contracts::policy::is_loopback;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request, Response, header};
use url::Url;

use crate::Result;

/// Bytes in a response. A list of every work order in a large project fits.
const RESPONSE_BYTES: u64 = 16 << 20;

/// Characters of the ledger's own words that an error repeats.
const QUOTED_CHARS: usize = 300;

/// One Workledger, and the key to it.
pub(super) struct Http {
    pub(super) base: Url,
    key: String,
    timeout: Duration,
    /// Made at the first call, since loading the root certificates would slow the bus's start.
    agent: OnceLock<Agent>,
}

/// A request's body.
pub(super) enum Body {
    None,
    Json(String),
    Bytes(Vec<u8>),
}

impl Http {
    pub(super) fn new(url: &str, key: &str, timeout: Duration) -> Result<Self> {
        let invalid = |problem: &str| Cause::Invalid.because(format!("WORKLEDGER_URL {problem}"));
        let mut base = Url::parse(url).map_err(|error| invalid(&format!("is no URL: {error}")))?;
        match base.scheme() {
            "https" => {}
            "http" if is_loopback(&base) => {}
            _ => return Err(invalid("must use https, unless the ledger is on loopback")),
        }
        let bare = base.username().is_empty() && base.password().is_none();
        if !bare || base.query().is_some() || base.fragment().is_some() {
            return Err(invalid("must have no user, query or fragment"));
        }
        // The vendor's guides give the bare origin, and v0's the API's root.
        let path = base.path().trim_end_matches('/').to_owned();
        base.set_path(if path.is_empty() { "/api/v1" } else { &path });
        Cause::Invalid.unless(
            key.bytes().all(|byte| byte.is_ascii_graphic()),
            || "WORKLEDGER_API_KEY holds a space or a character that is not ASCII",
        )?;
        Ok(Self { base, key: key.into(), timeout, agent: OnceLock::new() })
    }

    /// The URL of these segments below the API's root.
    pub(super) fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        url
    }

    /// Makes one call. Only a 2xx is a result.
    pub(super) fn call(&self, method: Method, url: &Url, body: Body) -> Result<Response<Vec<u8>>> {
        let call = format!("{method} {}", url.path());
        let request = Request::builder().method(method).uri(url.as_str());
        let request = request.header(header::AUTHORIZATION, format!("Bearer {}", self.key));
        let agent =
            self.agent.get_or_init(|| hivebus_web::agent(self.timeout, is_loopback(&self.base)));
        let exchange = || {
            let typed = |kind| (header::CONTENT_TYPE, kind);
            let ((name, kind), bytes) = match body {
                Body::None => return agent.run(request.body(())?),
                Body::Json(text) => (typed("application/json"), text.into()),
                Body::Bytes(bytes) => (typed("application/octet-stream"), bytes),
            };
            agent.run(request.header(name, kind).body(bytes)?)
        };
        let lost = |error| self.failure(Cause::Unavailable, &call, &format!("failed: {error}"));
        let (head, body) = exchange().map_err(lost)?.into_parts();
        let bytes = body.into_with_config().limit(RESPONSE_BYTES).read_to_vec().map_err(lost)?;
        let response = Response::from_parts(head, bytes);
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(&call, &response))
        }
    }

    fn refusal(&self, call: &str, response: &Response<Vec<u8>>) -> Failure {
        let status = response.status().as_u16();
        let pause = response.headers().get(header::RETRY_AFTER);
        let (cause, next_step) = match status {
            // Following it would hand the key to wherever it leads.
            300..=399 => (Cause::Refused, "; set WORKLEDGER_URL to where it has moved"),
            408 | 425 | 429 | 500 | 502.. => (Cause::Unavailable, ""),
            // The status of its rate limit is unconfirmed, but the header is documented.
            _ if pause.is_some() => (Cause::Unavailable, ""),
            401 | 403 => (Cause::Refused, "; check WORKLEDGER_API_KEY and its projects"),
            404 | 405 | 501 => (Cause::NotFound, ""),
            409 | 412 => (Cause::Conflict, ""),
            _ => (Cause::Refused, ""),
        };
        let body = serde_json::from_slice(response.body()).unwrap_or(Value::Null);
        let said = ["/error", "/error/message", "/message"];
        let said = said.iter().find_map(|path| body.pointer(path)?.as_str());
        // The key goes before the cut, which could otherwise leave a part of it.
        let said =
            said.map(|said| format!(": {:.QUOTED_CHARS$}", said.replace(&self.key, "[key]")));
        let problem = format!("gave status {status}{}{next_step}", said.unwrap_or_default());
        let seconds = pause.and_then(|pause| pause.to_str().ok()?.trim().parse().ok());
        Failure {
            retry_after: seconds.map(Duration::from_secs),
            ..self.failure(cause, call, &problem)
        }
    }

    fn failure(&self, cause: Cause, call: &str, problem: &str) -> Failure {
        let origin = self.base.origin().ascii_serialization();
        cause.because(format!("Workledger at {origin}: {call} {problem}"))
    }
}

/// Leaves the key out.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.base.as_str()).finish()
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    #[test]
    fn any_refusal_hides_the_key_and_is_passing_if_it_names_a_pause() {
        let http = Http::new("https://ledger.example", "open-sesame", Duration::ZERO).unwrap();
        let long = format!("30\n{{\"message\":\"{} open-sesame\"}}", "x".repeat(QUOTED_CHARS - 11));
        let valid = ["5\n{\"error\":{\"message\":\"open-sesame is over its limit\"}}", &long];
        mutants(&valid, |text, dice| {
            let text = String::from_utf8_lossy(text);
            let (pause, body) = text.split_once('\n').unwrap_or(("", &text));
            let head = Response::builder().status(dice.u16(400..600));
            let response = head.header(header::RETRY_AFTER, pause).body(body.into());
            let Ok(response) = response else { return false };
            let Failure { cause, message, retry_after } = http.refusal("GET /", &response);
            assert_eq!(cause, Cause::Unavailable);
            assert!(!message.contains("open-sesame"), "{message}");
            assert!(!(body.contains(" open-sesame\"") && message.ends_with("-sesam")), "{message}");
            assert!(message.chars().count() < QUOTED_CHARS + 100, "{message}");
            retry_after.is_some()
        });
    }
}
