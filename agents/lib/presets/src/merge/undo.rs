//! What removal alone cannot know about a file as it was before.

use std::ops::Range;

use hivebus_protocol::Digest;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// The way from a file with our entries taken out to the same file before they were put in.
///
/// The two differ in spacing and in empty lists, so this holds none of the user's values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Undo {
    stripped: Digest,
    splices: Vec<(Range<usize>, Vec<u8>)>,
}

impl Undo {
    /// Notes how `original` differs from `stripped`.
    pub(crate) fn between(stripped: &str, original: &str) -> Self {
        let (stripped, original) = (stripped.as_bytes(), original.as_bytes());
        let splices = capture_diff_slices(Algorithm::Myers, stripped, original)
            .iter()
            .filter(|step| step.tag() != DiffTag::Equal)
            .map(|step| (step.old_range(), original[step.new_range()].to_vec()))
            .collect();
        Self { stripped: Digest::of(stripped), splices }
    }

    /// The original, unless the file has been edited since.
    pub(crate) fn apply(&self, stripped: &str) -> Option<String> {
        let stripped =
            Some(stripped.as_bytes()).filter(|text| Digest::of(text) == self.stripped)?;
        let (mut original, mut done) = (Vec::new(), 0);
        for (span, bytes) in &self.splices {
            original.extend(stripped.get(done..span.start)?.iter().chain(bytes));
            done = span.end;
        }
        original.extend(stripped.get(done..)?);
        String::from_utf8(original).ok()
    }
}
