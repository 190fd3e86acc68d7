//! What to send to one site, and when. It does no I/O, and is told the time.
//!
//! Batches go out without waiting for the site, so that NATS holds them while either side sleeps.
//! Each names the one before it. A site that misses one says so, and all that it has not confirmed
//! is sent again. A batch that is lost with none behind it is found by a probe.

use std::time::{Duration, Instant};

use hivebus_protocol::Digest;
use hivebus_protocol::link::{Mark, Progress};

use crate::frame::Standing;

/// How long a confirmation waits for a frame that is going that way anyway.
const GATHER: Duration = Duration::from_millis(20);

/// How long a site has to answer before it is probed. The wait doubles up to the longest.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PATIENCE: Duration = Duration::from_secs(64);

/// Probes in a row that a site may leave unanswered and still be shown as online.
const MISSES_FORGIVEN: u32 = 1;

/// How far the sending has got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Position {
    pub(crate) after: Option<Mark>,
    pub(crate) hosts: Option<Digest>,
}

/// A frame from the site that the bus has dealt with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heard {
    /// What the site said of our traffic.
    pub(crate) standing: Standing,
    /// What the bus now has of the site's.
    pub(crate) progress: Progress,
    /// Whether the bus could not take its batch.
    pub(crate) gap: bool,
    pub(crate) had_batch: bool,
    pub(crate) had_presence: bool,
}

/// A frame that is due, though the bus has nothing new.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    /// Says how much has arrived.
    Confirmation,
    /// Also asks whether everything has arrived, and tells a site that answers who is online.
    Probe,
}

pub(crate) struct Course {
    pub(crate) position: Position,
    /// Whether the site's link answers.
    pub(crate) online: bool,
    /// What we tell the site of its traffic.
    ours: Standing,
    /// The last packet sent.
    serial: u64,
    /// The last packet that wants an answer and has none.
    unanswered: Option<u64>,
    /// The packets up to here came before the last step back, so a gap in them is mended.
    mended: u64,
    /// The packets up to here came before we asked who is online.
    greeted: u64,
    misses: u32,
    overdue: Option<Instant>,
    owed: Option<(Instant, Due)>,
}

impl Course {
    pub(crate) fn new(progress: &Progress, now: Instant) -> Self {
        let mut course = Self {
            position: Position::default(),
            online: false,
            ours: Standing::default(),
            serial: 0,
            unanswered: None,
            mended: 0,
            greeted: 0,
            misses: 0,
            overdue: None,
            owed: None,
        };
        course.note(progress);
        course.start_over(now);
        course
    }

    /// Greets the site at once, because whatever lay between may have lost something.
    pub(crate) fn start_over(&mut self, now: Instant) {
        (self.ours.hello, self.greeted, self.misses) = (true, self.serial, 0);
        (self.owed, self.overdue) = (Some((now, Due::Probe)), None);
    }

    /// Takes a frame from the site, and returns whether sending has to step back.
    pub(crate) fn hear(&mut self, heard: &Heard, now: Instant) -> bool {
        let Heard { standing, progress, gap, had_batch, had_presence } = *heard;
        self.note(&progress);
        if gap {
            self.ours.gap = progress.serial;
        }
        // Our numbers come from the clock, which may have been set back since the last run.
        self.serial = self.serial.max(standing.seen);
        self.unanswered = self.unanswered.filter(|serial| *serial > standing.seen);
        (self.misses, self.overdue) = (0, self.unanswered.map(|_| now + FIRST_PATIENCE));
        if standing.bye {
            self.lose_touch();
            return false;
        }
        self.ours.hello &= !(had_presence && standing.seen > self.greeted);
        if !std::mem::replace(&mut self.online, true) || standing.hello {
            self.owe(Due::Probe, now);
        } else if had_batch {
            self.owe(Due::Confirmation, now);
        }
        let missed = standing.gap > self.mended;
        if missed {
            self.step_back(Position { after: None, hosts: standing.hosts });
        }
        missed
    }

    /// Has the frames after `position` sent again.
    pub(crate) fn step_back(&mut self, position: Position) {
        (self.position, self.mended) = (position, self.serial);
    }

    /// Has a frame sent shortly, unless one is owed that does as much.
    pub(crate) fn owe(&mut self, due: Due, now: Instant) {
        let (at, owed) = self.owed.unwrap_or((now + GATHER, due));
        self.owed = Some((at, if due == Due::Probe { due } else { owed }));
    }

    /// When [`Course::due`] will next have something. An idle link has no timer.
    pub(crate) fn wake_at(&self) -> Option<Instant> {
        self.owed.map(|(at, _)| at).into_iter().chain(self.overdue).min()
    }

