//! Private keys that are written over several lines. The lines around the key itself stay.

use super::Hit;
use super::text::{Spot, base64, mentions, suffix};
use crate::Basis;

/// What follows `BEGIN ... PRIVATE KEY`, in PEM, OpenSSH, PGP and SSH2 files, or a NATS seed.
///
/// A log may put a time before each line, JSON may escape the line ends, and the end may be cut
/// off. So it is everything up to the closing line or, without one, the last long run of base64.
pub(super) fn armoured(mut spot: Spot<'_>) -> Option<Hit> {
    spot.skip(" BLOCK");
    spot.skip(" ");
    let in_label = |byte: u8| byte.is_ascii_alphanumeric() || byte == b' ';
    let dashes = spot.take(5, |byte| byte == b'-').len();
    if dashes < 4 || !mentions(suffix(spot.before(), in_label), "BEGIN ") {
        return None;
    }
    let (opening, mut key) = (spot.at, None);
    loop {
        let unkeyed = spot.at - key.as_ref().map_or(opening, |key: &std::ops::Range<_>| key.end);
        if spot.rest().is_empty() || unkeyed > GAP_BYTES || spot.rest().starts_with(b"----") {
            break;
        }
        let start = spot.at;
        match spot.take_all(base64).len() {
            0 if spot.skip_any(&["\\n", "\\r"]).is_some() => {}
            0 => spot.at += 1,
            LINE_BYTES.. => key = Some(key.map_or(start, |key| key.start)..spot.at),
            _ => {}
        }
    }
    let mut key = key?;
    // The last line is short. Only the closing line shows where it ends.
    let mut tail = spot.moved_to(key.end);
    if spot.rest().starts_with(b"----") {
        let gap = tail.take(spot.at - key.end, |_| true).trim_ascii_end();
        key.end += gap.strip_suffix(b"\\n").unwrap_or(gap).len();
    } else {
        tail.skip_any(&["\r\n", "\n", "\\n"]);
        if !tail.take_all(base64).is_empty() && !tail.rest().starts_with(b" ") {
            key.end = tail.at;
        }
    }
    Some(Hit::new("private-key", Basis::Form, key))
}

/// The lines that follow `Private-Lines: N` in a PuTTY key file.
pub(super) fn putty(mut spot: Spot<'_>) -> Option<Hit> {
    let lines: usize = str::from_utf8(spot.take(3, |b| b.is_ascii_digit())).ok()?.parse().ok()?;
    let mut key = None;
    for _ in 0..lines {
        spot.skip_any(&["\r\n", "\n", "\\r\\n", "\\n"]);
        let start = spot.at;
        if spot.take_all(base64).is_empty() {
            break;
        }
        key = Some((key.map_or(start, |(start, _)| start), spot.at));
    }
    key.map(|(start, end)| Hit::new("private-key", Basis::Form, start..end))
}

/// Keys are wrapped at 64 or more. A run of this length is no word of a message.
const LINE_BYTES: usize = 32;

/// What may lie between two lines of a key: a log's prefix, or the headers of an encrypted one.
const GAP_BYTES: usize = 400;
