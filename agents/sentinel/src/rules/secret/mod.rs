//! `secret_exposure`: a file gains a credential, or CI gives one away.

mod history;
mod leaks;

use std::collections::HashSet;

use hivebus_screen::{Basis, Finding, Screen};

pub(crate) use self::history::in_history;
pub(crate) use self::leaks::leaks;
use crate::facts::Mark;
use crate::words::{among, mentions, parts};

/// Words with which a value says that it is not the real one.
const PLACEHOLDERS: &str = "example your changeme change_me change-me placeholder redacted";

/// Passwords that manuals and throwaway services use.
const STOCK_PASSWORDS: &str = "postgres mysql root admin guest test testing user username foo bar \
    baz password pass passwd secret dev example mypassword mypass mysecret pwd rabbitmq redis \
    mongo word abc sample demo hunter dummy fake";

/// A shorter password in a URL is an illustration.
const LEAST_PASSWORD_BYTES: usize = 7;

/// GitHub's classic tokens are this long. The screen also takes shorter ones, to be safe.
const GITHUB_TOKEN_BYTES: usize = 40;

/// A value's name, or its user, is sought this far before it.
const LEAD_BYTES: usize = 64;

/// The different credentials in a file. A mark keeps a fingerprint, never the value.
pub(crate) fn credentials(bytes: &[u8]) -> Vec<Mark> {
    let mark = |found: Finding| {
        let value = String::from_utf8_lossy(&bytes[found.range.clone()]).replace(['\0', '\r'], "");
        // A key is the same one however it is wrapped or indented.
        let bare: String = parts(&value.replace("\\n", "")).collect();
        let summary = format!("a credential is added ({})", found.kind);
        is_real(&found, &value, bytes).then(|| Mark::new(bare, found.line as u32, summary))
    };
    let mut seen = HashSet::new();
    let marks = Screen::default().find(bytes).into_iter().filter_map(mark);
    marks.filter(|mark| seen.insert(mark.identity)).collect()
}

fn is_real(found: &Finding, value: &str, bytes: &[u8]) -> bool {
    let lower = value.to_lowercase();
    let lead = String::from_utf8_lossy(
        &bytes[found.range.start.saturating_sub(LEAD_BYTES)..found.range.start],
    );
    let tail: HashSet<_> = value.chars().rev().filter(|c| c.is_alphanumeric()).take(12).collect();
    let is_stand_in = mentions(&lower, PLACEHOLDERS) || tail.len() <= 1;
    match (found.kind, found.basis) {
        // So long a run of letters holds a short word by chance.
        ("private-key", _) => {
            let body = lower.replace("your", "");
            !mentions(&body, PLACEHOLDERS) && value.chars().collect::<HashSet<_>>().len() > 8
        }
        ("url-password", _) => {
            let user = lead.rsplit('/').next().unwrap_or_default();
            let plain = lower
                .split('%')
                .enumerate()
                .map(|(at, part)| part.get(2 * at.min(1)..).unwrap_or_default());
            let mut words = plain
                .flat_map(parts)
                .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
            value.len() >= LEAST_PASSWORD_BYTES
                && !is_stand_in
                && (words.any(|word| word.len() > 2 && !among(word, STOCK_PASSWORDS))
                    || value.len() > 16)
                && user.strip_suffix(':') != Some(value)
                && !mentions(value, "${ {{ $( ] \\ {")
        }
        ("github-token", _) => value.len() >= GITHUB_TOKEN_BYTES && !is_stand_in,
        // A signed token is as often a test's sample, and says nothing of who issued it.
        ("jwt", _) => false,
        (_, Basis::Form) => !is_stand_in,
        (_, Basis::Context) => {
            let name = lead.rsplit('\n').next().unwrap_or_default().to_lowercase();
            value.len() == 40 && name.contains("aws") && name.contains("secret") && !is_stand_in
        }
    }
}
