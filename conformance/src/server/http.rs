//! One request and its response, within a time-out and a size limit.

use std::error::Error as StdError;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{HeaderMap, Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use url::Url;

use super::reply::Reply;
use super::routes::Route;
use super::{Checked, Stop};
use crate::Error;
use crate::read::DOCUMENT_BYTES;
use crate::report::shortened;

/// Enough of a request's body to quote any but the cases' long messages in full.
const QUOTED_CHARS: usize = 700;

#[derive(Clone)]
pub(super) struct Http {
    client: Client<HttpConnector, Full<Bytes>>,
    pub base: Url,
    pub timeout: Duration,
}

/// A request to a route. A case may bend any part of it before it is made.
#[derive(Clone)]
pub(super) struct Call {
    pub route: &'static Route,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: String,
    /// For a stream of events that need not end: the name of the last that is wanted.
    pub last_event: Option<&'static str>,
}

impl Http {
    pub fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { client, base: parse(url).map_err(Error::Url)?, timeout })
    }

    /// The address of `path`, with `id` encoded once in place of `{id}`.
    pub fn locate(&self, path: &str, id: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            let parts = path.split('/').skip(1);
            segments
                .pop_if_empty()
                .extend(parts.map(|part| if part == "{id}" { id } else { part }));
        }
        url
    }

    pub async fn make(&self, call: Call) -> Checked<Reply> {
        let request = format!("{} {}", call.method, call.url.path());
        let (route, sent) = (call.route, shortened(call.body.clone(), QUOTED_CHARS));
        let (head, body) = match tokio::time::timeout(self.timeout, self.exchange(call)).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(Stop::Lost(format!("{request}: {}", causes(&*error)))),
            Err(_) => {
                return Err(Stop::Lost(format!("{request}: no response in {:?}", self.timeout)));
            }
        };
        let text = String::from_utf8(body.into())
            .map_err(|_| Stop::Failed(format!("{request}: the response is not UTF-8")))?;
        Ok(Reply {
            request,
            sent,
            route,
            status: head.status.as_u16(),
            headers: head.headers,
            text,
        })
    }

    async fn exchange(
        &self,
        call: Call,
    ) -> Result<(hyper::http::response::Parts, Bytes), Box<dyn StdError + Send + Sync>> {
        let request = Request::builder().method(call.method).uri(call.url.as_str());
        let mut request = request.body(Full::from(call.body))?;
        *request.headers_mut() = call.headers;
        let (head, body) = self.client.request(request).await?.into_parts();
        let (mut body, mut bytes) = (Limited::new(body, DOCUMENT_BYTES), Vec::new());
        while let Some(frame) = body.frame().await {
            bytes.extend(frame?.into_data().unwrap_or_default());
            if let Some(end) = call.last_event.and_then(|name| end_of_event(&bytes, name)) {
                bytes.truncate(end);
                break;
            }
        }
        Ok((head, bytes.into()))
    }
}

/// Where the first event of this name ends, once all of it has come.
fn end_of_event(stream: &[u8], name: &str) -> Option<usize> {
    let stream = stream.utf8_chunks().next()?.valid();
    let start = stream.find(&format!("event: {name}\n"))?;
    Some(start + stream[start..].find("\n\n")?)
}

/// The URL is never quoted, since it may hold a password.
fn parse(url: &str) -> Result<Url, String> {
    let url = Url::parse(url).map_err(|error| format!("cannot be read ({error})"))?;
    let problem = match url.scheme() {
        "https" => "uses https, and the suite speaks only plain http",
        "http" if !url.username().is_empty() || url.password().is_some() => "holds a user name",
        "http" if url.query().is_some() || url.fragment().is_some() => "has more after its path",
        "http" => return Ok(url),
        _ => "does not start with http://",
    };
    Err(problem.into())
}

/// hyper's own text is only "client error": the reason is further down.
fn causes(error: &(dyn StdError + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
