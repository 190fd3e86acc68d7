//! The loop guard. It needs no view of the whole ring: every agent in a loop sees the same thing,
//! which is that it keeps being told of mail and writing back, while nothing new is said or done.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::attention::Unread;
use crate::remember;

/// Rounds in a row with nothing new that make a loop. A real exchange has a few at its end.
const EMPTY_ROUNDS: u32 = 8;

/// Rounds in a row with no work and no person that make a loop, however varied the talk.
const TALKING_ROUNDS: u32 = 100;

/// Words not seen lately that make mail new. Thanks and greetings soon run out of them.
const NEW_WORDS: usize = 4;

/// How many notices' words, and how many tool calls, count as seen lately.
const MEMORY: usize = 32;

/// The words of one notice's mail that are looked at, which bounds the memory.
const WORDS_KEPT: usize = 2048;

/// What a tool call amounted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Deed {
    Nothing,
    /// It sent mail.
    Spoke,
    /// It was about something else than mail. Equal calls have equal numbers.
    Worked(u64),
}

/// Whether the agent may be told of new mail.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Tell,
    Hold,
    /// Hold it, and report that the exchange with these agents is a loop.
    Report(Vec<String>),
}

/// One agent's exchanges since a person last took part. The default is a fresh start.
#[derive(Debug, Default)]
pub(crate) struct Guard {
    words: VecDeque<HashSet<u64>>,
    calls: VecDeque<u64>,
    partners: BTreeSet<String>,
    spoke: bool,
    empty_rounds: u32,
    talking_rounds: u32,
    reported: bool,
}

impl Guard {
    pub(crate) fn note(&mut self, deed: Deed) {
        match deed {
            Deed::Spoke => self.spoke = true,
            Deed::Worked(call) if !self.calls.contains(&call) => {
                remember(&mut self.calls, call, MEMORY);
                (self.empty_rounds, self.talking_rounds) = (0, 0);
                self.partners.clear();
            }
            Deed::Worked(_) | Deed::Nothing => {}
        }
    }

    /// Judges mail that the agent has not been told of.
    pub(crate) fn judge(&mut self, mail: &[&Unread]) -> Verdict {
        if mail.iter().any(|letter| letter.by_person) {
            *self = Self::default();
            return Verdict::Tell;
        }
        if std::mem::take(&mut self.spoke) {
            self.empty_rounds += 1;
            self.talking_rounds += 1;
        }
        if self.learn(mail) >= NEW_WORDS {
            self.empty_rounds = 0;
        }
        let known = self.partners.len();
        self.partners.extend(mail.iter().map(|letter| letter.from.clone()));
        let looping = self.empty_rounds >= EMPTY_ROUNDS || self.talking_rounds >= TALKING_ROUNDS;
        // A loop that has ended and begins again is another loop.
        self.reported &= looping;
        match looping && self.partners.len() == known {
            false => Verdict::Tell,
            true if std::mem::replace(&mut self.reported, true) => Verdict::Hold,
            true => Verdict::Report(self.partners.iter().cloned().collect()),
        }
    }

    /// How many of the words are new. Those with digits are left out, or counting would be news.
    fn learn(&mut self, mail: &[&Unread]) -> usize {
        let words = mail.iter().flat_map(|letter| words(&letter.text));
        let words: HashSet<_> = words.take(WORDS_KEPT).collect();
        let new = words.iter().filter(|word| !self.words.iter().any(|old| old.contains(word)));
        let new = new.count();
        remember(&mut self.words, words, MEMORY);
        new
    }
}

pub(crate) fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Scripts that leave no spaces, which start at U+2E80, are taken two characters at a time.
fn words(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric)).flat_map(|word| {
        let letters: Vec<_> = word.to_lowercase().chars().collect();
        let size = if letters.iter().any(|c| *c >= '\u{2e80}') { 2 } else { letters.len() };
        letters.chunks(size).map(|part| fingerprint(&part)).collect::<Vec<_>>()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(from: &str, text: &str) -> Unread {
        Unread { from: from.into(), text: text.into(), ..Unread::default() }
    }

    /// The first round of up to 300 in which mail is held.
    fn stops_at(text: impl Fn(u64) -> String, deeds: impl Fn(u64) -> Vec<Deed>) -> Option<u64> {
        let mut guard = Guard::default();
        (0..300).find(|round| {
            let verdict = guard.judge(&[&letter("peer", &text(*round))]);
            deeds(*round).into_iter().for_each(|deed| guard.note(deed));
            verdict != Verdict::Tell
        })
    }

    fn new_words(round: u64) -> String {
        let letters = round.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
        let stem: String = letters;
        format!("{stem}w {stem}x {stem}y {stem}z")
    }

    #[test]
    fn an_exchange_stops_only_when_it_has_stopped_getting_anywhere() {
        let (thanks, speak) =
            (|round| format!("Thanks for message {round}!"), |_| vec![Deed::Spoke]);
        assert_eq!(stops_at(thanks, speak), Some(8));
        assert_eq!(stops_at(thanks, |_| vec![Deed::Worked(1), Deed::Spoke]), Some(8));
        assert_eq!(stops_at(new_words, speak), Some(100));
        assert_eq!(stops_at(thanks, |round| vec![Deed::Worked(round), Deed::Spoke]), None);
        assert_eq!(stops_at(thanks, |_| vec![]), None, "a feed is no exchange");
    }

    #[test]
    fn a_stopped_agent_still_hears_strangers_news_and_people() {
        let mut guard = Guard::default();
        let mut round = |letter: Unread| {
            guard.note(Deed::Spoke);
            guard.judge(&[&letter])
        };
        let verdicts: Vec<_> = (0..9).map(|_| round(letter("peer", "ok"))).collect();
        assert_eq!(
            verdicts[6..],
            [Verdict::Tell, Verdict::Report(vec!["peer".into()]), Verdict::Hold]
        );
        assert_eq!(round(letter("other", "ok")), Verdict::Tell);
        assert_eq!(round(letter("peer", "ok")), Verdict::Hold);
        assert_eq!(round(Unread { by_person: true, ..letter("me@here", "ok") }), Verdict::Tell);
        assert_eq!(round(letter("peer", "ok")), Verdict::Tell);
        assert_eq!(words("数据库迁移失败了").count(), 4);
    }

    #[test]
    fn a_second_loop_is_reported_too() {
        let mut guard = Guard::default();
        for work in 0..2 {
            guard.note(Deed::Worked(work));
            let round = |_| {
                guard.note(Deed::Spoke);
                guard.judge(&[&letter("peer", "ok")])
            };
            let reports = (0..20).map(round).filter(|v| matches!(v, Verdict::Report(_)));
            assert_eq!(reports.count(), 1, "loop {work}");
        }
    }
}
