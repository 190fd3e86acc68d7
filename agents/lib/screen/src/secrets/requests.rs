//! Credentials in URLs, HTTP headers and curl commands.

use super::Hit;
use super::text::{Spot, base64url, is_among, is_one_of, mentions, opaque, suffix, unbroken};
use super::values::{JUDGED_BYTES, is_generated, is_mixed, is_placeholder};
use crate::Basis;

/// The password in `scheme://user:password@host`, a token in place of the user, or the word that
/// ends a hivebus invitation.
pub(super) fn url(mut spot: Spot<'_>) -> Option<Hit> {
    let scheme = suffix(spot.before(), |byte| byte.is_ascii_alphanumeric());
    let start = spot.at;
    let authority = spot.take_all(|byte| unbroken(byte) && !matches!(byte, b'/' | b'<' | b'>'));
    if scheme.ends_with(b"quic") && spot.skip("/") {
        let start = spot.at;
        let whole = spot.take_all(base64url).len() >= INVITATION_BYTES;
        return whole.then(|| Hit::new("hivebus-invitation", Basis::Form, start..spot.at));
    }
    // People leave an `@` in a password unescaped, so the host follows the last.
    let user = &authority[..authority.iter().rposition(|byte| *byte == b'@')?];
    let end = start + user.len();
    let Some(colon) = user.iter().position(|byte| *byte == b':') else {
        let is_token = user.len() >= 20 && user.iter().all(|b| base64url(*b)) && is_generated(user);
        return is_token.then(|| Hit::new("url-password", Basis::Context, start..end));
    };
    let (name, password) = (&user[..colon], &user[colon + 1..]);
    let after_port = password.iter().find(|byte| !byte.is_ascii_digit());
    if matches!(after_port, Some(b'?' | b'#' | b',')) || name.contains(&b'?') {
        return None;
    }
    // Some forges take the token as the user, with a fixed word or nothing for a password.
    if is_one_of(password, &["", "x", "x-oauth-basic"]) && name.len() >= 20 {
        return Some(Hit::new("url-password", Basis::Context, start..start + colon));
    }
    (!is_placeholder(password) && !name.contains(&b'['))
        .then(|| Hit::new("url-password", Basis::Context, start + colon + 1..end))
}

/// The credentials in `Authorization: SCHEME CREDENTIALS`, also as JSON or code writes it.
pub(super) fn authorization(spot: Spot<'_>) -> Option<Hit> {
    let mut spot = header_value(spot)?;
    let mut after_scheme = spot;
    let scheme = after_scheme.take(16, |byte| byte.is_ascii_alphabetic() || byte == b'-');
    let has_scheme = is_one_of(scheme, SCHEMES) && after_scheme.skip_blanks();
    if has_scheme {
        spot = after_scheme;
    }
    credentials(spot, |value| match has_scheme {
        true => value.len() >= 8 && !value.iter().all(u8::is_ascii_lowercase),
        false => value.len() >= 16 && is_generated(value),
    })
}

/// `Bearer TOKEN`, wherever it stands.
pub(super) fn bearer(spot: Spot<'_>) -> Option<Hit> {
    credentials(spot, |value| value.len() >= 16 && is_generated(value))
}

/// All the cookies of a `Cookie` or `Set-Cookie` header, since any of them may be a session.
pub(super) fn cookie(spot: Spot<'_>) -> Option<Hit> {
    let mut spot = header_value(spot)?;
    let start = spot.at;
    let in_header = |byte| (byte == b' ') | unbroken(byte);
    let cookies = Some(spot.take(2 * JUDGED_BYTES, in_header)).filter(|it| is_mixed(it))?;
    let cookies = cookies.split(|byte| *byte == b';');
    let mut values = cookies.filter_map(|cookie| cookie.splitn(2, |byte| *byte == b'=').nth(1));
    values.find(|value| value.len() >= 12 && !value.contains(&b' ') && is_generated(value))?;
    spot.take_all(in_header);
    Some(Hit::new("cookie", Basis::Context, start..spot.at))
}

/// The password in `curl -u user:password`.
pub(super) fn curl_user(mut spot: Spot<'_>) -> Option<Hit> {
    spot.skip_quote();
    spot.take(JUDGED_BYTES, |byte| unbroken(byte) && byte != b':');
    let start = spot.at + 1;
    let found = spot.skip(":") && mentions(spot.line_before(), "curl");
    (found && !is_placeholder(spot.take_all(unbroken)))
        .then(|| Hit::new("password", Basis::Context, start..spot.at))
}

/// Moves from a header's name to its value.
fn header_value(mut spot: Spot<'_>) -> Option<Spot<'_>> {
    let quoted = spot.skip_quote().is_some();
    spot.skip("]");
    spot.skip_blanks();
    spot.skip_any(&["=>", ":", "="]).or_else(|| spot.skip_any(&[","]).filter(|_| quoted))?;
    spot.skip_blanks();
    spot.skip("[");
    spot.skip_quote();
    Some(spot)
}

fn credentials(mut spot: Spot<'_>, is_real: impl Fn(&[u8]) -> bool) -> Option<Hit> {
    let (start, class) = (spot.at, |byte| opaque(byte) | is_among(byte, b":|"));
    let value = spot.take(JUDGED_BYTES, class);
    if !is_real(value) || is_placeholder(value) || spot.rest().starts_with(b"(") {
        return None;
    }
    spot.take_all(class);
    Some(Hit::new("authorization", Basis::Context, start..spot.at))
}

const SCHEMES: &[&str] = &[
    "Bearer",
    "Basic",
    "Token",
    "Bot",
    "ApiKey",
    "Api-Key",
    "Key",
    "Negotiate",
    "NTLM",
    "SSWS",
    "Splunk",
];

/// Two keys in base64. Anything shorter has lost part of its secret.
const INVITATION_BYTES: usize = 85;
