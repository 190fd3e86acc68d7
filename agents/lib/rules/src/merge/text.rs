//! What a title and a description must be like, and how findings are put to people.

use hivebus_contracts::change::{Finding, Scan};
use hivebus_contracts::request::{TEXT_BYTES, TITLE_LETTERS};

use super::{Objection, require};

/// What templates leave behind when nobody fills them in.
const SLOTS: [&str; 6] =
    ["<description>", "<title>", "<summary>", "<details here>", "{{body}}", "[describe "];

/// Checks that a title is one line that a forge takes.
pub fn check_title(title: &str) -> Result<(), Objection> {
    let fits = title.chars().count() <= TITLE_LETTERS && !title.contains(char::is_control);
    require(fits && !title.trim().is_empty(), || {
        format!("a title must be one line of 1 to {TITLE_LETTERS} letters")
    })
}

/// Checks that a description or comment says something, and was not mangled on its way.
pub fn check_body(body: &str) -> Result<(), Objection> {
    require(!body.trim().is_empty(), || "the body is empty; say what and why with --body")?;
    check_length(body)?;
    let is_slot = |line: &str| {
        let line = line.trim().to_lowercase();
        SLOTS.iter().any(|slot| line == *slot || (slot.ends_with(' ') && line.starts_with(slot)))
    };
    require(
        !body
            .lines()
            .all(|line| line.trim().is_empty() || line.starts_with("## ") || is_slot(line)),
        || "the body is an unfilled template; say what and why",
    )?;
    require(
        body.trim().contains(['\n', '`']) || !body.contains("\\n\\n"),
        || "the body has \\n where it should have line breaks; pass it with --body-file -",
    )
}

/// What the sentinel found or could not read, a line for each.
pub fn findings(scan: &Scan) -> Vec<String> {
    let found = scan.findings.iter().map(|Finding { rule, path, line, summary }| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{rule}: {path}{line}: {summary}")
    });
    let unread = scan.unscanned.iter().map(|what| format!("not scanned: {what}"));
    found.chain(unread).map(|line| line.replace(char::is_control, " ")).collect()
}

pub(super) fn check_length(text: &str) -> Result<(), Objection> {
    require(text.len() <= TEXT_BYTES, || {
        format!("the text takes {} bytes and the limit is {TEXT_BYTES}; shorten it", text.len())
    })
}
