//! What keeps the bridge from a step, and when it tries again.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use hivebus_protocol::Code;
use hivebus_screen::Screen;

/// The first pause after a fault. It doubles up to the longest.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

/// Enough for a cause and the end of git's output.
const TEXT_LETTERS: usize = 1500;

/// Why a step failed. The bridge reports it, and takes the step again.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// The cause and the next step. It holds no secret.
    pub(crate) text: String,
    /// The forge's status, if it answered with something other than a rate limit.
    pub(crate) status: Option<u16>,
    /// When trying again can help, if that is known.
    pub(crate) pause: Option<Duration>,
    /// Whether it is only that another bridge has the repository.
    pub(crate) fenced: bool,
}

/// Counts the faults since the last success.
#[derive(Default)]
pub(crate) struct Streak(u32);

impl Fault {
    pub(crate) fn new(text: impl AsRef<str>) -> Self {
        let text = Screen::default().redact(text.as_ref()).chars().take(TEXT_LETTERS).collect();
        Self { text, status: None, pause: None, fenced: false }
    }

    pub(crate) fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |error| Self::new(format!("cannot use {}: {error}", path.display()))
    }

    /// Whether the forge understood the request, did nothing, and would do the same again.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400 | 403..=407 | 409..=424))
    }
}

impl Streak {
    /// Notes `fault`, and returns how long to wait.
    pub(crate) fn add(&mut self, fault: &Fault) -> Duration {
        let usual = PAUSES.0.saturating_mul(2u32.saturating_pow(self.0)).min(PAUSES.1);
        self.0 = self.0.saturating_add(1);
        fault.pause.unwrap_or(usual)
    }

    /// Whether a person should hear of `fault`, which was added last. One slip is not worth it.
    pub(crate) fn is_news(&self, fault: &Fault) -> bool {
        !fault.fenced && (self.0 > 1 || fault.pause.is_some())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<hivebus_client::Error> for Fault {
    fn from(error: hivebus_client::Error) -> Self {
        let pause = match &error {
            hivebus_client::Error::Refused(refusal) => refusal.retry_after(),
            _ => None,
        };
        Self { pause, fenced: error.code() == Some(Code::Fenced), ..Self::new(error.to_string()) }
    }
}

macro_rules! faults {
    ($($error:ty),*) => {$(
        impl From<$error> for Fault {
            fn from(error: $error) -> Self {
                Self::new(error.to_string())
            }
        }
    )*};
}

faults!(
    hivebus_contracts::policy::UnfitForge,
    hivebus_checkout::Error,
    hivebus_evidence::Error,
    hivebus_process::sandbox::Error
);

#[cfg(test)]
mod tests {
    use hivebus_mutants::seeds;

    use super::*;

    #[test]
    fn any_streak_backs_off_within_the_limit_and_waits_as_long_as_it_is_asked() {
        seeds(200, |dice| {
            let (mut streak, mut usual) = (Streak::default(), PAUSES.0);
            for nth in 0..dice.u8(..80) {
                let pause = (dice.u8(..4) == 0).then(|| Duration::from_secs(dice.u64(1..3600)));
                let fault = Fault { text: String::new(), status: None, pause, fenced: dice.bool() };
                assert_eq!(streak.add(&fault), pause.unwrap_or(usual));
                let is_slip = nth == 0 && pause.is_none();
                assert_eq!(streak.is_news(&fault), !(fault.fenced || is_slip));
                usual = PAUSES.1.min(2 * usual);
            }
        });
    }
}
