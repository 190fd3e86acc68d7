//! Pinned keys, in v0's `known_answerers` format: one `NAME KEY FIRST_SEEN` to a line.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hivebus_protocol::control::BusId;
use hivebus_protocol::{PublicKey, Time};
use serde::Serialize;

use crate::{Error, files, lock, now};

/// The keys that names are expected to have. The default keeps them in memory only.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    file: Option<PathBuf>,
    memory: Arc<Mutex<String>>,
}

/// One pinned key.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pin {
    /// The name.
    pub name: String,
    /// Its key.
    pub key: PublicKey,
    /// When the key was pinned.
    pub first_seen: Time,
}

impl Pins {
    /// The pins in this file, which need not exist yet.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..Self::default() }
    }

    /// The name under which a bus's operator is pinned. No agent can claim it.
    pub fn operator_of(bus: &BusId) -> String {
        format!("@operator:{}", bus.id)
    }

    /// The key pinned for `name`.
    pub fn get(&self, name: &str) -> Result<Option<PublicKey>, Error> {
        self.find(&self.read()?, name)
    }

    /// Every pin, in the file's order.
    pub fn list(&self) -> Result<Vec<Pin>, Error> {
        self.lines(&self.read()?).map(|line| self.parse(line?)).collect()
    }

    /// Pins `key` unless `name` has a pin already, which is then returned.
    pub fn add(&self, name: &str, key: PublicKey) -> Result<Option<PublicKey>, Error> {
        self.edit(name, |pinned| pinned.or(Some(key)))
    }

    /// Pins `key` in place of any other, which is returned.
    pub fn set(&self, name: &str, key: PublicKey) -> Result<Option<PublicKey>, Error> {
        self.edit(name, |_| Some(key))
    }

    /// Removes the pin of `name`, and returns it.
    pub fn forget(&self, name: &str) -> Result<Option<PublicKey>, Error> {
        self.edit(name, |_| None)
    }

    /// Changes one pin and returns what it was. Other lines stay as they are, comments too.
    fn edit(
        &self,
        name: &str,
        change: impl FnOnce(Option<PublicKey>) -> Option<PublicKey>,
    ) -> Result<Option<PublicKey>, Error> {
        if name.is_empty() || name.starts_with('#') || name.contains(char::is_whitespace) {
            return Err(self.error(format!("{name:?} cannot be pinned; a name holds no spaces")));
        }
        let mut memory = lock(&self.memory);
        let _writing =
            self.file.as_deref().map(files::lock).transpose().map_err(|e| self.error(e))?;
        let text = self.file.as_ref().map_or_else(|| Ok(memory.clone()), |_| self.read())?;
        let before = self.find(&text, name)?;
        let after = change(before);
        if after != before {
            let others = text.lines().filter(|line| line.split_whitespace().next() != Some(name));
            let mut text: String = others.flat_map(|line| [line, "\n"]).collect();
            text.extend(after.map(|key| format!("{name} {key} {}\n", now().whole_seconds())));
            match &self.file {
                Some(path) => files::replace(path, text.as_bytes()).map_err(|e| self.error(e))?,
                None => *memory = text,
            }
        }
        Ok(before)
    }

    fn read(&self) -> Result<String, Error> {
        let Some(path) = &self.file else { return Ok(lock(&self.memory).clone()) };
        Ok(files::read(path).map_err(|error| self.error(error))?.unwrap_or_default())
    }

    fn find(&self, text: &str, name: &str) -> Result<Option<PublicKey>, Error> {
        // A damaged line might be this name's, so it is an error rather than a first use.
        let line =
            self.lines(text).find(|line| line.as_ref().map_or(true, |(_, [n, ..])| *n == name));
        line.map(|line| Ok(self.parse(line?)?.key)).transpose()
    }

    fn lines<'a>(&self, text: &'a str) -> impl Iterator<Item = Result<Line<'a>, Error>> {
        text.lines().zip(1..).filter_map(move |(line, number)| {
            let mut fields = line.split_whitespace().take_while(|field| !field.starts_with('#'));
            match [fields.next(), fields.next(), fields.next(), fields.next()] {
                [None, ..] => None,
                [Some(name), Some(key), Some(time), None] => Some(Ok((number, [name, key, time]))),
                _ => Some(Err(self.error(format!(
                    "line {number} must be: agent_id base64-key first-seen-rfc3339; mend it, or delete it"
                )))),
            }
        })
    }

    fn parse(&self, (number, [name, key, time]): Line<'_>) -> Result<Pin, Error> {
        Ok(Pin {
            name: name.into(),
            key: key
                .parse()
                .map_err(|e| self.error(format!("line {number}: the key {e}; mend that line")))?,
            first_seen: time
                .parse()
                .map_err(|e| self.error(format!("line {number}: {e}; mend that line")))?,
        })
    }

    fn error(&self, problem: impl ToString) -> Error {
        Error::file(self.file.as_deref().unwrap_or(Path::new("pins")), problem)
    }
}

/// A line's number and its three fields.
type Line<'a> = (usize, [&'a str; 3]);
