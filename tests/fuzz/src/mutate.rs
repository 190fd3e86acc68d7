//! Changes that leave the punctuation alone. Most changes to single bytes only break the syntax
//! of JSON or TOML, and so never reach the code behind it.

use std::ops::Range;

use fastrand::Rng;

/// What parsers tend to trip over: extreme numbers and times, and letters of odd width or case.
const AWKWARD: &str = "0|1|-1|255|65536|2147483648|4294967295|9223372036854775807|\
    -9223372036854775808|18446744073709551615|1e999|null|true|[]|{}|| |\t|\r|\n|\r\n|\0|..|/|*|#|\
    @|:|%|'|\"|\\|\\n|\\u0000|\\ud800|é|ß|İ|ſ|\u{212a}|😀|\u{a0}|\u{85}|\u{2028}|\u{200b}|\u{feff}|\
    0000-01-01T00:00:00+23:59|9999-12-31T23:59:59.999999999-23:59|operator|bus";

/// `input` with one word replaced, extended or given to `scramble`, or with one line repeated.
pub(crate) fn one_word(input: &[u8], dice: &mut Rng, scramble: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let words = spans(input, |byte| byte.is_ascii_whitespace() || b"\"'{}[](),=".contains(&byte));
    let lines = spans(input, |byte| byte == b'\n');
    let pick = |dice: &mut Rng, spans: &[Range<usize>]| dice.choice(spans).cloned().unwrap_or(0..0);
    let awkward = Vec::from(dice.choice(Vec::from_iter(AWKWARD.split('|'))).unwrap());
    let word = pick(dice, &words);
    let (span, new) = match dice.u8(..9) {
        0..2 => (word, input[pick(dice, &words)].into()),
        2..4 => (word, awkward),
        4..6 => {
            let within = dice.usize(word.start..=word.end);
            (within..within, awkward)
        }
        6 => {
            let start = pick(dice, &lines).start;
            (start..start, [&input[pick(dice, &lines)], b"\n"].concat())
        }
        _ => {
            let mut scrambled = input[word.clone()].to_vec();
            scramble(&mut scrambled);
            (word, scrambled)
        }
    };
    [&input[..span.start], &new, &input[span.end..]].concat()
}

/// The stretches between separators. A colon that follows a quote is one too, as JSON has it.
fn spans(input: &[u8], separates: impl Fn(u8) -> bool) -> Vec<Range<usize>> {
    let is_end =
        |at: &usize| separates(input[*at]) || (separates(b'"') && input[..=*at].ends_with(b"\":"));
    let mut start = 0;
    let ends = (0..input.len()).filter(is_end).chain([input.len()]);
    let spans = ends.map(|end| std::mem::replace(&mut start, end + 1)..end);
    spans.filter(|span| !span.is_empty()).collect()
}
