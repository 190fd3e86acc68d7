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

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use hivebus_mutants::mutants;
    use hivebus_protocol::SecretKey;
    use serde_json::Value;

    use super::*;

    const NOW: i64 = 1_800_000_000;
    const CLAIMS: [&str; 2] = [
        r#"{"sub":"ann","role":"worker","exp":1800000001}"#,
        r#"{"sub":"bo","role":"operator","exp":1900000000,"nbf":1800000000}"#,
    ];

    static ISSUER: LazyLock<(SecretKey, Verifier)> = LazyLock::new(|| {
        let key = SecretKey::from_seed(&[7; 32]);
        (key.clone(), key.public().verifier().unwrap())
    });

    fn issued(claims: &[u8]) -> String {
        let signature = URL_SAFE_NO_PAD.encode(ISSUER.0.sign_bytes(claims).as_bytes());
        format!("{PREFIX}{}.{signature}", URL_SAFE_NO_PAD.encode(claims))
    }

    fn holder(token: &str) -> Option<Caller> {
        check(token, &ISSUER.1, Time::from_micros(NOW * 1_000_000))
    }

    #[test]
    fn any_change_to_a_key_voids_it() {
        let keys = CLAIMS.map(|claims| issued(claims.as_bytes()));
        mutants(&keys, |token, _| {
            let token = String::from_utf8_lossy(token).into_owned();
            let taken = holder(&token).is_some();
            assert_eq!(taken, keys.contains(&token));
            taken
        });
    }

    #[test]
    fn any_signed_claims_admit_only_whom_they_name_and_only_in_their_time() {
        mutants(&CLAIMS, |claims, _| {
            let Some(caller) = holder(&issued(claims)) else { return false };
            let claims: Value = serde_json::from_str(&String::from_utf8_lossy(claims)).unwrap();
            assert!(claims["sub"] == caller.id && !caller.id.trim().is_empty());
            assert_eq!(claims["role"], caller.role.to_string());
            let start = claims["nbf"].as_i64().unwrap_or(0);
            assert!((start..claims["exp"].as_i64().unwrap()).contains(&NOW));
            true
        });
    }
}
