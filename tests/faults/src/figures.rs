//! How much a run did, as a table, and what it should have done but did not.

use std::fmt;
use std::time::Duration;

use crate::check::{Breach, Record, Verdict};
use crate::door::Door;
use crate::faults::{Fault, Victim};
use crate::journal::{Event, Receipt};

/// Receipts that a run needs for each kill, or the kills met an idle bus.
const RECEIPTS_FOR_EACH_KILL: usize = 5;

pub(crate) struct Figures {
    seed: u64,
    took: Duration,
    /// Each with the least that a run must reach.
    work: Vec<(String, usize, usize)>,
    breaches: Vec<(&'static str, usize)>,
}

impl Figures {
    pub(crate) fn of(seed: u64, took: Duration, record: &Record, verdict: &Verdict) -> Self {
        let events =
            |is: &dyn Fn(&Event) -> bool| record.journal.iter().filter(|event| is(event)).count();
        macro_rules! count {
            ($($pattern:tt)*) => { events(&|event| matches!(event, $($pattern)*)) };
        }
        let kills = count!(Event::Fault(Fault::Kill(_)));
        let mut work: Vec<_> = [
            ("Kills", kills, 1),
            ("... of a bus", count!(Event::Fault(Fault::Kill(Victim::Bus(_)))), 1),
            ("... of a client", count!(Event::Fault(Fault::Kill(Victim::Client(_)))), 1),
            (
                "... of a participant or `up`",
                count!(Event::Fault(Fault::Kill(Victim::Participant(_) | Victim::Fleet))),
                1,
            ),
            ("... of a link or NATS", count!(Event::Fault(Fault::Kill(Victim::Link(_)))), 1),
            ("Connections cut", count!(Event::Fault(Fault::Cut(..))), 1),
            ("Stalls", count!(Event::Fault(Fault::Freeze(_) | Fault::Ignore(_) | Fault::Hog)), 1),
            ("Full disks", count!(Event::Fault(Fault::FullDisk)), 1),
            ("Clock jumps", count!(Event::Fault(Fault::ClockForward | Fault::ClockBack)), 1),
            ("... back, and seen in the log", verdict.standstills, 1),
            ("Log entries", verdict.entries, 1),
            ("Receipts", count!(Event::Receipt(_)), RECEIPTS_FOR_EACH_KILL * kills),
            (
                "... for a retry of what was stored",
                count!(Event::Receipt(Receipt { repeated: true, .. })),
                0,
            ),
            ("Deliveries", count!(Event::Delivered { .. }), 1),
            ("... repeated, for want of an acknowledgement", verdict.shown_again, 0),
            ("Verified answers", count!(Event::Answered { .. }), 1),
            ("Leases granted", verdict.leases, 1),
            ("Refusals by a lease", count!(Event::Refused(code) if code == "fenced"), 1),
            ("Merges", record.history.len(), 1),
            ("Times that the fleet needed a person", count!(Event::Helped(_)), 0),
            ("Tasks that must not merge", count!(Event::Task { wanted: false, .. }), 1),
        ]
        .map(|(what, figure, least)| (what.to_owned(), figure, least))
        .into();
        work.extend(Door::ALL.map(|door| {
            let sent = count!(Event::Receipt(Receipt { from, text: Some(_), .. }) if Door::of(from) == Some(door));
            (format!("Mail sent by `{}`", door.name("*")), sent, 1)
        }));
        let breaches = [
            ("Lost", Breach::Lost),
            ("Doubled", Breach::Doubled),
            ("Reordered", Breach::Reordered),
            ("Misattributed", Breach::Misattributed),
            ("Leases with two holders", Breach::TwoHolders),
            ("Merges without proof", Breach::Unproven),
            ("Failed audits", Breach::Audit),
            ("Crashes that were not injected", Breach::Crashed),
            ("Failures to recover", Breach::Stuck),
        ];
        let found = |(what, breach)| (what, verdict.breaches.get(&breach).map_or(0, Vec::len));
        Self { seed, took, work, breaches: breaches.map(found).into() }
    }

    /// What was not exercised enough for a clean verdict to mean anything.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = String> {
        let short = self.work.iter().filter(|(_, figure, least)| figure < least);
        short.map(|(what, figure, least)| {
            format!("Too little: {what}: {figure}, and {least} needed")
        })
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| Seed {}, {} s | Count |\n| --- | --- |", self.seed, self.took.as_secs())?;
        self.work.iter().try_for_each(|(what, figure, _)| write!(f, "\n| {what} | {figure} |"))?;
        self.breaches.iter().try_for_each(|(what, figure)| write!(f, "\n| **{what}** | {figure} |"))
    }
}
