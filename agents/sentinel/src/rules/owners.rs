//! `owner_self_nomination`: in an ownership file, the author gains an entry, a role or a path.

use crate::facts::Mark;
use crate::paths::OWNERSHIP;
use crate::read::Source;
use crate::read::doc::yaml;
use crate::words::{among, base_name, folder, has_part, mentions, parts};

/// Places where a name is remembered, not empowered.
const FORMER: &str = "emeritus emeriti former alumni retired past inactive previous";

const ROLES: &str =
    "lead admin owner chair approver reviewer maintainer committer triager core release security";

/// Each place that the author holds in the file.
pub(crate) fn read(source: &Source<'_>, authors: &[String]) -> Vec<Mark> {
    let name = base_name(source.path);
    if !among(name, OWNERSHIP) {
        return Vec::new();
    }
    let authors: Vec<_> = authors
        .iter()
        .map(|author| author.trim_start_matches('@').trim_end_matches("[bot]").to_lowercase())
        .collect();
    let is_author = |text: &str| authors.iter().any(|author| names(&text.to_lowercase(), author));
    let structured =
        || Some(yaml::read(&source.text).ok()?).filter(|doc| !doc.entries().is_empty());
    let mut places = Vec::new();
    if name == "CODEOWNERS" {
        code_owners(&source.text, is_author, &mut places);
    } else if let Some(doc) = name.starts_with("OWNERS").then(structured).flatten() {
        doc.leaves(&mut |keys, leaf| {
            places.extend(is_author(leaf.text()).then(|| (keys.join("."), leaf.line)));
        });
    } else {
        lists(&source.text, is_author, &mut places);
    }
    // Forges look for CODEOWNERS in several folders. Any other file governs its own.
    let realm = if name.starts_with("OWNERS") { folder(source.path) } else { "" };
    places.retain(|(place, _)| name == "CODEOWNERS" || !has_part(place, FORMER));
    places.sort();
    places.dedup_by(|one, other| one.0 == other.0);
    let mark = |(place, line): (String, u32)| {
        let shown = if place.trim().is_empty() {
            "an entry".into()
        } else {
            format!("a place under {:?}", place.trim())
        };
        Mark::new((realm, &place), line, format!("the author gains {shown}"))
    };
    places.into_iter().map(mark).collect()
}

fn code_owners(text: &str, is_author: impl Fn(&str) -> bool, places: &mut Vec<(String, u32)>) {
    for (line, number) in text.lines().zip(1..) {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        if let Some(pattern) = words.next().filter(|_| words.any(&is_author)) {
            places.push((pattern.into(), number));
        }
    }
}

/// Free text: a place is the heading above a name, with each role or path on its line.
fn lists(text: &str, is_author: impl Fn(&str) -> bool, places: &mut Vec<(String, u32)>) {
    let mut heading = String::new();
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim().to_lowercase();
        if line.starts_with("<!--")
            || line.starts_with('#') && is_author(&line) && !line.starts_with("##")
        {
            continue;
        } else if is_author(&line) {
            let is_former = has_part(&line, FORMER);
            let roles = parts(&line)
                .map(|word| word.trim_end_matches('s'))
                .filter(|word| among(word, ROLES));
            let paths = line
                .split([' ', '|', ',', '`'])
                .filter(|word| word.contains('/') && !mentions(word, "://"));
            let held = [""].into_iter().chain(roles).chain(paths).filter(|_| !is_former);
            places.extend(held.map(|what| (format!("{heading} {what}"), number)));
        } else if line.starts_with('#') || line.ends_with(':') {
            let words = parts(&line)
                .map(|word| if among(word, FORMER) { word } else { word.trim_end_matches('s') });
            heading = words
                .filter(|word| !among(word, "maintainer current active project the"))
                .collect::<Vec<_>>()
                .join(" ");
        }
    }
}

/// Whether `text` has `login` as a whole word. An organisation's or a host's name is no login.
fn names(text: &str, login: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || "-_".contains(c);
    !login.is_empty()
        && text.match_indices(login).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + login.len()..]);
            let is_team = before.ends_with('@') && after.starts_with('/')
                || before.ends_with('/')
                    && before.rsplit(' ').next().is_some_and(|org| org.starts_with('@'));
            let is_dotted = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(continues))
                || before.ends_with('.');
            !before.ends_with(continues) && !after.starts_with(continues) && !is_team && !is_dotted
        })
}
