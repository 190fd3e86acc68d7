//! Keeps web pages out, and with auth disabled other machines too.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use hivebus_protocol::{Code, Refusal};

/// Marks a request that came by a Unix socket. No page can reach one, so any host name will do.
#[derive(Clone, Copy)]
pub(super) struct ByUnixSocket;

pub(super) fn check(request: &Parts, auth_disabled: bool) -> Result<(), Refusal> {
    let header = |name: &str| {
        request.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    };
    let host = header(HOST.as_str()).or(request.uri.authority().map(|host| host.as_str().into()));
    let own = |origin: &str| {
        let (origin, host) = (origin.split_once("://"), host.as_deref());
        origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    };
    // A page's image or script request has no Origin, but says which site it is from.
    let same_site = header(ORIGIN.as_str()).is_none_or(|origin| own(&origin))
        && header("sec-fetch-site").is_none_or(|site| matches!(&*site, "same-origin" | "none"));
    Code::Forbidden.unless(
        same_site,
        || "cross-site request refused: its Origin is another site, and web pages may not use the bus",
    )?;
    if !auth_disabled || request.extensions.get::<ByUnixSocket>().is_some() {
        return Ok(());
    }
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    Code::Forbidden.unless(
        peer.is_none_or(|peer| is_loopback(peer.ip())),
        || "with auth disabled the bus answers only its own machine; give it tokens",
    )?;
    // A page whose name was rebound to 127.0.0.1 is same-origin, but still sends that name.
    Code::Forbidden.unless(
        host.is_none_or(|host| names_loopback(&host)),
        || "with auth disabled the Host header must be localhost or a loopback address",
    )
}

pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
    })
}
