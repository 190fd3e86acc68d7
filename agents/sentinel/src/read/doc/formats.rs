//! JSON, TOML, INI, and the literals in settings that are written as code.

use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use toml_edit::{Document, Item, TableLike, Value as Toml};
use tree_sitter::Node;

use super::Doc;
use crate::read::syntax::{self, Code, children, field};
use crate::read::{Source, Trouble};

/// Where each line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    fn at(&self, offset: usize) -> u32 {
        self.0.partition_point(|end| *end < offset) as u32 + 1
    }
}

pub(super) fn json(text: &str) -> Result<Doc, Trouble> {
    fn convert(value: &Json<'_>, text: &str, lines: &Lines) -> Doc {
        let (line, inner) = (lines.at(value.start()), |value| convert(value, text, lines));
        match value {
            Json::StringLit(string) => Doc::of_text(line, &string.value),
            Json::Array(array) => Doc::of_list(line, array.elements.iter().map(inner)),
            Json::Object(object) => {
                let entries = object.properties.iter();
                Doc::of_map(line, entries.map(|p| (p.name.as_str().to_owned(), inner(&p.value))))
            }
            _ => Doc::of_text(line, text.get(value.start()..value.end()).unwrap_or_default()),
        }
    }
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let parsed = parsed.map_err(|error| {
        Trouble::Invalid(format!("it is not valid JSON at line {}", error.line_display()))
    })?;
    Ok(parsed.value.map(|value| convert(&value, text, &Lines::of(text))).unwrap_or_default())
}

pub(super) fn toml(text: &str) -> Result<Doc, Trouble> {
    fn table(entries: &dyn TableLike, text: &str, lines: &Lines) -> Doc {
        let convert = |item: &Item| match item {
            Item::None => Doc::default(),
            Item::Value(inner) => value(inner, text, lines),
            Item::Table(inner) => table(inner, text, lines),
            Item::ArrayOfTables(all) => Doc::of_list(1, all.iter().map(|t| table(t, text, lines))),
        };
        Doc::of_map(1, entries.iter().map(|(key, item)| (key.to_owned(), convert(item))))
    }
    fn value(toml: &Toml, text: &str, lines: &Lines) -> Doc {
        let span = toml.span().unwrap_or_default();
        let line = lines.at(span.start);
        match toml {
            Toml::String(string) => Doc::of_text(line, string.value()),
            Toml::Array(items) => Doc::of_list(line, items.iter().map(|v| value(v, text, lines))),
            Toml::InlineTable(inner) => table(inner, text, lines),
            _ => Doc::of_text(line, text.get(span).unwrap_or_default()),
        }
    }
    let lines = Lines::of(text);
    let document = Document::parse(text).map_err(|error| {
        let line = lines.at(error.span().unwrap_or_default().start);
        Trouble::Invalid(format!("it is not valid TOML at line {line}"))
    })?;
    Ok(table(document.as_table(), text, &lines))
}

/// Sections of keys, where indented lines continue a value.
pub(super) fn ini(text: &str) -> Doc {
    let mut sections = vec![(String::new(), Vec::<(String, u32, String)>::new())];
    for (line, number) in text.lines().zip(1..) {
        let content = line.split(" #").next().unwrap_or(line).trim();
        let Some((_, keys)) = sections.last_mut() else { break };
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        } else if let (true, Some((_, _, value))) = (line.starts_with([' ', '\t']), keys.last_mut())
        {
            value.extend(["\n", content]);
        } else if let Some(name) = content.strip_prefix('[') {
            sections.push((name.trim_end_matches(']').into(), Vec::new()));
        } else if let Some((key, value)) = content.split_once(['=', ':']) {
            keys.push((key.trim().into(), number, value.trim().into()));
        }
    }
    let entry = |(key, line, value): (String, u32, String)| (key, Doc::of_text(line, &value));
    let section = |(name, keys): (_, Vec<_>)| (name, Doc::of_map(1, keys.into_iter().map(entry)));
    Doc::of_map(1, sections.into_iter().map(section))
}

/// The object literals of a JavaScript file, or the assignments of a Python one.
pub(super) fn script(source: &Source<'_>) -> Doc {
    fn convert(node: Node<'_>, code: Code<'_>) -> Doc {
        let (line, inner) = (syntax::line(node), children(node));
        let entry = |node: Node<'_>, key, value| {
            let name = field(node, key).map(|key| code.string(key).unwrap_or(code.text(key)));
            Some((name?.to_owned(), convert(field(node, value)?, code)))
        };
        match (node.kind(), code.string(node)) {
            (_, Some(text)) => Doc::of_text(line, text),
            ("object", _) => {
                Doc::of_map(line, inner.iter().flat_map(|n| entry(*n, "key", "value")))
            }
            ("assignment" | "augmented_assignment", _) => {
                Doc::of_map(line, entry(node, "left", "right"))
            }
            ("call", _) if code.field(node, "function").starts_with("collect_ignore") => {
                Doc::of_map(line, entry(node, "function", "arguments"))
            }
            ("member_expression" | "unary_expression" | "regex" | "spread_element", _) => {
                Doc::of_text(line, code.text(node))
            }
            ("array" | "list", _) => Doc::of_list(line, inner.iter().map(|n| convert(*n, code))),
            _ if inner.is_empty() => Doc::of_text(line, code.text(node)),
            _ => Doc::of_list(line, inner.iter().map(|node| convert(*node, code))),
        }
    }
    source.tree().map(|root| convert(root, Code(&source.text))).unwrap_or_default()
}
