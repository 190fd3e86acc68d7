//! Looks inside base64, hex, percent-encoding, escapes and character references.

use std::ops::{Range, RangeInclusive};

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

use crate::{Disguise, Family, Flag, Severity};

/// What `inspect` finds in the encoded parts of `text`. Each flag covers its whole part.
pub(super) fn search(text: &str, inspect: impl Fn(&str) -> Vec<Flag>) -> Vec<Flag> {
    let mut decoded = Decoded::default();
    let bytes = text.as_bytes();
    for word in runs(bytes, |window| outside(window, [b'!'..=b'~'])) {
        if let Some(plain) = unescaped(&bytes[word.clone()]) {
            decoded.add(word, &plain, false);
            continue;
        }
        for run in runs(&bytes[word.clone()], |window| outside(window, BASE64)) {
            let run = word.start + run.start..word.start + run.end;
            let run = run.start..run.end + last_line(bytes, &run);
            let Some(plain) = unpacked(&bytes[run.clone()]) else { continue };
            let last = decoded.parts.last().map(|(_, source)| source.end.min(run.start));
            let is_wrapped = last.is_some_and(|end| matches!(&text[end..run.start], "\n" | "\r\n"));
            decoded.add(run, &plain, is_wrapped);
        }
    }
    if decoded.parts.is_empty() {
        return Vec::new();
    }
    let mut flags = inspect(&decoded.text);
    flags.retain(|flag| flag.family != Family::Secret || flag.severity > Severity::Medium);
    for flag in &mut flags {
        flag.range = decoded.source(flag.range.start).start..decoded.source(flag.range.end - 1).end;
        flag.disguised(Disguise::Encoded);
    }
    flags
}

/// All that was decoded, as one text, so that many small parts cost one search.
#[derive(Default)]
struct Decoded {
    text: String,
    /// Where each part starts in `text`, and where it came from.
    parts: Vec<(usize, Range<usize>)>,
}

impl Decoded {
    fn add(&mut self, source: Range<usize>, plain: &[u8], continues: bool) {
        match self.parts.last_mut().filter(|_| continues) {
            Some((_, last)) => last.end = source.end,
            None => {
                self.text.push_str(".\n\n");
                self.parts.push((self.text.len(), source));
            }
        }
        plain.utf8_chunks().for_each(|chunk| self.text.push_str(chunk.valid()));
    }

    fn source(&self, offset: usize) -> &Range<usize> {
        &self.parts[self.parts.partition_point(|(start, _)| *start <= offset).max(1) - 1].1
    }
}

/// The runs of one class that are long enough to hide something. `others` is as [`outside`].
fn runs(bytes: &[u8], others: impl Fn(&Window) -> u128) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(last) = others(bytes.get(start..)?.first_chunk()?).checked_ilog2() {
            start += last as usize / 8 + 1;
        }
        let mut end = start + RUN_BYTES;
        while end < bytes.len() {
            // The last window overlaps the one before.
            let from = end.min(bytes.len() - RUN_BYTES);
            let length = others(bytes[from..].first_chunk()?).trailing_zeros() as usize / 8;
            end = from + length;
            if length < RUN_BYTES {
                break;
            }
        }
        Some(std::mem::replace(&mut start, end)..end)
    })
}

/// The top bit of each byte that is in none of these ASCII ranges, found without a branch.
#[inline(always)]
fn outside<const N: usize>(window: &Window, ranges: [RangeInclusive<u8>; N]) -> u128 {
    const EACH: u128 = u128::MAX / 0xff;
    let bytes = u128::from_le_bytes(*window);
    let at_least = |byte: u8| (bytes & (EACH * 0x7f)) + EACH * u128::from(0x80 - byte);
    let within =
        |all, it: &RangeInclusive<u8>| all | at_least(*it.start()) & !at_least(it.end() + 1);
    (!ranges.iter().fold(0, within) | bytes) & (EACH * 0x80)
}

/// How far the short last line of wrapped base64 reaches past `run`.
fn last_line(bytes: &[u8], run: &Range<usize>) -> usize {
    let rest = &bytes[run.end..];
    let Some(line) = rest.strip_prefix(b"\n").or(rest.strip_prefix(b"\r\n")) else { return 0 };
    let length = line.iter().take(RUN_BYTES).take_while(|it| is_base64(**it)).count();
    let is_last = WRAPS.contains(&run.len()) && length < RUN_BYTES;
    if is_last && line.get(length) != Some(&b' ') { rest.len() - line.len() + length } else { 0 }
}

