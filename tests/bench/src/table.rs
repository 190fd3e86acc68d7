//! Results, their goals, and the Markdown table.

use std::fmt;

use crate::timing::Pair;

/// One line of the table.
pub(crate) struct Row {
    pub(crate) work: String,
    pub(crate) ours: Figure,
    pub(crate) peer: Option<(&'static str, Figure)>,
    pub(crate) goal: Goal,
}

/// A measurement.
#[derive(Clone, Copy)]
pub(crate) struct Figure(pub(crate) f64, pub(crate) Unit);

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Seconds,
    PerSecond,
    Bytes,
    PercentOfCore,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    None,
    /// None, and the ratio is one of costs.
    Growth,
    /// At least this many times the peer's speed.
    Speed(f64),
    /// At most this many times the peer's time or memory.
    Cost(f64),
    /// At most this much, in the figure's own unit.
    AtMost(f64),
    /// At least this much.
    AtLeast(f64),
}

pub(crate) fn render(rows: &[Row]) -> String {
    let head = "| Work | Ours | Peer | Ratio | Goal | Result |\n";
    let rows: String = rows.iter().map(Row::to_string).collect();
    format!("{head}| --- | --: | --- | --- | --- | --- |\n{rows}")
}

impl Row {
    /// Compares the medians of two sides' times.
    pub(crate) fn times(work: impl ToString, peer: &'static str, pair: &Pair, goal: Goal) -> Self {
        let [ours, theirs] = pair.each_ref().map(|side| Figure(side.median(), Unit::Seconds));
        Self::new(work, peer, [ours, theirs], goal)
    }

    pub(crate) fn new(
        work: impl ToString,
        peer: &'static str,
        [ours, theirs]: [Figure; 2],
        goal: Goal,
    ) -> Self {
        Self { peer: Some((peer, theirs)), ..Self::alone(work, ours, goal) }
    }

    pub(crate) fn alone(work: impl ToString, ours: Figure, goal: Goal) -> Self {
        Self { work: work.to_string(), ours, peer: None, goal }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, ours: ours @ Figure(amount, unit), peer, goal } = self;
        let share = peer.map_or(f64::NAN, |(_, theirs)| amount / theirs.0);
        let speed = if matches!(unit, Unit::PerSecond) { share } else { share.recip() };
        let ratio = match goal {
            _ if peer.is_none() => String::new(),
            Goal::Cost(_) | Goal::Growth => format!("{share:.2}× the cost"),
            _ => format!("{speed:.2}× the speed"),
        };
        let (goal, met) = match *goal {
            Goal::None | Goal::Growth => (String::new(), None),
            Goal::Speed(least) => (format!("≥ {least}×"), Some(speed >= least)),
            Goal::Cost(most) => (format!("≤ {most}×"), Some(share <= most)),
            Goal::AtMost(most) => (format!("≤ {}", Figure(most, *unit)), Some(*amount <= most)),
            Goal::AtLeast(least) => (format!("≥ {}", Figure(least, *unit)), Some(*amount >= least)),
        };
        let result = met.map_or("", |met| if met { "met" } else { "**short**" });
        let peer = peer.map(|(name, figure)| format!("{figure}, {name}")).unwrap_or_default();
        writeln!(f, "| {work} | {ours} | {peer} | {ratio} | {goal} | {result} |")
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(amount, unit) = *self;
        match unit {
            Unit::Seconds if amount < 1e-3 => write!(f, "{:.0} µs", amount * 1e6),
            Unit::Seconds if amount < 1.0 => write!(f, "{:.2} ms", amount * 1e3),
            Unit::Seconds => write!(f, "{amount:.1} s"),
            Unit::PerSecond => write!(f, "{amount:.0}/s"),
            Unit::Bytes if amount < 1e6 => write!(f, "{amount:.0} B"),
            Unit::Bytes => write!(f, "{:.1} MB", amount / 1e6),
            Unit::PercentOfCore => write!(f, "{amount:.3}% of a core"),
        }
    }
}
