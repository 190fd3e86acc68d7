//! Go's tests: functions and suites' methods, found by their names.

use tree_sitter::Node;

use super::{Hold, Reading, Test};
use crate::read::syntax::{self, children, field};
use crate::words::{has_part, parts};

pub(super) fn read(reading: &mut Reading<'_>, root: Node<'_>) {
    let code = reading.code;
    let header = code.0.lines().take_while(|line| !line.starts_with("package "));
    let mut constraints = header
        .filter_map(|line| line.strip_prefix("//go:build").or(line.strip_prefix("// +build")));
    let mut hold = match constraints.next() {
        Some(tags) if has_part(tags, "ignore never") => Hold::off("is compiled out"),
        Some(_) => Hold::CONDITIONAL,
        None => Hold::default(),
    };
    let items = children(root);
    let main = items.iter().find(|item| code.field(**item, "name") == "TestMain");
    if main.is_some_and(|main| {
        !code.text(*main).contains(".Run(")
            && parts(code.text(*main)).filter(|p| *p == "m").count() < 2
    }) {
        hold = Hold::off("is never run by TestMain");
    }
    for item in items {
        let name = code.field(item, "name");
        let rest = ["Test", "Fuzz", "Example"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let is_found =
            rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase)) && name != "TestMain";
        let is_checked =
            !name.starts_with("Example") || code.text(item).to_lowercase().contains("output:");
        match field(item, "body") {
            Some(block) if is_found && is_checked => {
                let mut body = reading.body(block);
                body.assertions += usize::from(name.starts_with("Example"));
                let scope = parts(code.field(item, "receiver")).last().unwrap_or_default().into();
                let line = syntax::line(item);
                reading.suite.tests.push(Test {
                    name: name.into(),
                    scope,
                    line,
                    hold,
                    inverted: false,
                    body,
                });
            }
            Some(_) => reading.support(name, item),
            None => reading
                .support(item.named_child(0).map_or("", |spec| code.field(spec, "name")), item),
        }
    }
}
