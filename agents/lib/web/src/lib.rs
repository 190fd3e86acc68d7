//! Calling other systems on the web, trusting the roots that this machine trusts.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A blocking HTTP client for other systems' APIs. It takes every status as an answer.
///
/// It follows no redirect, which could take a credential elsewhere. For a host on `loopback` it
/// uses no proxy.
pub fn agent(timeout: Duration, loopback: bool) -> Agent {
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(timeout))
        .user_agent(concat!("hivebus/", env!("CARGO_PKG_VERSION")));
    if loopback {
        config = config.proxy(None);
    }
    let found = rustls_native_certs::load_native_certs().certs;
    let roots = found.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider())
        .root_certs(RootCerts::Specific(Arc::new(roots)));
    config.tls_config(tls.build()).build().into()
}

/// Starts TLS with `host`, a name or an address, for a caller that streams or upgrades its HTTP.
pub async fn secure(host: String, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    static CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();
    let name = ServerName::try_from(host).map_err(io::Error::other)?;
    CONNECTOR.get_or_try_init(connector).await?.connect(name, stream).await
}

async fn connector() -> io::Result<TlsConnector> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    let mut roots = RootCertStore::empty();
    if roots.add_parsable_certificates(found.certs).0 == 0 {
        return Err(io::Error::other("no root certificates; install some, or set SSL_CERT_FILE"));
    }
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
