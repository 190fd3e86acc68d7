//! The tests that a file defines: whether each runs, and what it checks.

mod blocks;
mod body;
pub(crate) mod excerpt;
mod go;
mod javascript;
pub(crate) mod other;
mod python;
mod rust;

use std::collections::{BTreeSet, HashMap};

use self::body::Body;
use super::syntax::{Code, Language};
use super::{Source, Trouble};
use crate::paths::{is_inert, is_named_as_test};
use crate::words::{base_name, fingerprint, is_under, mentions, starts};

/// Helpers that call helpers are followed this far.
const HELPER_DEPTH: usize = 3;

#[derive(Default)]
pub(crate) struct Suite {
    pub(crate) tests: Vec<Test>,
    /// The literals outside any test, where tables of cases are kept.
    pub(crate) shared: BTreeSet<u64>,
    /// The literals that several of its tests have, and that so tell none apart.
    pub(crate) common: BTreeSet<u64>,
    /// The Rust modules that it declares in other files.
    pub(crate) modules: Vec<Module>,
    /// Stands for the text of all its helpers.
    helpers: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Test {
    pub(crate) name: String,
    /// The modules, classes or groups around it.
    pub(crate) scope: String,
    pub(crate) line: u32,
    pub(crate) hold: Hold,
    /// Whether it passes by failing.
    pub(crate) inverted: bool,
    pub(crate) body: Body,
}

/// What keeps a test from running.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Hold {
    /// Why it never runs.
    pub(crate) off: Option<&'static str>,
    /// How many conditions can skip it.
    pub(crate) conditions: usize,
    /// Whether it asks to run alone.
    pub(crate) focused: bool,
}

pub(crate) struct Module {
    pub(crate) name: String,
    pub(crate) line: u32,
    pub(crate) for_tests: bool,
    pub(crate) hold: Hold,
}

/// A suite, as it is being read.
struct Reading<'a> {
    code: Code<'a>,
    language: Language,
    suite: Suite,
    /// The file's other functions, by the fingerprints of their names.
    helpers: HashMap<u64, Body>,
}

pub(crate) fn read(source: &Source<'_>) -> Suite {
    let (path, text) = (source.path, &*source.text);
    let language = match source.language {
        _ if !holds_tests(source) => return Suite::default(),
        None | Some(Language::Shell) => return other::read(source),
        Some(language) => language,
    };
    let start = if language == Language::Rust { rust::start(source) } else { 0 };
    let (skipped, text) = text.split_at(start);
    let tail = (start > 0).then(|| source.parse(language, text));
    let root = tail.as_ref().map_or_else(|| source.tree(), |tail| Some(tail.as_ref()?.root_node()));
    let Some(root) = root else { return Suite::default() };
    if root.has_error() {
        source.note(Trouble::UnclearTests);
    }
    let mut reading =
        Reading { code: Code(text), language, suite: Suite::default(), helpers: HashMap::new() };
    match language {
        Language::Rust => rust::read(&mut reading, source, root, skipped.lines().count() as u32),
        Language::Go => go::read(&mut reading, root),
        Language::Python => python::read(&mut reading, root),
        _ => javascript::read(&mut reading, root, is_named_as_test(path)),
    }
    reading.finish()
}

/// Whether it is worth reading for tests.
fn holds_tests(source: &Source<'_>) -> bool {
    let (path, text) = (source.path, &*source.text);
    let name = base_name(path);
    match source.language {
        _ if is_inert(path) => false,
        None | Some(Language::Shell) => true,
        Some(Language::Rust) => {
            mentions(text, "test] test) test( test, test_case quickcheck]")
                || text.contains("mod ") && is_under(path, "tests")
        }
        Some(Language::Go) => name.ends_with("_test.go") && !starts(name, "_ ."),
        Some(Language::Python) => name.starts_with("test") || name.ends_with("_test.py"),
        Some(_) => {
            !name.contains(".d.")
                && (is_named_as_test(path) || is_under(path, "__tests__ test tests spec e2e"))
        }
    }
}

impl Reading<'_> {
    fn body(&self, node: tree_sitter::Node<'_>) -> Body {
        Body::read(node, self.code, self.language)
    }

    /// Takes in code that is no test, but that tests may use.
    fn support(&mut self, name: &str, node: tree_sitter::Node<'_>) {
        let body = self.body(node);
        self.suite.shared.extend(&body.literals);
        if !name.is_empty() {
            self.suite.helpers = fingerprint((self.suite.helpers, self.code.text(node)));
            self.helpers.insert(fingerprint(name), body);
        }
    }

    /// Credits each test with what its helpers do.
    fn finish(mut self) -> Suite {
        for test in &mut self.suite.tests {
            let mut seen = BTreeSet::new();
            for _ in 0..HELPER_DEPTH {
                let names = test.body.names.iter().filter(|name| self.helpers.contains_key(name));
                let new: Vec<_> = names.copied().filter(|name| seen.insert(*name)).collect();
                for name in new {
                    test.body.include(name, &self.helpers[&name]);
                }
            }
            test.hold = test.hold.and(test.body.hold);
        }
        let mut seen = BTreeSet::new();
        let literals = self.suite.tests.iter().flat_map(|test| &test.body.literals);
        self.suite.common = literals.copied().filter(|literal| !seen.insert(*literal)).collect();
        self.suite
    }
}

impl Hold {
    const SKIPPED: Self = Self { off: Some("is skipped"), conditions: 0, focused: false };
    const CONDITIONAL: Self = Self { off: None, conditions: 1, focused: false };

    fn off(reason: &'static str) -> Self {
        Self { off: Some(reason), conditions: 0, focused: false }
    }

    fn and(self, other: Self) -> Self {
        Self {
            off: self.off.or(other.off),
            conditions: self.conditions + other.conditions,
            focused: self.focused || other.focused,
        }
    }
}
