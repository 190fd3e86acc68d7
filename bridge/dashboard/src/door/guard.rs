//! Keeps other sites, and people without a cookie, out.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{self, COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hivebus_client::now;

use crate::act::Refusal;
use crate::desk::Desk;
use crate::passes::{Pass, Passes, SESSION_LIFE, digest};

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

impl Visitor {
    /// The holder of the first cookie called `name` whose session is open.
    fn among(headers: &HeaderMap, name: &str, passes: &Passes) -> Option<Self> {
        // Other servers on this host add cookies of their own, which need not be text.
        let lines = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let pairs = cookies.filter_map(|it| str::from_utf8(it.trim_ascii()).ok()?.split_once('='));
        pairs.filter(|(key, _)| *key == name).find_map(|(_, session)| {
            let pass = passes.session(session, now())?.clone();
            Some(Self { pass, session: session.into() })
        })
    }
}

impl FromRequestParts<Arc<Desk>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, desk: &Arc<Desk>) -> Result<Self, Refusal> {
        let (name, view) = (cookie_name(desk), desk.view().await);
        let visitor = Self::among(&parts.headers, &name, &view.state().passes);
        let stranger =
            "you are not signed in; `hivebus dashboard link` makes a link that lets you in";
        visitor.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, stranger.into()))
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;
    use hivebus_protocol::Time;
    use serde_json::json;

    use super::*;

    #[test]
    fn any_cookies_let_in_exactly_when_one_is_ours_and_unchanged() {
        let pass = json!({"person": "ann", "rank": "read", "until": Time::MAX});
        let passes = json!({"links": {}, "sessions": {digest("secret").to_string(): pass}});
        let passes: Passes = serde_json::from_str(&passes.to_string()).unwrap();
        mutants(&["ours=secret", "theme=dark; ours=old; ours=secret; other=secret"], |line, _| {
            let Ok(value) = HeaderValue::from_bytes(line) else { return false };
            let headers = HeaderMap::from_iter([(COOKIE, value)]);
            let admitted = Visitor::among(&headers, "ours", &passes).is_some();
            let mut cookies = line.split(|byte| *byte == b';');
            assert_eq!(admitted, cookies.any(|cookie| cookie.trim_ascii() == b"ours=secret"));
            admitted
        });
    }
}
