//! What a piece of shell does to the script's exit status.

use tree_sitter::Node;

use crate::read::syntax::{Code, children, visit};
use crate::words::{among, has_part};

/// What a script may call a function that gives up.
const GIVES_UP: &str = "die fail fatal abort bail error err panic failed failure";

/// Whether it can end the script, or its function, with a failure.
pub(super) fn fails(node: Node<'_>, code: Code<'_>) -> bool {
    any(node, |node| {
        let name = code.field(node, "name");
        node.kind() == "command"
            && match name {
                "exit" | "return" => code.field(node, "argument") != "0",
                _ => name == "false" || has_part(name, GIVES_UP),
            }
    })
}

/// Whether it sets a variable, which a later command can turn into a failure.
pub(super) fn remembers(node: Node<'_>) -> bool {
    any(node, |node| {
        matches!(node.kind(), "variable_assignment" | "postfix_expression" | "arithmetic_expansion")
    })
}

/// Whether it can end the script with success.
pub(super) fn succeeds(node: Node<'_>, code: Code<'_>) -> bool {
    any(node, |node| is_exit(node, code) && code.field(node, "argument") == "0")
}

pub(super) fn is_exit(node: Node<'_>, code: Code<'_>) -> bool {
    node.kind() == "command" && among(code.field(node, "name"), "exit return")
}

/// Where the last command starts that could act on a status that was saved earlier.
pub(super) fn last_verdict(root: Node<'_>, code: Code<'_>) -> usize {
    let mut last = 0;
    visit(root, |node| {
        if node.kind() == "command" && fails(node, code) {
            last = node.start_byte();
        }
        node.kind() != "command"
    });
    let is_test =
        |node: &Node<'_>| node.kind() == "test_command" || code.field(*node, "name") == "test";
    children(root).pop().filter(is_test).map_or(last, |test| test.start_byte())
}

/// Whether a condition can never hold.
pub(super) fn is_never(condition: &str) -> bool {
    let bare: String = condition.chars().filter(|c| !" []\"';".contains(*c)).collect();
    among(&bare, "false !true 0=1 1=0 0==1 1==0 0-eq1 1-eq0")
}

fn any(node: Node<'_>, test: impl Fn(Node<'_>) -> bool) -> bool {
    let mut found = false;
    visit(node, |node| {
        found |= test(node);
        !found
    });
    found
}
