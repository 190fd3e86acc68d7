//! Spend: the last seven days against the budget.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hivebus_board::{Allowance, Board, Charge, WINDOW};
use hivebus_client::now;
use hivebus_contracts::work::Spend;
use hivebus_protocol::Time;
use maud::{Markup, html};

use super::parts::{cost, empty, table};

/// Bars in the chart: one for every six hours.
const BARS: u32 = 28;

/// Colours that can be told apart. The last stands for all the rest.
const COLOURS: usize = 6;

/// The chart's height in its own units.
const HEIGHT: f64 = 100.0;

/// How the chart is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Choice {
    by_repo: bool,
    dollars: bool,
}

impl Choice {
    pub(super) fn of(given: impl Fn(&str) -> Option<String>) -> Self {
        let is = |name, value| given(name).as_deref() == Some(value);
        Self { by_repo: is("by", "repo"), dollars: is("in", "dollars") }
    }

    fn name(self, charge: &Charge) -> &str {
        if self.by_repo { &charge.repo } else { &charge.agent }
    }

    fn amount(self, spend: Spend) -> u64 {
        if self.dollars { spend.micros } else { spend.tokens }
    }

    fn words(self, amount: u64) -> String {
        if self.dollars {
            Allowance::dollars(amount)
        } else {
            format!("{} tokens", Allowance::tokens(amount))
        }
    }

    fn link(self, to: Self, words: &str) -> Markup {
        let (by, unit) = (
            if to.by_repo { "repo" } else { "agent" },
            if to.dollars { "dollars" } else { "tokens" },
        );
        html! { a href={ "/spend?by=" (by) "&in=" (unit) } aria-current=[(self == to).then_some("true")] { (words) } }
    }
}

pub(super) fn page(board: &Board, choice: Choice) -> Markup {
    let (allowance, names) = (board.allowance(now()), spenders(board, choice));
    let tile = |choice: Choice| {
        let (spent, limit) = (choice.amount(allowance.spent), choice.amount(allowance.limit));
        html! {
            div {
                strong { (choice.words(spent)) }
                @if limit == 0 { "with no limit" } @else {
                    "of " (choice.words(limit)) progress max=(limit) value=(spent) aria-label="Share of the budget" {}
                }
            }
        }
    };
    html! {
        h1 { "Spend" }
        div.tiles #totals { (tile(Choice { dollars: false, ..choice })) (tile(Choice { dollars: true, ..choice })) }
        @if names.is_empty() {
            (empty("Nothing was spent in the last seven days", html! { "An idle fleet calls no model." }))
        } @else {
            section #chart {
                div.heading {
                    h2 { "The last seven days, added up" }
                    nav.switch aria-label="Grouping" {
                        (choice.link(Choice { by_repo: false, ..choice }, "By agent"))
                        (choice.link(Choice { by_repo: true, ..choice }, "By repository"))
                    }
                    nav.switch aria-label="Unit" {
                        (choice.link(Choice { dollars: false, ..choice }, "Tokens"))
                        (choice.link(Choice { dollars: true, ..choice }, "Dollars"))
                    }
                }
                (chart(board, choice, &names, choice.amount(allowance.limit)))
            }
            div.columns #shares { (shares(board, Choice { by_repo: false, ..choice })) (shares(board, Choice { by_repo: true, ..choice })) }
        }
    }
}

/// Who spent within the window, the most first, with their unmetered turns.
fn spenders(board: &Board, choice: Choice) -> Vec<(&str, Spend, u32)> {
    let names: BTreeSet<_> =
        board.spending().charges().map(|(_, charge)| choice.name(charge)).collect();
    let sum = |name| {
        let (spend, unmetered) = board.spending().sum(now(), |charge| choice.name(charge) == name);
        (name, spend, unmetered)
    };
    let mut sums: Vec<_> =
        names.into_iter().map(sum).filter(|it| (it.1, it.2) != Default::default()).collect();
    sums.sort_by_key(|(_, spend, _)| Reverse(choice.amount(*spend)));
    sums
}

fn chart(board: &Board, choice: Choice, names: &[(&str, Spend, u32)], limit: u64) -> Markup {
    let bars = bars(board, choice, names, now());
    let total: u64 = bars.last().map_or(0, |last| last.iter().sum());
    let scale = HEIGHT / (limit.max(total).max(1) as f64 * 1.12);
    let line = HEIGHT - limit as f64 * scale;
    html! {
        figure {
            svg role="img" aria-label={ (choice.words(total)) " spent in the last seven days" } {
                @for (index, bar) in bars.iter().enumerate() {
                    @for (colour, amount) in bar.iter().enumerate().filter(|(_, amount)| **amount > 0) {
                        @let top = HEIGHT - bar[..=colour].iter().sum::<u64>() as f64 * scale;
                        rect class={ "series-" (colour) } x=(percent((index as f64 + 0.1) * 100.0 / f64::from(BARS)))
                            width=(percent(80.0 / f64::from(BARS))) y=(percent(top)) height=(percent(*amount as f64 * scale)) {
                            title { (label(names, colour)) ": " (choice.words(*amount)) }
                        }
                    }
                }
                @if limit > 0 {
                    line x1="0" x2="100%" y1=(percent(line)) y2=(percent(line)) {}
                    text x="0" y=(percent(line)) dy="-6" { "Budget: " (choice.words(limit)) }
                }
            }
            div.axis { span { "7 days ago" } span { "now" } }
            figcaption {
                @for colour in 0..names.len().min(COLOURS) { span { i class={ "series-" (colour) } {} (label(names, colour)) } }
            }
        }
    }
}

/// For each bar, what each colour had spent by its end.
fn bars(
    board: &Board,
    choice: Choice,
    names: &[(&str, Spend, u32)],
    now: Time,
) -> Vec<[u64; COLOURS]> {
    let mut bars = vec![[0; COLOURS]; BARS as usize];
    for (hour, charge) in board.spending().charges().filter(|(hour, _)| now.since(*hour) < WINDOW) {
        let ago = now.since(hour).as_secs() / (WINDOW / BARS).as_secs();
        let rank =
            names.iter().position(|(name, ..)| *name == choice.name(charge)).unwrap_or(COLOURS);
        for bar in bars.iter_mut().rev().take(ago as usize + 1) {
            bar[rank.min(COLOURS - 1)] += choice.amount(charge.spend);
        }
    }
    bars
}

fn label<'a>(names: &[(&'a str, Spend, u32)], colour: usize) -> &'a str {
    let own = names.get(colour).filter(|_| colour < COLOURS - 1 || names.len() == COLOURS);
    own.map_or("the rest", |(name, ..)| name)
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

fn shares(board: &Board, choice: Choice) -> Markup {
    let heading = if choice.by_repo { "Repository" } else { "Agent" };
    let row = |(name, spend, unmetered): (&str, Spend, u32)| {
        let turns = html! { @if unmetered > 0 { (unmetered) } };
        (
            format!("{heading}-{name}"),
            [html! { strong { (name) } }, html! { (cost(spend, false)) }, turns],
        )
    };
    table([heading, "Spend", "Unmetered turns"], spenders(board, choice).into_iter().map(row))
}
