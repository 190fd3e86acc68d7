//! Instants, read and written as the v0 protocol does.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use jiff::civil::DateTime;

/// An instant and the UTC offset that it was written in. Only the instant is compared.
///
/// The default is v0's zero time, `0001-01-01T00:00:00Z`, which stands for "not set".
#[derive(Clone, Copy)]
pub struct Time {
    since_epoch: SignedDuration,
    offset_minutes: i16,
}

/// Text that is not an RFC 3339 time.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an RFC 3339 time such as 2027-01-31T09:30:00Z")]
pub struct TimeError(String);

impl Time {
    /// `0001-01-01T00:00:00Z`.
    pub const ZERO: Self = Self::utc(SignedDuration::from_secs(-62_135_596_800));

    /// `9999-12-31T23:59:59Z`, where arithmetic saturates.
    pub const MAX: Self = Self::utc(SignedDuration::from_secs(253_402_300_799));

    /// The instant this many microseconds after 1970.
    pub fn from_micros(micros: i64) -> Self {
        Self::clamped(SignedDuration::from_micros(micros))
    }

    /// Whole microseconds since 1970, which is how the log stores time.
    pub fn micros(self) -> i64 {
        self.since_epoch.as_micros() as i64
    }

    /// The same instant in UTC, without its fraction of a second.
    #[must_use]
    pub fn whole_seconds(self) -> Self {
        Self::utc(SignedDuration::from_secs(self.since_epoch.as_secs()))
    }

    /// How long after `earlier` this is, or zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        (self.since_epoch - earlier.since_epoch).try_into().unwrap_or_default()
    }

    const fn utc(since_epoch: SignedDuration) -> Self {
        Self { since_epoch, offset_minutes: 0 }
    }

    fn clamped(since_epoch: SignedDuration) -> Self {
        Self::utc(since_epoch).clamp(Self::ZERO, Self::MAX)
    }

    /// General parsers take forms that v0 refuses, and then two verifiers would disagree.
    fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_once('T')?;
        let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
        let [year, month, day] = numbers(date, '-', [4, 2, 2])?;
        let [hour, minute, second] =
            numbers(clock, ':', [2, 2, 2]).or_else(|| numbers(clock, ':', [1, 2, 2]))?;
        if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let nanos = format!("{fraction:0<9.9}").parse().ok()?;
        let offset_minutes = match zone.split_at(1) {
            ("Z", "") => 0,
            (sign @ ("+" | "-"), offset) => match numbers(offset, ':', [2, 2])? {
                [hours @ ..24, minutes @ ..60] if sign == "+" => hours * 60 + minutes,
                [hours @ ..24, minutes @ ..60] => -(hours * 60 + minutes),
                _ => return None,
            },
            _ => return None,
        };
        let [month, day, hour, minute, second] =
            [month, day, hour, minute, second].map(|n| n as i8);
        let local = DateTime::new(year, month, day, hour, minute, second, nanos).ok()?;
        let offset = SignedDuration::from_mins(offset_minutes.into());
        Some(Self { since_epoch: local.duration_since(EPOCH) - offset, offset_minutes })
    }
}

/// Splits `text` into decimal numbers of exactly these widths.
fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i16; N]> {
    let mut parts = text.split(separator);
    let mut out = [0; N];
    for (number, width) in out.iter_mut().zip(widths) {
        let digits = |part: &&str| part.len() == width && part.bytes().all(|b| b.is_ascii_digit());
        *number = parts.next().filter(digits)?.parse().ok()?;
    }
    parts.next().is_none().then_some(out)
}

impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        Self::parse(text).ok_or_else(|| TimeError(text.chars().take(64).collect()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset_minutes;
        let local =
            EPOCH.saturating_add(self.since_epoch + SignedDuration::from_mins(offset.into()));
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs());
        match offset {
            0 => write!(f, "{local}Z"),
            _ => write!(f, "{local}{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

crate::serde_as_text!(Time);

impl Default for Time {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::clamped(
            SignedDuration::system_until(SystemTime::UNIX_EPOCH, time).unwrap_or_default(),
        )
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let duration = duration.try_into().unwrap_or(SignedDuration::MAX);
        Self::clamped(self.since_epoch.saturating_add(duration))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        let duration = duration.try_into().unwrap_or(SignedDuration::MAX);
        Self::clamped(self.since_epoch.saturating_sub(duration))
    }
}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.since_epoch.cmp(&other.since_epoch)
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.since_epoch == other.since_epoch
    }
}

impl Eq for Time {}

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepted_forms_are_written_canonically() {
        for (text, want) in [
            ("2026-06-17T9:30:00,500Z", "2026-06-17T09:30:00.5Z"),
            ("2026-06-17T09:30:00.1234567899-00:00", "2026-06-17T09:30:00.123456789Z"),
            ("2026-06-17T09:30:00-03:30", "2026-06-17T09:30:00-03:30"),
            ("9999-12-31T23:59:59-23:59", "9999-12-31T23:59:59-23:59"),
            ("0001-01-01T00:00:00Z", &Time::ZERO.to_string()),
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), want);
        }
    }

    #[test]
    fn forms_that_v0_refuses_are_refused() {
        for clock in [
            "T09:30:60Z",
            "T09:30:00",
            "T09:30:00+0200",
            " 09:30:00Z",
            "T09:30:00.Z",
            "t09:30:00z",
            "T24:00:00Z",
            "T09:30Z",
            "T09:30:00Zx",
            "T09:30:00+24:00",
            "T09:30:00.é5Z",
        ] {
            assert!(format!("2026-06-17{clock}").parse::<Time>().is_err(), "{clock}");
        }
        assert!("2026-02-30T09:30:00Z".parse::<Time>().is_err());
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Time::from_micros(0) + Duration::MAX, Time::MAX);
        assert_eq!(Time::from_micros(0) - Duration::MAX, Time::ZERO);
    }
}
