//! Checks payload files against the contract.

use std::fs;
use std::path::{Path, PathBuf};

use hivebus_protocol::ask::{ANSWER, Query};
use hivebus_protocol::{Envelope, PublicKey, json};
use serde_json::Value;

use crate::contract::envelopes::ANSWER_PAYLOAD_BYTES;
use crate::shape::Strictness;
use crate::{Error, Fixture, Report, Status, read};

/// The files in which an answerer's key may be published.
const KEY_FILES: [&str; 2] = ["agents_sessions_register.json", "agents_sessions_heartbeat.json"];

/// Checks each `.json` file directly in `dir` as the [`Fixture`] that its name stands for.
///
/// A file is one case, and fails if its name is unknown. A sound envelope has a second case,
/// `FILE signature`. A question holds its own key; any other envelope is verified with the
/// `answer_public_key` that the folder's register or heartbeat request gives for its sender, and
/// that case is skipped if there is none.
///
/// # Errors
/// If the folder cannot be read, or holds no `.json` file.
pub fn fixtures(dir: impl AsRef<Path>) -> Result<Report, Error> {
    let dir = dir.as_ref();
    let mut report = Report::default();
    for path in json_files(dir)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match check_file(&path, &name) {
            Ok(envelope) => {
                report.judge(name.as_ref(), &[]);
                if let Some(envelope) = envelope {
                    let (status, detail) = check_signature(dir, envelope);
                    report.add(format!("{name} signature"), status, detail);
                }
            }
            Err(problems) => report.judge(name, &problems),
        }
    }
    Ok(report)
}

impl Fixture {
    /// Everything that keeps `text` from being this document. Signatures are not verified.
    pub fn problems(&self, text: &str) -> Vec<String> {
        self.check(text).err().unwrap_or_default()
    }

    /// Gives the envelope, if this is one.
    fn check(&self, text: &str) -> Result<Option<Envelope>, Vec<String>> {
        let problems = self.document.problems(text, Strictness::Fixture);
        if !problems.is_empty() {
            return Err(problems);
        }
        self.is_envelope().then(|| valid_envelope(text)).transpose().map_err(|error| vec![error])
    }
}

fn json_files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .map_err(Error::reading(dir))?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")));
    paths.sort();
    if paths.is_empty() { Err(Error::NoFixtures(dir.into())) } else { Ok(paths) }
}

fn check_file(path: &Path, name: &str) -> Result<Option<Envelope>, Vec<String>> {
    let Some(fixture) = Fixture::named(name) else {
        return Err(vec![
            "no fixture has this name; use one from the fixtures folder of an export".into(),
        ]);
    };
    fixture.check(&read::text(path).map_err(|error| vec![format!("cannot be read: {error}")])?)
}

fn valid_envelope(text: &str) -> Result<Envelope, String> {
    let envelope = Envelope::decode(text).map_err(|error| error.to_string())?;
    envelope.validate().map_err(|error| error.to_string())?;
    let size = json::compact(&envelope.payload).len();
    if envelope.kind == ANSWER && size > ANSWER_PAYLOAD_BYTES {
        return Err(format!("payload: want at most {ANSWER_PAYLOAD_BYTES} bytes, found {size}"));
    }
    Ok(envelope)
}

fn check_signature(dir: &Path, envelope: Envelope) -> (Status, String) {
    let enclosed = envelope.payload::<Query>().ok().and_then(|query| query.query_public_key);
    let Some(key) = enclosed.or_else(|| published_key(dir, &envelope.from)) else {
        let (from, file) = (&envelope.from, KEY_FILES[0]);
        return (
            Status::Skipped,
            format!("no key for {from:?}; give its answer_public_key in {file}"),
        );
    };
    match key.verifier().map_err(Into::into).and_then(|key| envelope.verify(&key)) {
        Ok(_) => (Status::Passed, String::new()),
        Err(error) => (Status::Failed, format!("{error}, under the key {key}")),
    }
}

/// A file that is missing or broken gives no key. Its own case says what is wrong with it.
fn published_key(dir: &Path, participant: &str) -> Option<PublicKey> {
    KEY_FILES.iter().find_map(|file| {
        let session: Value = serde_json::from_str(&read::text(&dir.join(file)).ok()?).ok()?;
        let key = session["answer_public_key"].as_str()?.trim().parse().ok();
        key.filter(|_| session["participant_id"] == participant)
    })
}
