//! Finds any of many keywords, in any letter case, by a look-up of each three bytes.
//!
//! An automaton would take longer to build than a short command has to run.

use std::cmp::Reverse;
use std::ops::Range;

/// Up to 255 keywords of three bytes or more, each with a value.
pub(super) struct Keywords<T> {
    /// By slot, and then the longest first.
    sorted: Vec<(&'static str, T)>,
    /// For each slot, one more than the index of its first keyword, or zero.
    first: Vec<u8>,
}

impl<T> Keywords<T> {
    pub(super) fn new(keywords: impl Iterator<Item = (&'static str, T)>) -> Self {
        let (mut sorted, mut first) = (Vec::from_iter(keywords), vec![0; 1 << SLOT_BITS]);
        sorted.sort_by_key(|(word, _)| (slot(word.as_bytes()), Reverse(word.len())));
        for (index, (word, _)) in sorted.iter().enumerate().rev() {
            first[slot(word.as_bytes())] = u8::try_from(index + 1).expect("at most 255 keywords");
        }
        Self { sorted, first }
    }

    /// The first keyword that begins within `starts`, and of several there the longest.
    pub(super) fn find(&self, bytes: &[u8], starts: Range<usize>) -> Option<(Range<usize>, &T)> {
        let searched = bytes.get(starts.start..bytes.len().min(starts.end + 2))?;
        searched.windows(3).enumerate().find_map(|(offset, three)| {
            let first = usize::from(self.first[slot(three)]).checked_sub(1)?;
            self.at(bytes, starts.start + offset, first)
        })
    }

    #[cold]
    fn at(&self, bytes: &[u8], start: usize, first: usize) -> Option<(Range<usize>, &T)> {
        let here = &bytes[start..];
        let is_here = |word: &str| {
            here.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        };
        let mut candidates =
            self.sorted[first..].iter().take_while(|(word, _)| slot(word.as_bytes()) == slot(here));
        let (word, value) = candidates.find(|(word, _)| is_here(word))?;
        Some((start..start + word.len(), value))
    }
}

/// A hash of the first three bytes, without the bit that tells a capital from a small letter.
fn slot(bytes: &[u8]) -> usize {
    let folded = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]) | 0x20_2020;
    (folded.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

/// Few enough slots for the fastest cache, and so many that nearly all are empty.
const SLOT_BITS: u32 = 15;
