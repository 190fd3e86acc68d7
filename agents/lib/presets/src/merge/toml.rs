//! Reading and editing TOML.
//!
//! Printing a whole document would drop carriage returns and regroup dotted keys. So the editor
//! supplies the places and the new text, and everything else keeps its bytes.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Document, DocumentMut, Item, Table};

use super::change::{Action, Change, Step};
use super::{Flaw, line_at};

pub(super) fn read(text: &str) -> Result<Value, Flaw> {
    toml_edit::de::from_str(text).map_err(|error| flaw(text, error.span(), error.message()))
}

pub(super) fn offset_of(text: &str, path: &[Step]) -> Option<usize> {
    let (document, keys) = (parse(text).ok()?, keys(path));
    let (last, parents) = keys.split_last()?;
    Some(find(document.as_item(), parents)?.as_table_like()?.key(last)?.span()?.start)
}

pub(super) fn apply(text: &str, change: &Change) -> Result<String, Flaw> {
    let (document, keys) = (parse(text)?, keys(&change.path));
    let root = document.as_item();
    let value = || change.value.serialize(ValueSerializer::new()).map_err(|e| flaw(text, None, e));
    let inline = (1..keys.len()).find_map(|depth| {
        let table = find(root, &keys[..depth])?.as_inline_table()?;
        Some((table.span()?, &keys[depth..]))
    });
    let target = find(root, &keys);
    let mut splices = match (change.action, target.and_then(Item::span), inline) {
        (Action::Update, Some(span), _) => vec![(span, value()?.to_string())],
        (action, _, Some((span, keys))) => {
            let value = (action != Action::Remove).then(value).transpose()?;
            vec![(span.clone(), edit_inline(&text[span], keys, value)?)]
        }
        (Action::Remove, ..) => {
            let lines = target.map(|item| lines_of(text, item)).unwrap_or_default();
            lines.into_iter().map(|lines| (lines, String::new())).collect()
        }
        _ => vec![insertion(text, root, &keys, value()?)],
    };
    splices.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut edited = text.to_owned();
    for (span, new) in splices {
        edited.replace_range(span, &new.replace('\n', newline));
    }
    parse(&edited)?;
    Ok(edited)
}

/// A table goes at the end of the file, and a key after the last of its table's keys.
fn insertion(text: &str, root: &Item, keys: &[&str], value: toml_edit::Value) -> Splice {
    let mut addition = DocumentMut::new();
    let at = match value {
        toml_edit::Value::InlineTable(table) => {
            let mut table = table.into_table();
            table.decor_mut().set_prefix(if text.is_empty() { "" } else { "\n" });
            nest(&mut addition, keys, Item::Table(table), false);
            text.len()
        }
        value => {
            let table_at = |depth| find(root, &keys[..depth]).and_then(Item::as_table);
            let parent = table_at(keys.len() - 1).map(Table::get_values).unwrap_or_default();
            let end = parent.iter().filter_map(|(_, value)| value.span()).map(|s| s.end).max();
            let header = (1..keys.len()).rfind(|d| table_at(*d).is_some_and(|t| !t.is_dotted()));
            nest(&mut addition, &keys[header.unwrap_or(0)..], Item::Value(value), true);
            end.map_or(text.len(), |end| end_of_line(text, end))
        }
    };
    let line_break = if at == 0 || text[..at].ends_with('\n') { "" } else { "\n" };
    (at..at, format!("{line_break}{addition}"))
}

/// Puts `item` at `keys`, under parents that take no line of their own.
fn nest(mut table: &mut Table, keys: &[&str], item: Item, dotted: bool) {
    let [parents @ .., last] = keys else { return };
    for key in parents {
        let Some(parent) = table.entry(key).or_insert(toml_edit::table()).as_table_mut() else {
            return;
        };
        parent.set_implicit(true);
        parent.set_dotted(dotted);
        table = parent;
    }
    table.insert(last, item);
}

/// The text of an inline table after setting the value at `keys`, or with `None` removing it.
fn edit_inline(text: &str, keys: &[&str], new: Option<toml_edit::Value>) -> Result<String, Flaw> {
    let mut whole: toml_edit::Value = text.parse().map_err(|error| flaw(text, None, error))?;
    let [parents @ .., last] = keys else { return Ok(text.into()) };
    let table = parents
        .iter()
        .fold(whole.as_inline_table_mut(), |table, key| table?.get_mut(key)?.as_inline_table_mut());
    match (table, new) {
        (Some(table), Some(new)) => _ = table.insert(*last, new),
        (Some(table), None) => _ = table.remove(last),
        (None, _) => {}
    }
    Ok(whole.to_string())
}

/// The lines that define `item`: its headers with a blank line above each, and its values.
/// Comments on lines of their own are the user's, and stay.
fn lines_of(text: &str, item: &Item) -> Vec<Range<usize>> {
    let lines = |span: Range<usize>| start_of_line(text, span.start)..end_of_line(text, span.end);
    let of_table = |table: &Table| {
        let is_written = !table.is_implicit() && !table.is_dotted();
        let header = table.span().filter(|_| is_written).map(|span| {
            let header = lines(span.start..span.start);
            let above = start_of_line(text, header.start.saturating_sub(1));
            if text[above..header.start].trim().is_empty() { above..header.end } else { header }
        });
        header.into_iter().chain(table.iter().flat_map(|(_, item)| lines_of(text, item))).collect()
    };
    match item {
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().flat_map::<Vec<_>, _>(of_table).collect(),
        _ => item.span().map(lines).into_iter().collect(),
    }
}

fn start_of_line(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn end_of_line(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |newline| at + newline + 1)
}

fn find<'a>(root: &'a Item, keys: &[&str]) -> Option<&'a Item> {
    keys.iter().try_fold(root, |item, key| item.get(key))
}

/// Only servers are kept in TOML, and no list lies on the way to one.
fn keys(path: &[Step]) -> Vec<&str> {
    path.iter()
        .filter_map(|step| if let Step::Key(key) = step { Some(&**key) } else { None })
        .collect()
}

fn parse(text: &str) -> Result<Document<&str>, Flaw> {
    Document::parse(text).map_err(|error| flaw(text, error.span(), error.message()))
}

fn flaw(text: &str, span: Option<Range<usize>>, cause: impl ToString) -> Flaw {
    let cause = cause.to_string().trim().replace('\n', ", ");
    Flaw { line: line_at(text, span.map_or(0, |span| span.start)), cause }
}

/// A stretch of the text, and what takes its place.
type Splice = (Range<usize>, String);
