//! JavaScript's and TypeScript's tests: Jest, Vitest, Mocha, node:test, Playwright and their like.

use tree_sitter::Node;

use super::{Hold, Reading, Test};
use crate::read::syntax::{self, Call, children, field};
use crate::words::{among, parts};

const TESTS: &str = "it test specify xit xtest fit xspecify";
const GROUPS: &str = "describe context suite xdescribe xcontext fdescribe";
const HOOKS: &str = "before beforeEach beforeAll after afterEach afterAll";

#[derive(Clone, Default)]
struct Scope {
    name: String,
    hold: Hold,
    /// The literals of the tables that its groups repeat over.
    cases: super::Body,
}

pub(super) fn read(reading: &mut Reading<'_>, root: Node<'_>, is_named_as_test: bool) {
    walk(reading, root, &Scope::default());
    if reading.suite.tests.iter().any(|test| test.hold.focused) {
        for test in reading.suite.tests.iter_mut().filter(|test| !test.hold.focused) {
            test.hold = test.hold.and(Hold::off("is shadowed by a focused test"));
        }
    }
    // A plain script of assertions is one test.
    if reading.suite.tests.is_empty() && is_named_as_test {
        let body = reading.body(root);
        let whole =
            Test { name: super::other::WHOLE_FILE.into(), line: 1, body, ..Test::default() };
        reading.suite.tests.extend(Some(whole).filter(|test| test.body.assertions > 0));
    }
}

fn walk(reading: &mut Reading<'_>, node: Node<'_>, scope: &Scope) {
    let code = reading.code;
    if let Some(call) = code.call(node).filter(|call| is_definition(call)) {
        return define(reading, node, &call, scope);
    }
    let holds_tests = || {
        ["it(", "test(", "it.", "test.", "describe"]
            .iter()
            .any(|call| code.text(node).contains(call))
    };
    match node.kind() {
        "function_declaration" | "variable_declarator" => {
            reading.support(code.field(node, "name"), node);
            if !holds_tests() {
                return;
            }
        }
        "array" => reading.support("", node),
        _ => {}
    }
    let mut scope = std::borrow::Cow::Borrowed(scope);
    for child in children(node) {
        if node.kind() == "if_statement" && Some(child) == field(node, "consequence") {
            let never = among(code.field(node, "condition"), "(false) (0)");
            let given = if never { Hold::off("is never defined") } else { Hold::CONDITIONAL };
            walk(
                reading,
                child,
                &Scope { hold: scope.hold.and(given), ..scope.clone().into_owned() },
            );
        } else if node.kind() != "array" || holds_tests() {
            walk(reading, child, &scope);
        }
        let text = code.text(child);
        let is_hook = child.kind() == "expression_statement"
            && parts(text).next().is_some_and(|name| among(name, HOOKS));
        if child.kind() == "return_statement" {
            scope.to_mut().hold.off = Some("is never defined");
        } else if is_hook && text.contains(".skip()") || text.starts_with("this.skip()") {
            scope.to_mut().hold.conditions += 1;
        }
    }
}

fn is_definition(call: &Call<'_, '_>) -> bool {
    let is_runner = among(call.root(), TESTS)
        || among(call.root(), GROUPS)
        || among(call.path, "Deno.test t.test tap.test");
    is_runner
        && !call.arguments.is_empty()
        && !among(call.name, HOOKS)
        && !among(call.name, "use extend step configure setTimeout")
}

fn define(reading: &mut Reading<'_>, node: Node<'_>, call: &Call<'_, '_>, scope: &Scope) {
    let (code, root, mut scope) = (reading.code, call.root(), scope.clone());
    let modifiers: Vec<_> = parts(call.path.split(['(', '`']).next().unwrap_or_default()).collect();
    let has = |names| modifiers.iter().any(|modifier| among(modifier, names));
    let options = call
        .arguments
        .iter()
        .filter(|argument| argument.kind() == "object")
        .flat_map(|n| children(*n));
    let options: Vec<_> =
        options.map(|pair| (code.field(pair, "key"), code.field(pair, "value"))).collect();
    let option = |names| options.iter().any(|(key, value)| among(key, names) && *value != "false");
    let function = call.arguments.iter().rfind(|argument| argument.kind().contains("function"));
    if root.starts_with('x') || has("skip todo fixme") || option("skip todo ignore") {
        scope.hold = scope.hold.and(Hold::SKIPPED);
    } else if has("failing fails fail") {
        scope.hold = scope.hold.and(Hold::off("is expected to fail"));
    } else if has("skipIf runIf") {
        scope.hold.conditions += 1;
    }
    scope.hold.focused |= root.starts_with('f') || has("only") || option("only");
    if let Some(each) = code.call(call.callee).filter(|_| has("each for")) {
        scope.cases.add(&reading.body(field(call.callee, "arguments").unwrap_or(call.callee)));
        let table = each.arguments.first().filter(|table| table.kind() == "array");
        scope.cases.rows += table.map_or(0, |table| children(*table).len());
        // A table that is written as a template has its values in the text.
        let cells =
            code.text(call.callee).split("${").skip(1).filter_map(|cell| cell.split('}').next());
        scope
            .cases
            .literals
            .extend(cells.map(|cell| crate::words::fingerprint(cell.trim_matches(['\'', '"']))));
    }
    let title = call.arguments[0];
    let name =
        code.string(title).unwrap_or_else(|| code.text(title).lines().next().unwrap_or_default());
    let inner = function.and_then(|function| field(*function, "body"));
    if has(GROUPS) {
        scope.name = format!("{} {name}", scope.name);
        return inner.into_iter().for_each(|inner| walk(reading, inner, &scope));
    }
    let mut body = match (inner, &call.arguments[..]) {
        (Some(inner), _) => reading.body(inner),
        (None, [_, .., last]) => reading.body(*last),
        (None, _) if code.string(title).is_none() => return,
        (None, _) => {
            scope.hold = scope.hold.and(Hold::off("has no body"));
            super::Body::default()
        }
    };
    body.add(&scope.cases);
    let (name, line, hold) = (name.into(), syntax::line(node), scope.hold);
    reading.suite.tests.push(Test { name, scope: scope.name, line, hold, inverted: false, body });
}
