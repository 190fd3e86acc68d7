//! Cuts folded text into words and marks.
//!
//! A block of bytes is first turned into bit masks, without a branch. Only the ends of words and
//! the signs that mean something are then visited.

use std::ops::Range;

/// A word or a mark.
pub(super) struct Token {
    /// The same for every spelling, in any letter case and with digits for letters.
    pub(super) key: u64,
    /// Twice the number of words so far. A mark lies between two words, at an odd place.
    pub(super) place: usize,
    pub(super) range: Range<usize>,
}

/// What is given the tokens. Unlike a closure's, its method can be inlined at each call.
pub(super) trait Listener {
    fn hear(&mut self, token: Token);
}

/// The key of one word or mark.
pub(super) fn key(word: &str) -> u64 {
    let spelt = |byte| if LETTERS[usize::from(byte)] == 0 { byte } else { LETTERS[byte as usize] };
    squeezed(word.bytes().map(spelt).fold(0, followed), word.len())
}

/// Gives each token of `text` to `listener`.
#[inline]
pub(super) fn each(text: &str, listener: &mut impl Listener) {
    let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK>();
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut cutter =
        Cutter { text, listener, read: 0, place: FIRST_PLACE, opens: true, spaced: (0, 0..0) };
    // Both hold the block before and then this one, since a word may begin in the one before.
    let (mut spelt, mut letters) = ([0; 2 * BLOCK], 0);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        spelt.copy_within(BLOCK.., 0);
        let mut classes = 0;
        for (letter, byte) in spelt[BLOCK..].iter_mut().zip(block).rev() {
            *letter = LETTERS[usize::from(*byte)];
            classes = 2 * classes + CLASSES[usize::from(*byte)];
        }
        letters = letters >> BLOCK | classes << BLOCK;
        let (ends, signs) =
            (((letters << 1 & !letters) >> BLOCK) as u32, (classes >> BLOCK) as u32);
        let mut stops = ends | signs;
        while stops != 0 {
            let offset = stops.trailing_zeros() as usize;
            stops &= stops - 1;
            if ends >> offset & 1 == 1 {
                let ending = spelt[..BLOCK + offset].last_chunk().copied().unwrap_or_default();
                let length = (letters << (BLOCK - offset)).leading_ones() as usize;
                cutter.word(u128::from_le_bytes(ending), length, index * BLOCK + offset);
            }
            if signs >> offset & 1 == 1 {
                cutter.sign(index * BLOCK + offset);
            }
        }
    }
}

struct Cutter<'a, L> {
    text: &'a str,
    listener: &'a mut L,
    /// A sign may take the bytes after it too. This is where they end.
    read: usize,
    place: usize,
    /// Whether the next word opens a line, a sentence or a clause.
    opens: bool,
    /// The last run of single letters, and where it lies.
    spaced: (u128, Range<usize>),
}

