//! Swaps a placeholder for the real key, on the way to one model endpoint.

use std::hash::{BuildHasher, RandomState};

use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Method, Request, StatusCode, Uri};

use super::http::{Fault, Response, dial, pass_on, target_of};
use super::serve::Shared;
use super::{Host, Reach, Target, Why};

/// A model endpoint and its key, which never enters the sandbox.
pub struct Gateway {
    url: Uri,
    target: Target,
    key: String,
    placeholder: String,
}

impl Gateway {
    /// Fails, with advice, unless `url` is one that [`check`](Self::check) accepts.
    pub fn new(url: &str, key: &str) -> Result<Self, String> {
        let (url, target) = read(url)?;
        let key = key.trim().to_owned();
        if key.is_empty() || HeaderValue::from_str(&key).is_err() {
            return Err("the gateway's key is empty or has several lines; set it again".into());
        }
        // Each `RandomState` has a secret key from the system.
        let [high, low] = [(); 2].map(|()| RandomState::new().hash_one(0));
        Ok(Self { url, target, key, placeholder: format!("placeholder-{high:016x}{low:016x}") })
    }

    /// Checks a gateway's base URL.
    pub fn check(url: &str) -> Result<(), String> {
        read(url).map(drop)
    }

    pub(crate) fn placeholder(&self) -> &str {
        &self.placeholder
    }

    /// The path of the base URL, with no final slash.
    pub(crate) fn base(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    pub(super) async fn answer(
        &self,
        shared: &Shared,
        mut request: Request<Incoming>,
    ) -> Result<Response, Fault> {
        // TRACE would send the key back.
        let echoes = [Method::TRACE, Method::CONNECT].contains(request.method());
        if echoes || !is_below(request.uri().path(), self.base()) {
            return Err(Fault::Request(StatusCode::FORBIDDEN, "that is not the gateway's API"));
        }
        if !self.add_key(&mut request) {
            return Err(Fault::Request(
                StatusCode::UNAUTHORIZED,
                "send the key that you were given",
            ));
        }
        let server = dial(&self.target, |address| match Reach::of(address) {
            Reach::Never => Err(self.target.refused(Why::Never(address))),
            _ => Ok(()),
        });
        let server = server.await?;
        if self.url.scheme_str() == Some("http") {
            if Reach::of(server.peer_addr()?.ip()) == Reach::Public {
                let advice =
                    "the key would cross the internet in the clear; use an https:// gateway";
                return Err(Fault::Request(StatusCode::BAD_GATEWAY, advice));
            }
            return pass_on(shared, request, &self.url, server).await;
        }
        let host = match &self.target.host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
        };
        let server = hivebus_web::secure(host, server).await?;
        pass_on(shared, request, &self.url, server).await
    }

    /// Only in a header that is meant for a key, since a server may quote any other in an error.
    fn add_key(&self, request: &mut Request<Incoming>) -> bool {
        let mut added = false;
        for name in ["authorization", "x-api-key", "x-goog-api-key", "api-key"] {
            let Some(value) = request.headers_mut().get_mut(name) else { continue };
            let scheme = value.to_str().ok().and_then(|it| it.strip_suffix(&self.placeholder));
            if let Some(scheme @ ("" | "Bearer ")) = scheme
                && let Ok(real) = HeaderValue::from_str(&format!("{scheme}{}", self.key))
            {
                *value = real;
                added = true;
            }
        }
        added
    }
}

fn read(url: &str) -> Result<(Uri, Target), String> {
    let web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    let url = url.parse().ok().filter(|url| web(url) && url.query().is_none());
    let read = url.and_then(|url| Some((target_of(&url)?, url)));
    match read.ok_or("write a gateway's url like https://example.com/v1, with no user or query")? {
        (Target { host: Host::Address(address), .. }, _) if Reach::of(address) == Reach::Never => {
            Err(format!("{address} is never allowed; give the gateway another address"))
        }
        (target, url) => Ok((url, target)),
    }
}

fn is_below(path: &str, base: &str) -> bool {
    let climbs = path.to_ascii_lowercase().replace("%2e", ".").contains("..");
    !climbs && path.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
