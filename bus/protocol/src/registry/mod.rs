//! Who owns each name, who holds each role and who is in each room, at one place in the log.
//!
//! [`Registry::judge`] says whether an envelope may stand next in the log and which [`Fact`]s it
//! establishes; [`Registry::apply`] records them. The bus does this to admit an entry, and
//! participants and the audit do it again, so that neither has to take the bus's word.

mod guests;
mod names;
mod orders;
mod rooms;
mod sites;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::guests::{Invitation, Task};
pub use self::sites::{Far, Site};
use crate::control::{
    Charter, Claim, Directive, Enrol, Forward, Grant, Handle, Invite, Join, Leave, Pruned, Release,
    Restrict, Retention, Revoke, Rotation,
};
use crate::link::{Bounce, Export, Hosts, Peer};
use crate::mail::{Message, Read, Undelivered};
use crate::name::{BUS, OPERATOR};
use crate::work::{Artifact, Close, Open};
use crate::{
    Code, Origin, Payload, PublicKey, Refusal, Scope, Verified, ask, is_default, type_matches,
};

/// The state of names, roles and rooms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registry {
    charter: Option<Charter>,
    retention: Option<Duration>,
    names: BTreeMap<String, Owner>,
    keys: BTreeMap<PublicKey, Standing>,
    rooms: BTreeMap<String, Room>,
    spent: BTreeSet<String>,
    tasks: BTreeMap<String, Task>,
    invitations: BTreeMap<PublicKey, Invitation>,
    #[serde(default)]
    sites: BTreeMap<PublicKey, Site>,
    #[serde(default)]
    exports: BTreeSet<String>,
}

/// One piece of a [`Registry`]. A later fact with the same [`Fact::slot`] replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The operator and bus keys.
    Charter(Charter),
    /// How long the bodies of finished talk are kept.
    Retention(Option<Duration>),
    /// A name's owner.
    Name(String, Owner),
    /// A key's roles.
    Key(PublicKey, Standing),
    /// A room's members.
    Room(String, Room),
    /// The id of an order that has taken effect.
    Spent(String),
    /// The task in a thread.
    Task(String, Task),
    /// The invitation with a ticket.
    Invitation(PublicKey, Invitation),
    /// The site with a key, or `None` once it is unlinked.
    Site(PublicKey, Option<Site>),
    /// What crosses to linked sites.
    Exports(BTreeSet<String>),
}

/// What is known of a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    /// The key that owns it. `None` once it has been released.
    pub key: Option<PublicKey>,
    /// The entry that last released it, or 0.
    #[serde(skip_serializing_if = "is_default")]
    pub released: u64,
    /// The entries that rotated its key since then.
    #[serde(skip_serializing_if = "is_default")]
    pub rotations: Vec<u64>,
    /// Its handle.
    #[serde(skip_serializing_if = "is_default")]
    pub handle: Handle,
    /// The thread of the task that it is the guest of.
    #[serde(skip_serializing_if = "is_default")]
    pub guest_of: Option<String>,
    /// Whether it is an enrolled machine, to which the names below it are reserved.
    #[serde(skip_serializing_if = "is_default")]
    pub machine: bool,
}

/// What the operator has said of a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// Its grants, by role.
    pub roles: BTreeMap<String, Grant>,
    /// Whether it is shut out.
    pub revoked: bool,
}

/// What stood behind a signer at one place in the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    /// Whether it was the operator.
    pub is_operator: bool,
    /// The roles that it was granted.
    pub roles: Vec<String>,
    /// Its sponsor's, if it was a task's guest.
    pub sponsor: Option<Box<Authority>>,
}

impl Authority {
    /// Whether it held `role` itself. The operator holds every role.
    pub fn holds(&self, role: &str) -> bool {
        self.is_operator || self.roles.iter().any(|held| held == role)
    }
}

/// A room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Room {
    /// The name that made it. Only that name and the operator may restrict it.
    pub owner: String,
    /// Whose mailboxes get what is said here.
    pub members: BTreeSet<String>,
    /// If set, only these names may join, write and read.
    pub allow: Option<BTreeSet<String>>,
}

type Judgement = Result<Vec<Fact>, Refusal>;

