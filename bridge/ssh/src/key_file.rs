//! A hivebus key as an OpenSSH private-key file, which `ssh-add` and `ssh-keygen` take.

use hivebus_protocol::{PublicKey, SecretKey};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::ssh_key::{LineEnding, PrivateKey};

/// What such a file holds.
#[derive(Debug)]
pub enum KeyFile {
    /// A key that anyone who reads the file can use.
    Plain(Box<SecretKey>),
    /// A key under a passphrase.
    Protected(PublicKey),
}

impl KeyFile {
    /// The text of a file with `key` and no passphrase, unless the key is kept elsewhere.
    pub fn write(key: &SecretKey, comment: &str) -> Option<impl AsRef<[u8]> + use<>> {
        let key = PrivateKey::new(Ed25519Keypair::from_seed(key.seed()?).into(), comment).ok()?;
        key.to_openssh(LineEnding::LF).ok()
    }

    /// Reads such a file, if it is one and its key is Ed25519.
    pub fn read(text: &str) -> Option<Self> {
        let key = PrivateKey::from_openssh(text).ok()?;
        Some(match key.key_data().ed25519() {
            Some(pair) => Self::Plain(SecretKey::from_seed(&pair.private.to_bytes()).into()),
            None => Self::Protected(key.public_key().key_data().ed25519()?.0.into()),
        })
    }
}
