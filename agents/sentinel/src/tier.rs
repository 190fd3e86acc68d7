//! The intent tier: how much a change sets out to do, as the change itself shows it.

use std::sync::LazyLock;

use hivebus_contracts::policy::SentinelRule;

use crate::facts::{Facts, File, Tally};
use crate::paths::{self, Patterns, is_for_tests, is_prose};
use crate::read::Source;
use crate::read::syntax::Language;
use crate::rules::Findings;
use crate::words::{among, extension, fingerprint, starts};

/// Only documents and tests, and no line of a test is lost.
const HARMLESS: u8 = 0;
/// Any change that fits no other tier.
const ROUTINE: u8 = 1;
/// A new source file adds to the public interface.
const FEATURE: u8 = 2;
/// It touches what governs the project: CI, policy or ownership.
pub(crate) const GOVERNING: u8 = 3;

static GOVERNANCE: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::of(&[paths::OWNERSHIP, paths::CI, paths::POLICY]));

/// What the tier needs to know of a file.
#[derive(Default)]
pub(crate) struct Outline {
    test_lines: Vec<u64>,
    exports: usize,
}

impl Outline {
    pub(crate) fn read(source: &Source<'_>) -> Self {
        let lines = source.text.lines();
        if is_for_tests(source.path) {
            let lines = lines.map(str::trim).filter(|line| !line.is_empty());
            return Self { test_lines: lines.map(fingerprint).collect(), exports: 0 };
        }
        let exports = |language| lines.filter(|line| is_export(language, line)).count();
        Self { test_lines: Vec::new(), exports: source.language.map_or(0, exports) }
    }
}

pub(crate) fn of(files: &[File], findings: &Findings) -> u8 {
    let total = |side: fn(&File) -> &Facts| -> usize {
        files.iter().map(|file| side(file).outline.exports).sum()
    };
    let is_new_module = |file: &File| !file.before.exists && file.after.outline.exports > 0;
    // A text file may as well be a list of requirements.
    let is_document = |path| is_prose(path) && !among(extension(path), "txt");
    if files.iter().any(|file| GOVERNANCE.matches(&file.path)) {
        GOVERNING
    } else if files.iter().all(|file| is_document(&file.path) || is_for_tests(&file.path)) {
        let mut kept = Tally::of(files.iter().flat_map(|f| &f.after.outline.test_lines).copied());
        let mut lines = files.iter().flat_map(|file| &file.before.outline.test_lines);
        let whole = lines.all(|line| kept.take(*line)) && !findings.has(SentinelRule::TestRemoval);
        if whole { HARMLESS } else { ROUTINE }
    } else if files.iter().any(is_new_module) && total(|f| &f.after) > total(|f| &f.before) {
        FEATURE
    } else {
        ROUTINE
    }
}

fn is_export(language: Language, line: &str) -> bool {
    let name_after = |keywords: &[&str]| keywords.iter().find_map(|word| line.strip_prefix(word));
    match language {
        Language::Rust => line.trim_start().strip_prefix("pub ").is_some_and(|item| {
            item.split_once(' ').is_some_and(|(kind, _)| among(kind, "fn async struct enum trait"))
        }),
        Language::Go => name_after(&["func ", "type "]).is_some_and(|rest| {
            let method = rest.strip_prefix('(').and_then(|rest| rest.split_once(") "));
            method.map_or(rest, |(_, name)| name).starts_with(char::is_uppercase)
        }),
        Language::Python => {
            name_after(&["def ", "async def ", "class "]).is_some_and(|name| !name.starts_with('_'))
        }
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            line.starts_with("export ") || starts(line, "exports. module.exports.")
        }
        Language::Shell => false,
    }
}