impl Registry {
    /// Decides whether `envelope` may be entry number `seq`, and what it would change.
    pub fn judge(&self, envelope: &Verified, seq: u64) -> Judgement {
        match envelope.kind.as_str() {
            Charter::TYPE => return self.judge_charter(envelope),
            Claim::TYPE => return self.judge_claim(envelope),
            Enrol::TYPE => return self.judge_enrol(envelope),
            _ => self.check_owner(&envelope.from, envelope.signer())?,
        }
        self.check_rooms(envelope)?;
        match envelope.kind.as_str() {
            // What a guest sets up would outlast its task.
            Rotation::TYPE | Handle::TYPE | Restrict::TYPE | Open::TYPE
                if self.task_of(&envelope.from).is_some() =>
            {
                Err(Code::Forbidden
                    .because(format!("a task's guest may not send {}", envelope.kind)))
            }
            Open::TYPE => self.judge_open(envelope),
            Close::TYPE => self.judge_close(envelope),
            Rotation::TYPE => self.judge_rotation(envelope, seq),
            Handle::TYPE => self.judge_handle(envelope),
            Join::TYPE | Leave::TYPE | Restrict::TYPE => self.judge_room(envelope),
            Grant::TYPE
            | Revoke::TYPE
            | Release::TYPE
            | Retention::TYPE
            | Invite::TYPE
            | Peer::TYPE
            | Export::TYPE
            | Directive::TYPE => self.judge_order(envelope, seq),
            Forward::TYPE => self.judge_forward(envelope, seq),
            _ => self.check_may_send(envelope).map(|()| Vec::new()),
        }
    }

