//! TLS 1.3 with raw Ed25519 public keys (RFC 7250) on both sides.
//!
//! TLS signs text that starts with 64 spaces, so none of its signatures can pass for one of ours.

use std::io;
use std::sync::Arc;

use hivebus_protocol::{PublicKey, SecretKey, Signature};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{Connection, ConnectionError, TransportErrorCode};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, alg_id};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, Signer, SigningKey, public_key_to_spki};
use rustls::{
    AlertDescription, CertificateError, DigitallySignedStruct as Signed, DistinguishedName, Error,
    PeerIncompatible, SignatureAlgorithm, SignatureScheme,
};

const ALPN: &[u8] = b"hivebus/1";

#[derive(Clone, Debug)]
struct Own(SecretKey);

/// Takes this key and no other.
#[derive(Debug)]
struct Pinned(PublicKey);

/// Takes any key whose holder proves it. The bus decides what that key may do.
#[derive(Debug)]
struct Proven;

type Checked = Result<HandshakeSignatureValid, Error>;

pub(crate) fn server(key: &SecretKey) -> io::Result<QuicServerConfig> {
    let mut config = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(Proven))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(shown(key))));
    config.alpn_protocols = vec![ALPN.into()];
    // Every connection proves its key afresh.
    config.send_tls13_tickets = 0;
    config.try_into().map_err(io::Error::other)
}

pub(crate) fn client(key: &SecretKey, bus_key: PublicKey) -> io::Result<QuicClientConfig> {
    let mut config = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(bus_key)))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(shown(key))));
    config.alpn_protocols = vec![ALPN.into()];
    (config.enable_sni, config.resumption) = (false, Resumption::disabled());
    config.try_into().map_err(io::Error::other)
}

/// The key that the other end proved.
pub(crate) fn peer(connection: &Connection) -> Option<PublicKey> {
    key_in(connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?.first()?).ok()
}

/// Whether this end gave up because the other showed a key that is not the pinned one.
pub(crate) fn is_wrong_key(error: &ConnectionError) -> bool {
    let denied = TransportErrorCode::crypto(AlertDescription::AccessDenied.into());
    matches!(error, ConnectionError::TransportError(error) if error.code == denied)
}

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn shown(key: &SecretKey) -> Arc<CertifiedKey> {
    Arc::new(CertifiedKey::new(vec![encoded(key.public())], Arc::new(Own(key.clone()))))
}

fn encoded(key: PublicKey) -> CertificateDer<'static> {
    public_key_to_spki(&alg_id::ED25519, key.as_bytes()).to_vec().into()
}

fn key_in(shown: &CertificateDer) -> Result<PublicKey, Error> {
    let key = shown.last_chunk().map(|bytes| PublicKey::from(*bytes));
    key.filter(|key| encoded(*key) == *shown).ok_or(CertificateError::BadEncoding.into())
}

/// By the same strict rule as every other signature, which refuses weak keys.
fn check(message: &[u8], shown: &CertificateDer, signed: &Signed) -> Checked {
    let key = key_in(shown)?.verifier().ok().filter(|_| signed.scheme == SignatureScheme::ED25519);
    let signature = <[u8; 64]>::try_from(signed.signature()).ok().map(Signature::from);
    match key.zip(signature) {
        Some((key, signature)) if key.signed_bytes(message, &signature) => {
            Ok(HandshakeSignatureValid::assertion())
        }
        _ => Err(CertificateError::BadSignature.into()),
    }
}

impl SigningKey for Own {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED25519
    }
}

impl Signer for Own {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.0.sign_bytes(message).as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED25519
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! raw_ed25519 {
    () => {
        fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &Signed) -> Checked {
            Err(PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            text: &[u8],
            key: &CertificateDer,
            by: &Signed,
        ) -> Checked {
            check(text, key, by)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pinned = (key_in(shown)? == self.0).then(ServerCertVerified::assertion);
        pinned.ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    raw_ed25519!();
}

impl ClientCertVerifier for Proven {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        key_in(shown).map(|_| ClientCertVerified::assertion())
    }

    raw_ed25519!();
}

#[cfg(test)]
mod tests {
    use quinn::{ClientConfig, Endpoint, ServerConfig};

    use super::*;

    /// Whether the server takes a client that shows `public` and signs with `secret`.
    async fn is_taken(public: PublicKey, secret: &SecretKey) -> bool {
        let (bus_key, loopback) = (SecretKey::generate(), "127.0.0.1:0".parse().unwrap());
        let config = ServerConfig::with_crypto(Arc::new(server(&bus_key).unwrap()));
        let door = Endpoint::server(config, loopback).unwrap();
        let key = CertifiedKey::new(vec![encoded(public)], Arc::new(Own(secret.clone())));
        let mut tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned(bus_key.public())))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                key.into(),
            )));
        tls.alpn_protocols = vec![ALPN.into()];
        let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let caller = Endpoint::client(loopback).unwrap();
        let _calling = caller.connect_with(config, door.local_addr().unwrap(), "bus").unwrap();
        door.accept().await.unwrap().await.is_ok_and(|taken| peer(&taken) == Some(public))
    }

    #[tokio::test]
    async fn showing_a_key_is_not_enough_without_its_secret() {
        let (key, other) = (SecretKey::generate(), SecretKey::generate());
        assert!(is_taken(key.public(), &key).await);
        assert!(!is_taken(key.public(), &other).await);
    }
}
