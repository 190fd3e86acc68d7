//! Queue-depth modes, and the schedules that follow them.

use jiff::civil;
use serde::{Deserialize, Serialize};

use super::{Period, Policy};

/// How much work the fleet has before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueMode {
    /// Next to none.
    Idle,
    /// A little.
    Quiet,
    /// Plenty.
    Busy,
    /// More than it can soon do.
    Surge,
}

/// The depths above which each mode begins. One that is not given follows the level and the repositories.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Depths {
    /// For [`QueueMode::Quiet`].
    pub quiet: Option<usize>,
    /// For [`QueueMode::Busy`].
    pub busy: Option<usize>,
    /// For [`QueueMode::Surge`].
    pub surge: Option<usize>,
}

/// A task that an agent is given unasked, and how often in each mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// What it is to do. Its repositories take turns.
    pub task: String,
    /// While idle, and in any mode that is not given.
    pub idle: Option<Cadence>,
    /// While quiet.
    pub quiet: Option<Cadence>,
    /// While busy.
    pub busy: Option<Cadence>,
    /// In a surge.
    pub surge: Option<Cadence>,
}

/// How often a scheduled task starts. It is written `2h`, `09:30`, `continuous` or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Cadence {
    /// Never.
    Off,
    /// Shortly after each turn ends.
    Continuous,
    /// At this interval.
    Every(Period),
    /// Each day, this many minutes after midnight UTC.
    Daily(u16),
}

impl Policy {
    /// The mode of a queue that is this deep.
    pub fn queue_mode(&self, depth: usize) -> QueueMode {
        let Depths { quiet, busy, surge } = self.governor.depth;
        let per_repo = match i64::from(self.level) {
            ..=2 => [20, 10, 2],
            3 => [15, 10, 3],
            _ => [10, 5, 2],
        };
        let ladder =
            [(QueueMode::Surge, surge), (QueueMode::Busy, busy), (QueueMode::Quiet, quiet)];
        let reached = ladder.into_iter().zip(per_repo).find(|((_, given), per_repo)| {
            depth > given.unwrap_or(per_repo * self.repos.len().max(1))
        });
        reached.map_or(QueueMode::Idle, |((mode, _), _)| mode)
    }
}

impl Schedule {
    /// How often it starts in `mode`.
    pub fn cadence(&self, mode: QueueMode) -> Cadence {
        let given = match mode {
            QueueMode::Idle => self.idle,
            QueueMode::Quiet => self.quiet,
            QueueMode::Busy => self.busy,
            QueueMode::Surge => self.surge,
        };
        given.or(self.idle).unwrap_or(Cadence::Off)
    }
}

impl TryFrom<String> for Cadence {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = match text.trim() {
            "off" => Some(Self::Off),
            "continuous" => Some(Self::Continuous),
            clock if clock.contains(':') => civil::Time::strptime("%H:%M", clock)
                .ok()
                .map(|time| Self::Daily(time.hour() as u16 * 60 + time.minute() as u16)),
            period => period.parse().ok().filter(|p: &Period| !p.0.is_zero()).map(Self::Every),
        };
        read.ok_or("write an interval such as 2h, a time in UTC such as 09:30, continuous or off")
    }
}

impl From<Cadence> for String {
    fn from(cadence: Cadence) -> Self {
        match cadence {
            Cadence::Off => "off".into(),
            Cadence::Continuous => "continuous".into(),
            Cadence::Every(period) => period.into(),
            Cadence::Daily(minutes) => format!("{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

words!(QueueMode);
