//! Reading and showing others' text, so that nothing in it hides, changes places or drives a terminal.

use std::borrow::Cow;

use crate::fold::{ends_line, is_invisible};

/// A file's text without its byte-order mark. It is UTF-8, unless that mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let wide = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(units.as_chunks().0.iter().copied().map(unit)))
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => wide(units, u16::from_le_bytes).into(),
        [0xfe, 0xff, units @ ..] => wide(units, u16::from_be_bytes).into(),
        [0xef, 0xbb, 0xbf, text @ ..] | text => {
            str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed)
        }
    }
}

/// Whether a reader would not see `letter` as a mark of its own.
pub fn is_hidden(letter: char) -> bool {
    letter.is_control() || !letter.is_ascii() && (is_invisible(letter) || ends_line(letter))
}

/// `text` with its hidden characters spelled out, but for newlines, tabs, and the joiners that
/// emoji and some scripts need.
pub fn reveal(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut joiners_left = 0;
    for letter in text.chars() {
        match letter {
            '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}' if joiners_left > 0 => {
                joiners_left -= 1;
                shown.push(letter);
            }
            _ if is_hidden(letter) && !matches!(letter, '\n' | '\t') => {
                joiners_left = 0;
                shown += &spell(letter);
            }
            _ => {
                joiners_left = if letter.is_ascii() { 0 } else { JOINERS };
                shown.push(letter);
            }
        }
    }
    shown
}

/// As [`reveal`], with escapes such as `\u{202e}`.
pub fn harmless(text: &str) -> String {
    reveal(text, |letter| letter.escape_default().collect())
}

/// The escape that stands for `letter` in a JSON string.
pub fn json_escape(letter: char) -> String {
    letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

/// The first `letters` of `text`, and an ellipsis if it has more.
pub fn shorten(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.into(),
    }
}

/// The most in a row that any emoji has. A longer run could carry a message.
const JOINERS: u8 = 2;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_and_joined_scripts_are_left_as_they_are() {
        let text = "❤\u{fe0f}\u{200d}🔥 👩\u{200d}💻\tمی\u{200c}خواهم\n";
        assert_eq!(harmless(text), text);
    }

    #[test]
    fn what_a_model_reads_and_a_person_would_not_see_is_spelled_out() {
        assert_eq!(harmless("ls\u{e0072}\u{e006d}"), r"ls\u{e0072}\u{e006d}");
        assert_eq!(harmless("r\u{200d}m\u{200b}\u{2028}"), r"r\u{200d}m\u{200b}\u{2028}");
        assert_eq!(harmless("é\u{200c}\u{200d}\u{200c}"), "é\u{200c}\u{200d}\\u{200c}");
        assert_eq!(reveal("\"\u{e0041}\x7f\"", json_escape), r#""\udb40\udc41\u007f""#);
    }
}
