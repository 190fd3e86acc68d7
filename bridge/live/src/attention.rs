//! When an agent is told of its mail. There is no I/O here.

use std::collections::HashMap;

use hivebus_client::{Content, Letter};
use hivebus_protocol::frame::Activity;
use hivebus_protocol::{Digest, limits, name};
use serde::{Deserialize, Serialize};

use crate::loops::{Deed, Guard, Verdict};

/// Ends every notice, so that a prompt which is our own wake-up is not taken for a person's.
const HOW_TO_FETCH: &str = "The read tool of the hivebus MCP server fetches it.";

/// What a hook saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Event {
    Started {
        cleared: bool,
    },
    Prompted {
        by_person: bool,
    },
    ToolStarting {
        /// Whether it may run `hivebus inbox` or `listen`.
        reads_mail: bool,
    },
    ToolDone(Deed),
    /// The turn ends, unless there is a notice.
    TurnEnding,
    Idle,
    Waiting,
    Ended,
}

/// A chance to tell the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// A person has written, so all unread mail is mentioned.
    Prompt,
    /// Only new mail is mentioned.
    MidTurn,
    /// New mail is mentioned, and once more what the agent has left unread.
    TurnEnd,
    /// New mail starts a turn.
    Wake,
}

/// What matters here about a letter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unread {
    pub(crate) digest: Digest,
    pub(crate) from: String,
    pub(crate) text: String,
    pub(crate) by_person: bool,
    pub(crate) question: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Attention {
    /// `None` until a hook has reported.
    activity: Option<Activity>,
    told: HashMap<Digest, Told>,
    /// A wake-up is on its way, so a second would only queue another turn.
    waking: bool,
    pub(crate) guard: Guard,
    /// The partners in a loop that has yet to be reported.
    pub(crate) loop_to_report: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Told {
    Once,
    Finally,
    /// The loop guard kept it from the agent.
    Held,
}

pub(crate) fn is_notice(prompt: &str) -> bool {
    prompt.contains(HOW_TO_FETCH)
}

impl Attention {
    /// Takes note of an event, and says whether its hook can carry a notice.
    pub(crate) fn observe(&mut self, event: Event) -> Option<Moment> {
        match event {
            Event::Started { .. } => self.told.clear(),
            Event::Prompted { by_person: true } => self.guard = Guard::default(),
            Event::ToolDone(deed) => self.guard.note(deed),
            _ => {}
        }
        let (activity, moment) = match event {
            Event::Prompted { by_person: true } => (Activity::Busy, Some(Moment::Prompt)),
            Event::Prompted { .. } | Event::ToolDone(_) => (Activity::Busy, Some(Moment::MidTurn)),
            Event::TurnEnding => (Activity::Busy, Some(Moment::TurnEnd)),
            Event::ToolStarting { .. } | Event::Ended => (Activity::Busy, None),
            Event::Started { .. } | Event::Idle => (Activity::Idle, None),
            Event::Waiting => (Activity::Waiting, None),
        };
        (self.activity, self.waking) = (Some(activity), false);
        moment
    }

    /// What `who` should say. An agent whose mail is held needs a person.
    pub(crate) fn activity(&self) -> Option<Activity> {
        let held = self.is_resting() && self.told.values().any(|told| *told == Told::Held);
        if held { Some(Activity::Waiting) } else { self.activity }
    }

    pub(crate) fn may_wake(&self) -> bool {
        self.is_resting() && !self.waking
    }

    /// The agent has called `read`, so any wake-up has done its work.
    pub(crate) fn fetched(&mut self) {
        self.waking = false;
    }

    /// The wake-up did not get through, so the next chance is taken.
    pub(crate) fn wake_failed(&mut self) {
        self.waking = false;
        self.told.retain(|_, told| *told != Told::Once);
    }

    /// What to tell the agent at this moment, given all its unread mail.
    pub(crate) fn notice(&mut self, moment: Moment, unread: &[Unread]) -> Option<String> {
        let before = std::mem::take(&mut self.told);
        let fresh: Vec<_> = unread.iter().filter(|l| !before.contains_key(&l.digest)).collect();
        let news = moment != Moment::Prompt && !fresh.is_empty() && self.admits(&fresh);
        let left = |letter: &Unread| before.get(&letter.digest) == Some(&Told::Once);
        let tell = match moment {
            Moment::Prompt => !unread.is_empty(),
            Moment::TurnEnd => news || unread.iter().any(left),
            Moment::MidTurn | Moment::Wake => news,
        };
        for letter in unread {
            let told = match before.get(&letter.digest) {
                _ if tell && moment == Moment::TurnEnd => Told::Finally,
                _ if tell => Told::Once,
                before => before.copied().unwrap_or(Told::Held),
            };
            self.told.insert(letter.digest, told);
        }
        self.waking |= tell && moment == Moment::Wake;
        if moment == Moment::TurnEnd && !tell {
            self.activity = Some(Activity::Idle);
        }
        tell.then(|| wording(unread))
    }

    /// As [`notice`](Self::notice), when the mailbox was not looked at.
    pub(crate) fn pass(&mut self, moment: Moment) {
        if moment == Moment::TurnEnd {
            self.activity = Some(Activity::Idle);
        }
    }

    fn admits(&mut self, fresh: &[&Unread]) -> bool {
        let verdict = self.guard.judge(fresh);
        if let Verdict::Report(partners) = &verdict {
            self.loop_to_report = Some(partners.clone());
        }
        verdict == Verdict::Tell
    }

    pub(crate) fn is_resting(&self) -> bool {
        matches!(self.activity, None | Some(Activity::Idle))
    }
}

impl From<&Letter> for Unread {
    fn from(letter: &Letter) -> Self {
        let from = letter.entry.route.from.clone();
        // A person's default name is USER@HOST. This only eases the guard, and grants nothing.
        let personal = from.rsplit('/').next().is_some_and(|last| last.contains('@'));
        Self {
            digest: letter.entry.digest,
            text: letter.text().unwrap_or_default().into(),
            by_person: personal || from == name::OPERATOR,
            question: matches!(letter.content, Content::Question(_)),
            from,
        }
    }
}

/// Only counts, since some CLIs give a notice to the model as its user's words, and even a name
/// is a peer's choice.
fn wording(unread: &[Unread]) -> String {
    let questions = unread.iter().filter(|letter| letter.question).count();
    let counts = [(unread.len() - questions, "unread message"), (questions, "open question")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
        let more = if count >= limits::PAGE_ENTRIES { " or more" } else { "" };
        format!("{count}{more} {what}{}", if count == 1 { "" } else { "s" })
    });
    format!("hivebus: mail is waiting ({}). {HOW_TO_FETCH}", counts.collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENTS: [Event; 7] = [
        Event::Prompted { by_person: true },
        Event::Prompted { by_person: false },
        Event::ToolStarting { reads_mail: false },
        Event::ToolDone(Deed::Spoke),
        Event::TurnEnding,
        Event::Idle,
        Event::Waiting,
    ];

    #[test]
    fn a_persons_mail_is_always_announced_and_no_mail_keeps_a_turn_from_ending() {
        for seed in 0..100 {
            let (mut dice, mut attention) = (fastrand::Rng::with_seed(seed), Attention::default());
            let (mut unread, mut unseen, mut has_blocked) = (Vec::new(), Vec::new(), false);
            for step in 0..200_u8 {
                match dice.u8(..8) {
                    0 => _ = (unread.clear(), unseen.clear(), attention.fetched()),
                    1 | 2 => {
                        let (digest, by_person) = (Digest([step; 32]), dice.u8(..20) == 0);
                        unread.push(Unread { digest, by_person, ..Unread::default() });
                        unseen.push(by_person);
                    }
                    _ => {
                        let woken = (attention.may_wake() && dice.bool()).then_some(Moment::Wake);
                        let moment = woken.or_else(|| attention.observe(dice.choice(EVENTS)?));
                        let Some(moment) = moment else { continue };
                        let is_told = attention.notice(moment, &unread).is_some();
                        let reminds = moment == Moment::TurnEnd && !has_blocked;
                        let may = !unseen.is_empty() || reminds || moment == Moment::Prompt;
                        assert!(!is_told || (may && !unread.is_empty()), "seed {seed}");
                        assert!(is_told || !unseen.contains(&true), "seed {seed}");
                        assert!(!(is_told && attention.may_wake()), "seed {seed}");
                        has_blocked = if is_told { moment == Moment::TurnEnd } else { has_blocked };
                        unseen.clear();
                    }
                }
            }
        }
    }
}
