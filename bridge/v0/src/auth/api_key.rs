//! `hbk1.` API keys: claims, and an issuer's Ed25519 signature on their bytes.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_protocol::{PublicKey, Signature, Time, Verifier};
use serde::Deserialize;

use super::{AuthError, Caller, Lasts, Role};

pub(super) const PREFIX: &str = "hbk1.";

#[derive(Deserialize)]
struct Claims {
    sub: String,
    role: Role,
    exp: i64,
    nbf: Option<i64>,
}

/// Reads the issuer's key in either base64 alphabet, padded or not.
pub(super) fn verify_key(text: &str) -> Result<Verifier, AuthError> {
    let fail = |problem| AuthError(format!("api verify key {problem}"));
    let text = text.trim().trim_end_matches('=').replace('+', "-").replace('/', "_");
    let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| fail("must be base64 encoded"))?;
    let bytes: [u8; 32] = bytes.try_into().map_err(|_| fail("must decode to 32 bytes"))?;
    PublicKey::from(bytes).verifier().map_err(|_| fail("is not a usable Ed25519 public key"))
}

pub(super) fn check(token: &str, issuer: &Verifier, now: Time) -> Option<Caller> {
    let (claims, signature) = token.strip_prefix(PREFIX)?.split_once('.')?;
    let claims = URL_SAFE_NO_PAD.decode(claims).ok()?;
    let signature: [u8; 64] = URL_SAFE_NO_PAD.decode(signature).ok()?.try_into().ok()?;
    if !issuer.signed_bytes(&claims, &Signature::from(signature)) {
        return None;
    }
    let Claims { sub, role, exp, nbf } = serde_json::from_slice(&claims).ok()?;
    let [start, end] =
        [nbf.unwrap_or(0), exp].map(|seconds| Time::from_micros(seconds.saturating_mul(1_000_000)));
    let valid = !sub.trim().is_empty() && exp > 0 && (start..end).contains(&now);
    valid.then_some(Caller { id: sub, role, lasts: Lasts::Until(end) })
}
