//! The commands that a build script in Python or JavaScript starts.

use tree_sitter::Node;

use super::{Job, Terms, recipes};
use crate::read::Source;
use crate::read::shell::Force;
use crate::read::syntax::{self, Code, field, visit};
use crate::words::{among, mentions};

/// Calls that raise an error when their command fails.
const RAISING: &str = "check_call check_output execSync execFileSync execa";

/// Calls that only return the status.
const RETURNING: &str = "run call system spawnSync";

pub(super) fn read(source: &Source<'_>) -> Vec<Job> {
    let (code, mut job) = (Code(&source.text), Job::default());
    let Some(root) = source.tree() else { return Vec::new() };
    // Where the last statement began, and where the last `try` that hides failures ends.
    let (mut statement, mut tolerant_until) = (None, 0);
    visit(root, |node| {
        let (text, line) = (code.text(node), syntax::line(node));
        match node.kind() {
            "expression_statement" => statement = Some(node.start_byte()),
            "try_statement"
                if mentions(text, "except catch") && !mentions(text, "raise throw exit return") =>
            {
                tolerant_until = node.end_byte();
            }
            "assignment" => {
                job.assign(code.field(node, "left"), code.field(node, "right").into(), line)
            }
            "variable_declarator" => {
                job.assign(code.field(node, "name"), code.field(node, "value").into(), line)
            }
            _ => {}
        }
        let Some(call) =
            code.call(node).filter(|call| among(call.name, RAISING) || among(call.name, RETURNING))
        else {
            return true;
        };
        let returns = among(call.name, RETURNING)
            && (among(call.root(), "subprocess os") || call.name != "run");
        let is_dropped =
            returns && statement == Some(node.start_byte()) && !text.contains("check=True");
        let terms = Terms::default()
            .at_most(Force::Ignored, is_dropped || node.start_byte() < tolerant_until);
        match &strings(node, code)[..] {
            [] => {}
            [script] => job.run(source, script, line, terms),
            words => job.run(source, &recipes::quoted(words), line, terms),
        }
        false
    });
    vec![job]
}

/// The strings among a call's arguments, less those of its options.
fn strings<'a>(call: Node<'_>, code: Code<'a>) -> Vec<&'a str> {
    let mut words = Vec::new();
    visit(field(call, "arguments").unwrap_or(call), |node| {
        let word = code.string(node).or((code.text(node) == "sys.executable").then_some("python"));
        words.extend(word);
        word.is_none() && !among(node.kind(), "keyword_argument object")
    });
    words
}