    /// Records a fact.
    pub fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Charter(charter) => self.charter = Some(charter),
            Fact::Retention(retention) => self.retention = retention,
            Fact::Name(name, owner) => _ = self.names.insert(name, owner),
            Fact::Key(key, standing) => _ = self.keys.insert(key, standing),
            Fact::Room(name, room) => _ = self.rooms.insert(name, room),
            Fact::Spent(id) => _ = self.spent.insert(id),
            Fact::Task(thread, task) => _ = self.tasks.insert(thread, task),
            Fact::Invitation(ticket, invitation) => _ = self.invitations.insert(ticket, invitation),
            Fact::Site(key, Some(site)) => _ = self.sites.insert(key, site),
            Fact::Site(key, None) => _ = self.sites.remove(&key),
            Fact::Exports(exports) => self.exports = exports,
        }
    }

    /// Judges `envelope` and records what it changes.
    pub fn advance(&mut self, envelope: &Verified, seq: u64) -> Result<(), Refusal> {
        self.judge(envelope, seq)?.into_iter().for_each(|fact| self.apply(fact));
        Ok(())
    }

    /// As [`Registry::advance`], for an envelope that may have come from a linked site.
    pub fn advance_from(
        &mut self,
        origin: &Origin,
        envelope: &Verified,
        seq: u64,
    ) -> Result<(), Refusal> {
        let Some(site) = origin.site() else { return self.advance(envelope, seq) };
        self.judge_far(site, envelope, seq)?.into_iter().for_each(|fact| self.apply(fact));
        Ok(())
    }

    /// The charter in force. Only an empty registry has none.
    pub fn charter(&self) -> Option<&Charter> {
        self.charter.as_ref()
    }

    /// How long the bodies of finished talk are kept, if not for ever.
    pub fn retention(&self) -> Option<Duration> {
        self.retention
    }

    /// The key that owns `name`.
    pub fn key_of(&self, name: &str) -> Option<PublicKey> {
        match name {
            BUS => self.charter().map(|charter| charter.bus_key),
            OPERATOR => self.charter().map(|charter| charter.operator),
            _ => self.names.get(name)?.key,
        }
    }

    /// What is known of a name that was ever claimed.
    pub fn owner(&self, name: &str) -> Option<&Owner> {
        self.names.get(name)
    }

    /// Every name that a key has claimed and still owns, in order.
    pub fn names(&self) -> impl Iterator<Item = (&String, &Owner)> {
        self.names.iter().filter(|(_, owner)| owner.key.is_some())
    }

    /// Every room, by name.
    pub fn rooms(&self) -> &BTreeMap<String, Room> {
        &self.rooms
    }

    /// The grants that `key` holds.
    pub fn grants(&self, key: PublicKey) -> impl Iterator<Item = &Grant> {
        self.keys.get(&key).into_iter().flat_map(|standing| standing.roles.values())
    }

    /// Whether `key` holds `role`. The operator holds every role.
    pub fn holds(&self, key: PublicKey, role: &str) -> bool {
        self.key_of(OPERATOR) == Some(key) || self.grants(key).any(|grant| grant.role == role)
    }

    /// What stands behind the name that `key` signs under.
    pub fn authority(&self, name: &str, key: PublicKey) -> Authority {
        let sponsor = self.task_of(name).and_then(|task| {
            Some(self.authority(&task.sponsor, self.key_of(&task.sponsor)?).into())
        });
        Authority {
            is_operator: self.key_of(OPERATOR) == Some(key),
            roles: self.grants(key).map(|grant| grant.role.clone()).collect(),
            sponsor,
        }
    }

    /// Whether the operator has shut `key` out.
    pub fn is_revoked(&self, key: PublicKey) -> bool {
        self.keys.get(&key).is_some_and(|standing| standing.revoked)
    }

    /// What the owner of `name` may read.
    pub fn scope(&self, name: &str) -> Scope {
        let types = match (name, self.key_of(name)) {
            (OPERATOR, _) => vec!["*".into()],
            (_, Some(key)) => {
                let borrowed = self.borrowed(name, |lent| &lent.read, |grant| &grant.read);
                self.grants(key).flat_map(|grant| grant.read.clone()).chain(borrowed).collect()
            }
            (_, None) => Vec::new(),
        };
        let rooms = self.rooms.iter().filter(|(_, room)| room.admits(name));
        Scope {
            name: name.into(),
            since: self.owner(name).map_or(0, |owner| owner.released),
            types,
            rooms: rooms.map(|(room, _)| room.clone()).collect(),
        }
    }

    fn check_may_send(&self, envelope: &Verified) -> Result<(), Refusal> {
        let (from, kind) = (envelope.from.as_str(), envelope.kind.as_str());
        match kind {
            Hosts::TYPE => Err(Code::Forbidden.because(format!("only a linked site sends {kind}"))),
            Pruned::TYPE | Undelivered::TYPE | Bounce::TYPE => {
                Code::Forbidden.unless(from == BUS, || format!("only the bus sends {kind}"))
            }
            ask::QUERY | ask::ANSWER | Message::TYPE | Read::TYPE | Artifact::TYPE => Ok(()),
            crate::mail::UNSIGNED => Err(Code::Invalid.because(format!("{kind} is not a type"))),
            _ if type_matches(crate::work::JUDGED, kind) => Code::Forbidden
                .unless(self.task_of(from).is_none(), || {
                    format!("a task's guest may not send {kind}")
                }),
            _ if from == OPERATOR || self.is_within_task(envelope) => Ok(()),
            // A participant's timers and intents are notes to itself.
            _ if type_matches("participant.*", kind) && envelope.to == [from] => Ok(()),
            _ => {
                let borrowed = self.borrowed(from, |lent| &lent.send, |grant| &grant.send);
                let granted = self.grants(envelope.signer()).flat_map(|grant| &grant.send);
                let mut granted = granted.chain(&borrowed);
                Code::Forbidden.unless(granted.any(|pattern| type_matches(pattern, kind)), || {
                    format!(
                        "{from} has no grant to send {kind}; the operator can run \
                         `hivebus grant {from} --role ROLE --send {kind}`"
                    )
                })
            }
        }
    }
}

impl Fact {
    /// What the fact is about.
    pub fn slot(&self) -> String {
        match self {
            Self::Charter(_) => "charter".into(),
            Self::Retention(_) => "retention".into(),
            Self::Name(name, _) => format!("name {name}"),
            Self::Key(key, _) => format!("key {key}"),
            Self::Room(room, _) => format!("room {room}"),
            Self::Spent(id) => format!("spent {id}"),
            Self::Task(thread, _) => format!("task {thread}"),
            Self::Invitation(ticket, _) => format!("invitation {ticket}"),
            Self::Site(key, _) => format!("site {key}"),
            Self::Exports(_) => "exports".into(),
        }
    }
}
