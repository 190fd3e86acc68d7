//! Colours git's patch. Nothing in it is hidden, whatever its lines look like.

use maud::{Markup, html};

use super::parts::{empty, more, verbatim};

/// More lines than anyone reviews in a browser.
const LINES: usize = 5000;

/// A longer line is generated, and is cut with a mark that says so.
const LETTERS: usize = 2000;

pub(super) fn render(patch: &str, change: &str) -> Markup {
    let lines: Vec<_> = patch.split_terminator('\n').collect();
    let files =
        lines[..lines.len().min(LINES)].chunk_by(|_, next| !next.starts_with("diff --git "));
    html! {
        @if lines.is_empty() { (empty("It changes no file", html! {})) }
        (more(lines.len(), LINES, &format!("hivebus pr diff {change}")))
        @for file in files { (one_file(file)) }
    }
}

fn one_file(lines: &[&str]) -> Markup {
    let (head, hunks) =
        lines.split_at(lines.iter().position(|it| it.starts_with("@@")).unwrap_or(lines.len()));
    let named = |mark| head.iter().find_map(|line| line.strip_prefix(mark));
    let name = named("+++ b/")
        .or_else(|| named("--- a/"))
        .or_else(|| named("diff --git "))
        .unwrap_or_default();
    let telling = head
        .iter()
        .filter(|line| !["diff ", "index ", "--- ", "+++ "].iter().any(|it| line.starts_with(it)));
    let count = |mark| hunks.iter().filter(|line| line.starts_with(mark)).count();
    html! {
        details.file open {
            summary { span.mono { (verbatim(name.trim_end())) } " " span.added { "+" (count('+')) } " " span.removed { "−" (count('-')) } }
            pre tabindex="0" {
                @for line in telling { span.hunk { (verbatim(line)) } }
                @for line in hunks {
                    span.added[line.starts_with('+')].removed[line.starts_with('-')].hunk[line.starts_with("@@")] {
                        (verbatim(&format!("{:.LETTERS$}", line.trim_end_matches('\r'))))
                        @if line.chars().nth(LETTERS).is_some() { strong { " … this line goes on" } }
                    }
                }
            }
        }
    }
}
