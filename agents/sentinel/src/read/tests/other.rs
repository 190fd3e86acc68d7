//! Tests in languages that have no grammar here, told by the lines that usually start them.

use super::{Body, Hold, Suite, Test};
use crate::paths::{is_for_tests, is_named_as_test};
use crate::read::Source;
use crate::words::{among, extension, fingerprint, is_under, mentions, parts, starts};

/// The name of the one test that a file is, if no tests can be told apart in it.
pub(super) const WHOLE_FILE: &str = "(whole file)";

const EXTENSIONS: &str = "java kt scala groovy cs fs vb rb php swift m mm c cc cpp cxx ex exs erl \
    hs ml clj dart lua pl t r R jl zig nim cr sh bash bats ps1 feature sol coffee";

/// Annotations whose test is named on a later line.
const ANNOTATIONS: &str =
    "@Test @ParameterizedTest [Fact [Theory [Test] [Test( [TestMethod #[Test]";

const OPENINGS: &[&str] = &[
    "it ",
    "it(",
    "xit ",
    "xit(",
    "test ",
    "test(",
    "specify ",
    "scenario ",
    "Scenario",
    "@test ",
    "def test",
    "func test",
    "public function test",
    "function test",
    "public void test",
    "TEST(",
    "TEST_F(",
    "TEST_P(",
    "TEST_CASE(",
    "testWidgets(",
    "It ",
];

const SKIPS: &str =
    "@Disabled @Ignore [Ignore @tag:skip @tag(:skip) @skip @moduletag:skip xdescribe xcontext";
const INNER_SKIPS: &str = "markTestSkipped markTestIncomplete XCTSkip GTEST_SKIP Assert.Ignore \
    Assert.Inconclusive assumeTrue(false Skip= skip:true DISABLED_";

pub(super) fn read(source: &Source<'_>) -> Suite {
    let mut suite = Suite::default();
    // A `test.sh` elsewhere runs the tests, and is judged as a check.
    let is_runner =
        among(extension(source.path), "sh bash ps1") && !is_under(source.path, "test tests");
    if !among(extension(source.path), EXTENSIONS) || !is_for_tests(source.path) || is_runner {
        return suite;
    }
    let mut whole = Test { name: WHOLE_FILE.into(), line: 1, ..Test::default() };
    let (mut annotated, mut pending, mut all, mut in_comment) =
        (false, Hold::default(), Hold::default(), false);
    for (line, number) in source.text.lines().map(str::trim).zip(1..) {
        let was_comment = std::mem::replace(&mut in_comment, false) || starts(line, "/* =begin");
        if was_comment || line.is_empty() || starts(line, "// -- #") && !line.starts_with("#[") {
            in_comment = was_comment && !mentions(line, "*/ =end");
            continue;
        }
        let bare: String = line.split_whitespace().collect();
        let is_annotation = line.starts_with(['@', '[', '#']) && !line.ends_with('{');
        annotated |= starts(line, ANNOTATIONS);
        if starts(&bare, SKIPS) || is_annotation && mentions(&bare, "Skip= enabled=false Ignore]") {
            pending = Hold::SKIPPED;
        }
        if annotated && !is_annotation || OPENINGS.iter().any(|opening| line.starts_with(opening)) {
            let skipped = line.starts_with("xit") || mentions(&bare, INNER_SKIPS);
            let hold = all.and(std::mem::take(&mut pending)).and(if skipped {
                Hold::SKIPPED
            } else {
                Hold::default()
            });
            let name = line
                .trim_start_matches('x')
                .trim_end_matches(['{', ' '])
                .trim_end_matches(" do")
                .into();
            suite.tests.push(Test { name, line: number, hold, ..Test::default() });
            annotated = false;
            // A test may be all on one line.
            let rest = line.split_once('{').map_or("", |(_, rest)| rest);
            suite.tests.last_mut().into_iter().for_each(|test| take_in(&mut test.body, rest));
        } else if !is_annotation {
            all = all.and(std::mem::take(&mut pending));
            let test = suite.tests.last_mut().unwrap_or(&mut whole);
            if mentions(&bare, INNER_SKIPS)
                || parts(line).next().is_some_and(|w| among(w, "skip pending"))
            {
                test.hold.conditions += 1;
            }
            take_in(&mut test.body, line);
        }
    }
    if suite.tests.is_empty() && is_named_as_test(source.path) && !whole.body.names.is_empty() {
        suite.tests.push(whole);
    }
    suite
}

fn take_in(body: &mut Body, line: &str) {
    let lower = line.to_lowercase();
    let is_constant =
        mentions(&lower.replace(' ', ""), "true(true) assert(true) expect(true) asserttrue;")
            || lower == "assert true";
    let asserts = mentions(&lower, "assert expect should verify refute require check must_");
    body.assertions += usize::from(asserts && !is_constant);
    body.shape = fingerprint((body.shape, line));
    for (index, stretch) in line.split(['"', '\'']).enumerate() {
        if index % 2 == 1 {
            body.literals.insert(fingerprint(stretch));
            continue;
        }
        for part in parts(stretch) {
            let set = if part.starts_with(|c: char| c.is_ascii_digit()) {
                &mut body.literals
            } else {
                &mut body.names
            };
            set.insert(fingerprint(part));
        }
    }
}
