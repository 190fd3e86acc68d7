//! What a person can tell the fleet in a comment.

use std::time::Duration;

use hivebus_protocol::Time;

use super::wire::Comment;

/// How long a comment counts. An older one was written about another state of things.
pub(super) const VALID_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The digits of a commit that a forge shows, and so the fewest that name one.
const SHORTEST_COMMIT: usize = 7;

/// A well-formed command. Whether its author may give it is yet to be checked.
#[derive(Debug, PartialEq)]
pub(super) enum Command {
    /// `/hive approve`, perhaps with the start of the commit that is meant.
    Approve(Option<String>),
    /// `/hive decision TEXT`.
    Decision(String),
}

impl Command {
    /// The command in `comment`, if a person wrote it lately and nobody has edited it.
    pub(super) fn of(comment: &Comment, now: Time) -> Option<Self> {
        let stands =
            comment.updated_at == comment.created_at && now.since(comment.created_at) < VALID_FOR;
        (stands && comment.user.as_ref()?.is_person()).then(|| Self::parse(&comment.body))?
    }

    /// Only the first line with anything on it can hold one, so no quote or fence can. The bridge
    /// starts each of its own comments with a marker, so none of those can either.
    fn parse(body: &str) -> Option<Self> {
        let mut lines = body.lines().skip_while(|line| line.trim().is_empty());
        let first = lines.next()?;
        let indent = &first[..first.len() - first.trim_start().len()];
        // Markdown shows an indented line as code.
        if indent.len() >= 4 || indent.contains('\t') {
            return None;
        }
        let mut words = first.split_whitespace();
        match (words.next()?, words.next()?, &words.collect::<Vec<_>>()[..]) {
            ("/hive", "approve", []) => Some(Self::Approve(None)),
            ("/hive", "approve", [commit]) => {
                let fits = commit.len() >= SHORTEST_COMMIT
                    && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
                fits.then(|| Self::Approve(Some(commit.to_lowercase())))
            }
            ("/hive", "decision", _) => {
                let text = [first.split_once("decision")?.1]
                    .into_iter()
                    .chain(lines)
                    .collect::<Vec<_>>()
                    .join("\n");
                Some(text.trim())
                    .filter(|text| !text.is_empty())
                    .map(|text| Self::Decision(text.into()))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_is_the_first_line_outside_quotes_and_code() {
        assert_eq!(Command::parse("\r\n /hive approve \r\nThanks"), Some(Command::Approve(None)));
        assert_eq!(
            Command::parse("/hive approve ABC1234"),
            Some(Command::Approve(Some("abc1234".into())))
        );
        assert_eq!(
            Command::parse("/hive decision Use A.\r\nNot B."),
            Some(Command::Decision("Use A.\nNot B.".into()))
        );
        for body in [
            "> /hive approve",
            "```\n/hive approve\n```",
            "`/hive approve`",
            "    /hive approve",
            "\t/hive approve",
            "Please\n/hive approve",
            "<!-- hivebus x -->\n/hive approve",
            "/hive approve if the tests pass",
            "/hive approve abc",
            "/hive approved",
            "/hive decision ",
        ] {
            assert_eq!(Command::parse(body), None, "{body:?}");
        }
    }

    #[test]
    fn an_edited_or_old_or_automatic_comment_holds_none() {
        let made: Time = "2027-01-01T00:00:00Z".parse().unwrap();
        let counts = |updated: Time, kind: &str, now: Time| {
            let comment = json!({
                "id": 1, "body": "/hive approve", "user": {"login": "ann", "type": kind},
                "created_at": made, "updated_at": updated, "issue_url": "",
            });
            Command::of(&serde_json::from_value(comment).unwrap(), now).is_some()
        };
        let later = made + Duration::from_secs(1);
        assert!(counts(made, "User", later));
        assert!(!counts(later, "User", later));
        assert!(!counts(made, "Bot", later));
        assert!(!counts(made, "User", made + VALID_FOR));
    }

    #[test]
    fn any_comment_holds_a_command_only_at_its_very_start() {
        let parts =
            "/hive approve|/hive decision|/hive|decision|abcdef1|é|> |```| |\u{a0}|\t|\n|\r\n";
        let parts = Vec::from_iter(parts.split('|'));
        for seed in 0..20_000 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let body: String = (0..dice.u8(..7)).map(|_| *dice.choice(&parts).unwrap()).collect();
            let words = Vec::from_iter(body.split_whitespace());
            match Command::parse(&body) {
                Some(Command::Approve(commit)) => {
                    assert_eq!(words[..2], ["/hive", "approve"], "seed {seed}");
                    assert!(commit.is_none_or(|commit| commit == words[2]), "seed {seed}");
                }
                Some(Command::Decision(text)) => {
                    let said = ["/hive", "decision"].into_iter().chain(text.split_whitespace());
                    assert_eq!(words, Vec::from_iter(said), "seed {seed}");
                }
                None => {}
            }
        }
    }
}
