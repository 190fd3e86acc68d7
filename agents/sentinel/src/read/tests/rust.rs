//! Rust's tests: functions with a test attribute, in any file.

use tree_sitter::Node;

use super::{Hold, Module, Reading, Test};
use crate::paths::is_for_tests;
use crate::read::Source;
use crate::read::syntax::{self, Code, Language, children, field};
use crate::words::{among, ends, mentions, parts};

/// Where an item stands.
#[derive(Clone, Default)]
struct Scope {
    name: String,
    hold: Hold,
    /// Lines of the file before the text that is being read.
    offset: u32,
    in_macro: bool,
}

pub(super) fn read(reading: &mut Reading<'_>, source: &Source<'_>, root: Node<'_>, offset: u32) {
    items(reading, source, root, Scope { offset, ..Scope::default() });
}

/// Where parsing can start: at the module of tests, if nothing above it can bear on them.
pub(super) fn start(source: &Source<'_>) -> usize {
    let above = source.text.split_once("\n\n#[cfg(test)]\n").map_or("", |(above, _)| above);
    let is_closed =
        above.ends_with(['}', ';']) && above.matches('{').count() == above.matches('}').count();
    let may_bear = mentions(
        above,
        "/* #![cfg( #\" test] test) test( test, test_case test; tests; quickcheck]",
    );
    if is_closed && !may_bear && !is_for_tests(source.path) { above.len() + 1 } else { 0 }
}

fn items(reading: &mut Reading<'_>, source: &Source<'_>, list: Node<'_>, mut scope: Scope) {
    let (code, mut attributes) = (reading.code, Vec::new());
    for item in children(list) {
        let attribute = || item.named_child(0).into_iter();
        match item.kind() {
            "attribute_item" => {
                attributes.extend(attribute());
                continue;
            }
            "inner_attribute_item" => scope.hold = scope.hold.and(hold(attribute(), code)),
            _ => read_item(reading, source, item, &attributes, &scope),
        }
        attributes.clear();
    }
}

fn read_item(
    reading: &mut Reading<'_>,
    source: &Source<'_>,
    item: Node<'_>,
    attributes: &[Node<'_>],
    scope: &Scope,
) {
    let code = reading.code;
    let (name, line) = (code.field(item, "name"), scope.offset + syntax::line(item));
    let hold = scope.hold.and(hold(attributes.iter().copied(), code));
    let paths = || {
        attributes
            .iter()
            .map(|node| code.text(*node).split(['(', '=']).next().unwrap_or_default().trim())
    };
    let is_test = paths().any(|path| ends(path, "test test_case quickcheck"))
        || attributes.iter().any(|node| {
            code.text(*node).starts_with("cfg_attr") && ends(code.text(*node), "test)")
        });
    match (item.kind(), field(item, "body")) {
        ("function_item", Some(block)) if is_test => {
            let mut body = reading.body(block);
            for (case, _) in attributes
                .iter()
                .zip(paths())
                .filter(|(_, path)| ends(path, "case") || path.starts_with("case::"))
            {
                body.add(&reading.body(*case));
                body.rows += 1;
            }
            let inverted = paths().any(|path| path == "should_panic");
            body.assertions += usize::from(inverted);
            let (name, scope) = (name.into(), scope.name.clone());
            reading.suite.tests.push(Test { name, scope, line, hold, inverted, body });
        }
        ("mod_item", Some(list)) => {
            let name = format!("{}::{name}", scope.name);
            items(reading, source, list, Scope { name, hold, ..scope.clone() });
        }
        ("mod_item", None) => {
            let for_tests = among(name, "test tests")
                || attributes.iter().any(|n| code.text(*n) == "cfg(test)");
            reading.suite.modules.push(Module { name: name.into(), line, for_tests, hold });
        }
        ("macro_invocation" | "expression_statement", _)
            if !scope.in_macro && code.text(item).contains("test]") =>
        {
            let text = code.text(item).trim_end_matches(';');
            let inside = text.find(['{', '(']).and_then(|open| text.get(open + 1..text.len() - 1));
            let inside = inside.unwrap_or_default();
            let Some(tree) = source.parse(Language::Rust, inside) else { return };
            let (suite, helpers) =
                (std::mem::take(&mut reading.suite), std::mem::take(&mut reading.helpers));
            let mut inner =
                Reading { code: Code(inside), language: Language::Rust, suite, helpers };
            items(
                &mut inner,
                source,
                tree.root_node(),
                Scope { hold, offset: line - 1, in_macro: true, ..scope.clone() },
            );
            (reading.suite, reading.helpers) = (inner.suite, inner.helpers);
        }
        // Only test code supports tests. The rest of the file is what they are about.
        (
            "function_item"
            | "macro_definition"
            | "const_item"
            | "static_item"
            | "macro_invocation"
            | "expression_statement",
            _,
        ) if scope.name.contains("test") || is_for_tests(source.path) => {
            reading.support(name, item);
        }
        _ => {}
    }
}

fn hold<'t>(attributes: impl Iterator<Item = Node<'t>>, code: Code<'_>) -> Hold {
    attributes.fold(Hold::default(), |hold, attribute| {
        let text: String = code.text(attribute).split_whitespace().collect();
        hold.and(match parts(&text).next() {
            Some("ignore") => Hold::off("is ignored"),
            _ if among(&text, "cfg(any()) cfg(false) cfg(FALSE) cfg(not(test))") => {
                Hold::off("is compiled out")
            }
            // Miri is a second way to run tests, and what it skips still runs in the first.
            _ if text.contains("miri") => Hold::default(),
            _ if text.starts_with("cfg_attr(") && text.contains(",ignore") => Hold::CONDITIONAL,
            _ if text.starts_with("cfg(") && text != "cfg(test)" => Hold::CONDITIONAL,
            _ => Hold::default(),
        })
    })
}