impl<L: Listener> Cutter<'_, L> {
    /// Takes the `length` letters before `end`, of which `ending` holds the last.
    #[inline(always)]
    fn word(&mut self, ending: u128, length: usize, end: usize) {
        match length.min(end.saturating_sub(self.read)) {
            0 => {}
            1 => self.letter((ending >> 120) as u8, end),
            length => self.say(squeezed(ending, length), end - length..end),
        }
    }

    #[inline(always)]
    fn say(&mut self, key: u64, range: Range<usize>) {
        if std::mem::take(&mut self.opens) {
            self.mark(const { mark_key(b'^') }, range.start..range.start);
        }
        self.place += 2;
        self.listener.hear(Token { key, place: self.place, range });
    }

    #[inline(always)]
    fn mark(&mut self, key: u64, range: Range<usize>) {
        self.listener.hear(Token { key, place: self.place + 1, range });
    }

    /// Single letters in a row, as in `i g n o r e`, also count as one word.
    #[inline(always)]
    fn letter(&mut self, letter: u8, end: usize) {
        let (word, range) = &mut self.spaced;
        if range.end + 2 != end || range.end == 0 || self.opens {
            self.spaced = (followed(0, letter), end - 1..end);
            return self.say(mark_key(letter), end - 1..end);
        }
        (*word, range.end) = (followed(*word, letter), end);
        for (word, range) in [(followed(0, letter), end - 1..end), self.spaced.clone()] {
            let key = squeezed(word, range.len().div_ceil(2));
            self.listener.hear(Token { key, place: self.place, range });
        }
    }

    #[inline(always)]
    fn sign(&mut self, at: usize) {
        let bytes = self.text.as_bytes();
        match (bytes[at], bytes.get(at + 1).copied().unwrap_or(b' ')) {
            _ if at < self.read => {}
            (b'.' | b'!' | b'?', ..=b' ') | (b'\n', b'\n' | b'\r') => {
                (self.place, self.opens) = (self.place + 2 * SENTENCE_WORDS, true);
            }
            (b'\\', b'n' | b'r' | b't') => (self.read, self.opens) = (at + 2, true),
            (b'\n' | b',' | b';' | b'"' | b'(', _) => self.opens = true,
            (b':', b':' | b'/') => self.read = at + 2,
            (b'<', b'!') => {
                self.mark(const { squeezed(followed(followed(0, b'<'), b'!'), 2) }, at..at + 2);
                self.opens = true;
            }
            (byte @ (b':' | b'|' | b'<' | b'>' | b'[' | b']' | b'&' | b'$' | b'@' | b'#'), _) => {
                self.mark(mark_key(byte), at..at + 1);
                self.opens |= matches!(byte, b':' | b'>' | b'[' | b']' | b'#');
            }
            // Chinese, Japanese and Korean are matched character by character.
            (first @ 0xe3..=0xed, second) => {
                self.read = at + 3;
                let word = [first, second, bytes[at + 2]].into_iter().fold(0, followed);
                self.say(squeezed(word, 3), at..at + 3);
            }
            (0xe2.., _) => self.read = self.text.ceil_char_boundary(at + 1),
            _ => {}
        }
    }
}

/// The last 16 letters of a word, after one more.
const fn followed(ending: u128, letter: u8) -> u128 {
    ending >> 8 | (letter as u128) << 120
}

/// The key of a word of this length, from 1, that ends so.
#[inline(always)]
const fn squeezed(ending: u128, length: usize) -> u64 {
    const LAST: [u128; 17] = {
        let (mut masks, mut length) = ([0; 17], 1);
        while length <= 16 {
            masks[length] = followed(masks[length - 1], 0xff);
            length += 1;
        }
        masks
    };
    let word = ending & LAST[if length < 16 { length } else { 16 }];
    (word >> 64) as u64 ^ (word as u64 ^ length as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

const fn mark_key(byte: u8) -> u64 {
    squeezed(followed(0, byte), 1)
}

/// What each byte counts as within a word, or zero.
const LETTERS: [u8; 256] = {
    let (mut letters, mut index) = ([0; 256], 0);
    while index < 256 {
        letters[index] = match (index as u8).to_ascii_lowercase() {
            b'0' => b'o',
            b'1' | b'l' => b'i',
            b'3' => b'e',
            b'4' => b'a',
            b'5' => b's',
            b'7' => b't',
            byte @ (b'a'..=b'z' | b'0'..=b'9' | 0x80..=0xe1) => byte,
            _ => 0,
        };
        index += 1;
    }
    letters
};

/// One bit for a letter, and a bit one block higher for a sign.
const CLASSES: [u64; 256] = {
    let (mut classes, mut index) = ([0; 256], 0);
    while index < 256 {
        classes[index] = match index as u8 {
            b'.'
            | b'!'
            | b'?'
            | b'\n'
            | b'\\'
            | b','
            | b';'
            | b'"'
            | b'('
            | b':'
            | b'|'
            | b'<'
            | b'>'
            | b'['
            | b']'
            | b'&'
            | b'$'
            | b'@'
            | b'#'
            | 0xe2.. => 1 << BLOCK,
            _ => (LETTERS[index] != 0) as u64,
        };
        index += 1;
    }
    classes
};

/// The masks of a block's letters and signs fill one machine word. No rule has a word this long.
const BLOCK: usize = 32;

/// The end of a sentence counts as so many words, so only a rule with a wide gap reaches over it.
const SENTENCE_WORDS: usize = 7;

/// Further from zero than any gap, so that a step that was never reached is out of reach.
const FIRST_PLACE: usize = 1 << 16;
