//! Connections to one HTTP server.

use std::io;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::header::{HOST, LOCATION};
use axum::http::{Request, Response, StatusCode, request};
use hivebus_client::{Error, Stream};
use hivebus_protocol::{Code, Refusal, limits};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use url::{Position, Url};

use crate::lock;
use crate::reply::Failed;

/// Connections that are kept for later requests.
const IDLE_CONNECTIONS: usize = 4;

/// Bytes in a response: a full inbox of the largest messages, each well escaped.
const RESPONSE_BYTES: usize = 4 * limits::REPLY_BYTES;

type Sender = SendRequest<Full<Bytes>>;

#[derive(Clone)]
pub(super) struct Server {
    url: Url,
    idle: Arc<Mutex<Vec<Sender>>>,
}

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// No response came, so the call may or may not have been carried out.
    #[error("{0}")]
    Lost(String),
    /// The server said no.
    #[error("{call} failed: status {}: {error}", status.as_u16())]
    Status {
        call: String,
        status: StatusCode,
        error: String,
        /// Whether a bus said so in v0's form, and not a router or a proxy in front of one.
        by_bus: bool,
    },
    /// It was not made, or its response was of no use.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Server {
    pub(super) fn new(url: &str) -> Result<Self, Refusal> {
        let invalid = |problem: &str| Code::Invalid.because(format!("server URL {problem}"));
        let url = Url::parse(url.trim()).map_err(|error| match error {
            url::ParseError::EmptyHost => invalid("must include a host"),
            url::ParseError::RelativeUrlWithoutBase => invalid("must use http or https"),
            error => invalid(&format!("is invalid: {error}")),
        })?;
        match url.scheme() {
            "http" | "https" => Ok(Self { url, idle: Arc::default() }),
            _ => Err(invalid("must use http or https")),
        }
    }

    /// The URL without credentials, query or final slash.
    pub(super) fn url(&self) -> String {
        format!("{}://{}{}", self.url.scheme(), self.host(), self.prefix())
    }

    /// A request for `path` below the URL's own.
    pub(super) fn request(&self, path: &str) -> request::Builder {
        Request::builder().uri(format!("{}{path}", self.prefix())).header(HOST, self.host())
    }

    /// Makes the request and reads its response. Only a 2xx or a 101 is a result.
    pub(super) async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Fault> {
        let call = call(&request);
        let idle = lock(&self.idle).pop();
        // The server may have closed a kept connection, which says nothing of the server.
        let response = match idle {
            Some(kept) => self.send(kept, request.clone()).await.ok(),
            None => None,
        };
        let response = match response.filter(|kept| kept.status() != StatusCode::REQUEST_TIMEOUT) {
            Some(response) => response,
            None => {
                let fresh = self.connect().await.map_err(|error| self.lost(error))?;
                self.send(fresh, request).await.map_err(|error| self.lost(error))?
            }
        };
        match response.status() {
            status if status.is_success() || status.is_informational() => Ok(response),
            _ => Err(Fault::of(call, &response)),
        }
    }

    /// Makes the request on a connection of its own, and gives a 200's body as it comes.
    pub(super) async fn stream(&self, request: Request<Bytes>) -> Result<Incoming, Fault> {
        let call = call(&request);
        let mut sender = self.connect().await.map_err(|error| self.lost(error))?;
        let response = begin(&mut sender, request).await.map_err(|error| self.lost(error))?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            _ => Err(Fault::of(call, &whole(response).await.map_err(|error| self.lost(error))?)),
        }
    }

    pub(super) fn lost(&self, cause: impl ToString) -> Fault {
        let (url, cause) = (self.url(), cause.to_string());
        Fault::Lost(format!("{url}: {cause}; check --server, and that its bus is running"))
    }

    async fn send(
        &self,
        mut sender: Sender,
        request: Request<Bytes>,
    ) -> io::Result<Response<Bytes>> {
        let response = whole(begin(&mut sender, request).await?).await?;
        let mut idle = lock(&self.idle);
        if !response.status().is_informational() && idle.len() < IDLE_CONNECTIONS {
            idle.push(sender);
        }
        Ok(response)
    }

    async fn connect(&self) -> io::Result<Sender> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or_default();
        let tcp = TcpStream::connect((host, port)).await?;
        tcp.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match self.url.scheme() {
            "https" => Box::new(hivebus_web::secure(host.into(), tcp).await?),
            _ => Box::new(tcp),
        };
        let (sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }

    fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    fn prefix(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }
}

fn call(request: &Request<Bytes>) -> String {
    format!("{} {}", request.method(), request.uri().path())
}

async fn begin(sender: &mut Sender, request: Request<Bytes>) -> io::Result<Response<Incoming>> {
    sender.ready().await.map_err(io::Error::other)?;
    sender.send_request(request.map(Full::new)).await.map_err(io::Error::other)
}

async fn whole(response: Response<Incoming>) -> io::Result<Response<Bytes>> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, RESPONSE_BYTES).collect().await.map_err(io::Error::other)?;
    Ok(Response::from_parts(head, body.to_bytes()))
}

impl Fault {
    fn of(call: String, response: &Response<Bytes>) -> Self {
        let status = response.status();
        let said = serde_json::from_slice::<Failed>(response.body()).ok();
        let by_bus = said.is_some();
        let error = match (said, response.headers().get(LOCATION)) {
            (Some(said), _) => said.error,
            // Following it would hand the token to wherever it leads.
            (None, Some(location)) => format!("it has moved to {location:?}; change --server"),
            (None, None) => String::from_utf8_lossy(response.body()).trim().into(),
        };
        let error = error.chars().filter(|c| !c.is_control()).take(512).collect();
        let fault = Self::Status { call, status, error, by_bus };
        match status.as_u16() {
            408 | 502..=504 => Self::Lost(fault.to_string()),
            _ => fault,
        }
    }

    /// Whether the server, or something in front of it, lacks the route.
    pub(super) fn is_no_route(&self) -> bool {
        let Self::Status { status, by_bus, .. } = self else { return false };
        matches!((status.as_u16(), by_bus), (426, _) | (200 | 400 | 404 | 405 | 501, false))
    }

    /// Whether the bus gave an error that starts with `text`.
    pub(super) fn says(&self, text: &str) -> bool {
        matches!(self, Self::Status { error, .. } if error.starts_with(text))
    }

    /// Whether the same call may well succeed in a moment.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Lost(_) => true,
            Self::Status { status, .. } => *status == StatusCode::INTERNAL_SERVER_ERROR,
            Self::Refused(_) => false,
        }
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let (code, next_step) = match &fault {
            Fault::Refused(refusal) => return refusal.clone(),
            Fault::Lost(_) => (Code::Busy, ""),
            _ if fault.is_no_route() => (Code::Unsupported, "; check that --server is a hivebus"),
            _ if fault.says(crate::wire::NO_SESSION) => {
                (Code::NotFound, "; give a name as well, so that the session is registered")
            }
            Fault::Status { status, .. } => match status.as_u16() {
                401 | 403 => (Code::Forbidden, ""),
                404 => (Code::NotFound, ""),
                409 => (Code::Conflict, ""),
                429 => (Code::RateLimited, ""),
                500.. => (Code::Storage, ""),
                _ => (Code::Invalid, ""),
            },
        };
        code.because(format!("{fault}{next_step}"))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Lost(cause) => Self::Unreachable(cause),
            refused => Self::Refused(refused.into()),
        }
    }
}
