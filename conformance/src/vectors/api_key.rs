//! One `hbk1.` API key vector. The rules are written out here, apart from any server's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_protocol::{SecretKey, Signature};
use serde::Deserialize;
use serde_json::Map;

use super::key_pair;
use crate::read::Members;
use crate::report::difference;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct Vector {
    #[serde(rename = "name")]
    _name: String,
    #[serde(default, rename = "note")]
    _note: String,
    seed: String,
    public_key: String,
    token: String,
    signed_bytes: String,
    signature: String,
    now_unix: i64,
    worker_route: String,
    operator_route: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    sub: String,
    role: String,
    exp: i64,
    nbf: i64,
    // Never used, but a wrong type spoils the token.
    #[serde(rename = "iat")]
    _iat: i64,
    #[serde(rename = "kid")]
    _kid: String,
}

impl Vector {
    pub fn problems(&self) -> Vec<String> {
        self.compare().unwrap_or_else(|problem| vec![problem])
    }

    fn compare(&self) -> Result<Vec<String>, String> {
        let key = key_pair(&self.seed, &self.public_key)?;
        let ["hbk1", claims, signature] = self.token.split('.').collect::<Vec<_>>()[..] else {
            return Err("token must be hbk1.CLAIMS.SIGNATURE".into());
        };
        let claims = URL_SAFE_NO_PAD.decode(claims).ok().and_then(|it| String::from_utf8(it).ok());
        let claims = claims.ok_or("the token's claims must be UTF-8 in unpadded base64url")?;
        let (worker, operator, why) = match self.role(&key, &claims, signature).as_deref() {
            Ok("operator") => ("allow", "allow", "the role is operator"),
            Ok("worker") => ("allow", "403", "the role is worker"),
            Ok(_) => ("401", "401", "the role is unknown"),
            Err(&why) => ("401", "401", why),
        };
        let outcome = |route, stated, outcome| {
            difference(route, stated, outcome).map(|problem| format!("{problem}: {why}"))
        };
        let problems = [
            difference("signed_bytes", &self.signed_bytes, &claims),
            difference("signature", &self.signature, signature),
            outcome("worker_route", &self.worker_route, worker),
            outcome("operator_route", &self.operator_route, operator),
        ];
        Ok(problems.into_iter().flatten().collect())
    }

    /// The role that the token proves, or why it proves none.
    fn role(&self, key: &SecretKey, claims: &str, signature: &str) -> Result<String, &'static str> {
        let bytes = URL_SAFE_NO_PAD.decode(signature).ok().and_then(|it| it.try_into().ok());
        let signature = bytes.map(<Signature as From<[u8; 64]>>::from);
        let signature = signature.ok_or("the signature is not 64 bytes of base64url")?;
        if !key.public().verifier().is_ok_and(|key| key.signed_bytes(claims.as_bytes(), &signature))
        {
            return Err("public_key did not sign the claims");
        }
        match Claims::decode(claims).map_err(|_| "the claims do not decode")? {
            Claims { sub, .. } if sub.trim().is_empty() => Err("sub is blank"),
            Claims { exp: ..=0, .. } => Err("exp is not above 0"),
            Claims { exp, .. } if self.now_unix >= exp => Err("the token has expired"),
            Claims { nbf, .. } if nbf != 0 && self.now_unix < nbf => Err("nbf is still to come"),
            Claims { role, .. } => Ok(role),
        }
    }
}

impl Claims {
    /// As v0 reads JSON: keys match in any case, the last one wins, and `null` changes nothing.
    fn decode(text: &str) -> Result<Self, serde_json::Error> {
        let Members(members) = serde_json::from_str(text)?;
        let mut claims = Map::new();
        for (name, value) in members.into_iter().filter(|(_, value)| value.get() != "null") {
            claims.insert(name.to_lowercase(), serde_json::from_str(value.get())?);
        }
        serde_json::from_value(claims.into())
    }
}
