//! Finds any of many keywords, in any letter case, by a look-up of three bytes at every other byte.
//!
//! An automaton would take longer to build than a short command has to run.

use std::cmp::Reverse;
use std::ops::Range;

/// Up to 255 keywords of three bytes or more, each with a value.
pub(super) struct Keywords<T> {
    /// By slot, and then the longest first.
    sorted: Vec<(&'static str, T)>,
    /// For each slot, one more than the index of its first keyword, or zero.
    first: Box<[u8; SLOTS]>,
    /// Whether a keyword's first or second byte begins three that have this slot.
    near: Box<[bool; SLOTS]>,
}

impl<T> Keywords<T> {
    pub(super) fn new(keywords: impl Iterator<Item = (&'static str, T)>) -> Self {
        let mut sorted = Vec::from_iter(keywords);
        let (mut first, mut near) = (Box::new([0; SLOTS]), Box::new([false; SLOTS]));
        sorted.sort_by_key(|(word, _)| (slot(word.as_bytes()), Reverse(word.len())));
        for (index, (word, _)) in sorted.iter().enumerate().rev() {
            let word = word.as_bytes();
            first[slot(word)] = u8::try_from(index + 1).expect("at most 255 keywords");
            near[slot(word)] = true;
            let fourths = word.get(3).map_or(0..=u8::MAX, |byte| *byte..=*byte);
            fourths.for_each(|fourth| near[slot(&[word[1], word[2], fourth])] = true);
        }
        Self { sorted, first, near }
    }

    /// The first keyword that begins within `starts`, and of several there the longest.
    pub(super) fn find(&self, bytes: &[u8], starts: Range<usize>) -> Option<(Range<usize>, &T)> {
        let (mut from, end) = (starts.start, starts.end.min(bytes.len().saturating_sub(2)));
        while from < end {
            let pairs = match bytes[from..].first_chunk() {
                Some(stretch) => self.likely_pairs(stretch),
                None => u8::MAX,
            };
            if pairs != 0 {
                let likely = |start: &usize| pairs >> ((start - from) / 2) & 1 == 1;
                let first = from + 2 * pairs.trailing_zeros() as usize;
                let last = end.min(from + STRETCH - 2 * pairs.leading_zeros() as usize);
                let found = (first..last).filter(likely).find_map(|start| {
                    let first = usize::from(self.first[slot(&bytes[start..])]).checked_sub(1)?;
                    self.at(bytes, start, first)
                });
                if found.is_some() {
                    return found;
                }
            }
            from += STRETCH;
        }
        None
    }

    /// A bit for each pair of bytes, set if a keyword may begin at either.
    #[inline(always)]
    fn likely_pairs(&self, stretch: &[u8; STRETCH + 3]) -> u8 {
        let is_near = |pair: usize| {
            let four = stretch[2 * pair + 1..].first_chunk().copied().unwrap_or_default();
            self.near[hashed(u32::from_le_bytes(four))]
        };
        (0..STRETCH / 2).rev().fold(0, |pairs, pair| 2 * pairs + u8::from(is_near(pair)))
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
    hashed(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]))
}

/// The factor ends in a zero byte, which drops the fourth.
fn hashed(four: u32) -> usize {
    ((four | 0x20_2020).wrapping_mul(0x3779_b100) >> (32 - SLOTS.ilog2())) as usize
}

/// Few enough for the fastest cache, and so many that nearly all are empty.
const SLOTS: usize = 1 << 15;

/// Bytes that are tested without a branch between them.
const STRETCH: usize = 16;
