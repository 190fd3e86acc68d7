//! Logging in with the user's keys: from the agent, from files, and last from locked files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::client::Handle;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, Algorithm, Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use tokio::net::UnixStream;

use super::config::Config;
use super::{Dialer, Guard};
use crate::{Error, lock};

struct Login<'a> {
    handle: &'a mut Handle<Guard>,
    user: &'a str,
    certificates: Vec<Certificate>,
}

pub(super) async fn log_in(
    handle: &mut Handle<Guard>,
    config: &Config,
    dialer: &Dialer,
) -> Result<(), Error> {
    let files = config.files("identityfile");
    let beside = files.iter().map(|file| suffixed(file, "-cert.pub"));
    let certificates = config.files("certificatefile").into_iter().chain(beside);
    let certificates = certificates.flat_map(keys::load_openssh_certificate).collect();
    let mut login = Login { handle, user: config.text("user"), certificates };

    let mut locked = Vec::new();
    let mut agent = Agent::connect(config).await;
    for file in &files {
        let public =
            keys::load_public_key(suffixed(file, ".pub")).or_else(|_| keys::load_public_key(file));
        let held = |key: &keys::PublicKey| {
            public.as_ref().is_ok_and(|own| own.key_data() == key.key_data())
        };
        if let Some(agent) =
            agent.as_mut().filter(|agent| agent.keys.iter().any(|key| held(&key.public_key())))
        {
            if agent.offer(&mut login, held).await? {
                return Ok(());
            }
            continue;
        }
        let unlocked = lock(&dialer.unlocked).get(file).cloned();
        match unlocked.map_or_else(|| keys::load_secret_key(file, None).map(Arc::new), Ok) {
            Ok(key) if login.offer(key.clone()).await? => return Ok(()),
            Err(keys::Error::KeyIsEncrypted) => locked.push(file),
            _ => {}
        }
    }
    if let Some(agent) = agent.as_mut().filter(|_| !config.is_on("identitiesonly"))
        && agent.offer(&mut login, |_| true).await?
    {
        return Ok(());
    }
    for file in locked {
        if let Some(key) = unlock(file, config, dialer).await
            && login.offer(key).await?
        {
            return Ok(());
        }
    }
    match handle.is_closed() {
        true => Err(Error::Unreachable("the host hung up while it was offered your keys".into())),
        false => Err(Error::Denied(format!("{}@{}", config.text("user"), config.text("hostname")))),
    }
}

/// The key is kept, so that a reconnect needs nobody at the terminal.
async fn unlock(file: &Path, config: &Config, dialer: &Dialer) -> Option<Arc<PrivateKey>> {
    for _ in 0..config.text("numberofpasswordprompts").parse().unwrap_or(1) {
        let prompt = format!("Passphrase for {}: ", file.display());
        let passphrase = super::ask(&dialer.console, config, prompt, true).await?;
        if let Ok(key) = keys::load_secret_key(file, Some(&passphrase)).map(Arc::new) {
            lock(&dialer.unlocked).insert(file.into(), key.clone());
            return Some(key);
        }
    }
    None
}

impl Login<'_> {
    async fn offer(&mut self, key: Arc<PrivateKey>) -> Result<bool, Error> {
        let hash = self.hash_for(key.algorithm()).await?;
        let signer = PrivateKeyWithHashAlg::new(key.clone(), hash);
        let own =
            |certificate: &&Certificate| certificate.public_key() == key.public_key().key_data();
        for certificate in self.certificates.iter().filter(own) {
            let offer = self.handle.authenticate_openssh_cert(
                self.user,
                signer.clone(),
                certificate.clone(),
            );
            if offer.await?.success() {
                return Ok(true);
            }
        }
        // Signing at once saves the round trip that asks whether the key would do.
        Ok(self.handle.authenticate_publickey_direct(self.user, signer).await?.success())
    }

    async fn hash_for(&self, algorithm: Algorithm) -> Result<Option<HashAlg>, Error> {
        Ok(match algorithm.is_rsa() {
            true => self.handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)),
            false => None,
        })
    }
}

struct Agent {
    client: AgentClient<UnixStream>,
    /// Those that have not been offered yet.
    keys: Vec<AgentIdentity>,
}

impl Agent {
    async fn connect(config: &Config) -> Option<Self> {
        let socket = match config.text("identityagent") {
            "" | "SSH_AUTH_SOCK" => std::env::var_os("SSH_AUTH_SOCK")?.into(),
            variable if variable.starts_with('$') => std::env::var_os(&variable[1..])?.into(),
            _ => config.files("identityagent").pop()?,
        };
        let mut client = AgentClient::connect_uds::<PathBuf>(socket).await.ok()?;
        Some(Self { keys: client.request_identities().await.ok()?, client })
    }

    async fn offer(
        &mut self,
        login: &mut Login<'_>,
        wanted: impl Fn(&keys::PublicKey) -> bool,
    ) -> Result<bool, Error> {
        let offered: Vec<_> = self.keys.extract_if(.., |key| wanted(&key.public_key())).collect();
        for identity in offered {
            let hash = login.hash_for(identity.public_key().algorithm()).await?;
            let (handle, user, signer) = (&mut *login.handle, login.user, &mut self.client);
            let outcome = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    handle.authenticate_publickey_with(user, key, hash, signer).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, signer).await
                }
            };
            // An agent may decline to sign with one key, and still sign with the next.
            if outcome.is_ok_and(|outcome| outcome.success()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn suffixed(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
