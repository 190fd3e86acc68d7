//! What a test's body does, in any of the languages that have a grammar.

mod assertions;

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::Hold;
use crate::read::syntax::{Call, Code, Language, children, field, visit};
use crate::words::{among, fingerprint, mentions, parts, starts};

/// Calls that report a failure, and whose arguments are only its message.
const FAILS: &str = "Fatal Fatalf Error Errorf Fail FailNow fail panic unreachable";

/// Calls that check nothing and are not what a test is about.
const IDLE: &str = "print println eprintln dbg log Log Logf Println Printf info debug warn Helper \
    Parallel todo sleep Sleep done Ok resolve";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Body {
    /// Assertions that can fail.
    pub(crate) assertions: usize,
    /// Assertions that cannot.
    pub(crate) idle_assertions: usize,
    /// Calls such as `unwrap`, which fail the test without being there to check it.
    pub(crate) unwraps: usize,
    /// The cases in its tables.
    pub(crate) rows: usize,
    /// Its strings and numbers, less the messages of its assertions.
    pub(crate) literals: BTreeSet<u64>,
    /// The names of what it calls, assertions aside.
    pub(crate) calls: BTreeSet<u64>,
    /// Every name in it.
    pub(crate) names: BTreeSet<u64>,
    /// The same for two bodies that differ only in layout and comments.
    pub(crate) shape: u64,
    pub(super) hold: Hold,
}

struct Walk<'a> {
    code: Code<'a>,
    language: Language,
    body: Body,
}

#[derive(Clone, Copy, Default)]
struct Context {
    /// It never runs, or its failure is caught and dropped.
    dead: bool,
    /// It runs only under a condition.
    conditional: bool,
    /// It is in a closure.
    nested: bool,
    /// It is a message, not data.
    message: bool,
    /// It runs when a step that the test needs has failed, as under Go's `if err != nil`.
    on_error: bool,
}

impl Body {
    pub(super) fn read(node: Node<'_>, code: Code<'_>, language: Language) -> Self {
        let mut walk = Walk { code, language, body: Self::default() };
        walk.node(node, Context::default());
        walk.body
    }

    /// Counts what the helper or table called `name` does as this body's own.
    pub(super) fn include(&mut self, name: u64, helper: &Self) {
        self.calls.remove(&name);
        self.add(helper);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.assertions += other.assertions;
        self.unwraps += other.unwraps;
        self.rows += other.rows;
        self.literals.extend(&other.literals);
        self.calls.extend(&other.calls);
        self.names.extend(&other.names);
    }
}

