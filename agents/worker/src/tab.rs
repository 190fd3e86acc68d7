//! What a known CLI spends, and the sign-in that it was lent. Both are read from its private home.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use hivebus_contracts::work::Spend;
use hivebus_presets::Cli;
use hivebus_presets::headless::{Credential, Meter};
use hivebus_protocol::Digest;
use memchr::memrchr;

use crate::Error;
use crate::folder::Folder;
use crate::leaks::Leaks;
use crate::untrusted::Untrusted;

/// Read of a CLI's records at a time. A longer line holds a file or an image, and is passed over.
pub(crate) const LINE_BYTES: usize = 4 << 20;

/// Read of them in all. An agent can make a file that seems to have no end.
const JOURNAL_BYTES: u64 = 1 << 30;

pub(crate) struct Tab {
    pub(crate) meter: Meter,
    cli: Cli,
    home: PathBuf,
    /// Dollars for a million tokens, which is millionths of a dollar for one.
    price: f64,
    /// How far each journal has been read.
    offsets: HashMap<PathBuf, u64>,
}

impl Tab {
    pub(crate) fn new(cli: Cli, home: PathBuf, price: Option<f64>) -> Self {
        let (meter, price) = (Meter::new(cli), price.unwrap_or_default());
        Self { meter, cli, home, price, offsets: HashMap::new() }
    }

    /// Reads on in the CLI's records, and says whether there is more.
    pub(crate) fn read(&mut self) -> bool {
        let (home, mut bytes) = (Untrusted(&self.home), Vec::new());
        if self.offsets.values().sum::<u64>() > JOURNAL_BYTES {
            return false;
        }
        for path in home.find(self.cli.journals().as_ref(), "jsonl") {
            let Ok(mut file) = home.open(&path) else { continue };
            let offset = self.offsets.entry(path).or_default();
            bytes.clear();
            _ = file.seek(SeekFrom::Start(*offset));
            _ = file.take(LINE_BYTES as u64).read_to_end(&mut bytes);
            let full = bytes.len() == LINE_BYTES;
            let whole =
                memrchr(b'\n', &bytes).map_or(usize::from(full) * LINE_BYTES, |end| end + 1);
            bytes[..whole].split(|byte| *byte == b'\n').for_each(|line| self.meter.journal(line));
            *offset += whole as u64;
            if full {
                return true;
            }
        }
        false
    }

    /// The total, which is never less than what was `noted` before.
    pub(crate) fn spend(&self, noted: Spend) -> Spend {
        let tokens = self.meter.tokens().max(noted.tokens);
        let priced = (tokens as f64 * self.price).round() as u64;
        Spend { tokens, micros: priced.max(self.meter.micros().unwrap_or(0)).max(noted.micros) }
    }

    /// Gives the agent a new copy of the user's sign-in, whenever that has changed.
    ///
    /// Nothing goes the other way, since nobody could tell a refresh from another account's tokens.
    pub(crate) fn lend_sign_in(&self, folder: &Folder, leaks: &mut Leaks) -> Result<(), Error> {
        let Some((credential, copied)) = folder.notes.borrow().lent.clone() else { return Ok(()) };
        let (Credential { original, copy }, home) = (&credential, Untrusted(&self.home));
        let Ok(own) = std::fs::read(original) else { return Ok(()) };
        leaks.learn(Credential::secrets(&own));
        let digest = Some(Digest::of(&own));
        let Some(lent) = Credential::lendable(&own).filter(|_| digest != copied) else {
            return Ok(());
        };
        home.write(copy, lent.as_bytes()).map_err(Error::at(copy))?;
        folder.note(|notes| notes.lent = Some((credential, digest)))
    }
}
