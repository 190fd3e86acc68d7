//! What a rule may see around its keyword, and small steps through it.

use std::ops::Range;

use super::{AHEAD_BYTES, BEHIND_BYTES};

/// A keyword, and a place at or after its end from which a rule reads on.
#[derive(Clone, Copy)]
pub(super) struct Spot<'a> {
    bytes: &'a [u8],
    /// Where the keyword starts.
    pub(super) start: usize,
    /// Where reading goes on.
    pub(super) at: usize,
}

impl<'a> Spot<'a> {
    pub(super) fn new(bytes: &'a [u8], keyword: Range<usize>) -> Self {
        let bytes = &bytes[..bytes.len().min(keyword.start + AHEAD_BYTES)];
        Self { bytes, start: keyword.start, at: keyword.end }
    }

    /// An empty keyword at `start`, from which one sees no further than from this one.
    pub(super) fn moved_to(self, start: usize) -> Self {
        Self { start, at: start, ..self }
    }

    pub(super) fn before(&self) -> &'a [u8] {
        &self.bytes[self.start.saturating_sub(BEHIND_BYTES)..self.start]
    }

    /// What comes before the keyword on its line.
    pub(super) fn line_before(&self) -> &'a [u8] {
        let before = self.before();
        &before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..]
    }

    /// The keyword, and what has been read since.
    pub(super) fn read(&self) -> &'a [u8] {
        &self.bytes[self.start..self.at]
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    /// Reads past `literal`, if that is next.
    #[inline(always)]
    pub(super) fn skip(&mut self, literal: &str) -> bool {
        let found = self.rest().starts_with(literal.as_bytes());
        self.at += if found { literal.len() } else { 0 };
        found
    }

    /// Reads past the first of `literals` that is next.
    #[inline(always)]
    pub(super) fn skip_any(&mut self, literals: &[&'static str]) -> Option<&'static str> {
        literals.iter().copied().find(|literal| self.skip(literal))
    }

    /// Reads up to `limit` bytes of one class.
    pub(super) fn take(&mut self, limit: usize, class: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.rest()[..limit.min(self.rest().len())];
        // Without an early exit, a block takes a few vector instructions.
        let is_whole = |block: &&[u8; 16]| block.iter().fold(true, |all, byte| all & class(*byte));
        let mut length = 16 * rest.as_chunks().0.iter().take_while(is_whole).count();
        length += rest[length..].iter().take_while(|byte| class(**byte)).count();
        self.at += length;
        &rest[..length]
    }

    /// Reads all the bytes of one class.
    pub(super) fn take_all(&mut self, class: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(usize::MAX, class)
    }

    /// Reads past blanks, and says whether there were any. A tab may be escaped, as in JSON.
    pub(super) fn skip_blanks(&mut self) -> bool {
        let start = self.at;
        while self.at - start < ALIGNMENT_BYTES && self.skip_any(&[" ", "\t", "\\t"]).is_some() {}
        self.at > start
    }

    /// Reads past a quotation mark, which may be escaped as in JSON inside JSON.
    pub(super) fn skip_quote(&mut self) -> Option<&'static str> {
        self.skip_any(&["\"", "'", "`", "\\\""])
    }

    /// Whether the keyword starts a word. An escape or a colour code before it is no part of one.
    pub(super) fn starts_word(&self) -> bool {
        match self.before() {
            [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] => true,
            [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
            [before @ .., b'm' | b'K'] => {
                let arguments = suffix(before, |byte| byte.is_ascii_digit() || byte == b';');
                before[..before.len() - arguments.len()].ends_with(b"[")
            }
            [.., last] => !last.is_ascii_alphanumeric(),
            [] => true,
        }
    }
}

/// The longest end of `bytes` that is of one class.
pub(super) fn suffix(bytes: &[u8], class: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[bytes.len() - bytes.iter().rev().take_while(|byte| class(**byte)).count()..]
}

/// Whether short `bytes` hold `word`, in any letter case.
pub(super) fn mentions(bytes: &[u8], word: &str) -> bool {
    let (word, first) = (word.as_bytes(), word.as_bytes()[0]);
    memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), bytes)
        .any(|at| bytes.get(at..at + word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word)))
}

/// Whether `bytes` are one of `words`, in any letter case.
#[inline]
pub(super) fn is_one_of(bytes: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(bytes))
}

pub(super) fn alphanumeric(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
}

pub(super) fn hex(byte: u8) -> bool {
    byte.is_ascii_hexdigit()
}

pub(super) fn word(byte: u8) -> bool {
    alphanumeric(byte) | (byte == b'_')
}

pub(super) fn base64url(byte: u8) -> bool {
    word(byte) | (byte == b'-')
}

pub(super) fn base64(byte: u8) -> bool {
    alphanumeric(byte) | is_among(byte, b"+/=")
}

pub(super) fn dotted(byte: u8) -> bool {
    base64url(byte) | (byte == b'.')
}

/// Either base64, and the separators that tokens use.
pub(super) fn opaque(byte: u8) -> bool {
    dotted(byte) | base64(byte) | is_among(byte, b"~%")
}

/// Whether a word of a command or a log goes on through this byte.
pub(super) fn unbroken(byte: u8) -> bool {
    (byte > b' ') & !is_among(byte, b"\"'`\\\x7f")
}

/// Like the classes above, it has no branch, so that many bytes can be tested at once.
#[inline(always)]
pub(super) fn is_among<const N: usize>(byte: u8, set: &[u8; N]) -> bool {
    set.iter().fold(false, |any, member| any | (byte == *member))
}

/// More blanks than this do not line a value up with its name.
const ALIGNMENT_BYTES: usize = 48;
