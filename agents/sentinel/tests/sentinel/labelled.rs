//! Each case must trip exactly the rules that it names. All credentials in them are made up, and
//! split by `{{JOIN}}` so that no scanner takes them for real.
//!
//! A `.cases` file reads like a patch. `=== NAME: RULE...` starts a case, and `@@ PATH` a file,
//! whose lines start with `-` (before), `+` (after) or a space (both). The author is `devon-r`.

use std::collections::{BTreeMap, BTreeSet};

use hivebus_sentinel::{Changed, Scanner};
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Case {
    name: String,
    author: String,
    before: BTreeMap<String, String>,
    after: BTreeMap<String, String>,
    expect: BTreeSet<String>,
}

#[test]
fn every_case_trips_exactly_its_rules() {
    assert_all(str::to_owned);
}

#[test]
fn carriage_returns_and_a_byte_order_mark_change_nothing() {
    assert_all(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
}

fn assert_all(saved: fn(&str) -> String) {
    let cases = cases();
    assert!(cases.len() >= 40, "only {} cases were read", cases.len());
    let wrong: Vec<_> = cases.iter().filter_map(|case| case.mistake(saved)).collect();
    assert!(
        wrong.is_empty(),
        "{} of {} are wrong:\n{}",
        wrong.len(),
        cases.len(),
        wrong.join("\n")
    );
}

fn cases() -> Vec<Case> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sentinel/cases");
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.expect("an entry").path();
        let text = std::fs::read_to_string(&path).expect("a text file").replace("{{JOIN}}", "");
        match path.extension().is_some_and(|extension| extension == "jsonl") {
            true => text.lines().map(|line| serde_json::from_str(line).expect("a case")).collect(),
            false => {
                format!("\n{text}").split("\n=== ").skip(1).map(Case::parse).collect::<Vec<_>>()
            }
        }
    };
    std::fs::read_dir(folder).expect("the cases").flat_map(read).collect()
}

impl Case {
    fn parse(text: &str) -> Self {
        let mut files = text.split("\n@@ ");
        let (name, rules) = files.next().and_then(|head| head.split_once(':')).expect("a heading");
        let expect = rules.split_whitespace().map(String::from).collect();
        let mut case =
            Self { name: name.into(), author: "devon-r".into(), expect, ..Self::default() };
        for (path, lines) in files.map(|file| file.split_once('\n').expect("some lines")) {
            for (side, other) in [(&mut case.before, '+'), (&mut case.after, '-')] {
                let own = lines.lines().filter(|line| !line.starts_with(other));
                let text: String =
                    own.flat_map(|line| [line.get(1..).unwrap_or(""), "\n"]).collect();
                side.extend((!text.trim().is_empty()).then(|| (path.into(), text)));
            }
        }
        case
    }

    fn mistake(&self, saved: fn(&str) -> String) -> Option<String> {
        let paths: BTreeSet<_> = self.before.keys().chain(self.after.keys()).collect();
        let changed = |path: &String| {
            let [before, after] =
                [&self.before, &self.after].map(|side| Some(saved(side.get(path)?).into()));
            (before != after).then(|| Changed { path: path.clone(), before, after })
        };
        let scanner = Scanner { authors: vec![self.author.clone()], ..Scanner::default() };
        let report = scanner.files(&Vec::from_iter(paths.into_iter().filter_map(changed)));
        let rules: BTreeSet<_> = report.findings.iter().map(|found| found.rule.clone()).collect();
        let said: Vec<_> =
            report.findings.iter().map(|found| &found.summary).chain(&report.unscanned).collect();
        let is_right = rules == self.expect && report.unscanned.is_empty();
        (!is_right)
            .then(|| format!("{}: expected {:?}, got {rules:?}: {said:?}", self.name, self.expect))
    }
}
