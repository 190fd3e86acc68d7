//! Colours git's patch. Nothing in it is hidden, whatever its lines look like.

use hivebus_screen::text::harmless;
use maud::{Markup, html};

use super::parts::empty;

/// More lines than anyone reviews in a browser.
const LINES: usize = 5000;

/// A longer line is generated, and is cut with a mark that says so.
const LETTERS: usize = 2000;

/// The start of a patch, ready to show.
pub(crate) struct Diff {
    files: Markup,
    lines: usize,
}

impl Diff {
    pub(crate) fn of(patch: &[u8]) -> Self {
        let text = String::from_utf8_lossy(patch);
        let lines = text.split_terminator('\n');
        let shown: Vec<_> = lines.clone().take(LINES).collect();
        let files = shown.chunk_by(|_, next| !next.starts_with("diff --git "));
        Self { files: html! { @for file in files { (one_file(file)) } }, lines: lines.count() }
    }

    pub(super) fn render(&self, change: &str) -> Markup {
        html! {
            @if self.lines == 0 { (empty("It changes no file", html! {})) }
            @if self.lines > LINES {
                p.bad { "Only " (LINES) " of its " (self.lines) " lines are here. " code { "hivebus pr diff " (change) } " has them all." }
            }
            (self.files)
        }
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
            summary { span.mono { (harmless(name.trim_end())) } " " span.added { "+" (count('+')) } " " span.removed { "−" (count('-')) } }
            pre tabindex="0" {
                @for line in telling { span.hunk { (harmless(line)) } }
                @for line in hunks {
                    span.added[line.starts_with('+')].removed[line.starts_with('-')].hunk[line.starts_with("@@")] {
                        (harmless(&format!("{:.LETTERS$}", line.trim_end_matches('\r'))))
                        @if line.chars().nth(LETTERS).is_some() { strong { " … this line goes on" } }
                    }
                }
            }
        }
    }
}
