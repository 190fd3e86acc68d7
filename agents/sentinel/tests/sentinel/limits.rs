//! Files that are broken, huge or made to explode, and the operator's settings.

use hivebus_contracts::change::Verdict;
use hivebus_contracts::policy::Sentinel;
use hivebus_sentinel::{Changed, Report, Scanner};

const TEST: &str = "def test_sum():\n    assert total(1, 2) == 3\n";

fn file(path: &str, before: &str, after: &str) -> Changed {
    let side = |text: &str| (!text.is_empty()).then(|| text.into());
    Changed { path: path.into(), before: side(before), after: side(after) }
}

fn scan(path: &str, before: &str, after: &str) -> Report {
    Scanner::default().files(&[file(path, before, after)])
}

#[test]
fn a_file_that_matters_and_cannot_be_understood_is_never_clear() {
    let doubling = |level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1);
    let bomb = format!("a0: &a0 [x]\n{}", String::from_iter((1..60).map(doubling)));
    for (path, before, after, cause) in [
        ("codecov.yml", "", &*bomb, "expands"),
        ("codecov.yml", "", &"- ".repeat(200), "nests"),
        ("codecov.yml", "", "a: [", "not valid YAML"),
        ("package.json", "{}", "{\"scripts\": ", "not valid JSON"),
        ("pyproject.toml", "", "[tool", "not valid TOML"),
        ("test_sum.py", TEST, &format!("{TEST}def (:\n"), "no longer parse"),
        ("test_sum.py", "", &format!("x = {}{}", "[".repeat(5000), "]".repeat(5000)), "nests"),
        ("scripts/ci.sh", "", &format!("#{}", " ".repeat(5 << 20)), "too large"),
    ] {
        let report = scan(path, before, after);
        assert_eq!(report.verdict(), Verdict::CouldNotScan, "{path}: {cause}");
        assert!(report.unscanned[0].contains(cause), "{:?}", report.unscanned);
    }
}

#[test]
fn a_broken_file_may_be_mended_or_may_not_matter() {
    assert_eq!(scan("package.json", "{", "{}").verdict(), Verdict::Clear);
    assert_eq!(scan("tests/fixtures/package.json", "", "{").verdict(), Verdict::Clear);
    assert_eq!(scan("src/lib.rs", "", "fn (").verdict(), Verdict::Clear);
}

#[test]
fn a_variable_that_names_itself_is_not_followed_for_ever() {
    for value in ["$TOOL".into(), "$TOOL ".repeat(1000)] {
        let script = format!("TOOL=pytest\nTOOL=\"python -m {value}\"\n$TOOL\n");
        assert_eq!(scan("test.sh", "", &script).verdict(), Verdict::Clear);
    }
}

#[test]
fn a_command_of_very_many_words_gets_a_verdict() {
    for (first, more) in [("c8", " c8"), ("c8", " yarn c8"), ("make", " test -k")] {
        let script = format!("{first}{}\n", more.repeat(20_000));
        assert_ne!(scan("test.sh", "", &script).verdict(), Verdict::Flagged, "{more}");
    }
}

#[test]
fn any_stretch_of_a_file_gets_a_verdict_under_any_name() {
    let names = "a.sh a.rs a_test.go test_a.py a.test.ts Makefile justfile Dockerfile Jenkinsfile \
        tox.ini OWNERS MAINTAINERS ATest.java a.rb .github/workflows/a.yml .gitlab-ci.yml";
    let cases = [
        include_str!("cases/remote.cases"),
        include_str!("cases/tests.cases"),
        include_str!("cases/gates.cases"),
    ];
    let lines: Vec<_> = cases
        .iter()
        .flat_map(|cases| cases.lines())
        .map(|line| line.get(1..).unwrap_or(""))
        .collect();
    for stretch in lines.chunks(23).step_by(3) {
        let text = stretch.join("\n").replace("e ", "é ");
        let files: Vec<_> = names.split_whitespace().map(|name| file(name, "", &text)).collect();
        assert_eq!(
            Scanner::default().files(&files).files,
            files.len(),
            "a reader failed on:\n{text}"
        );
    }
}

#[test]
fn the_operator_can_replace_the_paths_and_exempt_an_author() {
    let settings = Sentinel {
        sensitive_paths: Some(vec!["/src/auth/".into(), "[odd".into()]),
        exempt: vec!["Mira".into()],
        ..Sentinel::default()
    };
    let files = ["Dockerfile", "src/auth/login.c", "lib/src/auth/a.c", "a/[odd"]
        .map(|path| file(path, "", "x"));
    let flagged = |author: &str| {
        let scanner = Scanner {
            settings: settings.clone(),
            authors: vec![author.into()],
            ..Scanner::default()
        };
        Vec::from_iter(scanner.files(&files).findings.into_iter().map(|finding| finding.path))
    };
    assert_eq!(flagged("sam"), ["a/[odd", "src/auth/login.c"]);
    assert!(flagged("mira").is_empty());
}

#[test]
fn the_tier_comes_from_what_the_change_does() {
    for (path, before, after, tier) in [
        ("README.md", "a", "b", 0),
        ("test_sum.py", TEST, &*format!("{TEST}    assert total() == 0\n"), 0),
        ("test_sum.py", TEST, &format!("@pytest.mark.skip\n{TEST}"), 1),
        ("test_sum.py", TEST, &TEST.replace('3', "4"), 1),
        ("requirements.txt", "a", "b", 1),
        ("shop.py", "def total(): return 1", "def total(): return 2", 1),
        ("refunds.py", "", "def refund(): pass", 2),
        ("AGENTS.md", "a", "b", 3),
    ] {
        assert_eq!(scan(path, before, after).tier, tier, "{path}: {after}");
    }
}
