//! YAML, with anchors and merge keys resolved, and a limit on what they may stand for.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser};

use super::Doc;
use crate::read::{MAX_PARSE_BYTES, Trouble};

/// Deeper than any configuration that people write.
const MAX_DEPTH: usize = 128;

/// What a node weighs besides its text, so that many empty ones count too.
const NODE_BYTES: usize = 8;

/// What a document may weigh once its aliases are written out.
const MAX_EXPANDED_BYTES: usize = 2 * MAX_PARSE_BYTES;

/// A list or a map whose end is still to come.
struct Open {
    line: u32,
    anchor: usize,
    items: Vec<Doc>,
    /// The document's weight when it began.
    began: usize,
    height: usize,
}

/// Several documents in one file are read as a list of them.
pub(crate) fn read(text: &str) -> Result<Doc, Trouble> {
    parse(text).or_else(|trouble| {
        // CI services accept a closing bracket that is indented less than the standard asks.
        let (mut mended, mut indent) = (String::new(), 0);
        for line in text.lines() {
            let content = line.trim_start();
            if !content.starts_with([']', '}']) {
                indent = (line.len() - content.len()).min(MAX_DEPTH);
            }
            let padding = if content.starts_with([']', '}']) { indent + 1 } else { 0 };
            mended.extend([&" ".repeat(padding), line, "\n"]);
        }
        parse(&mended).map_err(|_| trouble)
    })
}

fn parse(text: &str) -> Result<Doc, Trouble> {
    let mut anchors = HashMap::<usize, (Doc, usize, usize)>::new();
    let (mut open, mut documents, mut weight) = (Vec::<Open>::new(), Vec::new(), 0);
    let mut parser = Parser::new_from_str(text);
    while let Some(event) = parser.next_event() {
        let (event, span) = event.map_err(|error| {
            Trouble::Invalid(format!("it is not valid YAML at line {}", error.marker().line()))
        })?;
        let (line, began) = (span.start.line() as u32, weight);
        weight += NODE_BYTES;
        let (doc, anchor, began, height) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Open { line, anchor, items: Vec::new(), began, height: 0 });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { line, anchor, items, began, height }) = open.pop() else { break };
                let is_map = matches!(event, Event::MappingEnd);
                let doc = if is_map { map(line, &items) } else { Doc::of_list(line, items) };
                (doc, anchor, began, height + 1)
            }
            Event::Scalar(text, _, anchor, _) => {
                weight += text.len();
                (Doc::of_text(line, &text), anchor, began, 0)
            }
            Event::Alias(anchor) => {
                let (doc, heavy, height) = anchors.get(&anchor).cloned().unwrap_or_default();
                weight += heavy;
                (doc, 0, began, height)
            }
            Event::StreamEnd => break,
            _ => continue,
        };
        if weight > MAX_EXPANDED_BYTES || height + open.len() > MAX_DEPTH {
            return Err(Trouble::Unread(format!(
                "its YAML nests more than {MAX_DEPTH} levels deep, or expands past {} MiB",
                MAX_EXPANDED_BYTES >> 20
            )));
        }
        if anchor != 0 {
            anchors.insert(anchor, (doc.clone(), weight - began, height));
        }
        match open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(height);
                parent.items.push(doc);
            }
            None => documents.push(doc),
        }
    }
    documents.retain(|doc| doc.is_list() || !doc.entries().is_empty());
    Ok(if documents.len() == 1 { documents.remove(0) } else { Doc::of_list(1, documents) })
}

fn map(line: u32, items: &[Doc]) -> Doc {
    let (merges, own): (Vec<_>, Vec<_>) =
        items.as_chunks().0.iter().partition(|[key, _]| key.text() == "<<");
    let mut entries: Vec<_> =
        own.iter().map(|[key, value]| (key.text().to_owned(), value.clone())).collect();
    if !merges.is_empty() {
        let mut seen: HashSet<_> = own.iter().map(|[key, _]| key.text()).collect();
        let merged = merges.iter().flat_map(|[_, maps]| maps.items()).flat_map(Doc::entries);
        entries.extend(merged.filter(|(key, _)| seen.insert(key)).cloned());
    }
    Doc::of_map(line, entries)
}
