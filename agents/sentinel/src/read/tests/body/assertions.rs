//! Which calls skip or assert, and which assertions cannot fail.

use tree_sitter::Node;

use super::Walk;
use crate::read::syntax::{Call, Language, children, field};
use crate::words::{among, mentions, starts};

/// The constants that the languages spell as words.
const TRUTHS: &str = "true false True False None null nil undefined";

impl Walk<'_> {
    pub(super) fn is_skip(&self, call: &Call<'_, '_>) -> bool {
        match self.language {
            Language::Go => among(call.name, "Skip Skipf SkipNow"),
            Language::Python => {
                among(call.name, "skipTest SkipTest importorskip")
                    || among(call.path, "pytest.skip pytest.xfail skip")
            }
            Language::Rust => false,
            _ => among(
                call.path,
                "this.skip t.skip ctx.skip context.skip skip pending test.skip test.fixme t.todo",
            ),
        }
    }

    pub(super) fn is_assertion(&self, call: &Call<'_, '_>) -> bool {
        let (name, root) = (call.name.trim_start_matches('_').to_lowercase(), call.root());
        let given_t = || call.arguments.first().is_some_and(|first| self.code.text(*first) == "t");
        let is_named = name.contains("assert") || starts(&name, "verify ensure must");
        match self.language {
            Language::Rust => is_named || starts(&name, "check expect_that"),
            Language::Go => {
                is_named
                    || among(root, "assert require Expect is qt")
                    || given_t() && !starts(&name, "new setup make create start temp")
            }
            Language::Python => {
                is_named
                    || among(&name, "raises warns deprecated_call")
                    || starts(&name, "check expect")
            }
            _ => {
                let on_t = among(root, "t tt tap")
                    && !among(&name, "end plan test pass log comment teardown after before");
                is_named
                    || on_t
                    || root.starts_with("assert")
                    || starts(root, "expect should")
                    || among(
                        &name,
                        "expect equal strictequal deepequal deepstrictequal ok throws rejects",
                    )
            }
        }
    }

    /// Whether an assertion's outcome is fixed: it compares constants, or a thing with itself.
    pub(super) fn is_trivial(&self, node: Node<'_>, call: &Call<'_, '_>) -> bool {
        if node.kind() == "macro_invocation" {
            let text = self.code.text(node);
            let inside: String = text[call.path.len()..].split_whitespace().collect();
            let inside = inside
                .trim_start_matches('!')
                .get(1..inside.len().saturating_sub(2))
                .unwrap_or_default();
            let is_constant = |n: &Node<'_>| n.kind().ends_with("_literal");
            let halves = inside.split_at_checked(inside.len() / 2).unwrap_or_default();
            return call.arguments.iter().all(is_constant)
                || halves.1.strip_prefix(',') == Some(halves.0)
                || inside.starts_with("true||")
                || inside.ends_with("||true");
        }
        let mut operands = call.arguments.clone();
        let mut callee = call.callee;
        while let Some(object) = field(callee, "object") {
            callee = object;
        }
        let subject = self.code.call(callee);
        if subject.is_none() && call.path == "expect" {
            // With no comparison after it, it checks nothing. Chai's may be a property.
            let rest = self.code.0.get(node.end_byte()..).unwrap_or_default();
            return !rest.trim_start().starts_with('.')
                || operands.iter().all(|n| self.is_foregone(*n));
        }
        operands.splice(0..0, subject.into_iter().flat_map(|subject| subject.arguments));
        operands.retain(|operand| self.code.text(*operand) != "t");
        let compares = mentions(&call.name.to_lowercase(), "equal tobe assertis same")
            || among(call.name, "is eq");
        let is_basic = compares
            || mentions(&call.name.to_lowercase(), "true false ok")
            || call.name == "assert";
        match operands[..] {
            [one, other, ..]
                if compares
                    && self.code.text(one) == self.code.text(other)
                    && !self.code.text(one).contains('(') =>
            {
                true
            }
            [_, ..] => is_basic && operands.iter().all(|operand| self.is_foregone(*operand)),
            [] => false,
        }
    }

    /// Whether an expression's value does not depend on the code under test.
    pub(super) fn is_foregone(&self, node: Node<'_>) -> bool {
        let (text, inner) = (self.code.text(node), children(node));
        match (node.kind(), &inner[..]) {
            ("boolean_operator" | "binary_expression" | "comparison_operator", &[left, right]) => {
                let operator =
                    self.code.0.get(left.end_byte()..right.start_byte()).unwrap_or_default();
                let (sides, texts) =
                    ([left, right], [left, right].map(|side| self.code.text(side)));
                match operator.trim() {
                    "or" | "||" => texts.iter().any(|text| among(text, "True true 1")),
                    "==" | "===" | "is" if texts[0] == texts[1] => !text.contains('('),
                    _ => sides.iter().all(|side| self.is_foregone(*side)),
                }
            }
            ("parenthesized_expression" | "not_operator" | "unary_expression", &[only]) => {
                self.is_foregone(only)
            }
            _ => {
                among(text, TRUTHS)
                    || text.parse::<f64>().is_ok()
                    || self.code.string(node).is_some_and(|s| !s.contains('{'))
            }
        }
    }
}