    pub(crate) fn due(&mut self, now: Instant) -> Option<Due> {
        if self.overdue.take_if(|overdue| *overdue <= now).is_some() {
            self.misses += 1;
            if self.misses > MISSES_FORGIVEN && self.online {
                self.lose_touch();
            }
            self.owed = Some((now, Due::Probe));
        }
        self.owed.take_if(|(at, _)| *at <= now).map(|(_, due)| due)
    }

    /// What the next frame says, and the number of its first packet.
    pub(crate) fn next_frame(&self, clock_micros: u64) -> (Standing, u64) {
        (self.ours, clock_micros.max(self.serial.saturating_add(1)))
    }

    /// Notes a frame that ended with packet `serial`.
    pub(crate) fn sent(&mut self, serial: u64, had_batch: bool, now: Instant) {
        self.serial = serial;
        self.owed.take_if(|(_, due)| *due == Due::Confirmation);
        if had_batch {
            let patience = FIRST_PATIENCE.saturating_mul(2u32.saturating_pow(self.misses));
            self.unanswered = Some(serial);
            self.overdue.get_or_insert(now + patience.min(LONGEST_PATIENCE));
        }
    }

    fn lose_touch(&mut self) {
        (self.online, self.ours.hello, self.greeted) = (false, true, self.serial);
    }

    fn note(&mut self, &Progress { received, hosts, serial, .. }: &Progress) {
        self.ours = Standing { seen: serial, received, hosts, ..self.ours };
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    /// A course whose greeting, packet 1, and probe, packet 2, were answered.
    fn settled(now: Instant) -> Course {
        let mut course = Course::new(&Progress::default(), now);
        for serial in [1, 2] {
            assert_eq!(course.due(now + GATHER), Some(Due::Probe));
            course.sent(serial, true, now);
            course.hear(&Heard { had_presence: true, ..answer(serial, 0) }, now);
        }
        course
    }

    fn answer(seen: u64, gap: u64) -> Heard {
        Heard { standing: Standing { seen, gap, ..Standing::default() }, ..Heard::default() }
    }

    #[test]
    fn an_idle_link_sets_no_timer() {
        let course = settled(Instant::now());
        assert!(course.online && !course.ours.hello);
        assert_eq!(course.wake_at(), None);
    }

    #[test]
    fn one_loss_causes_one_step_back_however_many_batches_follow_it() {
        let now = Instant::now();
        let mut course = settled(now);
        course.sent(5, true, now);
        assert!(course.hear(&answer(4, 4), now));
        course.sent(6, true, now);
        assert!(!course.hear(&answer(5, 5), now));
        assert!(course.hear(&answer(6, 6), now));
    }

    #[test]
    fn a_site_that_is_silent_for_a_day_goes_offline_and_is_probed_once_a_minute() {
        let start = Instant::now();
        let (mut course, mut probes) = (settled(start), 0);
        course.sent(3, true, start);
        while let Some(now) = course.wake_at().filter(|at| (*at - start).as_secs() < 86_400) {
            assert_eq!(course.due(now), Some(Due::Probe));
            probes += 1;
            course.sent(3 + probes, true, now);
        }
        assert!(!course.online && course.ours.hello);
        assert!((1300..1440).contains(&probes), "{probes}");
    }

    #[test]
    fn numbers_rise_past_those_of_a_run_whose_clock_was_ahead() {
        let now = Instant::now();
        let mut course = Course::new(&Progress::default(), now);
        course.hear(&answer(9000, 0), now);
        assert_eq!(course.next_frame(100).1, 9001);
    }

    /// The far site takes a batch only if it has all before it. Batches and answers get lost.
    #[test]
    fn after_any_losses_everything_arrives_and_the_link_falls_silent() {
        const ITEMS: u32 = 20;
        for seed in 0..300 {
            let (mut dice, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let (mut course, mut far) = (settled(now), Standing::default());
            let (mut sent, mut received, mut confirmed, mut frames) = (0, 0, 0, 0);
            while sent < ITEMS || course.wake_at().is_some() {
                let after = sent;
                if sent < ITEMS && (course.wake_at().is_none() || dice.bool()) {
                    sent += 1;
                } else {
                    now = now.max(course.wake_at().unwrap());
                    assert_eq!(course.due(now), Some(Due::Probe), "seed {seed}");
                }
                let (_, serial) = course.next_frame(dice.u64(..50));
                assert!(serial > far.seen && frames < 1000, "seed {seed}");
                course.sent(serial, true, now);
                frames += 1;
                let mut is_lost = || frames < 100 && dice.u8(..3) == 0;
                if is_lost() {
                    continue;
                }
                far.seen = serial;
                if after <= received {
                    received = received.max(sent)
                } else {
                    far.gap = serial
                }
                if !is_lost() {
                    confirmed = received;
                    if course.hear(&Heard { standing: far, ..Heard::default() }, now) {
                        sent = confirmed;
                    }
                }
            }
            assert_eq!((received, confirmed, course.online), (ITEMS, ITEMS, true), "seed {seed}");
        }
    }
}
