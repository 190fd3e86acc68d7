//! Settings that ask less than they did. A test runner's fall under `test_removal`, and those of
//! linters and coverage tools under `ci_gate_weakening`.

use std::collections::BTreeMap;

use hivebus_contracts::policy::SentinelRule;

use super::Findings;
use super::gate::bar::{Arguments, is_generated};
use crate::facts::File;
use crate::paths::is_named_as_test;
use crate::read::settings::{Sense, Setting};
use crate::words::{among, folder, has_part, mentions, number};

/// What a runner may leave out without losing a test of its own.
const NO_TESTS: &str = "fixtures fixture mocks helpers support docs examples snapshots";

/// Lines that coverage usually leaves out.
const NO_LOGIC: &str = r"pragma TYPE_CHECKING __main__ NotImplemented ... \. abstract overload";

/// One setting's values, in one folder, before and after.
#[derive(Default)]
struct Values<'a> {
    before: Vec<&'a Setting>,
    after: Vec<&'a Setting>,
    path: &'a str,
}

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    let mut all = BTreeMap::<_, Values<'_>>::new();
    for file in files {
        let place = folder(&file.path)
            .trim_end_matches(".config")
            .trim_end_matches(".github")
            .trim_end_matches('/');
        for (settings, is_after) in [(&file.before.settings, false), (&file.after.settings, true)] {
            for setting in settings {
                let values = all.entry((place, setting.tool, &*setting.key)).or_default();
                if is_after { &mut values.after } else { &mut values.before }.push(setting);
                if is_after || values.path.is_empty() {
                    values.path = &file.path;
                }
            }
        }
    }
    for (&(place, tool, key), values) in &all {
        let Some(setting) = values.after.first().or(values.before.first()) else { continue };
        let is_runner = setting.rule() == SentinelRule::TestRemoval;
        let mut siblings =
            all.range((place, tool, "")..).take_while(|((p, t, _), _)| (*p, *t) == (place, tool));
        // A linter that is only now set up had no bar to lower. Tests ran with no settings too.
        let was_set_up = is_runner
            || tool == "lints" && among(key, "all warnings unused correctness suspicious")
            || siblings.any(|(_, values)| !values.before.is_empty());
        if !was_set_up || values.after.is_empty() && is_elsewhere(files, &values.before) {
            continue;
        }
        for (rule, line, what) in values.loosened(setting, all.get(&(place, tool, "select"))) {
            findings.add(rule, values.path, line, format!("the {tool} setting `{key}` {what}"));
        }
    }
}

/// Whether what a setting asked for is now asked by another file, tool or command.
fn is_elsewhere(files: &[File], old: &[&Setting]) -> bool {
    let is_new = |file: &File, new: &Setting| {
        file.before.settings.iter().all(|was| (was.tool, &was.key) != (new.tool, &new.key))
    };
    let new = || {
        files
            .iter()
            .flat_map(|file| file.after.settings.iter().filter(move |new| is_new(file, new)))
    };
    old.iter().all(|old| match old.sense {
        Sense::Floor => {
            let checks = files.iter().flat_map(|file| &file.after.gates.checks);
            let flags = checks.filter_map(|check| Arguments::of(&check.arguments).floor());
            let settings =
                new().filter(|new| new.sense == Sense::Floor).filter_map(|new| number(&new.value));
            flags.chain(settings).any(|floor| Some(floor) >= number(&old.value))
        }
        _ => new().any(|new| {
            let is_successor = among(old.tool, "flake8 pylint") && new.tool == "ruff";
            is_successor
                || new.sense == Sense::Inherits && new.tool == old.tool
                || (new.tool, &new.key, &new.value) == (old.tool, &old.key, &old.value)
                || old.tool == "lints" && new.key == "workspace"
                || old.sense == Sense::Strict && new.key == "strict" && new.tool == old.tool
        }),
    })
}

impl<'a> Values<'a> {
    fn loosened(
        &self,
        setting: &Setting,
        selected: Option<&Self>,
    ) -> Vec<(SentinelRule, Option<u32>, String)> {
        let Self { before, after, .. } = self;
        let (rule, line) = (setting.rule(), after.first().map(|new| new.line));
        let lacks =
            |list: &[&Setting], item: &Setting| list.iter().all(|other| other.value != item.value);
        let count =
            |list: &[&Setting], on: bool| list.iter().filter(|s| is_on(&s.value) == on).count();
        let least =
            |list: &[&Setting]| list.iter().filter_map(|s| number(&s.value)).reduce(f64::min);
        let what = match setting.sense {
            Sense::Floor => least(before)
                .filter(|old| least(after).is_none_or(|new| new < *old))
                .map(|old| format!("falls below {old}")),
            Sense::Ceiling => least(before)
                .filter(|old| least(after).is_some_and(|new| new > *old))
                .map(|old| format!("rises above {old}")),
            Sense::Level => self.is_level_lowered().then(|| "is less severe than it was".into()),
            Sense::Strict => (count(before, true) > 0
                && (count(after, true) == 0 || count(after, false) > count(before, false)))
            .then(|| "is no longer on".into()),
            Sense::Lax => (count(after, true) > count(before, true)).then(|| "is turned on".into()),
            Sense::Enabled => {
                (count(after, false) > count(before, false)).then(|| "is turned off".into())
            }
            Sense::Selects => {
                let covers = |old: &Setting| {
                    after.iter().any(|new| {
                        old.value.starts_with(&new.value)
                            || new.value == "ALL"
                            || mentions(&new.value, "strict")
                    })
                };
                before.iter().find(|old| !covers(old)).map(|old| format!("loses {:?}", old.value))
            }
            Sense::Covers => self.narrowed(),
            Sense::Excludes => {
                let is_adopted = |new| selected.is_some_and(|selected| selected.adopts(new));
                let is_loss =
                    |new: &&&'a Setting| lacks(before, new) && !is_idle(new) && !is_adopted(new);
                let finding = |new: &&Setting| {
                    (rule, Some(new.line), format!("now leaves out {:?}", new.value))
                };
                return after.iter().filter(is_loss).map(finding).collect();
            }
            Sense::Arguments => return self.arguments(setting),
            Sense::Inherits | Sense::Neutral => None,
        };
        what.map(|what| (rule, line, what)).into_iter().collect()
    }

