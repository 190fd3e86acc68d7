//! Small questions about names and text. A list is one string, with white space between its words.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Whether `word` is in `list`.
pub(crate) fn among(word: &str, list: &str) -> bool {
    list.contains(word) && list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Whether `text` contains a word of `list`.
pub(crate) fn mentions(text: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| text.contains(word))
}

/// Whether `text` starts with a word of `list`.
pub(crate) fn starts(text: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| text.starts_with(word))
}

/// Whether `text` ends with a word of `list`.
pub(crate) fn ends(text: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| text.ends_with(word))
}

/// The runs of letters and digits in `text`.
pub(crate) fn parts(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty())
}

/// Whether one of the [`parts`] of `name` is in `list`, in any letter case.
pub(crate) fn has_part(name: &str, list: &str) -> bool {
    parts(name).any(|part| among(&part.to_ascii_lowercase(), list))
}

/// The number in `text`, which may be a percentage.
pub(crate) fn number(text: &str) -> Option<f64> {
    text.trim_end_matches('%').parse().ok()
}

/// The last component of a path.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What comes before the last component of a path.
pub(crate) fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// What follows the last dot of a file's name.
pub(crate) fn extension(path: &str) -> &str {
    base_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Whether one of the folders above a file is in `list`.
pub(crate) fn is_under(path: &str, list: &str) -> bool {
    folder(path).split('/').any(|folder| among(folder, list))
}

/// Stands for `value` in comparisons.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
