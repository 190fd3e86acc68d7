//! Tokens, secrets and an App's key. Each is read when it is needed, so a file can be rotated.

use std::path::Path;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hivebus_client::files;
use hivebus_contracts::policy::App;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::Fault;

/// GitHub refuses a claim from the future, so this allows for a fast clock.
const CLAIM_BACKDATED_SECONDS: u64 = 60;

/// Half of what GitHub allows, for the same reason.
const CLAIM_SECONDS: u64 = 300;

/// A credential. It cannot be printed or serialised.
#[derive(Clone)]
pub(crate) struct Secret(String);

impl Secret {
    /// Reads the one that the keys `KIND_env` or `KIND_file` name.
    pub(crate) fn named(
        kind: &str,
        variable: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Self, Fault> {
        let (place, text) = match (variable, file) {
            (Some(name), None) => {
                (format!("the variable that {kind}_env names"), std::env::var(name).ok())
            }
            (None, Some(file)) => (file.display().to_string(), Some(read(file)?)),
            _ => {
                return Err(Fault::new(format!(
                    "give the forge one of {kind}_env and {kind}_file"
                )));
            }
        };
        match text.as_deref().map(str::trim).unwrap_or_default() {
            "" => Err(Fault::new(format!(
                "{place} holds no {kind}; set it, and start the bridge again"
            ))),
            text if text.contains(char::is_control) => {
                Err(Fault::new(format!("{place} must hold the {kind} alone, on one line")))
            }
            text => Ok(Self(text.into())),
        }
    }

    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    /// The short-lived claim with which an App asks for a token.
    pub(super) fn claim(app: &App) -> Result<Self, Fault> {
        let file = app.key_file.display();
        let unfit =
            || Fault::new(format!("{file} holds no RSA private key; use the App's .pem file"));
        let key = match PrivateKeyDer::from_pem_slice(read(&app.key_file)?.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let key = key.ok_or_else(unfit)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (iat, exp) = (now.saturating_sub(CLAIM_BACKDATED_SECONDS), now + CLAIM_SECONDS);
        let parts =
            [json!({"alg": "RS256", "typ": "JWT"}), json!({"iat": iat, "exp": exp, "iss": app.id})];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| unfit())?;
        Ok(Self(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// As git sends it. Both forges take a token as the password of any user.
    pub(super) fn basic(&self) -> String {
        STANDARD.encode(format!("x-access-token:{}", self.0))
    }

    /// `text` without it, for a server that repeats what it was sent.
    pub(super) fn hidden_in(&self, text: &str) -> String {
        text.replace(&self.basic(), "[credential]").replace(&self.0, "[credential]")
    }
}

fn read(file: &Path) -> Result<String, Fault> {
    let unread = |why: String| Fault::new(format!("cannot read {}: {why}", file.display()));
    files::read(file)
        .map_err(|error| unread(error.to_string()))?
        .ok_or_else(|| unread("there is no such file".into()))
}
