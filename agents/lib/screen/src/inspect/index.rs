//! The steps of the rules by word, with masks that pass over nearly every word at once.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::grammar::{After, Step};

/// All the rules, ready to run.
pub(super) struct Index {
    pub(super) steps: Vec<Step>,
    /// What later steps need to know of each step.
    pub(super) leads: Vec<Lead>,
    /// Entry zero is no word.
    pub(super) words: Vec<Word>,
    /// Open addressing into `words`.
    slots: Box<[u16; 1 << SLOT_BITS]>,
}

/// A step, as those after it see it.
#[derive(Clone, Default)]
pub(super) struct Lead {
    /// Its bit in a [`Live`]. Steps may share one, which costs only time.
    pub(super) bit: usize,
    /// The furthest reach of a step after it.
    pub(super) reach: usize,
    /// Its words, if it is an opener: a first step that is never taken, since the commonest words
    /// would take one. It was last reached where the latest of these was seen.
    pub(super) openers: Vec<u16>,
}

/// A word or mark that some rule has.
#[derive(Default)]
#[repr(C, align(16))]
pub(super) struct Word {
    /// The steps after which it may take one.
    pub(super) needs: Live,
    /// The openers that it is a word of.
    pub(super) opens: [u64; OPENER_PARTS],
    key: u64,
    /// Its other steps, each with the bit that it needs. One comes before the step that it follows,
    /// so that no word takes two in a row.
    pub(super) steps: Vec<(u16, u16)>,
}

/// A bit for each step that may be within reach: first the openers, and then the others.
pub(super) type Live = [u64; OPENER_PARTS + 6];

/// The last bit is always set, for steps that need none before them.
pub(super) const AT_REST: Live = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1 << 63];

/// The rules have a few hundred openers.
pub(super) const OPENER_PARTS: usize = 6;

/// The furthest that an opener reaches. The shorter, the fewer are live at a time.
pub(super) const OPENER_REACH: usize = 16;

impl Index {
    pub(super) fn new(steps: Vec<Step>) -> Self {
        let mut leads = vec![Lead::default(); steps.len()];
        for step in &steps {
            if let Some(earlier) = step.after.earlier() {
                leads[earlier].reach = leads[earlier].reach.max(step.reach);
            }
        }
        let (mut words, mut numbers) = (vec![Word::default()], HashMap::new());
        let (mut opener_bits, mut other_bits) = ((0..OPENERS).cycle(), (OPENERS..ALWAYS).cycle());
        for (index, step) in steps.iter().enumerate() {
            let is_first = step.after == After::Anything && step.finds.is_none();
            let is_opener = is_first && leads[index].reach <= OPENER_REACH;
            if leads[index].reach > 0 {
                let bit = if is_opener { opener_bits.next() } else { other_bits.next() };
                leads[index].bit = bit.unwrap_or(ALWAYS);
            }
            let needed = match step.after {
                After::Step(earlier) => leads[usize::from(earlier)].bit,
                After::Anything | After::AllBut(_) => ALWAYS,
            };
            for &key in &step.keys {
                let number = *numbers.entry(key).or_insert_with(|| {
                    words.push(Word { key, ..Word::default() });
                    words.len() - 1
                });
                if is_opener {
                    set(&mut words[number].opens, leads[index].bit);
                    leads[index].openers.push(short(number));
                } else {
                    set(&mut words[number].needs, needed);
                    words[number].steps.push((short(index), short(needed)));
                }
            }
        }
        let mut slots = Box::new([0; _]);
        assert!(words.len() < 1 << (SLOT_BITS - 1), "the rules have outgrown their index");
        for (number, word) in words.iter_mut().enumerate().skip(1) {
            word.steps.sort_by_key(|(step, _)| Reverse(steps[usize::from(*step)].after.earlier()));
            let free = (0..).map(|tried| slot(word.key, tried)).find(|slot| slots[*slot] == 0);
            slots[free.expect("half are free")] = short(number);
        }
        Self { steps, leads, words, slots }
    }

    /// A word's number and entry, or those of no word.
    #[inline(always)]
    pub(super) fn word(&self, key: u64) -> (usize, &Word) {
        let mut tried = 0;
        loop {
            let number = usize::from(self.slots[slot(key, tried)]);
            let word = &self.words[number];
            // One test for both ways out, since which it is cannot be predicted.
            if (word.key ^ key).min(number as u64) == 0 {
                return (number, word);
            }
            tried += 1;
        }
    }
}

pub(super) fn set(bits: &mut [u64], bit: usize) {
    bits[bit / 64] |= 1 << (bit % 64);
}

pub(super) fn short(index: usize) -> u16 {
    u16::try_from(index).expect("the rules have fewer than 65,536 steps and words")
}

fn slot(key: u64, tried: usize) -> usize {
    ((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize + tried)
        % (1 << SLOT_BITS)
}

const OPENERS: usize = 64 * OPENER_PARTS;
const ALWAYS: usize = 64 * AT_REST.len() - 1;

/// So many slots that most words meet their own or an empty one at once.
const SLOT_BITS: u32 = 15;
