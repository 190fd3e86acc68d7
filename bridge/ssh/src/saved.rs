//! Small private JSON files that survive a crash whole.

use std::path::Path;

use hivebus_client::files;
use hivebus_protocol::json;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let text = files::read(path).map_err(Error::at(path))?;
    text.map(|text| serde_json::from_str(&text).map_err(Error::at(path))).transpose()
}

pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    files::replace(path, json::compact(value).as_bytes()).map_err(Error::at(path))
}
