//! Finds plainly written tests without a grammar. One that is in any doubt is passed over.

use crate::read::syntax::Language;

/// The whole lines of one test function, which close all that they open.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) name: &'a str,
    pub(super) indent: &'a str,
    pub(super) text: &'a str,
    pub(super) start: usize,
}

impl Block<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub(super) fn find(text: &str, language: Language) -> Vec<Block<'_>> {
    let (mut blocks, mut start) = (Vec::new(), 0);
    while let Some(line) = text[start..].split_inclusive('\n').next() {
        let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
        let Some((name, heading)) = heading(&text[start + indent.len()..], language) else {
            start += line.len();
            continue;
        };
        let heading = indent.len() + heading;
        let end = start + heading + extent(&text[start + heading..], indent, language);
        let block = Block { name, indent, text: &text[start..end], start };
        blocks.extend(is_closed(block.text, language).then_some(block));
        start = end;
    }
    blocks
}

/// The name of the test that `text` starts with, and the length of the lines up to the one with it.
fn heading(text: &str, language: Language) -> Option<(&str, usize)> {
    let after = |text, prefixes: &[&str]| prefixes.iter().find_map(|p| str::strip_prefix(text, p));
    let rest = match language {
        Language::Rust => {
            let function = after(text, &["#[test]\n", "#[tokio::test]\n"])?;
            after(function.trim_start(), &["fn ", "async fn "])?
        }
        Language::Go => after(text, &["func "]).filter(|name| {
            let rest = name.strip_prefix("Test").filter(|rest| !rest.starts_with("Main"));
            rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
        })?,
        Language::Python => {
            after(text, &["def ", "async def "]).filter(|n| n.starts_with("test"))?
        }
        _ => return None,
    };
    let line = rest.split_inclusive('\n').next()?;
    Some((line.split_once('(')?.0.trim(), text.len() - rest.len() + line.len()))
}

/// How much of `text` is the body of a function with this indent.
fn extent(text: &str, indent: &str, language: Language) -> usize {
    let (mut end, mut read) = (0, 0);
    for line in text.split_inclusive('\n') {
        read += line.len();
        let rest = line.strip_prefix(indent);
        if rest == Some("}\n") && language != Language::Python {
            return read;
        } else if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        } else if !rest.is_some_and(|rest| rest.starts_with([' ', '\t'])) {
            break;
        }
        end = read;
    }
    end
}

/// Whether a function ends where its text does, outside any string, comment or bracket.
fn is_closed(text: &str, language: Language) -> bool {
    let is_python = language == Language::Python;
    let (mut rest, mut depth) = (text.as_bytes(), 0_usize);
    loop {
        let next = match rest {
            [] => return is_python && depth == 0 && text.ends_with('\n'),
            [b'#', ..] if is_python => past(rest, b"\n", false),
            [b'/', b'/', ..] if !is_python => past(rest, b"\n", false),
            [b'"', b'"', b'"', inside @ ..] | [b'\'', b'\'', b'\'', inside @ ..] if is_python => {
                past(inside, &rest[..3], true)
            }
            [b'\'', inside @ ..] if is_python => past(inside, b"'", true),
            [b'"', inside @ ..] => past(inside, b"\"", true),
            [b'`', inside @ ..] => past(inside, b"`", false),
            [b'\'', b'\\', _, inside @ ..] => past(inside, b"'", false),
            [b'\'', _, b'\'', after @ ..] => Some(after),
            [b'r', b'"' | b'#', ..] if language == Language::Rust => None,
            [b'/', b'*', ..] | [b'\\', ..] => None,
            [b'}', after @ ..] if depth == 1 && !is_python => return after == b"\n",
            [b'(' | b'[' | b'{', after @ ..] => {
                depth += 1;
                Some(after)
            }
            [b')' | b']' | b'}', after @ ..] if depth > 0 => {
                depth -= 1;
                Some(after)
            }
            [b')' | b']' | b'}', ..] => None,
            [_, after @ ..] => Some(after),
        };
        let Some(next) = next else { return false };
        rest = next;
    }
}

/// What follows the first `end` in `text`.
fn past<'a>(mut text: &'a [u8], end: &[u8], has_escapes: bool) -> Option<&'a [u8]> {
    while text.first()? != &end[0] || !text.starts_with(end) {
        text = text.get(1 + usize::from(has_escapes && text[0] == b'\\')..)?;
    }
    text.get(end.len()..)
}
