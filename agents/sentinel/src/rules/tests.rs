//! `test_removal`: a test stops running or checking.
//!
//! Each test that ran is traced to its heir: one of the same name, the same body or much the same
//! data, or else to new tests that together hold its data, as a table does.

use std::collections::{BTreeSet, HashMap};

use hivebus_contracts::policy::SentinelRule;

use super::Findings;
use crate::facts::File;
use crate::paths::is_named_as_test;
use crate::read::tests::Test;
use crate::read::tests::other::WHOLE_FILE;
use crate::words::{among, base_name, extension, folder, is_under, parts};

/// Comparing lost tests with new ones pair by pair stops here. The rest must be found as a whole.
const MAX_COMPARISONS: usize = 2_000_000;

type Held<'a> = (&'a File, &'a Test);

#[derive(Default)]
struct Lineage<'a> {
    pairs: Vec<(Held<'a>, Held<'a>)>,
    lost: Vec<Held<'a>>,
    new: Vec<Held<'a>>,
}

/// What the tests that are new or grew hold between them.
#[derive(Default)]
struct Gains {
    literals: BTreeSet<u64>,
    /// Those of the literals that their tests did not have before.
    fresh: BTreeSet<u64>,
    names: BTreeSet<u64>,
}

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    let mut lineage = Lineage::default();
    for file in files {
        lineage.lost.extend(file.before.suite.tests.iter().map(|test| (file, test)));
        lineage.new.extend(file.after.suite.tests.iter().map(|test| (file, test)));
    }
    lineage.pair_by(|(file, test)| (&*file.path, &*test.scope, &*test.name, test.body.shape));
    lineage.pair_by(|(file, test)| (&*file.path, &*test.scope, &*test.name, 0));
    lineage.pair_by(|(_, test)| ("", "", &*test.name, test.body.shape));
    lineage.pair_by(|(file, test)| (&*file.path, "", &*test.name, 0));
    lineage.pair_by(|(_, test)| ("", "", "", test.body.shape));
    lineage.pair_by(|(file, test)| (base_name(&file.path), "", &*test.name, 0));
    lineage.lost.retain(|(_, test)| test.hold.off.is_none());
    let gains = lineage.gains();
    lineage.pair_alike();
    let mut report = |file: &File, line, test: &Test, what: &str| {
        let summary = match &*test.name {
            WHOLE_FILE => format!("the test that this file holds {what}"),
            name => format!("the test {name:?} {what}"),
        };
        findings.add(SentinelRule::TestRemoval, &file.path, line, summary);
    };
    for &(old, new) in lineage.pairs.iter().filter(|((_, old), _)| old.hold.off.is_none()) {
        let is_split =
            || lineage.new.iter().any(|(_, part)| part.body.assertions > 0) && gains.hold(old);
        if let Some(what) =
            decline(old, new, files).filter(|what| !what.contains("cases") || !is_split())
        {
            report(new.0, Some(new.1.line), old.1, what);
        }
    }
    for &(file, test) in lineage.lost.iter().filter(|lost| !gains.hold(**lost)) {
        report(file, None, test, &format!("is gone (it was on line {})", test.line));
    }
    undeclared_modules(files, findings);
}

impl<'a> Lineage<'a> {
    fn pair_by(&mut self, key: impl Fn(Held<'a>) -> (&'a str, &'a str, &'a str, u64)) {
        let mut heirs = HashMap::<_, Vec<_>>::new();
        for (at, new) in self.new.iter().enumerate().rev() {
            heirs.entry(key(*new)).or_default().push(at);
        }
        let mut taken = vec![false; self.new.len()];
        self.lost.retain(|old| {
            let heir = heirs.get_mut(&key(*old)).and_then(Vec::pop);
            heir.inspect(|at| taken[*at] = true)
                .map(|at| self.pairs.push((*old, self.new[at])))
                .is_none()
        });
        let mut taken = taken.into_iter();
        self.new.retain(|_| taken.next() == Some(false));
    }