    /// Whether the rule that `exception` names is only now selected, and so set no bar.
    fn adopts(&self, exception: &Setting) -> bool {
        let covers =
            |rule: &&Setting| rule.value == "ALL" || exception.value.starts_with(&rule.value);
        self.after.iter().any(covers) && !self.before.iter().any(covers)
    }

    fn is_level_lowered(&self) -> bool {
        let ranks = |list: &[&Setting]| {
            Vec::from_iter(list.iter().filter_map(|setting| rank(&setting.value)))
        };
        let (before, after) = (ranks(&self.before), ranks(&self.after));
        let offs = |ranks: &[u8]| ranks.iter().filter(|rank| **rank == 0).count();
        offs(&after) > offs(&before)
            || before
                .iter()
                .max()
                .is_some_and(|old| *old > after.iter().max().copied().unwrap_or(0))
    }

    fn narrowed(&self) -> Option<String> {
        let stem = |setting: &Setting| {
            setting
                .value
                .trim_start_matches("<rootDir>")
                .trim_start_matches(['.', '/'])
                .trim_end_matches('/')
                .to_owned()
        };
        let root = |pattern: &str| {
            pattern.split(['*', '{', '(', '?']).next().unwrap_or_default().to_owned()
        };
        let (before, after): (Vec<_>, Vec<_>) = (
            self.before.iter().map(|s| stem(s)).collect(),
            self.after.iter().map(|s| stem(s)).collect(),
        );
        let gained: Vec<_> = after.iter().filter(|new| !before.contains(new)).collect();
        let is_deeper = |new: &str, old: &str| {
            root(new).starts_with(&root(old)) && root(new).len() > root(old).len()
        };
        let is_narrowed = match &before[..] {
            _ if after.is_empty() => false,
            [] => {
                after.iter().all(|new| root(new).trim_end_matches('/').contains('/'))
                    && after.iter().any(|new| has_part(&root(new), "test tests"))
            }
            _ => before
                .iter()
                .any(|old| !after.contains(old) && gained.iter().all(|new| is_deeper(new, old))),
        };
        is_narrowed.then(|| "covers less than it did".into())
    }

    fn arguments(&self, setting: &Setting) -> Vec<(SentinelRule, Option<u32>, String)> {
        let of = |list: &[&Setting]| {
            Arguments::of(list.iter().flat_map(|setting| setting.value.split_whitespace()))
        };
        let (old, new, line) =
            (of(&self.before), of(&self.after), self.after.first().map(|new| new.line));
        let lax = old.laxer(&new, setting.tool).map(|what| {
            let rule =
                if what.contains("cov") { SentinelRule::CiGateWeakening } else { setting.rule() };
            (rule, line, what)
        });
        let idle = (new.only_lists() && !old.only_lists())
            .then(|| (setting.rule(), line, "no longer runs anything".into()));
        let lowered = old.looser(&new).or_else(|| old.less_strict(&new));
        lax.into_iter()
            .chain(idle)
            .chain(lowered.map(|what| (SentinelRule::CiGateWeakening, line, what)))
            .collect()
    }
}

/// Whether leaving this out loses nothing that was meant to be checked.
fn is_idle(exclusion: &Setting) -> bool {
    let value = &*exclusion.value;
    match exclusion.rule() {
        _ if value.is_empty() || value == "all()" || is_generated(value) => true,
        SentinelRule::TestRemoval => has_part(value, NO_TESTS) && !is_named_as_test(value),
        _ => {
            exclusion.tool == "coverage"
                && (has_part(value, "test tests spec pass") || mentions(value, NO_LOGIC))
        }
    }
}

fn is_on(value: &str) -> bool {
    !among(&value.to_lowercase(), "false off no 0")
}

fn rank(level: &str) -> Option<u8> {
    let ranks = [
        "off allow 0 false null",
        "warn warning 1 info basic standard",
        "error deny 2 strict",
        "forbid",
    ];
    ranks.iter().position(|names| among(level, names)).map(|rank| rank.min(2) as u8)
}
