//! Rooms: who is in them, and whom a restricted one admits.

use std::collections::BTreeSet;

use super::{Fact, Judgement, Registry, Room};
use crate::control::{Join, Leave, Restrict};
use crate::name::{self, OPERATOR};
use crate::{Code, Payload, Refusal, Verified};

impl Registry {
    /// Checks that the sender is welcome in every room that it addresses.
    pub(super) fn check_rooms(&self, envelope: &Verified) -> Result<(), Refusal> {
        let from = &envelope.from;
        let mut rooms = envelope.recipients().iter().filter_map(|to| self.rooms.get_key_value(to));
        rooms.try_for_each(|(name, room)| {
            Code::Forbidden.unless(room.admits(from), || {
                format!("{name} is restricted; ask its owner, {}, to allow {from}", room.owner)
            })
        })
    }

    pub(super) fn judge_room(&self, envelope: &Verified) -> Judgement {
        let ([name], from) = (envelope.recipients(), &envelope.from) else {
            return Err(Code::Invalid.because(format!("{} goes to one room", envelope.kind)));
        };
        name::check_room(name)?;
        let new = || Room { owner: from.clone(), ..Room::default() };
        let mut room = self.rooms.get(name).cloned().unwrap_or_else(new);
        match envelope.kind.as_str() {
            Join::TYPE => _ = room.members.insert(from.clone()),
            Leave::TYPE => Code::NotFound.unless(room.members.remove(from), || {
                format!("{from} is not in {name}; see `hivebus room list`")
            })?,
            _ => {
                Code::Forbidden.unless(*from == room.owner || from == OPERATOR, || {
                    format!("only {} and the operator may restrict {name}", room.owner)
                })?;
                let Restrict { allow } = envelope.payload()?;
                // A name that is still free could be claimed by anyone.
                allow.iter().try_for_each(|name| self.claimed(name).map(drop))?;
                let allow: BTreeSet<_> = allow.into_iter().chain([room.owner.clone()]).collect();
                room.members.retain(|member| allow.contains(member));
                room.allow = Some(allow);
            }
        }
        Ok(vec![Fact::Room(name.clone(), room)])
    }
}

impl Room {
    /// Whether `name` may join, write and read the history.
    pub fn admits(&self, name: &str) -> bool {
        name == OPERATOR || self.allow.as_ref().is_none_or(|allow| allow.contains(name))
    }

    pub(super) fn without(&self, name: &str) -> Self {
        let mut room = self.clone();
        room.members.remove(name);
        if let Some(allow) = &mut room.allow {
            allow.remove(name);
        }
        if room.owner == name {
            room.owner = OPERATOR.into();
        }
        room
    }
}
