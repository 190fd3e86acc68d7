//! Structured data in one shape, whether it was YAML, JSON, TOML, INI or a JavaScript object.

mod formats;
pub(crate) mod yaml;

use std::rc::Rc;

use super::{MAX_PARSE_BYTES, Source, Trouble};
use crate::words::{base_name, ends, extension};

/// A value, and the line on which it starts. A clone shares its contents, as a YAML alias does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Doc {
    pub(crate) line: u32,
    value: Value,
}

#[derive(Clone, Debug, Default)]
enum Value {
    #[default]
    Absent,
    Text(Rc<str>),
    List(Rc<[Doc]>),
    Map(Rc<[(String, Doc)]>),
}

pub(super) fn read(source: &Source<'_>) -> Result<Doc, Trouble> {
    let text = &*source.text;
    if text.len() > MAX_PARSE_BYTES {
        return Err(Trouble::too_large());
    }
    match extension(source.path) {
        _ if source.language.is_some() => Ok(formats::script(source)),
        "yml" | "yaml" => yaml::read(text),
        "toml" => formats::toml(text),
        "json" | "jsonc" | "json5" => formats::json(text),
        _ if text.trim_start().starts_with('{') => formats::json(text),
        _ if ends(base_name(source.path), "eslintrc nycrc mocharc") => yaml::read(text),
        _ => Ok(formats::ini(text)),
    }
}

impl Doc {
    fn of_text(line: u32, text: &str) -> Self {
        Self { line, value: Value::Text(text.into()) }
    }

    fn of_list(line: u32, items: impl IntoIterator<Item = Self>) -> Self {
        Self { line, value: Value::List(items.into_iter().collect()) }
    }

    fn of_map(line: u32, entries: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self { line, value: Value::Map(entries.into_iter().collect()) }
    }

    pub(crate) fn exists(&self) -> bool {
        !matches!(self.value, Value::Absent)
    }

    /// The value under `key`, which may not exist. Of two with one key, the later counts.
    pub(crate) fn get(&self, key: &str) -> Self {
        let found = self.entries().iter().rfind(|(name, _)| name == key);
        found.map(|(_, value)| value.clone()).unwrap_or_default()
    }

    /// Itself if it exists, else `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    /// A scalar as it is written. Anything else is empty.
    pub(crate) fn text(&self) -> &str {
        if let Value::Text(text) = &self.value { text } else { "" }
    }

    pub(crate) fn entries(&self) -> &[(String, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// A list's items. Any other value is a list of one.
    pub(crate) fn items(&self) -> &[Self] {
        match &self.value {
            Value::Absent => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    /// The names in a value that may be one name, a list of them, or a map from them.
    pub(crate) fn names(&self) -> Vec<&str> {
        let keys = self.items().iter().flat_map(Self::entries).map(|(key, _)| key.as_str());
        self.items().iter().map(Self::text).filter(|name| !name.is_empty()).chain(keys).collect()
    }

    /// Calls `each` with every scalar, and the keys that lead to it.
    pub(crate) fn leaves<'a>(&'a self, each: &mut impl FnMut(&[&'a str], &'a Self)) {
        self.leaves_below(&mut Vec::new(), each);
    }

    fn leaves_below<'a>(
        &'a self,
        keys: &mut Vec<&'a str>,
        each: &mut impl FnMut(&[&'a str], &'a Self),
    ) {
        match &self.value {
            Value::Absent => {}
            Value::Text(_) => each(keys, self),
            Value::List(items) => items.iter().for_each(|item| item.leaves_below(keys, each)),
            Value::Map(entries) => {
                for (key, value) in entries.iter() {
                    keys.push(key);
                    value.leaves_below(keys, each);
                    keys.pop();
                }
            }
        }
    }
}
