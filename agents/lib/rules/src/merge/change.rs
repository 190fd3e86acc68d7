//! One change, and the statements that stand about it.

use std::ops::Deref;

use hivebus_client::participant::Event;
use hivebus_contracts::change::{
    Author, Closed, Eligible, Landed, Proposed, Returned, Scan, Subject, Verdict,
};
use hivebus_contracts::forge::{
    Aborted, Checks, Conflict, Failed, Intent, Land, Observed, Publish, Published,
};
use hivebus_contracts::request::{Hold, Party, Review};
use hivebus_contracts::role;
use hivebus_protocol::Time;
use serde::{Deserialize, Serialize};

/// A statement, with its signer and its place in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stated<T = ()> {
    /// What was said.
    pub what: T,
    /// Who said it.
    pub signer: Party,
    /// Its entry.
    pub seq: u64,
    /// The bus's time for it.
    pub at: Time,
}

/// A proposed change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Its latest proposal.
    pub proposed: Stated<Proposed>,
    /// Everyone who wrote one of its heads. None of them may review it.
    pub authors: Vec<Author>,
    /// Its pull request, if a person opened that on the forge.
    pub pull: Option<u64>,
    /// Its pull request, whoever opened it.
    pub number: Option<u64>,
    /// Where people can see it.
    pub url: Option<String>,
    /// The holds on it. They outlast a new subject.
    pub holds: Vec<Stated<Hold>>,
    /// What stands about its present subject.
    pub round: Round,
    /// Its valid commit point, unless that was aborted. It may name an earlier subject.
    pub intent: Option<Stated<Intent>>,
    /// How it ended.
    pub end: Option<Stated<End>>,
}

/// What stands about one subject. A new subject starts with nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// The sentinel's verdict.
    pub scan: Option<Stated<Scan>>,
    /// A maintainer accepted that verdict's findings.
    pub lift: Option<Stated>,
    /// The governor's word.
    pub eligible: Option<Stated<Eligible>>,
    /// The order to publish.
    pub publish: Option<Stated<Publish>>,
    /// That it was carried out.
    pub published: Option<Stated<Published>>,
    /// What the forge showed last.
    pub observed: Option<Stated<Observed>>,
    /// The bridge's last word on the checks.
    pub tested: Option<Stated<Tested>>,
    /// Each reviewer's last verdict.
    pub reviews: Vec<Stated<Review>>,
    /// A maintainer's approval.
    pub approval: Option<Stated>,
    /// The last request to merge, by someone who may make one.
    pub request: Option<Stated>,
    /// A request to replace or close it, which the relay is yet to follow.
    pub withdrawn: Option<Stated>,
    /// That it went back to its task.
    pub returned: Option<Stated<Returned>>,
    /// The order to merge.
    pub land: Option<Stated<Land>>,
    /// The last merge that failed for a lasting reason.
    pub aborted: Option<Stated<Aborted>>,
}

/// What came of trying a head on its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tested {
    /// It merges, and has these checks.
    Checks(Checks),
    /// It does not merge.
    Conflict(Conflict),
    /// The bridge cannot tell.
    Failed(Failed),
}

/// How a change ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// It landed.
    Landed(Landed),
    /// It was given up.
    Closed(Closed),
}

/// Who signed `event`. The person in `by` is believed only of a maintainer.
pub fn party<P>(event: &Event<P>, by: Option<&String>) -> Party {
    let maintainer = event.signer.holds(role::MAINTAINER);
    Party {
        name: event.envelope.from.clone(),
        key: event.envelope.signer(),
        agent: role::agent_of(&event.signer).map(Into::into),
        by: by.filter(|_| maintainer).cloned(),
        maintainer,
    }
}

impl Change {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.subject().change
    }

    /// Its present subject.
    pub fn subject(&self) -> &Subject {
        &self.proposed.subject
    }

    /// Its id and the start of its head, as commands take them.
    pub fn pinned(&self) -> String {
        format!("{}@{:.12}", self.id(), self.subject().head)
    }

    /// Its latest author, as a requester.
    pub fn author(&self) -> Party {
        let Author { name, key, agent } = self.proposed.author.clone();
        Party { name, key, agent, by: None, maintainer: false }
    }

    /// Whether `party` wrote any of its heads.
    pub fn is_written_by(&self, party: &Party) -> bool {
        self.authors.iter().any(|author| {
            let same_person = party.by.as_ref().is_none_or(|login| {
                login.eq_ignore_ascii_case(&author.name) || party.name == author.name
            });
            (author.key == party.key && same_person)
                || (author.agent.is_some() && author.agent == party.agent)
        })
    }

    /// Whether it was scanned, and is clear or had its flag lifted.
    pub fn is_cleared(&self) -> bool {
        self.round.scan.is_some() && self.flag().is_none()
    }

    /// The sentinel's verdict, if that is not clear and was not lifted.
    pub fn flag(&self) -> Option<&Stated<Scan>> {
        let Round { scan, lift, .. } = &self.round;
        scan.as_ref().filter(|scan| scan.verdict != Verdict::Clear && lift.is_none())
    }

    /// Its checks, unless a conflict or a failure came after them.
    pub fn checks(&self) -> Option<&Checks> {
        match self.round.tested.as_deref()? {
            Tested::Checks(checks) => Some(checks),
            _ => None,
        }
    }

    /// What landed, if it has.
    pub fn landed(&self) -> Option<&Landed> {
        match self.end.as_deref()? {
            End::Landed(landed) => Some(landed),
            End::Closed(_) => None,
        }
    }

    /// Whether it is past its commit point, and the bridge is yet to say what came of that.
    pub fn is_merging(&self) -> bool {
        self.intent.is_some() && self.landed().is_none()
    }
}

impl<T> Stated<T> {
    pub(super) fn of(event: Event<T>, signer: Party) -> Self {
        Self { what: event.payload, signer, seq: event.seq, at: event.at }
    }

    pub(super) fn map<U>(self, map: impl FnOnce(T) -> U) -> Stated<U> {
        Stated { what: map(self.what), signer: self.signer, seq: self.seq, at: self.at }
    }

    /// Its signer and place alone.
    pub fn bare(&self) -> Stated {
        Stated { what: (), signer: self.signer.clone(), seq: self.seq, at: self.at }
    }
}

impl<T> Deref for Stated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.what
    }
}
