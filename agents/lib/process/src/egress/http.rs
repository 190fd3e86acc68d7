//! What the proxy and the gateway share: dialling, and passing a request on.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::serve::Shared;
use super::{Host, Refusal, Target};

pub(super) type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;

/// Why a request went no further.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Refused(Refusal),
    #[error("{1}")]
    Request(StatusCode, &'static str),
    #[error("cannot reach the server: {0}")]
    Io(#[from] io::Error),
    #[error("the server gave no sound answer: {0}")]
    Http(#[from] hyper::Error),
}

impl Fault {
    pub(super) fn response(&self) -> Response {
        let status = match self {
            Self::Refused(_) => StatusCode::FORBIDDEN,
            Self::Request(status, _) => *status,
            Self::Io(_) | Self::Http(_) => StatusCode::BAD_GATEWAY,
        };
        plain(status, format!("hivebus: {self}\n"))
    }
}

pub(super) fn plain(status: StatusCode, text: String) -> Response {
    let mut response = Response::new(Either::Right(text.into()));
    *response.status_mut() = status;
    response
}

/// Where `uri` points, if it names a host and a port or a scheme that implies one.
pub(super) fn target_of(uri: &Uri) -> Option<Target> {
    let host = uri.host()?;
    // `Uri::port` takes a port that it cannot read for none. This also refuses a user's name.
    let port = match (uri.authority()?.as_str().strip_prefix(host)?, uri.scheme_str()) {
        ("" | ":", Some("http")) => 80,
        ("" | ":", Some("https")) => 443,
        (rest, _) => rest.strip_prefix(':')?.parse().ok().filter(|port| *port != 0)?,
    };
    Some(Target { host: Host::new(host)?, port })
}

/// Looks the target up once, and connects to the first address that `admit` lets through.
pub(super) async fn dial(
    target: &Target,
    admit: impl Fn(IpAddr) -> Result<(), Refusal>,
) -> Result<TcpStream, Fault> {
    let addresses = match &target.host {
        Host::Address(address) => vec![SocketAddr::new(*address, target.port)],
        Host::Name(name) => lookup_host((name.as_str(), target.port)).await?.collect(),
    };
    let (mut refused, mut failed) = (None, None);
    for address in addresses {
        if let Err(refusal) = admit(address.ip()) {
            refused.get_or_insert(Fault::Refused(refusal));
            continue;
        }
        let connected = timeout(CONNECT, TcpStream::connect(address)).await;
        match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => return Ok(stream.set_nodelay(true).map(|()| stream)?),
            Err(error) => failed = Some(error.into()),
        }
    }
    Err(failed.or(refused).unwrap_or_else(|| io::Error::other("it has no address").into()))
}

/// Sends `request` to the server that `site` names, streaming both bodies.
pub(super) async fn pass_on(
    shared: &Shared,
    mut request: Request<Incoming>,
    site: &Uri,
    server: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<Response, Fault> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
    shared.spawn(connection);
    drop_hop_headers(request.headers_mut());
    // Another name here could pick another site at the same address.
    let host = HeaderValue::from_str(site.authority().map_or("", |it| it.as_str()));
    request.headers_mut().insert(header::HOST, host.map_err(io::Error::other)?);
    *request.uri_mut() =
        request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    let mut response = sender.send_request(request).await?;
    drop_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

/// These describe one connection, and so end with it (RFC 9110, 7.6.1). Hyper sees to the framing.
fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"] {
        headers.remove(name);
    }
}

/// Time for a few lost packets, before the next address is tried.
const CONNECT: Duration = Duration::from_secs(10);

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    #[test]
    fn a_user_or_a_port_that_is_none_makes_no_target() {
        for site in ["a:65536", "a:x", "a:0", "[2001:db8::1]1", "a@a", "a:80@a", "b@a:80"] {
            assert_eq!(target_of(&format!("http://{site}/").parse().unwrap()), None, "{site}");
        }
    }

    #[test]
    fn any_target_that_is_taken_has_the_host_and_port_that_were_written() {
        let valid = [
            "example.com:443",
            "http://Example.com./a?b=c",
            "http://a.example:8080/",
            "https://[2001:db8::1]/",
            "[2001:db8::1]:8443",
            "192.0.2.1:80",
        ];
        mutants(&valid, |written, _| {
            let Ok(uri) = Uri::try_from(written) else { return false };
            let Some(target) = target_of(&uri) else { return false };
            let authority = uri.authority().unwrap().as_str();
            let parts = authority.rsplit_once(':').filter(|_| !authority.ends_with(']'));
            let (host, port) = parts.unwrap_or((authority, ""));
            let implied = if uri.scheme_str() == Some("https") { "443" } else { "80" };
            assert_eq!(Host::new(host).as_ref(), Some(&target.host));
            assert_eq!(if port.is_empty() { implied } else { port }.parse(), Ok(target.port));
            assert_eq!(target_of(&target.to_string().parse().unwrap()), Some(target));
            true
        });
    }
}
