//! What was spent, and what the budget leaves.

use std::collections::VecDeque;
use std::time::Duration;

use hivebus_contracts::work::Spend;
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

use crate::Board;

const HOUR: Duration = Duration::from_secs(3600);

/// The span that a budget covers.
pub const WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);

/// How long charges are kept: a chart can compare this window with the one before.
const KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

/// What was spent in the last two weeks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending(VecDeque<Hour>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hour {
    start: Time,
    total: Spend,
    charges: Vec<Charge>,
}

/// What one agent spent on one repository in one hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The agent.
    pub agent: String,
    /// The repository.
    pub repo: String,
    /// What was reported.
    pub spend: Spend,
    /// Turns that ended without reporting anything.
    pub unmetered: u32,
}

/// The budget at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Allowance {
    /// What the last seven days cost.
    pub spent: Spend,
    /// What they may cost. A limit of 0 is none.
    pub limit: Spend,
}

impl Spending {
    /// Every charge that is kept, with the start of its hour, the oldest first.
    pub fn charges(&self) -> impl Iterator<Item = (Time, &Charge)> {
        self.0.iter().flat_map(|hour| hour.charges.iter().map(|charge| (hour.start, charge)))
    }

    /// The sum of the charges that `wanted` picks, in the window that ends at `now`, and their unmetered turns.
    pub fn sum(&self, now: Time, wanted: impl Fn(&Charge) -> bool) -> (Spend, u32) {
        let charges = self.window(now).flat_map(|hour| &hour.charges).filter(|c| wanted(c));
        charges.fold(Default::default(), |(spend, unmetered), charge| {
            (plus(spend, charge.spend), unmetered + charge.unmetered)
        })
    }

    /// When the oldest spend that counts at `now` stops counting.
    pub fn next_relief(&self, now: Time) -> Option<Time> {
        self.window(now).find(|hour| hour.total != Spend::default()).map(Hour::expiry)
    }

    pub(crate) fn add(&mut self, at: Time, new: Charge) {
        let start =
            Time::from_micros(at.micros() - at.micros().rem_euclid(HOUR.as_micros() as i64));
        if self.0.back().is_none_or(|hour| hour.start < start) {
            self.0.retain(|hour| at < hour.start + KEPT);
            self.0.push_back(Hour { start, total: Spend::default(), charges: Vec::new() });
        }
        let Some(hour) = self.0.back_mut() else { return };
        hour.total = plus(hour.total, new.spend);
        match hour.charges.iter_mut().find(|c| c.agent == new.agent && c.repo == new.repo) {
            Some(charge) => {
                charge.spend = plus(charge.spend, new.spend);
                charge.unmetered += new.unmetered;
            }
            None => hour.charges.push(new),
        }
    }

    fn window(&self, now: Time) -> impl Iterator<Item = &Hour> {
        self.0.range(self.0.partition_point(|hour| hour.expiry() <= now)..)
    }
}

impl Hour {
    /// From its end, so that nothing is forgotten before seven days have passed.
    fn expiry(&self) -> Time {
        self.start + HOUR + WINDOW
    }
}

impl Board {
    /// The budget at `now`.
    pub fn allowance(&self, now: Time) -> Allowance {
        let budget = &self.policy().budget;
        Allowance {
            spent: self.spending.window(now).map(|hour| hour.total).fold(Spend::default(), plus),
            limit: Spend { tokens: budget.tokens, micros: (budget.dollars * 1e6).round() as u64 },
        }
    }
}

impl Allowance {
    /// How much of the nearer limit is used, in whole percent.
    pub fn percent(&self) -> u64 {
        let share = |spent: u64, limit| spent.saturating_mul(100).checked_div(limit).unwrap_or(0);
        share(self.spent.tokens, self.limit.tokens).max(share(self.spent.micros, self.limit.micros))
    }

    /// Whether either limit is reached.
    pub fn is_spent(&self) -> bool {
        self.tokens_left() == Some(0) || self.micros_left() == Some(0)
    }

    /// The tokens that are left, if they are limited.
    pub fn tokens_left(&self) -> Option<u64> {
        (self.limit.tokens > 0).then(|| self.limit.tokens.saturating_sub(self.spent.tokens))
    }

    /// The millionths of a dollar that are left, if they are limited.
    pub fn micros_left(&self) -> Option<u64> {
        (self.limit.micros > 0).then(|| self.limit.micros.saturating_sub(self.spent.micros))
    }

    /// A count of tokens, for people.
    pub fn tokens(count: u64) -> String {
        let (unit, letter) = match count {
            ..10_000 => return count.to_string(),
            10_000..1_000_000 => (1_000, 'k'),
            1_000_000..1_000_000_000 => (1_000_000, 'M'),
            _ => (1_000_000_000, 'G'),
        };
        match (count / unit, count % unit * 10 / unit) {
            (whole, 0) => format!("{whole}{letter}"),
            (whole, tenth) => format!("{whole}.{tenth}{letter}"),
        }
    }

    /// Millionths of a dollar, for people.
    pub fn dollars(micros: u64) -> String {
        format!("${:.2}", micros as f64 / 1e6)
    }
}

impl std::fmt::Display for Allowance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let of = |spent, limit, show: fn(u64) -> String| match limit {
            0 => show(spent),
            _ => format!("{} of {}", show(spent), show(limit)),
        };
        let tokens = of(self.spent.tokens, self.limit.tokens, Self::tokens);
        let dollars = of(self.spent.micros, self.limit.micros, Self::dollars);
        write!(f, "{tokens} tokens and {dollars} in 7 days")
    }
}

pub(crate) fn plus(a: Spend, b: Spend) -> Spend {
    Spend { tokens: a.tokens.saturating_add(b.tokens), micros: a.micros.saturating_add(b.micros) }
}

/// By how much `total` exceeds what was `charged` already.
pub(crate) fn beyond(total: Spend, charged: Spend) -> Spend {
    Spend {
        tokens: total.tokens.saturating_sub(charged.tokens),
        micros: total.micros.saturating_sub(charged.micros),
    }
}
