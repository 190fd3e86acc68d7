//! Checks signing vectors, by working out again everything that each one states.

mod api_key;
mod envelope;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use hivebus_protocol::{PublicKey, SecretKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::report::{difference, excerpt};
use crate::{Error, Report, read};

const FORMAT: &str = "hivebus-signing-vectors/1";

/// Checks a file in the format of [`SIGNING_VECTORS`](crate::SIGNING_VECTORS).
///
/// Each vector is one case, `envelopes.NAME` or `api_keys.NAME`. It passes when its keys, signed
/// bytes, digest, signature and verdict all follow from its seed and its envelope or token.
///
/// # Errors
/// If the file cannot be read, is in another format, or holds no vector.
pub fn vectors(file: impl AsRef<Path>) -> Result<Report, Error> {
    let path = file.as_ref();
    let text = read::text(path).map_err(Error::reading(path))?;
    let unusable = |cause: String| Error::NotVectors { path: path.into(), cause };
    let file: File = serde_json::from_str(&text).map_err(|error| unusable(excerpt(error)))?;
    if let Some(cause) = difference("its format", &file.format, FORMAT) {
        return Err(unusable(cause));
    }
    if file.envelopes.is_empty() && file.api_keys.is_empty() {
        return Err(unusable("it holds no envelopes and no api_keys".into()));
    }
    let mut report = Report::default();
    check_list(&mut report, "envelopes", &file.envelopes, envelope::Vector::problems);
    check_list(&mut report, "api_keys", &file.api_keys, api_key::Vector::problems);
    Ok(report)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct File {
    format: String,
    #[serde(default, rename = "generated_with")]
    _generated_with: String,
    #[serde(default, rename = "fields")]
    _fields: BTreeMap<String, String>,
    envelopes: Vec<Box<RawValue>>,
    api_keys: Vec<Box<RawValue>>,
}

/// Vectors are decoded one by one, so that a broken one does not hide the rest.
fn check_list<V: DeserializeOwned>(
    report: &mut Report,
    list: &str,
    vectors: &[Box<RawValue>],
    check: fn(&V) -> Vec<String>,
) {
    let mut names = HashSet::new();
    for (index, vector) in vectors.iter().enumerate() {
        let mut problems = match serde_json::from_str(vector.get()) {
            Ok(vector) => check(&vector),
            Err(error) => vec![format!("{error} of the vector")],
        };
        let fields: Value = serde_json::from_str(vector.get()).unwrap_or_default();
        let name = fields["name"].as_str().filter(|name| !name.trim().is_empty());
        match name.filter(|&name| names.insert(name.to_owned())) {
            Some(name) => report.judge(format!("{list}.{name}"), &problems),
            None => {
                problems.push(format!("name is {}, want one of its own", fields["name"]));
                report.judge(format!("{list}[{index}]"), &problems);
            }
        }
    }
}

/// The signing key of a vector, once its two key fields are known to belong together.
fn key_pair(seed: &str, public_key: &str) -> Result<SecretKey, String> {
    let secret: SecretKey = seed.parse().map_err(|error| format!("seed: {error}"))?;
    public_key.parse::<PublicKey>().map_err(|error| format!("public_key: {error}"))?;
    let problem = difference("seed", seed, &secret.reveal())
        .or_else(|| difference("public_key", public_key, &secret.public().to_string()));
    problem.map_or(Ok(secret), Err)
}