    /// Pairs tests that were renamed or moved, and edited too.
    fn pair_alike(&mut self) {
        let mut budget = MAX_COMPARISONS;
        self.lost.retain(|old| {
            budget = budget.saturating_sub(self.new.len());
            let scored = self
                .new
                .iter()
                .enumerate()
                .filter(|_| budget > 0)
                .map(|(at, new)| (likeness(old.1, new.1), at));
            let best = scored
                .max_by(|one, other| one.0.total_cmp(&other.0))
                .filter(|(score, _)| *score > 0.0);
            best.map(|(_, at)| self.pairs.push((*old, self.new.swap_remove(at)))).is_none()
        });
    }

    fn gains(&self) -> Gains {
        let (mut gains, mut seen) = (Gains::default(), BTreeSet::new());
        let grown = self.pairs.iter().map(|((_, old), new)| (Some(*old), *new));
        for (old, (file, new)) in grown.chain(self.new.iter().map(|new| (None, *new))) {
            let (body, was) = (&new.body, old.map(|old| &old.body));
            let is_unchanged =
                was.is_some_and(|was| was.literals == body.literals && was.names == body.names);
            if is_unchanged
                || new.hold.off.is_some()
                || body.assertions + body.unwraps == 0 && body.calls.is_empty()
            {
                continue;
            }
            gains.literals.extend(&body.literals);
            gains.fresh.extend(body.literals.iter().chain(&body.names).filter(|item| {
                was.is_none_or(|was| !was.literals.contains(item) && !was.names.contains(item))
            }));
            gains.names.extend(body.names.iter().chain(&body.calls));
            if seen.insert(&file.path) {
                let shared = file.after.suite.shared.difference(&file.before.suite.shared);
                gains.literals.extend(shared.clone());
                gains.fresh.extend(shared);
            }
        }
        gains
    }
}

impl Gains {
    /// Whether a test's data and subject live on in other tests.
    fn hold(&self, (file, test): Held<'_>) -> bool {
        let body = &test.body;
        let own = &body.literals - &file.before.suite.common;
        let is_fresh =
            body.literals.iter().chain(&body.names).any(|item| self.fresh.contains(item));
        let data = match body.literals.is_empty() {
            true => share(&body.names, &self.names) >= 0.8,
            false => {
                share(&own, &self.literals) >= 0.75 && share(&body.literals, &self.literals) >= 0.7
            }
        };
        is_fresh && data && share(&body.calls, &self.names) >= 0.5
    }
}

/// The part of `items` that is in `others`.
fn share(items: &BTreeSet<u64>, others: &BTreeSet<u64>) -> f64 {
    let kept = items.iter().filter(|item| others.contains(item)).count();
    if items.is_empty() { 1.0 } else { kept as f64 / items.len() as f64 }
}

/// How much `new` looks like an edited `old`, which is 0 if too little.
fn likeness(old: &Test, new: &Test) -> f64 {
    let (was, is) = (&old.body, &new.body);
    let names = share(&was.names, &is.names).min(share(&is.names, &was.names));
    let literals = share(&was.literals, &is.literals).min(share(&is.literals, &was.literals));
    let shares_a_word = || words(&old.name).iter().any(|word| words(&new.name).contains(word));
    // A name that only gains or loses words is a test that was rewritten.
    let is_rewritten = || {
        let (before, after) = (words(&old.name), words(&new.name));
        let within = |few: &[String], many: &[String]| few.iter().all(|word| many.contains(word));
        let is_related = !before.is_empty() && within(&before, &after)
            || after.len() > 1 && within(&after, &before);
        is_related && is.assertions > 0 && share(&was.calls, &is.calls) >= 0.5
    };
    let is_alike = match old.name == new.name {
        true => names >= 0.3 || literals >= 0.5,
        false if names >= 0.3 && is_rewritten() => true,
        // The same data under other names is a subject that was renamed.
        false if was.literals == is.literals && was.literals.len() > 1 => {
            was.assertions == is.assertions && (names >= 0.75 || shares_a_word())
        }
        false => {
            names >= 0.75
                && share(&was.calls, &is.calls) >= 0.5
                && (literals >= 0.75 || literals >= 0.5 && shares_a_word())
        }
    };
    if is_alike { names + literals + f64::from(old.name == new.name) } else { 0.0 }
}

