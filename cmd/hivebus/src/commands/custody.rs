//! `operator to-agent` and `operator to-disk`.
//!
//! OpenSSH's own tools ask for the passphrase, so that hivebus never sees it.

use std::fs;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use hivebus_client::{Identity, files, ssh_agent};
use hivebus_protocol::SecretKey;
use hivebus_ssh::KeyFile;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::output::Output;
use crate::{Exit, Outcome};

/// The seed goes last, once the agent has loaded the protected copy and signed with it. So the
/// copy is whole, and its owner knows the passphrase.
pub(super) fn to_agent(key_file: &Path, out: Output) -> Outcome {
    let (operator, copy) = (open(key_file)?, ssh_agent::protected_copy(key_file));
    ensure!(
        std::env::var_os("SSH_AUTH_SOCK").is_some_and(|socket| !socket.is_empty()),
        "SSH_AUTH_SOCK is not set; start an agent with `eval $(ssh-agent)`, and run this again"
    );
    let kept = ssh_agent::key(operator.key().public(), key_file);
    if operator.key().seed().is_some() || kept.try_sign_bytes(TRIAL).is_err() {
        match read(&copy)? {
            Some(KeyFile::Protected(key)) if key == kept.public() => {}
            None if !copy.exists() => protect(operator.key(), &copy)?,
            _ => bail!("{} is no protected copy of this key; move it away", copy.display()),
        }
        run(Command::new("ssh-add").arg("-q").arg(path::absolute(&copy)?))?;
        kept.try_sign_bytes(TRIAL)?;
        Identity::new(operator.name(), kept).save_as(key_file)?;
    }
    let (file, copy) = (key_file.to_string_lossy(), copy.to_string_lossy());
    out.show(&json!({ "status": "in_agent", "file": file, "protected_copy": copy }), || {
        format!(
            "The operator key is in ssh-agent, and {file} holds only its public half.\n\
             After a reboot, load it with `ssh-add {copy}`. Keep a backup of that file."
        )
    })?;
    Ok(Exit::Success)
}

pub(super) fn to_disk(key_file: &Path, out: Output) -> Outcome {
    let (operator, copy) = (open(key_file)?, ssh_agent::protected_copy(key_file));
    if operator.key().seed().is_none() {
        let bytes = fs::read(&copy).with_context(|| format!("cannot read {}", copy.display()))?;
        let opened = rewritten(&bytes, &copy, ["-N", ""])?;
        match read(opened.path())? {
            Some(KeyFile::Plain(key)) if key.public() == operator.key().public() => {
                Identity::new(operator.name(), *key).save_as(key_file)?;
            }
            _ => bail!("{} holds another key; put the operator's copy there", copy.display()),
        }
    }
    let file = key_file.to_string_lossy();
    out.show(&json!({ "status": "on_disk", "file": file }), || {
        format!("The operator key is in {file}.")
    })?;
    Ok(Exit::Success)
}

fn open(key_file: &Path) -> anyhow::Result<Identity> {
    let shown = key_file.display();
    let missing = || format!("there is no operator key at {shown}; `hivebus who` makes a new bus");
    Identity::open(key_file)?.with_context(missing)
}

fn read(path: &Path) -> anyhow::Result<Option<KeyFile>> {
    let text = files::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.as_deref().and_then(KeyFile::read))
}

fn protect(key: &SecretKey, copy: &Path) -> anyhow::Result<()> {
    let lost = || format!("{} is missing; put it back, or see `operator reset`", copy.display());
    let plain = KeyFile::write(key, "hivebus operator").with_context(lost)?;
    let protected = rewritten(plain.as_ref(), copy, ["-P", ""])?;
    ensure!(
        matches!(read(protected.path())?, Some(KeyFile::Protected(_))),
        "the passphrase was empty, so the copy would protect nothing; run this again and choose one"
    );
    Ok(files::replace(copy, &fs::read(protected.path())?)?)
}

/// A private file beside `near`, in which `ssh-keygen` has changed the passphrase of `key`.
fn rewritten(key: &[u8], near: &Path, known: [&str; 2]) -> anyhow::Result<NamedTempFile> {
    let file = NamedTempFile::new_in(files::parent(near))?;
    fs::write(file.path(), key)?;
    // Ctrl-C at the prompt must end only ssh-keygen, or the file would be left behind.
    let _caught = super::interruption()?;
    run(Command::new("ssh-keygen").args(["-q", "-p"]).args(known).arg("-f").arg(file.path()))?;
    Ok(file)
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {program}; install OpenSSH"))?;
    ensure!(status.success(), "{program} failed, and the key is where it was; run this again");
    Ok(())
}

/// Signed to see that the agent can. Like a purpose, it is the start of nothing else that is signed.
pub(super) const TRIAL: &[u8] = b"hivebus/1 trial\n";