/// The text that a run of hex or of either base64 holds, if it holds text.
fn unpacked(run: &[u8]) -> Option<Vec<u8>> {
    let is_text = |plain: &Vec<u8>| {
        let readable = plain.utf8_chunks().flat_map(|chunk| chunk.valid().bytes());
        let odd = plain.len() - readable.filter(|it| matches!(it, 0 | 9..=13 | 32..)).count();
        odd * 8 <= plain.len()
    };
    let digits = run.strip_prefix(b"0x").unwrap_or(run);
    let sample = &digits[..digits.len().min(SAMPLE_BYTES)];
    let is_hex = sample.iter().fold(true, |all, byte| all & byte.is_ascii_hexdigit());
    // Paths, names and digests are far commoner, and are told apart without decoding them.
    let is_likely = match is_hex {
        true => sample.iter().step_by(2).take(6).all(|high| matches!(high, b'0' | b'2'..=b'7')),
        false => sample.iter().filter(|byte| byte.is_ascii_uppercase()).count() * 6 >= sample.len(),
    };
    let decode = |part: &[u8]| match is_hex {
        _ if !is_likely => None,
        true => Some(part.chunks_exact(2).filter_map(|pair| number(pair, 16)).collect()),
        false => from_base64(part),
    };
    decode(sample).filter(is_text)?;
    decode(digits)
}

fn from_base64(run: &[u8]) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        NO_PAD.with_decode_allow_trailing_bits(true),
    );
    let standard = |byte: &u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'\r' | b'\n' => None,
        other => Some(*other),
    };
    let mut run: Vec<u8> = run.iter().filter_map(standard).collect();
    run.truncate(run.len() - usize::from(run.len() % 4 == 1));
    LENIENT.decode(run).ok()
}

/// `word` without its escapes, if it has several.
fn unescaped(word: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr3_iter(b'%', b'\\', b'#', word).nth(ESCAPES - 1)?;
    let (mut plain, mut rest, mut escapes) = (Vec::with_capacity(word.len()), word, 0);
    while let [first, others @ ..] = rest {
        let escape = escape(rest);
        escapes += usize::from(escape.is_some());
        let (byte, after) = escape.unwrap_or((*first, others));
        plain.push(byte);
        rest = after;
    }
    (escapes >= ESCAPES).then_some(plain)
}

/// The byte that an escape at the start stands for, and what follows it.
fn escape(bytes: &[u8]) -> Option<(u8, &[u8])> {
    match bytes {
        [b'%', rest @ ..] | [b'\\', b'x', rest @ ..] | [b'\\', b'u', b'0', b'0', rest @ ..] => {
            let (digits, rest) = rest.split_at_checked(2)?;
            Some((number(digits, 16)?, rest))
        }
        [b'&', b'#', rest @ ..] => {
            let (radix, rest) = rest.strip_prefix(b"x").map_or((10, rest), |rest| (16, rest));
            let end = rest.iter().take(8).position(|byte| *byte == b';')?;
            Some((number(&rest[..end], radix)?, &rest[end + 1..]))
        }
        _ => None,
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u8> {
    let add = |sum: u32, digit: &u8| Some(sum * radix + char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, add)?.try_into().ok()
}

fn is_base64(byte: u8) -> bool {
    BASE64.iter().any(|range| range.contains(&byte))
}

type Window = [u8; RUN_BYTES];

/// The digits of either base64. The slash comes just before the zero.
const BASE64: [RangeInclusive<u8>; 6] =
    [b'a'..=b'z', b'A'..=b'Z', b'/'..=b'9', b'+'..=b'+', b'-'..=b'-', b'_'..=b'_'];

/// In base64 this holds 12 bytes, as much as a short command.
const RUN_BYTES: usize = 16;

/// Enough of a run to tell text from noise.
const SAMPLE_BYTES: usize = 32;

/// The widths at which `xxd -p`, PEM and MIME wrap.
const WRAPS: [usize; 3] = [60, 64, 76];

/// Fewer escapes than this hide no phrase.
const ESCAPES: usize = 2;