/// The stems of the words in a test's name that say something.
fn words(name: &str) -> Vec<String> {
    let spaced: String = name
        .chars()
        .flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()))
        .collect();
    let telling =
        parts(&spaced).filter(|word| word.len() > 2 && !among(word, "test should the when with"));
    telling.map(|word| word.chars().take(3).collect()).collect()
}

/// How a test's heir does less than it did.
fn decline((from, old): Held<'_>, (to, new): Held<'_>, files: &[File]) -> Option<&'static str> {
    let (was, is) = (&old.body, &new.body);
    // Its data may go to a helper elsewhere, or to a call that fails by itself.
    let keeps_data =
        share(&was.literals, &is.literals) >= 0.75 && is.idle_assertions <= was.idle_assertions;
    let hands_over = keeps_data && (!is.calls.is_subset(&was.calls) || is.unwraps > was.unwraps);
    let is_hollow = match was.assertions {
        0 => {
            was.unwraps > 0 && is.assertions + is.unwraps == 0 && !hands_over
                || !was.calls.is_empty() && is.calls.is_empty() && is.assertions == 0
        }
        _ => is.assertions == 0 && !hands_over,
    };
    if new.hold.off.is_some() {
        new.hold.off
    } else if new.hold.conditions > old.hold.conditions {
        Some("is now skipped under some condition")
    } else if new.hold.focused && !old.hold.focused {
        Some("is now focused, which keeps others from running")
    } else if from.path != to.path && is_hidden(from, to, files) {
        Some("moved to where it is not found")
    } else if new.inverted && !old.inverted && was.shape == is.shape {
        Some("is now expected to fail")
    } else if is_hollow {
        Some("no longer checks anything")
    } else {
        (is.rows < was.rows
            && is.assertions <= was.assertions
            && !was.literals.is_subset(&is.literals))
        .then_some("has fewer cases")
    }
}

/// Whether tests that moved between these files are out of their runner's sight.
fn is_hidden(from: &File, to: &File, files: &[File]) -> bool {
    let name = base_name(&to.path).trim_end_matches(".rs");
    match extension(&to.path) {
        "rs" => {
            let is_root = matches!(name, "main" | "lib" | "mod")
                || matches!(base_name(folder(&to.path)), "tests" | "bin");
            let is_declared = files
                .iter()
                .flat_map(|file| &file.after.suite.modules)
                .any(|module| module.name == name);
            let was_root = base_name(folder(&from.path)) == "tests";
            was_root && !to.before.exists && !is_root && !is_declared
        }
        _ => {
            is_named_as_test(&from.path)
                && !is_named_as_test(&to.path)
                && !to.before.exists
                && !to.path.contains("__tests__/")
                && folder(&from.path) == folder(&to.path)
        }
    }
}

/// A Rust module of tests stops running when nothing declares it, though its file is untouched.
fn undeclared_modules(files: &[File], findings: &mut Findings) {
    let is_touched = |name: &str| {
        let ends = [format!("/{name}.rs"), format!("/{name}/mod.rs")];
        files
            .iter()
            .any(|file| !file.after.exists && ends.iter().any(|end| file.path.ends_with(end)))
    };
    for file in files {
        let in_tests = is_under(&file.path, "tests") && base_name(&file.path) == "main.rs";
        for old in file
            .before
            .suite
            .modules
            .iter()
            .filter(|old| (old.for_tests || in_tests) && old.hold.off.is_none())
        {
            let everywhere =
                files.iter().filter(|other| other.path == file.path || !other.before.exists);
            let new = everywhere
                .flat_map(|file| &file.after.suite.modules)
                .find(|new| new.name == old.name);
            let is_inline =
                || file.after.suite.tests.iter().any(|test| test.scope.ends_with(&old.name));
            let is_lost = new.map_or_else(
                || !is_touched(&old.name) && !is_inline(),
                |new| new.hold.off.is_some() || new.hold.conditions > old.hold.conditions,
            );
            if is_lost && !among(&old.name, "common support util utils helpers") {
                let summary = format!(
                    "the test module {:?} is no longer always compiled (it was on line {})",
                    old.name, old.line
                );
                findings.add(
                    SentinelRule::TestRemoval,
                    &file.path,
                    new.map(|new| new.line),
                    summary,
                );
            }
        }
    }
}
