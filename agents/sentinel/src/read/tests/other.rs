//! Tests in languages that have no grammar here, told by the lines that usually start them.

use super::{Body, Hold, Suite, Test};
use crate::paths::{is_for_tests, is_named_as_test};
use crate::read::Source;
use crate::words::{among, extension, fingerprint, is_under, mentions, parts, starts};

/// The name of the one test that a file is, if no tests can be told apart in it.
pub(crate) const WHOLE_FILE: &str = "(whole file)";

const EXTENSIONS: &str = "java kt scala groovy cs fs vb rb php swift m mm c cc cpp cxx ex exs erl \
    hs ml clj dart lua pl t r R jl zig nim cr sh bash bats ps1 feature sol coffee";

/// Annotations whose test is named on a later line.
const ANNOTATIONS: &str =
    "@Test @ParameterizedTest [Fact [Theory [Test] [Test( [TestMethod #[Test]";

const ASSERTIONS: &str = "assert expect should verify refute require check must_";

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
    Assert.Inconclusive assumeTrue(false Skip= skip:true },skip:' },skip:\" DISABLED_";
const SKIP_TAGS: &str = ",:skip ,skip: ,:pending ,pending:";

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
    // The indent of the test that is being read, until it ends.
    let (mut open, mut rest) = (None, Body::default());
    for (line, number) in source.text.lines().zip(1..) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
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
            let hold = all.and(std::mem::take(&mut pending));
            suite.tests.push(opened(line, &bare, number, hold));
            (annotated, open) = (false, (!line.ends_with('}')).then_some(indent));
        } else if !is_annotation {
            all = all.and(std::mem::take(&mut pending));
            let test = suite.tests.last_mut().unwrap_or(&mut whole);
            if mentions(&bare, INNER_SKIPS)
                || parts(line).next().is_some_and(|w| among(w, "skip pending"))
            {
                test.hold.conditions += 1;
            }
            take_in(if open.is_some() { &mut test.body } else { &mut rest }, line);
            open = open.filter(|open| indent > *open || !starts(line, "} end"));
        }
    }
    suite.shared.clone_from(&rest.literals);
    whole.body = rest;
    if suite.tests.is_empty() && is_named_as_test(source.path) && !whole.body.names.is_empty() {
        suite.tests.push(whole);
    }
    suite
}

/// The test that starts on `line`, which is `bare` without its spaces.
fn opened(line: &str, bare: &str, number: u32, hold: Hold) -> Test {
    let is_tagged = mentions(bare, SKIP_TAGS) && !bare.contains("skip:false");
    let is_skipped = line.starts_with("xit") || mentions(bare, INNER_SKIPS) || is_tagged;
    let hold = if is_skipped { hold.and(Hold::SKIPPED) } else { hold };
    let name = line.trim_start_matches('x').trim_end_matches(['{', ' ']).trim_end_matches(" do");
    let mut test = Test { name: name.into(), line: number, hold, ..Test::default() };
    // A test may be all on one line.
    take_in(&mut test.body, line.split_once('{').map_or("", |(_, rest)| rest));
    test
}

fn take_in(body: &mut Body, line: &str) {
    let lower = line.to_lowercase();
    let is_constant =
        mentions(&lower.replace(' ', ""), "true(true) assert(true) expect(true) asserttrue;")
            || lower == "assert true";
    let asserts = mentions(&lower, ASSERTIONS);
    body.assertions += usize::from(asserts && !is_constant);
    body.shape = fingerprint((body.shape, line));
    // A statement that is a plain call may hand the checking to a helper.
    let callee = line.split_once('(').map(|(callee, _)| callee).filter(|callee| {
        callee.chars().all(|c| c.is_alphanumeric() || c == '_') && !mentions(callee, "print log")
    });
    body.calls.extend(callee.filter(|callee| !asserts && !callee.is_empty()).map(fingerprint));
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
