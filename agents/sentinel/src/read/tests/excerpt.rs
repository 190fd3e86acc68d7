//! Reads an edited file without parsing the tests that the edit left alone.
//!
//! Each run of such tests is swapped for one empty test, a stub, on both sides. Whatever would hide
//! or skip the run does so to its stub. The result is kept only if no stub and no helper changed
//! and no test was lost. Otherwise the whole file is read.

use std::collections::{HashMap, HashSet};

use super::blocks::{self, Block};
use super::{Suite, Test};
use crate::read::syntax::Language;
use crate::read::{MAX_PARSE_BYTES, Source};

/// Starts the name of a stub, after the word that makes it a test.
const STUB: &str = "_left_alone_";

/// Both versions' suites, if the tests that they share make no difference to the rule.
pub(crate) fn read(versions: [&Source<'_>; 2]) -> Option<[Suite; 2]> {
    let language = versions[0].language?;
    let is_fit = |source: &&Source<'_>| {
        source.language == Some(language)
            && source.text.len() <= MAX_PARSE_BYTES
            && super::holds_tests(source)
            && !source.text.contains(STUB)
    };
    if !versions.iter().all(is_fit) {
        return None;
    }
    let texts = versions.map(|source| &*source.text);
    let pairs = shared(texts.map(|text| blocks::find(text, language)));
    let runs: Vec<_> = pairs.chunk_by(|one, next| adjoin(texts, one, next)).collect();
    if runs.is_empty() {
        return None;
    }
    let mut parsed = None;
    let mut read = |side: usize| {
        let text = abridged(texts[side], language, &runs, side);
        let source = Source::new(versions[side].path, text.as_bytes());
        source.parsed.set(parsed.take());
        let suite = super::read(&source);
        parsed = source.parsed.take();
        let stubs = suite.tests.iter().filter(|test| test.name.contains(STUB)).count();
        (source.troubles().is_empty() && stubs == runs.len()).then_some(suite)
    };
    let suites = [read(0)?, read(1)?];
    // A namesake could replace a test that was left out, or be taken for its heir.
    let names: HashSet<_> = pairs.iter().map(|[block, _]| block.name).collect();
    let has_namesake = suites.iter().flat_map(|s| &s.tests).any(|test| names.contains(&*test.name));
    (!has_namesake && is_settled(&suites)).then_some(suites)
}

/// The tests that have the same text on both sides, and come in the same order.
fn shared([before, after]: [Vec<Block<'_>>; 2]) -> Vec<[Block<'_>; 2]> {
    let after: HashMap<_, _> = after.into_iter().map(|block| (block.text, block)).collect();
    let mut end = 0;
    let pair = |old: Block<'_>| {
        let new = after.get(old.text).filter(|new| new.start >= end)?;
        end = new.end();
        Some(*new)
    };
    let heirs: Vec<_> = before.iter().copied().map(pair).collect();
    before.into_iter().zip(heirs).filter_map(|(old, new)| Some([old, new?])).collect()
}

fn adjoin(texts: [&str; 2], one: &[Block<'_>; 2], next: &[Block<'_>; 2]) -> bool {
    let is_blank = |side: usize| texts[side][one[side].end()..next[side].start].trim().is_empty();
    one[0].indent == next[0].indent && is_blank(0) && is_blank(1)
}

/// `text` with a stub for each run, and every other line where it was.
fn abridged(text: &str, language: Language, runs: &[&[[Block<'_>; 2]]], side: usize) -> String {
    let (mut abridged, mut done) = (String::new(), 0);
    for (number, run) in runs.iter().enumerate() {
        let (first, end) = (run[0][side], run[run.len() - 1][side].end());
        let stub = match language {
            Language::Rust => format!("#[test] fn test{STUB}{number}() {{}}"),
            Language::Go => format!("func Test{STUB}{number}() {{}}"),
            _ => format!("def test{STUB}{number}(): pass"),
        };
        abridged.extend([&text[done..first.start], first.indent, &stub]);
        abridged.extend(text[first.start..end].matches('\n'));
        done = end;
    }
    abridged + &text[done..]
}

/// Whether each test has an heir that can be judged without a look at the other tests.
fn is_settled([before, after]: &[Suite; 2]) -> bool {
    let heirs: HashMap<_, _> =
        after.tests.iter().map(|new| ((&new.scope, &new.name), new)).collect();
    let is_kept = |old: &Test, new: &Test| {
        let is_same_run =
            || old.body == new.body && old.hold == new.hold && old.inverted == new.inverted;
        old.hold.off.is_none()
            && new.hold.off.is_none()
            && new.body.rows >= old.body.rows
            && (!old.name.contains(STUB) || is_same_run())
    };
    let mut seen = HashSet::new();
    before.helpers == after.helpers
        && after.tests.len() == heirs.len()
        && before.tests.iter().all(|old| {
            let key = (&old.scope, &old.name);
            seen.insert(key) && heirs.get(&key).is_some_and(|new| is_kept(old, new))
        })
}
