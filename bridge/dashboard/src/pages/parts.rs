//! What several pages are built from.

use hivebus_board::{Allowance, Stage, Wait};
use hivebus_contracts::work::Spend;
use hivebus_protocol::{Json, Time};
use hivebus_screen::text::harmless;
use maud::{Markup, Render, html};

use crate::act::Deed;
use crate::passes::{Pass, digest};

/// How a word is coloured. The word itself always says the same.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Busy,
    Waiting,
    Bad,
    Quiet,
}

pub(super) fn badge(tone: Tone, word: impl Render) -> Markup {
    let class = ["good", "busy", "waiting", "bad", "quiet"][tone as usize];
    html! { span.badge.(class) { (word) } }
}

pub(super) fn stage(stage: Stage) -> Markup {
    let tone = match stage {
        Stage::Running => Tone::Busy,
        Stage::Parked => Tone::Bad,
        Stage::Held | Stage::Proposed => Tone::Waiting,
        Stage::Done => Tone::Good,
        Stage::Queued | Stage::Closed | Stage::Cancelled => Tone::Quiet,
    };
    badge(tone, stage.to_string())
}

pub(super) fn button(pass: &Pass, deed: Deed) -> Markup {
    form(pass, deed, None)
}

/// A button, with a field for words if there is a `prompt`. A person who may not press it sees why.
pub(super) fn form(pass: &Pass, deed: Deed, prompt: Option<&str>) -> Markup {
    let (words, may) = (deed.words().0, pass.rank >= deed.rank());
    let leads = matches!(
        deed,
        Deed::Approve(_) | Deed::Allow(..) | Deed::Decide(..) | Deed::AddTask(_) | Deed::Resume(..)
    );
    let id = format!("do-{:.12}", digest(&format!("{words} {}", deed.object())));
    html! {
        form.deed.wide[prompt.is_some()] id=(id) method="post" action="/act" {
            input type="hidden" name="deed" value=(Json::of(&deed).text());
            @if let Some(prompt) = prompt.filter(|_| may) {
                input name="text" placeholder=(prompt) aria-label=(prompt) autocomplete="off";
            }
            button.leads[leads] disabled[!may] title=[(!may).then(|| format!("This takes the role {}", deed.rank()))] {
                (words)
            }
        }
    }
}

/// The address of a page, with others' text in its query.
pub(super) fn address(path: &str, query: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
    )
}

/// A link to the page of the task, change or thread with this id.
pub(super) fn link(kind: &str, id: &str, words: &str) -> Markup {
    html! { a href=(address(&format!("/{kind}"), &[("id", id)])) { bdi { (words) } } }
}

/// A link to one entry of the log.
pub(super) fn entry(seq: u64) -> Markup {
    html! { a.mono href={ "/log?entry=" (seq) } { "#" (seq) } }
}

/// The browser words it, so that a page does not change merely by ageing.
pub(super) fn when(time: Time) -> Markup {
    html! { time datetime=(time.whole_seconds()) title=(time.whole_seconds()) { (time.whole_seconds()) } }
}

pub(super) fn commit(id: &str) -> Markup {
    html! { code title=(id) { (format!("{id:.10}")) } }
}

pub(super) fn quote(text: &str) -> Markup {
    html! { @if !text.trim().is_empty() { pre tabindex="0" { (harmless(text.trim_end())) } } }
}

/// A sentence that was written for a terminal, with its `commands` set off.
pub(super) fn prose(text: &str) -> Markup {
    let balanced = text.matches('`').count().is_multiple_of(2);
    let parts = text.splitn(if balanced { usize::MAX } else { 1 }, '`').enumerate();
    html! { @for (index, part) in parts { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(super) fn why(wait: &Wait) -> Markup {
    html! { (prose(&wait.why)) @if let Some(until) = wait.until { "; that ends " (when(until)) } }
}

/// Turns that reported nothing are not shown as free.
pub(super) fn cost(spend: Spend, unmetered: bool) -> String {
    let tokens = (spend.tokens > 0).then(|| format!("{} tokens", Allowance::tokens(spend.tokens)));
    let dollars = (spend.micros > 0).then(|| Allowance::dollars(spend.micros));
    [tokens, dollars, unmetered.then(|| "unmetered".into())]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" · ")
}

pub(super) fn empty(heading: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (heading) } p { (advice) } } }
}

/// A table that becomes a list in a narrow window. Empty columns are left out.
///
/// Each row has an id that outlasts its place.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = (String, [Markup; N])>,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    let filled = |column: &usize| rows.iter().any(|(_, cells)| !cells[*column].0.is_empty());
    let columns: Vec<_> = (0..N).filter(filled).collect();
    html! {
        table {
            thead { tr { @for column in &columns { th scope="col" { (headings[*column]) } } } }
            tbody {
                @for (id, cells) in &rows {
                    tr id={ "row-" (id) } {
                        @for column in &columns { td data-heading=(headings[*column]) { (cells[*column]) } }
                    }
                }
            }
        }
    }
}

/// Says how many of a list's items are not shown.
pub(super) fn more(count: usize, shown: usize, command: &str) -> Markup {
    html! { @if count > shown { p.note { (count - shown) " more; " code { (command) } " lists them." } } }
}

/// A line for each of these facts that has a value.
pub(super) fn facts<const N: usize>(facts: [(&str, Option<Markup>); N]) -> Markup {
    html! { dl { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}
