//! Reading and editing JSON, with any comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use jsonc_parser::errors::ParseError;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde_json::{Value, json};

use super::change::{Action, Change, Step, name};
use super::{Flaw, line_at};

const LENIENT: ParseOptions = options(true, true);

pub(super) fn read(text: &str) -> Result<Value, Flaw> {
    Ok(tree(text, &LENIENT)?.map_or_else(|| json!({}), Value::from))
}

pub(super) fn check_strictly(text: &str, comments: bool) -> Result<(), Flaw> {
    tree(text, &options(comments, false)).map(drop)
}

pub(super) fn offset_of(text: &str, path: &[Step]) -> Option<usize> {
    let root = tree(text, &LENIENT).ok()??;
    path.iter().try_fold(&root, |value, step| children(value, step).pop()).map(Ranged::start)
}

pub(super) fn apply(text: &str, changes: &[Change]) -> Result<String, Flaw> {
    if changes.is_empty() {
        return Ok(text.into());
    }
    if let Some(root) = tree(text, &LENIENT)? {
        changes.iter().try_for_each(|change| refuse_repeats(text, &root, &change.path))?;
    }
    let document = CstRootNode::parse(text, &LENIENT)?;
    let root = CstNode::from(document.object_value_or_set());
    for change in changes {
        edit(&root, &change.path, change);
    }
    Ok(document.to_string())
}

/// Makes `change` at `path` below `node`, whose shape the plan has checked.
fn edit(node: &CstNode, path: &[Step], change: &Change) {
    let [step, rest @ ..] = path else { return };
    let Some((holder, child)) = child_of(node, step) else { return append(node, path, change) };
    edit(&child, rest, change);
    match (change.action, holder.as_object_prop()) {
        (Action::Remove, _) if rest.is_empty() || is_bare(&child) => holder.remove(),
        (_, Some(property)) if rest.is_empty() => property.set_value(input(&change.value)),
        _ => {}
    }
}

/// The node that holds a child, which in an object includes its key, and the child.
fn child_of(node: &CstNode, step: &Step) -> Option<(CstNode, CstNode)> {
    match step {
        Step::Key(key) => {
            let property = node.as_object()?.get(key)?;
            property.value().map(|value| (property.into(), value))
        }
        Step::Index(index) => {
            node.as_array()?.elements().get(*index).map(|item| (item.clone(), item.clone()))
        }
        Step::End => None,
    }
}

fn append(node: &CstNode, path: &[Step], change: &Change) {
    let wrap = |value, step: &Step| match step {
        Step::Key(key) => CstInputValue::Object(vec![(key.clone(), value)]),
        Step::Index(_) | Step::End => CstInputValue::Array(vec![value]),
    };
    let value = path[1..].iter().rev().fold(input(&change.value), wrap);
    match (&path[0], node.as_object(), node.as_array()) {
        (Step::Key(key), Some(object), _) => _ = object.append(key, value),
        (Step::End, _, Some(list)) => _ = list.append(value),
        _ => {}
    }
}

/// Whether an object or list holds nothing at all, not even a comment.
fn is_bare(node: &CstNode) -> bool {
    node.children().iter().all(|part| part.is_token() || part.is_whitespace() || part.is_newline())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(k, v)| (k.clone(), input(v))).collect())
        }
    }
}

/// Readers differ on which of two equal keys counts, so neither is safe to edit.
fn refuse_repeats(text: &str, root: &ast::Value<'_>, path: &[Step]) -> Result<(), Flaw> {
    let mut value = root;
    for (depth, step) in path.iter().enumerate() {
        match children(value, step)[..] {
            [] => break,
            [only] => value = only,
            [_, second, ..] => {
                let cause = format!("{} is given twice", name(&path[..=depth]));
                return Err(Flaw { line: line_at(text, second.start()), cause });
            }
        }
    }
    Ok(())
}

fn children<'v, 't>(value: &'v ast::Value<'t>, step: &Step) -> Vec<&'v ast::Value<'t>> {
    match (value, step) {
        (ast::Value::Object(object), Step::Key(key)) => {
            object.properties.iter().filter(|p| p.name.as_str() == key).map(|p| &p.value).collect()
        }
        (ast::Value::Array(list), Step::Index(at)) => list.elements.get(*at).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn tree<'t>(text: &'t str, options: &ParseOptions) -> Result<Option<ast::Value<'t>>, Flaw> {
    Ok(parse_to_ast(text, &CollectOptions::default(), options)?.value)
}

/// The parser's other liberties would hide mistakes that stop every CLI.
const fn options(allow_comments: bool, allow_trailing_commas: bool) -> ParseOptions {
    ParseOptions {
        allow_comments,
        allow_trailing_commas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

impl From<ParseError> for Flaw {
    fn from(error: ParseError) -> Self {
        Self { line: error.line_display(), cause: error.kind().to_string().to_lowercase() }
    }
}
