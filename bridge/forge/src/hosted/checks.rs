//! What a forge's checks add up to.

use std::time::Duration;

use globset::Glob;
use hivebus_contracts::forge::{Check, CheckState, OUTPUT_BYTES};
use hivebus_screen::Screen;

/// A required check that has not appeared by now was never started.
const NEVER_STARTED: Duration = Duration::from_secs(30 * 60);

/// Checks that are stated. The worst go first, so the cut never changes the verdict.
const MOST_CHECKS: usize = 200;

/// Failures whose output is stated, so that the statement fits in an envelope.
const MOST_OUTPUTS: usize = 10;

const NAME_LETTERS: usize = 200;

/// A check run or a commit status.
pub(super) struct Report {
    pub(super) name: String,
    pub(super) state: CheckState,
    /// What it says of itself, and where to read more.
    pub(super) words: Vec<Option<String>>,
    pub(super) reporter: Reporter,
}

/// Anyone with write access can post a status, so a required check may name who has to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reporter {
    App(u64),
    /// An App that the forge does not name. The forge itself checks which, at the merge.
    SomeApp,
    Person,
}

/// A check without which nothing merges.
pub(super) struct Required {
    pub(super) name: String,
    pub(super) app: Option<u64>,
    /// Whether `name` is a glob, as Gitea's are.
    pub(super) is_pattern: bool,
}

/// The checks to state, for a head that was published `age` ago.
///
/// Where none is required, the first to pass must not stand for those that are yet to appear, so
/// the head has to be `settle` old.
pub(super) fn tally(
    reports: Vec<Report>,
    required: &[Required],
    age: Duration,
    settle: Duration,
) -> Vec<Check> {
    let is_running = reports.iter().any(|report| report.state == CheckState::Pending);
    let absent =
        if is_running || age < NEVER_STARTED { CheckState::Pending } else { CheckState::Missing };
    let unmet =
        required.iter().filter(|required| !reports.iter().any(|report| required.is_met_by(report)));
    let mut awaited: Vec<_> = unmet.map(|required| (required.name.clone(), absent)).collect();
    if required.is_empty() && !reports.is_empty() && age < settle {
        awaited.push(("any check that is yet to appear".into(), CheckState::Pending));
    }
    let awaited = awaited.into_iter().map(|(name, state)| Report {
        name,
        state,
        words: Vec::new(),
        reporter: Reporter::Person,
    });
    let mut all: Vec<_> = reports.into_iter().chain(awaited).collect();
    let rank = |state| {
        [CheckState::Failed, CheckState::Missing, CheckState::Pending]
            .iter()
            .position(|it| *it == state)
    };
    all.sort_by_key(|report| (rank(report.state).unwrap_or(usize::MAX), report.name.clone()));
    let screen = Screen::default();
    let state = |(place, Report { name, state, words, .. })| {
        let words = words.into_iter().flatten().filter(|words| !words.is_empty());
        let words = words.filter(|_| state == CheckState::Failed && place < MOST_OUTPUTS);
        let mut output = screen.redact(&words.collect::<Vec<_>>().join("\n"));
        output.truncate(output.floor_char_boundary(OUTPUT_BYTES));
        Check { name: screen.redact(&name).chars().take(NAME_LETTERS).collect(), state, output }
    };
    all.into_iter().take(MOST_CHECKS).enumerate().map(state).collect()
}

impl Required {
    pub(super) fn named(name: String) -> Self {
        Self { name, app: None, is_pattern: false }
    }

    fn is_met_by(&self, report: &Report) -> bool {
        let matches = || {
            Glob::new(&self.name).is_ok_and(|glob| glob.compile_matcher().is_match(&report.name))
        };
        let reporter = |app| [Reporter::App(app), Reporter::SomeApp].contains(&report.reporter);
        (report.name == self.name || (self.is_pattern && matches()))
            && self.app.is_none_or(reporter)
    }
}

#[cfg(test)]
mod tests {
    use CheckState::{Failed, Missing, Passed, Pending};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn report(name: &str, state: CheckState) -> Report {
        Report { name: name.into(), state, words: Vec::new(), reporter: Reporter::Person }
    }

    fn states(reports: Vec<Report>, required: &[Required], minutes: u32) -> Vec<CheckState> {
        tally(reports, required, minutes * MINUTE, 3 * MINUTE)
            .iter()
            .map(|check| check.state)
            .collect()
    }

    #[test]
    fn a_required_check_is_awaited_and_then_missed() {
        let required = [Required::named("test".into())];
        assert_eq!(states(vec![report("lint", Passed)], &required, 29), [Pending, Passed]);
        assert_eq!(states(vec![report("lint", Passed)], &required, 30), [Missing, Passed]);
        assert_eq!(states(vec![report("lint", Pending)], &required, 30), [Pending, Pending]);
        assert_eq!(states(vec![report("test", Passed)], &required, 0), [Passed]);
    }

    #[test]
    fn with_none_required_the_first_green_check_is_not_enough() {
        assert_eq!(states(vec![report("lint", Passed)], &[], 2), [Pending, Passed]);
        assert_eq!(states(vec![report("lint", Passed)], &[], 3), [Passed]);
        assert_eq!(states(Vec::new(), &[], 0), []);
    }

    #[test]
    fn a_failure_survives_any_number_of_passes() {
        let passes = (0..2 * MOST_CHECKS).map(|n| report(&n.to_string(), Passed));
        assert_eq!(states(passes.chain([report("z", Failed)]).collect(), &[], 9)[0], Failed);
    }

    #[test]
    fn any_checks_pass_only_if_all_did_and_each_required_one_came_from_its_app() {
        let (names, mut verdicts) = (["lint", "test", "docs"], [0; 2]);
        let reporters = [Reporter::Person, Reporter::SomeApp, Reporter::App(1), Reporter::App(2)];
        hivebus_mutants::seeds(1000, |dice| {
            let count = if dice.u8(..50) == 0 { 2 * MOST_CHECKS } else { dice.usize(..5) };
            let mut reports = Vec::from_iter((0..count).map(|_| Report {
                reporter: dice.choice(reporters).unwrap(),
                ..report(dice.choice(names).unwrap(), Passed)
            }));
            if count > 0 && dice.bool() {
                reports[dice.usize(..count)].state = dice.choice([Pending, Failed]).unwrap();
            }
            let required = Vec::from_iter((0..dice.u8(..3)).map(|_| Required {
                app: dice.bool().then_some(1),
                ..Required::named(dice.choice(names).unwrap().into())
            }));
            let is_met = |it: &Required| {
                let trusted = if it.app.is_some() { &reporters[1..3] } else { &reporters[..] };
                reports
                    .iter()
                    .any(|report| report.name == it.name && trusted.contains(&report.reporter))
            };
            let minutes = dice.choice([0, 2, 3, 29, 30]).unwrap();
            let has = |state| reports.iter().any(|report| report.state == state);
            let (failed, running) = (has(Failed), has(Pending));
            let is_early = required.is_empty() && count > 0 && minutes < 3;
            let passes = required.iter().all(is_met) && !(failed || running || is_early);

            let states = states(reports, &required, minutes);
            assert_eq!(states.iter().all(|state| *state == Passed), passes);
            assert_eq!(states.contains(&Failed), failed);
            assert!(!states.contains(&Missing) || (minutes == 30 && !running));
            assert!(states.len() <= MOST_CHECKS);
            verdicts[usize::from(passes)] += 1;
        });
        assert!(verdicts.iter().all(|count| *count > 100), "{verdicts:?}");
    }
}
