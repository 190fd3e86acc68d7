//! What the bridge has seen on a forge. If it is lost, people have to repeat their last commands.

use std::collections::BTreeMap;
use std::path::Path;

use hivebus_client::files;
use hivebus_protocol::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Fault;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    /// Each open pull request, by number.
    pub(super) pulls: BTreeMap<u64, Sighting>,
    /// Each issue that became a task, with the id of its last comment from before that.
    pub(super) tasks: BTreeMap<u64, u64>,
    /// The comments with a command that were dealt with, and their times.
    pub(super) commands: BTreeMap<u64, Time>,
    /// The forge's time up to which every comment was dealt with.
    pub(super) read_until: Option<Time>,
}

/// When a pull request was first seen with this head and target.
///
/// "When" is a place among its comments, since clocks differ and a commit's dates can be made up.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub(super) head: String,
    pub(super) target: String,
    /// The id of its last comment by then. Only a later one can be about this head.
    pub(super) last_comment: u64,
    /// Its forced pushes and changes of target by then, which could hide another head between polls.
    pub(super) rewrites: usize,
    /// Whether the relay has had this head.
    pub(super) offered: bool,
}

pub(super) fn load<T: DeserializeOwned + Default>(file: &Path) -> T {
    let text = files::read(file).ok().flatten();
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

pub(super) fn save(file: &Path, value: &impl Serialize) -> Result<(), Fault> {
    let bytes = serde_json::to_vec(value).map_err(std::io::Error::from);
    bytes.and_then(|bytes| files::replace(file, &bytes)).map_err(Fault::at(file))
}
