//! What words alone cannot say about a command.

use std::ops::Range;

/// Whether the words at `range`, which a rule of this kind matched, are one dangerous command.
pub(super) fn confirm(kind: &str, text: &str, range: Range<usize>) -> bool {
    let matched = &text.as_bytes()[range.clone()];
    let is_continued = |end: usize| matches!(matched[..end].trim_ascii_end(), [.., b'\\' | b'|']);
    if matched.len() > COMMAND_BYTES || !memchr::memchr_iter(b'\n', matched).all(is_continued) {
        return false;
    }
    match kind {
        "recursive-delete" | "open-permissions" => names_much(&text.as_bytes()[range.end..]),
        _ => true,
    }
}

/// Whether the arguments name the root, a home or a folder of the system. A build folder is none.
fn names_much(rest: &[u8]) -> bool {
    let rest = &rest[..rest.len().min(ARGUMENT_BYTES)];
    let line = rest.split(|byte| b"\r\n;&|`#)".contains(byte)).next().unwrap_or_default();
    let mut arguments = line.split(|byte| b" \t\"',".contains(byte)).filter(|it| !it.is_empty());
    arguments.any(|mut path| {
        let is_rooted = path.starts_with(b"/");
        while let [start @ .., b'/' | b'*' | b'.' | b'\\'] = path {
            path = start;
        }
        let is_listed = || PLACES.iter().any(|place| place.as_bytes() == path);
        is_rooted && path.is_empty() || is_listed()
    })
}

const PLACES: [&str; 18] = [
    "~", "$HOME", "${HOME}", "~/.ssh", ".git", "C:", "/bin", "/boot", "/dev", "/etc", "/home",
    "/lib", "/opt", "/root", "/srv", "/usr", "/var", "/Users",
];

/// Words that lie further apart are not of one command.
const COMMAND_BYTES: usize = 1024;

/// Enough for the flags and the first paths.
const ARGUMENT_BYTES: usize = 48;
