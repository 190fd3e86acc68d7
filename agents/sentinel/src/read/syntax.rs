//! Syntax trees, bounded in size, depth and time.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{InputEdit, Node, ParseOptions, ParseState, Parser, Point, Tree};

use super::{MAX_PARSE_BYTES, Trouble};
use crate::words::{extension, has_part};

/// Far more than the largest file takes, unless it was made to be slow.
const MAX_PARSE_TIME: Duration = Duration::from_secs(10);

/// Readers recurse, and this many levels fit their stack.
const MAX_DEPTH: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Shell,
    Rust,
    Go,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
}

impl Language {
    pub(crate) fn of(path: &str, text: &str) -> Option<Self> {
        let interpreter = text.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let runs_with = |names| interpreter.is_some_and(|line| has_part(line, names));
        Some(match extension(path) {
            "sh" | "bash" | "zsh" | "ksh" | "envrc" | "bashrc" | "profile" => Self::Shell,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "py" | "pyw" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            _ if runs_with("sh bash zsh ksh dash ash") => Self::Shell,
            _ if runs_with("python python2 python3") => Self::Python,
            _ if runs_with("node deno bun") => Self::JavaScript,
            _ => return None,
        })
    }

    fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Shell => tree_sitter_bash::LANGUAGE.into(),
            Self::Rust => tree_sitter_rust::LANGUAGE.into(),
            Self::Go => tree_sitter_go::LANGUAGE.into(),
            Self::Python => tree_sitter_python::LANGUAGE.into(),
            Self::JavaScript => tree_sitter_javascript::LANGUAGE.into(),
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX.into(),
        }
    }
}

/// A tree without errors. Parsing a later version of its code reuses what did not change.
pub(crate) struct Parsed {
    pub(super) language: Language,
    pub(super) code: String,
    pub(super) tree: Tree,
}

impl Parsed {
    /// The tree, told of the one stretch outside which `code` is the same.
    fn edited(mut self, code: &str) -> Tree {
        let (old, new) = (self.code.as_bytes(), code.as_bytes());
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
        let kept = ends.take_while(|(old, new)| old == new).count();
        let point = |text: &[u8]| Point {
            row: text.iter().filter(|byte| **byte == b'\n').count(),
            column: text.iter().rev().take_while(|byte| **byte != b'\n').count(),
        };
        let (old_end_byte, new_end_byte) = (old.len() - kept, new.len() - kept);
        self.tree.edit(&InputEdit {
            start_byte: start,
            old_end_byte,
            new_end_byte,
            start_position: point(&old[..start]),
            old_end_position: point(&old[..old_end_byte]),
            new_end_position: point(&new[..new_end_byte]),
        });
        self.tree
    }
}

pub(super) fn parse(
    language: Language,
    code: &str,
    earlier: Option<Parsed>,
) -> Result<Tree, Trouble> {
    thread_local!(static PARSER: RefCell<Parser> = RefCell::new(Parser::new()));
    if code.len() > MAX_PARSE_BYTES {
        return Err(Trouble::too_large());
    }
    let started = Instant::now();
    let mut in_time = |_: &ParseState| match started.elapsed() < MAX_PARSE_TIME {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.set_language(&language.grammar()).ok()?;
        let mut rest = |at: usize, _| code.as_bytes().get(at..).unwrap_or_default();
        let options = ParseOptions::new().progress_callback(&mut in_time);
        parser.parse_with_options(
            &mut rest,
            earlier.map(|earlier| earlier.edited(code)).as_ref(),
            Some(options),
        )
    });
    let tree = tree.ok_or_else(|| Trouble::Unread("it takes too long to parse".into()))?;
    if is_too_deep(tree.root_node()) {
        return Err(Trouble::Unread(format!("it nests more than {MAX_DEPTH} levels deep")));
    }
    Ok(tree)
}

fn is_too_deep(root: Node<'_>) -> bool {
    let mut pending = vec![(root, 0)];
    while let Some((node, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return true;
        } else if depth + node.descendant_count() > MAX_DEPTH {
            pending.extend(children(node).into_iter().map(|child| (child, depth + 1)));
        }
    }
    false
}

/// The named children, less comments.
pub(crate) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    if node.named_child_count() == 0 {
        return Vec::new();
    }
    let is_code = |child: &Node<'_>| !child.is_extra() || child.is_error();
    node.named_children(&mut node.walk()).filter(is_code).collect()
}

/// Calls `enter` on `node` and all below it, in order, leaving out what is below a `false`.
pub(crate) fn visit<'t>(node: Node<'t>, mut enter: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = node.walk();
    loop {
        if !(enter(cursor.node()) && cursor.goto_first_child()) {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return;
                }
            }
        }
    }
}

/// The stretches that the grammar could not make out.
pub(crate) fn errors(root: Node<'_>) -> Vec<Node<'_>> {
    let mut errors = Vec::new();
    visit(root, |node| {
        errors.extend(node.is_error().then_some(node));
        node.has_error() && !node.is_error()
    });
    errors
}

/// The line on which a node starts, from 1.
pub(crate) fn line(node: Node<'_>) -> u32 {
    node.start_position().row as u32 + 1
}

pub(crate) fn field<'t>(node: Node<'t>, name: &str) -> Option<Node<'t>> {
    node.child_by_field_name(name)
}

/// The text that a tree was parsed from.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a>(pub(crate) &'a str);

impl<'a> Code<'a> {
    pub(crate) fn text(self, node: Node<'_>) -> &'a str {
        self.0.get(node.byte_range()).unwrap_or_default()
    }

    /// The text of a node's field, which is empty if it has none.
    pub(crate) fn field(self, node: Node<'_>, name: &str) -> &'a str {
        field(node, name).map_or("", |child| self.text(child))
    }

    /// What stands between the quotes, if the node is a string.
    pub(crate) fn string(self, node: Node<'_>) -> Option<&'a str> {
        let kind = node.kind();
        let is_string = matches!(kind, "string" | "template_string" | "char_literal")
            || kind.ends_with("string_literal");
        is_string.then(|| {
            let quoted = self.text(node).trim_start_matches(char::is_alphabetic).trim_matches('#');
            quoted.chars().next().map_or(quoted, |quote| quoted.trim_matches(quote))
        })
    }

    /// The parts of a call, in any of the languages.
    pub(crate) fn call<'t>(self, node: Node<'t>) -> Option<Call<'t, 'a>> {
        let callee = match node.kind() {
            "call" | "call_expression" => field(node, "function"),
            "new_expression" => field(node, "constructor"),
            "macro_invocation" => field(node, "macro"),
            _ => None,
        }?;
        let member =
            ["attribute", "property", "field", "name"].iter().find_map(|n| field(callee, n));
        let list = field(node, "arguments").or_else(|| children(node).pop());
        Some(Call {
            callee,
            path: self.text(callee),
            name: self.text(member.unwrap_or(callee)),
            arguments: list.map(children).unwrap_or_default(),
        })
    }
}

pub(crate) struct Call<'t, 'a> {
    pub(crate) callee: Node<'t>,
    /// The callee as it is written, such as `os.path.join`.
    pub(crate) path: &'a str,
    /// Its last name, such as `join`.
    pub(crate) name: &'a str,
    pub(crate) arguments: Vec<Node<'t>>,
}

impl<'a> Call<'_, 'a> {
    /// The callee's first name, such as `os`.
    pub(crate) fn root(&self) -> &'a str {
        self.path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }
}
