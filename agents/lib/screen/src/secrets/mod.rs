//! The rules, and the one pass that finds the keywords which set them off.
//!
//! A rule that fails has looked at a short stretch, or at one that holds no second keyword of its
//! kind. One that succeeds is skipped over. So the time is linear in the input.

mod assignments;
mod blocks;
mod keywords;
mod requests;
mod text;
mod tokens;
mod values;

use std::ops::Range;
use std::sync::LazyLock;

use self::keywords::Keywords;
use self::text::Spot;
pub(crate) use self::values::is_generated;
use crate::Basis;

/// How far a secret can reach from its keyword. A PGP key with several large subkeys fits.
pub(crate) const AHEAD_BYTES: usize = 64 << 10;

/// How far a rule can look back, for the rest of a name or a command.
pub(crate) const BEHIND_BYTES: usize = 256;

/// A secret in the bytes that were searched.
#[derive(Clone, Debug)]
pub(crate) struct Hit {
    pub(crate) kind: &'static str,
    pub(crate) basis: Basis,
    pub(crate) range: Range<usize>,
    /// Whether it is in UTF-16.
    pub(crate) wide: bool,
}

impl Hit {
    pub(crate) fn new(kind: &'static str, basis: Basis, range: Range<usize>) -> Self {
        Self { kind, basis, range, wide: false }
    }
}

/// The secrets whose keywords begin within `starts`.
pub(crate) fn search(bytes: &[u8], starts: Range<usize>) -> impl Iterator<Item = Hit> {
    let mut from = starts.start;
    std::iter::from_fn(move || {
        while let Some((keyword, rule)) = KEYWORDS.find(bytes, from..starts.end) {
            from = keyword.start + 1;
            if let Some(hit) = rule.apply(Spot::new(bytes, keyword)) {
                from = hit.range.end;
                return Some(hit);
            }
        }
        None
    })
}

#[derive(Clone, Copy)]
enum Rule {
    Token(&'static tokens::Format),
    Name(assignments::Name),
    Other(fn(Spot<'_>) -> Option<Hit>),
}

impl Rule {
    fn apply(self, spot: Spot<'_>) -> Option<Hit> {
        let hit = match self {
            Self::Token(format) => format.at(spot),
            Self::Name(name) => assignments::at(spot, name),
            Self::Other(rule) => rule(spot),
        }?;
        // A value that has a known form is better named by it.
        let named =
            (hit.basis == Basis::Context).then(|| token_at(spot, hit.range.start)).flatten();
        Some(match named {
            Some(token) => {
                Hit { range: hit.range.start..hit.range.end.max(token.range.end), ..token }
            }
            None => hit,
        })
    }
}

/// The token of a known form that begins at `start`.
fn token_at(spot: Spot<'_>, start: usize) -> Option<Hit> {
    let mut spot = spot.moved_to(start);
    let (prefix, rule) = KEYWORDS.find(spot.rest(), 0..1)?;
    spot.at += prefix.end;
    match rule {
        Rule::Token(format) => format.at(spot),
        _ => tokens::jwt(spot),
    }
}

static KEYWORDS: LazyLock<Keywords<Rule>> = LazyLock::new(|| {
    let tokens = tokens::prefixes().map(|(prefix, format)| (prefix, Rule::Token(format)));
    let names = assignments::keywords().map(|(keyword, name)| (keyword, Rule::Name(name)));
    let others = [
        ("eyJ", Rule::Other(tokens::jwt)),
        ("private key", Rule::Other(blocks::armoured)),
        ("nkey seed", Rule::Other(blocks::armoured)),
        ("private-lines: ", Rule::Other(blocks::putty)),
        ("://", Rule::Other(requests::url)),
        ("authorization", Rule::Other(requests::authorization)),
        ("bearer ", Rule::Other(requests::bearer)),
        ("cookie", Rule::Other(requests::cookie)),
        (" -u ", Rule::Other(requests::curl_user)),
        (" --user ", Rule::Other(requests::curl_user)),
    ];
    Keywords::new(tokens.chain(names).chain(others))
});
