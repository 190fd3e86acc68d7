//! Python's tests, as pytest and unittest collect them.

use std::collections::HashSet;

use tree_sitter::Node;

use super::{Hold, Reading, Test};
use crate::read::syntax::{self, Code, children, field};
use crate::words::{among, mentions, starts};

pub(super) fn read(reading: &mut Reading<'_>, root: Node<'_>) {
    block(reading, root, "", Hold::default());
}

fn block(reading: &mut Reading<'_>, node: Node<'_>, scope: &str, mut hold: Hold) {
    let (code, statements) = (reading.code, children(node));
    for statement in &statements {
        hold = hold.and(of_statement(reading, *statement));
    }
    let mut defined = HashSet::new();
    // A later definition replaces an earlier one of the same name.
    for &statement in statements.iter().rev() {
        let definition = field(statement, "definition").unwrap_or(statement);
        let decorators: Vec<_> =
            children(statement).into_iter().filter(|n| n.kind() == "decorator").collect();
        let name = code.field(definition, "name");
        let mut hold =
            decorators.iter().fold(hold, |hold, node| hold.and(of_mark(code.text(*node))));
        if !name.is_empty() && !defined.insert(name) {
            hold = Hold::off("is replaced by a later one of the same name");
        }
        let is_fixture = decorators.iter().any(|node| code.text(*node).contains("fixture"));
        match (definition.kind(), field(definition, "body")) {
            ("function_definition", Some(inner)) if name.starts_with("test") && !is_fixture => {
                let mut body = reading.body(inner);
                for decorator in
                    decorators.iter().filter(|node| code.text(**node).contains("parametrize"))
                {
                    body.add(&reading.body(*decorator));
                    body.rows += rows(*decorator, code);
                }
                let (name, scope, line) = (name.into(), scope.into(), syntax::line(definition));
                reading.suite.tests.push(Test { name, scope, line, hold, inverted: false, body });
            }
            ("class_definition", Some(inner)) => {
                let bases = code.field(definition, "superclasses");
                let is_collected =
                    name.starts_with("Test") || !among(bases, "() (object)") && !bases.is_empty();
                let is_inherited = || code.0.matches(name).nth(1).is_some();
                let hidden = if is_collected || is_inherited() {
                    Hold::default()
                } else {
                    Hold::off("is no longer collected")
                };
                block(reading, inner, name, hold.and(hidden));
            }
            ("if_statement", _) if code.text(statement).contains("def test") => {
                let never = among(code.field(statement, "condition"), "False 0");
                let given = if never { Hold::off("is never defined") } else { Hold::CONDITIONAL };
                for branch in children(statement).into_iter().skip(1) {
                    let inner =
                        field(branch, "body").or(field(branch, "consequence")).unwrap_or(branch);
                    block(reading, inner, scope, hold.and(given));
                }
            }
            ("expression_statement", _) => {
                reading.support(
                    statement.named_child(0).map_or("", |n| code.field(n, "left")),
                    statement,
                );
            }
            _ => reading.support(name, definition),
        }
    }
}

/// What a statement of a module or a class does to all the tests beside it.
fn of_statement(reading: &Reading<'_>, statement: Node<'_>) -> Hold {
    let code = reading.code;
    let text = code.text(statement);
    let definition = field(statement, "definition").unwrap_or(statement);
    let prepares = starts(code.field(definition, "name"), "setUp setup_")
        || text.lines().next().is_some_and(|first| first.contains("autouse=True"));
    match definition.kind() {
        "expression_statement" if text.starts_with("pytestmark") => of_mark(text),
        "expression_statement" if text.replace(' ', "") == "__test__=False" => {
            Hold::off("is no longer collected")
        }
        "function_definition" if prepares && mentions(text, "skip Skip") => {
            field(definition, "body").map(|b| reading.body(b).hold).unwrap_or_default()
        }
        "expression_statement" | "if_statement" | "raise_statement" | "try_statement"
            if mentions(text, "skip Skip") && !text.contains("def ") =>
        {
            reading.body(statement).hold
        }
        _ => Hold::default(),
    }
}

fn of_mark(text: &str) -> Hold {
    let bare: String = text.split_whitespace().collect();
    let (head, is_list) =
        (bare.split('(').next().unwrap_or_default(), bare.starts_with("pytestmark"));
    let mark = if is_list { &bare } else { head };
    match () {
        () if mentions(&bare, "skipif(True skipIf(True skipUnless(False") => Hold::SKIPPED,
        () if mentions(mark, "skipif skipIf skipUnless skip_") => Hold::CONDITIONAL,
        () if mentions(mark, "xfail expectedFailure") => Hold::off("is expected to fail"),
        () if mentions(mark, ".skip @skip nottest") => Hold::SKIPPED,
        () => Hold::default(),
    }
}

/// The cases of `@pytest.mark.parametrize(names, [...])` that run.
fn rows(decorator: Node<'_>, code: Code<'_>) -> usize {
    let call = decorator.named_child(0).and_then(|node| code.call(node));
    let cases = call
        .and_then(|call| call.arguments.get(1).copied())
        .filter(|n| among(n.kind(), "list tuple"));
    let runs = |case: &Node<'_>| !mentions(code.text(*case), "mark.skip mark.xfail");
    cases.map_or(0, |cases| children(cases).into_iter().filter(runs).count())
}
