//! Keeps other sites, and people without a cookie, out.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{self, COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hivebus_client::now;

use crate::act::Refusal;
use crate::desk::Desk;
use crate::passes::{Pass, SESSION_LIFE, digest};

const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A request whose cookie belongs to an open session.
pub(super) struct Visitor {
    pub(super) pass: Pass,
    pub(super) session: String,
}

/// A name that was rebound to this address still shows in Host, and another site's form in Origin.
pub(super) async fn own_site(
    State(desk): State<Arc<Desk>>,
    request: Request,
    next: Next,
) -> Response {
    let (origin, headers) = (&desk.origin, request.headers());
    let host = origin.split_once("://").unwrap_or_default().1;
    let reads = [Method::GET, Method::HEAD].contains(request.method());
    let own = headers.get(HOST).is_some_and(|given| given == host)
        && headers.get(ORIGIN).map_or(reads, |given| given == origin);
    let mut response = match own {
        true => next.run(request).await,
        false => Refusal(StatusCode::FORBIDDEN, format!("this dashboard answers only {origin}"))
            .into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub(super) fn cookie(desk: &Desk, session: &str) -> String {
    let secure = if desk.origin.starts_with("https:") { "; Secure" } else { "" };
    let (name, seconds) = (cookie_name(desk), SESSION_LIFE.as_secs());
    format!("{name}={session}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
}

/// Browsers do not keep the cookies of two ports apart.
fn cookie_name(desk: &Desk) -> String {
    format!("hivebus-{:.8}", digest(&desk.origin))
}

impl FromRequestParts<Arc<Desk>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, desk: &Arc<Desk>) -> Result<Self, Refusal> {
        let (name, view) = (cookie_name(desk), desk.view().await);
        let lines = parts.headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let pairs =
            lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let visitor = pairs.filter(|(key, _)| *key == name).find_map(|(_, session)| {
            let pass = view.state().passes.session(session, now())?.clone();
            Some(Self { pass, session: session.into() })
        });
        let stranger =
            "you are not signed in; `hivebus dashboard link` makes a link that lets you in";
        visitor.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, stranger.into()))
    }
}
