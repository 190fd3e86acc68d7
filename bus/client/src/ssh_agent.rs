//! Signing with a key that ssh-agent keeps.
//!
//! It takes one request and one reply of the agent protocol. The libraries for that protocol are
//! asynchronous or bring all of SSH's key types, and signing here is neither.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_protocol::{Custodian, PublicKey, SecretKey, Signature};

/// The key that the agent at `$SSH_AUTH_SOCK` keeps in place of `key_file`.
pub fn key(public: PublicKey, key_file: &Path) -> SecretKey {
    SecretKey::kept_by(public, SshAgent { copy: protected_copy(key_file) })
}

/// Where the copy of such a key lies, under a passphrase, for `ssh-add` to load.
pub fn protected_copy(key_file: &Path) -> PathBuf {
    key_file.with_extension("ssh")
}

/// What stands before the public key in a key file, in place of a seed.
pub(crate) const PREFIX: &str = "ssh-agent:";

struct SshAgent {
    copy: PathBuf,
}

impl Custodian for SshAgent {
    fn sign(&self, key: PublicKey, message: &[u8]) -> Result<Signature, String> {
        if message.len() > MESSAGE_BYTES {
            return Err(format!("ssh-agent signs at most {MESSAGE_BYTES} bytes; send less"));
        }
        let socket = std::env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
        let problem = match socket.map(|socket| request(socket.as_ref(), key, message)) {
            Some(Ok(Some(signature))) => return Ok(signature),
            Some(Ok(None)) => "the agent lacks it or declined to sign;".into(),
            Some(Err(error)) => format!("the agent does not answer ({error}); start one, and"),
            None => "SSH_AUTH_SOCK is not set; start an agent with `eval $(ssh-agent)`, and".into(),
        };
        let copy = self.copy.display();
        Err(format!("the key is kept in ssh-agent, but {problem} load it with `ssh-add {copy}`"))
    }

    fn reference(&self, key: PublicKey) -> String {
        format!("{PREFIX}{key}")
    }
}

/// The signature, or `None` if the agent says no. The caller verifies it.
fn request(socket: &Path, key: PublicKey, message: &[u8]) -> io::Result<Option<Signature>> {
    let blob = [counted(b"ssh-ed25519"), counted(key.as_bytes())].concat();
    let no_flags = vec![0; 4];
    let request = [vec![SIGN_REQUEST], counted(&blob), counted(message), no_flags].concat();
    let mut agent = UnixStream::connect(socket)?;
    agent.set_read_timeout(Some(PATIENCE))?;
    agent.set_write_timeout(Some(PATIENCE))?;
    agent.write_all(&counted(&request))?;
    read_reply(agent)
}

fn read_reply(mut agent: impl Read) -> io::Result<Option<Signature>> {
    let (mut length, mut reply) = ([0; 4], Vec::new());
    agent.read_exact(&mut length)?;
    agent.take(u32::from_be_bytes(length).min(REPLY_BYTES).into()).read_to_end(&mut reply)?;
    // The 64 bytes of an Ed25519 signature end the reply.
    let signed = reply.strip_prefix(&[SIGN_RESPONSE]).and_then(<[u8]>::last_chunk::<64>);
    Ok(signed.map(|bytes| (*bytes).into()))
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;

/// OpenSSH's agent hangs up on a request of more than 256 KiB.
const MESSAGE_BYTES: usize = 255 << 10;

/// A signature with its wrapping is 88 bytes.
const REPLY_BYTES: u32 = 1024;

/// After `ssh-add -c`, the agent asks a person before it signs.
const PATIENCE: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    /// An agent that gives these bytes, and would go on for longer than any reply.
    struct Replying(Vec<u8>);

    impl Custodian for Replying {
        fn sign(&self, _: PublicKey, _: &[u8]) -> Result<Signature, String> {
            let mut agent = self.0.as_slice().chain(io::repeat(0)).take(1 << 16);
            let signature = read_reply(&mut agent);
            assert!((1 << 16) - agent.limit() <= 4 + u64::from(REPLY_BYTES));
            signature.ok().flatten().ok_or_else(String::new)
        }

        fn reference(&self, _: PublicKey) -> String {
            String::new()
        }
    }

    #[test]
    fn any_reply_is_read_within_the_limit_and_gives_the_true_signature_or_none() {
        let key = SecretKey::from_seed(&[7; 32]);
        let signature = key.sign_bytes(b"words");
        let blob = [counted(b"ssh-ed25519"), counted(signature.as_bytes())].concat();
        mutants(&[counted(&[vec![SIGN_RESPONSE], counted(&blob)].concat())], |reply, _| {
            let kept = SecretKey::kept_by(key.public(), Replying(reply.into()));
            let Ok(given) = kept.try_sign_bytes(b"words") else { return false };
            assert_eq!((given, reply[4]), (signature, SIGN_RESPONSE));
            true
        });
    }
}
