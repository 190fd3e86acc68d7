//! One exchange with a forge, and what its status and headers mean.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request, Response, header};

use super::credential::Secret;
use crate::Fault;

/// GitHub itself gives a request ten seconds. A large merge on Gitea takes longer.
const TIMEOUT: Duration = Duration::from_secs(45);

/// A page of a hundred pull requests with the longest descriptions fits.
const RESPONSE_BYTES: u64 = 32 << 20;

/// Characters of the forge's own words that a fault repeats.
const QUOTED_CHARS: usize = 300;

/// What GitHub asks for when it limits a client and names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(60);

/// A pause takes the place of backing off, so with none the bridge would ask without end.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// A limit's window. A longer pause would come from a wrong clock.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Connections to one forge.
pub(super) struct Http {
    loopback: bool,
    /// Made at the first call, off the runtime's thread, since it loads the root certificates.
    agent: Arc<OnceLock<Agent>>,
}

/// A request.
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) url: &'a str,
    pub(super) body: Option<&'a Value>,
    pub(super) etag: Option<&'a str>,
}

/// A reply with the status 2xx or 304.
pub(super) struct Reply(Response<Vec<u8>>);

impl Http {
    pub(super) fn new(loopback: bool) -> Self {
        Self { loopback, agent: Arc::default() }
    }

    /// Redirects are faults, since following one would hand the credential to wherever it leads.
    pub(super) async fn send(&self, call: Call<'_>, credential: &Secret) -> Result<Reply, Fault> {
        let Call { method, url, body, etag } = call;
        let what = format!("{method} {}", url.split('?').next().unwrap_or(url));
        let mut request = Request::builder().method(method).uri(url);
        request = request.header(header::AUTHORIZATION, format!("Bearer {}", credential.expose()));
        request = request.header(header::ACCEPT, "application/vnd.github+json, application/json");
        request = request.header("x-github-api-version", "2022-11-28");
        if let Some(etag) = etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let (body, agent, loopback) =
            (body.map(Value::to_string), self.agent.clone(), self.loopback);
        let exchange = move || {
            let agent = agent.get_or_init(|| hivebus_web::agent(TIMEOUT, loopback));
            let response = match body {
                Some(body) => {
                    agent.run(request.header(header::CONTENT_TYPE, "application/json").body(body)?)
                }
                None => agent.run(request.body(())?),
            };
            let (head, body) = response?.into_parts();
            let bytes = body.into_with_config().limit(RESPONSE_BYTES).read_to_vec()?;
            Ok::<_, ureq::Error>(Reply(Response::from_parts(head, bytes)))
        };
        let lost = |error: ureq::Error| {
            Fault::new(credential.hidden_in(&format!("{what} failed: {error}")))
        };
        let reply = crate::blocking(exchange).await.map_err(lost)?;
        if reply.0.status().is_success() || (etag.is_some() && reply.is_unchanged()) {
            return Ok(reply);
        }
        Err(reply.refusal(&what, credential))
    }
}

impl Reply {
    pub(super) fn is_unchanged(&self) -> bool {
        self.0.status() == 304
    }

    pub(super) fn body(&self) -> &[u8] {
        self.0.body()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub(super) fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    /// How long the forge wants to hear nothing, if it says so.
    pub(super) fn pause(&self) -> Option<Duration> {
        let seconds = |name| self.header(name)?.trim().parse().ok().map(Duration::from_secs);
        let reset = || {
            let reset = seconds("x-ratelimit-reset")
                .filter(|_| self.header("x-ratelimit-remaining") == Some("0"))?;
            Some(reset.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
        };
        seconds("retry-after")
            .or_else(reset)
            .map(|pause| pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    fn refusal(&self, what: &str, credential: &Secret) -> Fault {
        let status = self.0.status().as_u16();
        let body = serde_json::from_slice(self.body()).unwrap_or(Value::Null);
        let said = ["/message", "/errors/0/message"]
            .map(|path| body.pointer(path).and_then(Value::as_str));
        // The credential goes before the cut, which could otherwise leave a part of it.
        let said = credential.hidden_in(&said.into_iter().flatten().collect::<Vec<_>>().join(": "));
        let limited = status == 429 || (status == 403 && said.contains("rate limit"));
        let pause = self.pause().or(limited.then_some(USUAL_PAUSE));
        let next_step = match status {
            _ if pause.is_some() => "; the bridge waits as long as the forge asks",
            300..=399 => "; set the forge's url to where the repository has moved",
            401 => "; check the forge's token",
            403 | 404 => "; check the forge's url, and what its token may do",
            _ => "",
        };
        let text = format!("{what} gave status {status} ({said:.QUOTED_CHARS$}){next_step}");
        Fault { status: Some(status).filter(|_| pause.is_none()), pause, ..Fault::new(text) }
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    const TOKEN: &str = "open-sesame";

    /// The body is the first line, and the headers are the rest.
    fn reply(status: u16, text: &str) -> Option<Reply> {
        let (body, headers) = text.split_once('\n')?;
        let headers = headers.lines().filter_map(|line| line.split_once(": "));
        let start = Response::builder().status(status);
        let head = headers.fold(start, |head, (name, value)| head.header(name, value));
        head.body(body.into()).ok().map(Reply)
    }

    #[test]
    fn any_reply_gives_a_sane_pause_and_a_fault_without_the_credential() {
        let valid = [
            "{\"message\":\"open-sesame is over its rate limit\"}\nretry-after: 30",
            "{}\nretry-after: 0",
            "{}\nx-ratelimit-remaining: 0\nx-ratelimit-reset: 1700000000",
            "{\"errors\":[{\"message\":\"open-sesame\"}]}\nlink: </pulls?page=2>; rel=\"next\"",
        ];
        mutants(&valid, |text, dice| {
            let status = dice.choice([301, 401, 403, 404, 422, 429, 500]).unwrap();
            let text = String::from_utf8_lossy(text);
            let Some(reply) = reply(status, &text) else { return false };
            let fault = reply.refusal("GET /pulls", &Secret::new(TOKEN.into()));
            assert!(!fault.text.contains(TOKEN), "{fault}");
            match fault.pause {
                Some(pause) => {
                    assert!(!pause.is_zero() && pause <= LONGEST_PAUSE, "{pause:?}");
                    assert!(!fault.is_refusal());
                }
                None => assert!(status != 429 && fault.status == Some(status)),
            }
            assert!(!reply.has_next_page() || text.contains("rel=\"next\""));
            reply.pause().is_some() || reply.has_next_page()
        });
    }
}