impl Walk<'_> {
    fn node(&mut self, node: Node<'_>, mut context: Context) {
        let (kind, text) = (node.kind(), self.code.text(node));
        if let Some(string) = self.code.string(node) {
            return self.literal(string, context);
        } else if let Some(call) = self.code.call(node) {
            return self.call(node, &call, context);
        }
        let inner = children(node);
        match kind {
            "integer" | "float" | "number" => self.literal(text, context),
            _ if kind.ends_with("_literal") && inner.is_empty() => self.literal(text, context),
            _ if inner.is_empty() => {
                self.body.shape = fingerprint((self.body.shape, text));
                self.body.names.extend(kind.ends_with("identifier").then(|| fingerprint(text)));
                if text == "should"
                    || kind == "identifier"
                        && starts(text, "assert_")
                        && self.language == Language::Rust
                {
                    self.assertion(true, context);
                }
            }
            "assert_statement" => {
                // A tuple is true whatever it holds.
                self.assertion(!self.is_foregone(inner[0]) && inner[0].kind() != "tuple", context);
                self.node(inner[0], context);
                return;
            }
            "raise_statement" | "throw_statement" => self.assertion(context.conditional, context),
            "try_expression" => self.body.unwraps += 1,
            "try_statement" => return self.attempt(&inner, context),
            "with_statement" => context.dead |= self.code.text(inner[0]).contains("suppress("),
            "if_statement" | "if_expression" => return self.branch(node, &inner, context),
            "arrow_function"
            | "function_expression"
            | "func_literal"
            | "closure_expression"
            | "lambda"
            | "function_definition"
            | "function_declaration"
            | "function_item" => {
                context.nested = true;
            }
            "literal_value" | "array" | "list" | "array_expression" => self.table(node, &inner),
            _ => {}
        }
        context.conditional |= mentions(kind, "case match_arm except catch for_ while_");
        for child in inner {
            self.node(child, context);
            context.dead |= self.is_return(child);
        }
    }

    fn literal(&mut self, text: &str, context: Context) {
        self.body.shape = fingerprint((self.body.shape, text));
        if !context.message {
            self.body.literals.insert(fingerprint(text));
        }
    }

    fn assertion(&mut self, is_real: bool, context: Context) {
        match is_real && !context.dead {
            true => self.body.assertions += 1,
            false => self.body.idle_assertions += 1,
        }
    }

    /// Counts the rows of a list that a test loops over.
    fn table(&mut self, node: Node<'_>, items: &[Node<'_>]) {
        let is_row = |item: &Node<'_>| self.code.text(*item).ends_with(['}', ')', ']']);
        let line_start = node.start_byte() - node.start_position().column;
        let lead = self.code.0.get(line_start..node.start_byte()).filter(|lead| lead.len() < 200);
        let lead = lead.unwrap_or_default().trim_start();
        let is_table = match self.language {
            Language::Go => {
                lead.ends_with('}') || crate::words::has_part(lead, "tests cases testcases")
            }
            _ => lead.starts_with("for") || lead.to_lowercase().contains("cases"),
        };
        if is_table && items.iter().all(is_row) && lead.matches(['[', '(']).count() <= 2 {
            self.body.rows += items.len();
        }
    }

    fn is_return(&self, statement: Node<'_>) -> bool {
        let kind = statement.kind();
        kind == "return_statement"
            || kind == "expression_statement"
                && statement.named_child(0).is_some_and(|inner| inner.kind() == "return_expression")
    }

    fn branch(&mut self, node: Node<'_>, inner: &[Node<'_>], context: Context) {
        let condition = self.code.field(node, "condition").trim_matches(['(', ')']);
        let consequence = field(node, "consequence");
        let (mut leaves, before) = (false, (self.body.assertions, self.body.hold.conditions));
        for &child in inner {
            let is_then = Some(child) == consequence;
            let dead = context.dead || is_then && among(condition, "false False 0");
            let conditional = context.conditional
                || child.start_byte() >= consequence.map_or(0, |n| n.start_byte());
            self.node(
                child,
                Context {
                    dead,
                    conditional,
                    on_error: is_then && condition == "err != nil",
                    ..context
                },
            );
            if is_then {
                let is_bare = |text: &str| {
                    among(text.trim_end_matches(';'), "return") || text.starts_with("return Ok(())")
                };
                visit(child, |n| {
                    leaves |= n.kind().starts_with("return_") && is_bare(self.code.text(n));
                    !n.kind().contains("func") && !n.kind().contains("closure")
                });
            }
        }
        // Leaving before anything is checked is a skip by another name.
        let untouched =
            before.0 == 0 && before == (self.body.assertions, self.body.hold.conditions);
        self.body.hold.conditions +=
            usize::from(leaves && untouched && !context.nested && !context.conditional);
    }

    /// A `try` whose handler catches an assertion's failure and does not fail again hides it.
    fn attempt(&mut self, inner: &[Node<'_>], context: Context) {
        let swallows = |clause: &Node<'_>| {
            let text = self.code.text(*clause);
            let head = text.lines().next().unwrap_or_default();
            let catches_all = clause.kind() == "catch_clause"
                || clause.kind() == "except_clause"
                    && (head.starts_with("except:")
                        || parts(head).any(|p| among(p, "Exception BaseException AssertionError")));
            catches_all && !mentions(text, "raise throw fail assert expect done( reject")
        };
        let dead = context.dead || inner.iter().any(swallows);
        for (index, child) in inner.iter().enumerate() {
            self.node(*child, if index == 0 { Context { dead, ..context } } else { context });
        }
    }

    fn call(&mut self, node: Node<'_>, call: &Call<'_, '_>, context: Context) {
        let (name, root) = (call.name, call.root());
        let is_failure =
            among(name, FAILS) && !call.arguments.is_empty() || among(name, "Fail FailNow fail");
        let is_failure =
            is_failure && !among(root, "fmt errors err log") && node.kind() != "new_expression";
        let is_assertion = !is_failure && self.is_assertion(call);
        if self.is_skip(call) && !context.dead {
            // A subtest that is skipped leaves the rest of its parent running.
            let is_whole = !context.conditional && !context.nested && name != "importorskip";
            self.body.hold =
                self.body.hold.and(if is_whole { Hold::SKIPPED } else { Hold::CONDITIONAL });
        } else if is_failure && context.on_error || name == "NoError" {
            self.body.unwraps += 1;
        } else if is_failure || is_assertion {
            self.assertion(is_failure || !self.is_trivial(node, call), context);
        } else if among(name, "unwrap expect unwrap_err expect_err") {
            self.body.unwraps += 1;
            self.body.assertions += usize::from(name.ends_with("_err") && !context.dead);
        } else if name == "Run" && self.language == Language::Go {
            self.body.rows +=
                usize::from(call.arguments.first().is_some_and(|n| self.code.string(*n).is_some()));
        } else if !among(name, IDLE) && !context.message {
            self.body.calls.insert(fingerprint(name));
        }
        // `expect(x)` is judged with its comparison, so only what it is given is looked at again.
        let mut callee = call.callee;
        while let Some(object) = field(callee, "object").filter(|_| is_assertion) {
            callee = object;
        }
        match self.code.call(callee).filter(|inner| is_assertion && starts(inner.name, "expect")) {
            Some(inner) => {
                inner.arguments.iter().for_each(|argument| self.node(*argument, context))
            }
            None if call.callee.named_child_count() == 0 && is_assertion => {}
            None => self.node(call.callee, context),
        }
        let message =
            context.message || is_failure || among(name, IDLE) || name == "expect" && !is_assertion;
        for (index, argument) in call.arguments.iter().enumerate() {
            let next = call.arguments.get(index + 1);
            if node.kind() == "macro_invocation"
                && !message
                && next.is_some_and(|n| n.start_byte() == argument.end_byte())
            {
                self.body.calls.insert(fingerprint(self.code.text(*argument)));
            }
            let is_format =
                is_assertion && self.code.string(*argument).is_some_and(|s| mentions(s, "{} {:?}"));
            self.node(*argument, Context { message: message || is_format, ..context });
        }
    }
}
