//! Credentials that a commit adds and a later one takes out. Pushing publishes them all the same.

use std::collections::HashSet;

use hivebus_contracts::policy::SentinelRule;

use super::credentials;
use crate::facts::{Content, File, Mark};
use crate::git::{Commit, Entry, Error, History, Range, Reader};
use crate::rules::Findings;
use crate::scanner::each;

/// The path given to a finding that is in no file.
const MESSAGE: &str = "(commit message)";

#[derive(Default)]
struct Traces {
    added: Vec<(String, Mark)>,
    /// The credentials that its files held before.
    held: Vec<u64>,
    unscanned: Vec<String>,
}

/// The findings in the commits themselves, and what of them could not be read.
pub(crate) fn in_history(
    range: &Range,
    history: &History,
    entries: &[Entry],
    files: &[File],
) -> Result<(Findings, Vec<String>), Error> {
    let scanned: HashSet<_> =
        entries.iter().flat_map(|e| [e.before, e.after]).flatten().map(|v| v.id).collect();
    let trace = |reader: &mut Reader, commit: &Commit| {
        let message = credentials(commit.message.as_bytes()).into_iter();
        let mut traces = Traces {
            added: message.map(|mark| (MESSAGE.into(), mark)).collect(),
            ..Traces::default()
        };
        if commit.id != range.head || commit.parents != [range.base] {
            let mut own = own_entries(reader, commit)?;
            own.retain(|entry| entry.after.is_none_or(|after| !scanned.contains(&after.id)));
            own.into_iter().for_each(|entry| traces.compare(reader, entry));
        }
        Ok::<_, Error>(traces)
    };
    let marks =
        files.iter().flat_map(|file| file.before.credentials.iter().chain(&file.after.credentials));
    let mut known: HashSet<_> = marks.map(|mark| mark.identity).collect();
    let (mut findings, mut unscanned) = (Findings::default(), Vec::new());
    let traces = each(&history.commits, || range.reader(), trace)?;
    for (commit, traces) in history.commits.iter().zip(traces).rev() {
        let (traces, id) = (traces?, commit.id.to_hex_with_len(12));
        known.extend(traces.held);
        for (path, mark) in traces.added.into_iter().filter(|(_, mark)| known.insert(mark.identity))
        {
            let summary =
                format!("{} in commit {id}; revoke it, and rewrite that commit", mark.summary);
            findings.add(SentinelRule::SecretExposure, &path, Some(mark.line), summary);
        }
        unscanned.extend(traces.unscanned.iter().map(|reason| format!("{reason}, in commit {id}")));
    }
    Ok((findings, unscanned))
}

/// What a commit changes that none of its parents has.
fn own_entries(reader: &Reader, commit: &Commit) -> Result<Vec<Entry>, Error> {
    let mut entries = reader.diff(commit.parents.first().copied(), commit.id)?;
    for parent in commit.parents.iter().skip(1) {
        let differing = reader.diff(Some(*parent), commit.id)?.into_iter();
        let differing: HashSet<_> = differing.map(|entry| entry.path).collect();
        entries.retain(|entry| differing.contains(&entry.path));
    }
    Ok(entries)
}

impl Traces {
    fn compare(&mut self, reader: &Reader, Entry { path, before, after }: Entry) {
        let marks = |content: Option<Content>| {
            content.transpose().map(|bytes| credentials(&bytes.unwrap_or_default()))
        };
        self.held.extend(
            marks(reader.content(before)).unwrap_or_default().iter().map(|mark| mark.identity),
        );
        match marks(reader.content(after)) {
            Ok(marks) => self.added.extend(marks.into_iter().map(|mark| (path.clone(), mark))),
            Err(reason) => self.unscanned.push(format!("{path}: {reason}")),
        }
    }
}
