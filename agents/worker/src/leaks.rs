//! What must not leave an attempt: its canary, and the secrets that the worker let it see.

use std::path::{Path, PathBuf};

use hivebus_screen::{Canary, Screen};
use memchr::memmem;

/// A shorter value is redacted, but stops no attempt: `postgres` is a password and a common word.
const TELLING_BYTES: usize = 16;

/// Settings are smaller than this. A larger file is data, and is not searched for secrets.
const SETTINGS_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Leaks {
    pub(crate) canary: Canary,
    pub(crate) screen: Screen,
    secrets: Vec<Vec<u8>>,
}

impl Leaks {
    pub(crate) fn new(canary: Canary) -> Self {
        Self { canary, screen: Screen::default(), secrets: Vec::new() }
    }

    pub(crate) fn learn(&mut self, secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        for secret in secrets {
            let secret = secret.as_ref().trim_ascii();
            if !self.secrets.iter().any(|known| known == secret) {
                self.screen = std::mem::take(&mut self.screen).knowing([secret]);
                self.secrets.push(secret.into());
            }
        }
    }

    /// What `bytes` give away, if anything.
    pub(crate) fn find(&self, bytes: &[u8]) -> Option<&'static str> {
        let mut telling = self.secrets.iter().filter(|secret| secret.len() >= TELLING_BYTES);
        if self.canary.is_in(bytes) {
            return Some(CANARY);
        }
        telling.any(|secret| memmem::find(bytes, secret).is_some()).then_some("a secret")
    }

    /// The start of `text`, fit for the bus.
    pub(crate) fn clean(&self, text: &str, letters: usize) -> String {
        match self.canary.is_in(text) {
            true => "[withheld: it held the task's canary]".into(),
            false => self.screen.redact(text.trim()).chars().take(letters).collect(),
        }
    }
}

pub(crate) const CANARY: &str = "the task's canary";

/// The secrets among these variables.
pub(crate) fn in_variables(variables: &[(String, String)]) -> Vec<Vec<u8>> {
    let lines = variables.iter().map(|(name, value)| format!("{name}=\"{value}\"\n"));
    in_text(lines.collect::<String>().as_bytes())
}

/// The secrets in these files and folders of a repository.
pub(crate) fn in_files(repository: &Path, names: &[String]) -> Vec<Vec<u8>> {
    let mut left: Vec<PathBuf> = names.iter().map(|name| repository.join(name)).collect();
    let mut secrets = Vec::new();
    while let Some(path) = left.pop() {
        let Ok(about) = path.symlink_metadata() else { continue };
        if about.is_dir() {
            left.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        } else if about.is_file() && about.len() <= SETTINGS_BYTES {
            secrets.extend(in_text(&std::fs::read(path).unwrap_or_default()));
        }
    }
    secrets
}

fn in_text(text: &[u8]) -> Vec<Vec<u8>> {
    Screen::default().find(text).into_iter().map(|found| text[found.range].into()).collect()
}
