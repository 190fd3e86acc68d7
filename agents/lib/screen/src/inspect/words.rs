//! Cuts folded text into words and marks.

use std::ops::Range;

/// A word or a mark.
pub(super) struct Token {
    /// The same for every spelling, in any letter case and with digits for letters.
    pub(super) key: u64,
    /// Twice the number of words so far. A mark lies between two words, at an odd place.
    pub(super) place: usize,
    pub(super) range: Range<usize>,
}

/// The key of `^`, the mark before the first word of a line, a sentence or a clause.
pub(super) const OPENING: u64 = b'^' as u64;

/// The key of one word or mark.
pub(super) fn key(word: &str) -> u64 {
    let spelt = |byte| if LETTERS[usize::from(byte)] == 0 { byte } else { LETTERS[byte as usize] };
    squeezed(word.bytes().map(spelt).enumerate().fold(0, |word, (index, it)| with(word, index, it)))
}

/// Gives each token of `text` to `take`.
#[inline]
pub(super) fn each(text: &str, mut take: impl FnMut(Token)) {
    let bytes = text.as_bytes();
    let (mut at, mut place, mut opens) = (0, FIRST_PLACE, true);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        let (mut word, length) = bytes[at..].first_chunk().map_or((0, 0), ascii_letters);
        at += length;
        while let Some(letter @ 1..) = bytes.get(at).map(|byte| LETTERS[usize::from(*byte)]) {
            word = with(word, at - start, letter);
            at += 1;
        }
        // Chinese, Japanese and Korean are matched character by character.
        if at == start && matches!(byte, 0xe3..=0xed) {
            at += 3;
            word = u32::from_le_bytes([byte, bytes[at - 2], bytes[at - 1], 0]).into();
        }
        if at > start {
            if std::mem::take(&mut opens) {
                take(Token { key: OPENING, place: place + 1, range: start..start });
            }
            place += 2;
            take(Token { key: squeezed(word), place, range: start..at });
            at += usize::from(bytes.get(at) == Some(&b' '));
            continue;
        }
        at += 1;
        let next = bytes.get(at).copied().unwrap_or(b' ');
        match (byte, next) {
            (b' ', _) => at += bytes[at..].iter().take_while(|byte| **byte == b' ').count(),
            (b'.' | b'!' | b'?', ..=b' ') | (b'\n', b'\n' | b'\r') => {
                (place, opens) = (place + 2 * SENTENCE_WORDS, true);
            }
            (b'\\', b'n' | b'r' | b't') => (at, opens) = (at + 1, true),
            (b'\n' | b',' | b';' | b'"' | b'(', _) => opens = true,
            (b':', b':' | b'/') => at += 1,
            (b':' | b'|' | b'<' | b'>' | b'[' | b']' | b'&' | b'$' | b'@' | b'#', _) => {
                take(Token { key: byte.into(), place: place + 1, range: start..at });
                opens |= matches!(byte, b':' | b'>' | b'[' | b']' | b'#');
            }
            (0xe2.., _) => at = text.ceil_char_boundary(at),
            _ => {}
        }
    }
}

/// The ASCII letters at the start as [`LETTERS`] spells them, and their number. A loop over them
/// would end in a branch that cannot be predicted.
#[inline(always)]
fn ascii_letters(bytes: &[u8; 16]) -> (u128, usize) {
    const EACH: u128 = u128::MAX / 0xff;
    let small = u128::from_le_bytes(*bytes) | (EACH * 0x20);
    let at_least = |byte: u8| (small & (EACH * 0x7f)) + EACH * u128::from(0x80 - byte);
    let others = (!at_least(b'a') | at_least(b'z' + 1) | small) & (EACH * 0x80);
    let els = ((at_least(b'l') & !at_least(b'm')) >> 7) & EACH;
    let before_first_other = ((others & others.wrapping_neg()) >> 7).wrapping_sub(1);
    let spelt = small ^ (els * u128::from(b'l' ^ b'i'));
    (spelt & before_first_other, others.trailing_zeros() as usize / 8)
}

fn with(word: u128, index: usize, letter: u8) -> u128 {
    word ^ (u128::from(letter) << (8 * (index % 16)))
}

fn squeezed(word: u128) -> u64 {
    word as u64 ^ ((word >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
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

/// The end of a sentence counts as so many words, so only a rule with a wide gap reaches over it.
const SENTENCE_WORDS: usize = 7;

/// Further from zero than any gap, so that a step that was never reached is out of reach.
const FIRST_PLACE: usize = 1 << 16;
