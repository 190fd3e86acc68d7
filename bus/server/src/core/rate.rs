//! The per-sender rate limit, which stops a runaway loop from filling the disk.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use hivebus_protocol::{Code, Refusal, Time, limits};

pub(super) struct Rates {
    per_second: NonZeroU32,
    /// When each sender will have paid off what it has sent.
    paid_off: HashMap<String, Time>,
}

impl Rates {
    pub(super) fn new(per_second: NonZeroU32) -> Self {
        Self { per_second, paid_off: HashMap::new() }
    }

    pub(super) fn spend(&mut self, sender: &str, now: Time) -> Result<(), Refusal> {
        if self.paid_off.len() >= 4 * limits::CONNECTIONS {
            self.paid_off.retain(|_, paid_off| *paid_off > now);
        }
        let paid_off = self.paid_off.entry(sender.into()).or_insert(now);
        // Nobody can owe more than a burst, so a later time is from before the clock was set back.
        if !(now..=now + limits::BURST).contains(paid_off) {
            *paid_off = now;
        }
        let next = *paid_off + Duration::from_secs(1) / self.per_second.get();
        let wait = next.since(now + limits::BURST);
        if wait.is_zero() {
            *paid_off = next;
            return Ok(());
        }
        let (rate, ms) = (self.per_second, wait.as_micros().div_ceil(1000).max(1) as u64);
        let message =
            format!("{sender} is sending more than {rate} messages a second; retry in {ms} ms");
        Err(Refusal { retry_after_ms: Some(ms), ..Code::RateLimited.because(message) })
    }
}
