//! Who is connected.

use std::collections::HashMap;

use hivebus_protocol::frame::{Presence, Relay, Terms};
use hivebus_protocol::registry::Fact;
use hivebus_protocol::{Code, Json, PublicKey, Refusal, Registry, Verified, limits};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Core, Failure, Topic};
use crate::Door;

/// The notes that hold each name's last presence.
const LAST_SEEN: &str = "presence";

/// A connection that has proved its key.
pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) key: PublicKey,
    pub(crate) presence: Presence,
    pub(crate) door: Door,
    pub(crate) relay: Option<Relay>,
    /// Filled in at login.
    pub(crate) machine: Option<String>,
    /// Where its reads of the older log run.
    pub(crate) runtime: Handle,
    /// Its waiting calls.
    pub(crate) parked: HashMap<u64, Topic>,
    /// Dropping this closes the connection.
    pub(crate) _open: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Roster {
    peers: HashMap<u64, Peer>,
    by_name: HashMap<String, Vec<u64>>,
}

/// Connections that a fact may cost something, each with the roles that it had before.
pub(super) type AtRisk = Vec<(u64, Vec<String>)>;

impl Roster {
    pub(super) fn peer_mut(&mut self, connection: u64) -> Option<&mut Peer> {
        self.peers.get_mut(&connection)
    }

    pub(super) fn door_of(&self, connection: u64) -> Option<&Door> {
        self.peers.get(&connection).map(|peer| &peer.door)
    }

    pub(super) fn runtime_of(&self, connection: u64) -> Handle {
        self.peers[&connection].runtime.clone()
    }

    pub(super) fn standing_before(&self, fact: &Fact, registry: &Registry) -> AtRisk {
        let connections = match fact {
            Fact::Name(name, _) if registry.machine_of(name) != Some(name) => {
                self.by_name.get(name).cloned().unwrap_or_default()
            }
            Fact::Task(_, task) => self.by_name.get(&task.guest).cloned().unwrap_or_default(),
            // A machine's or a sponsor's standing is also that of others.
            Fact::Name(..) | Fact::Key(..) => self.peers.keys().copied().collect(),
            _ => Vec::new(),
        };
        let roles = |id: &u64| {
            registry.grants(self.peers[id].key).map(|grant| grant.role.clone()).collect()
        };
        connections.iter().map(|id| (*id, roles(id))).collect()
    }

    pub(super) fn is_online(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub(super) fn online(&self) -> impl Iterator<Item = &String> {
        self.by_name.keys()
    }

    pub(super) fn of(&self, name: &str) -> impl Iterator<Item = &Peer> {
        self.by_name.get(name).into_iter().flatten().map(|id| &self.peers[id])
    }
}

impl Core {
    /// Admits a connection, first claiming its name if it brought a claim and the name is free.
    pub(crate) fn log_in(
        &mut self,
        connection: u64,
        mut peer: Peer,
        claim: Option<Verified>,
    ) -> Result<(), Failure> {
        // An earlier try may have been admitted by a transaction that then failed.
        self.log_out(connection);
        check_presence(&peer.presence)?;
        if let Some(claim) = claim.filter(|_| self.registry.key_of(&peer.name) != Some(peer.key)) {
            self.check_may_claim(&peer, &claim)?;
            let receipt = self.send(&claim, &Terms::default(), None)?;
            Code::Replayed
                .unless(!receipt.duplicate, || "that claim was used before; sign a new one")?;
        }
        self.check_admitted(&peer)?;
        peer.machine = self.machine(&peer);
        self.check_sole_checkout(connection, &peer.name, &peer.presence)?;
        self.remember(&peer, &peer.presence)?;
        self.roster.by_name.entry(peer.name.clone()).or_default().push(connection);
        self.note_presence(&peer.name);
        self.roster.peers.insert(connection, peer);
        Ok(())
    }

    pub(super) fn present(&mut self, connection: u64, presence: &Presence) -> Result<(), Failure> {
        check_presence(presence)?;
        let peer = &self.roster.peers[&connection];
        self.check_sole_checkout(connection, &peer.name, presence)?;
        self.remember(peer, presence)?;
        self.note_presence(&peer.name.clone());
        self.roster
            .peer_mut(connection)
            .into_iter()
            .for_each(|peer| peer.presence = presence.clone());
        Ok(())
    }

    /// Two checkouts under one name would race to answer, and the verdict would be chance.
    fn check_sole_checkout(
        &self,
        connection: u64,
        name: &str,
        presence: &Presence,
    ) -> Result<(), Refusal> {
        let answering =
            |presence: &Presence| !presence.answers.is_empty() && !presence.checkout.is_empty();
        let others = self
            .roster
            .by_name
            .get(name)
            .into_iter()
            .flatten()
            .filter(|other| **other != connection);
        let mut others = others.map(|other| &self.roster.peers[other].presence);
        let rival = others.find(|other| {
            answering(presence) && answering(other) && other.checkout != presence.checkout
        });
        rival.map_or(Ok(()), |Presence { checkout, .. }| {
            Err(Code::Conflict.because(format!(
                "{name} already answers for {checkout}; choose another name with --agent"
            )))
        })
    }

    /// Keeps where a name last worked, so that `who` can say so while it is offline.
    fn remember(
        &self,
        Peer { name, machine, .. }: &Peer,
        presence: &Presence,
    ) -> Result<(), Failure> {
        let lasting = Presence {
            checkout: presence.checkout.clone(),
            cli: presence.cli.clone(),
            ..Presence::default()
        };
        // A path on another machine would be mistaken for one here.
        if machine.is_none()
            && lasting != Presence::default()
            && self.last_presence(name)? != lasting
        {
            self.store.put_note(LAST_SEEN, name, &(self.released(name), lasting))?;
        }
        Ok(())
    }

    pub(super) fn last_presence(&self, name: &str) -> Result<Presence, Failure> {
        let noted = self.store.note::<(u64, Presence)>(LAST_SEEN, name)?;
        Ok(noted.filter(|(owner, _)| *owner == self.released(name)).unwrap_or_default().1)
    }

    /// Forgets a connection, and closes it once the replies of this transaction are out.
    pub(crate) fn log_out(&mut self, connection: u64) {
        let Some(peer) = self.roster.peers.remove(&connection) else { return };
        if let Some(others) = self.roster.by_name.get_mut(&peer.name) {
            others.retain(|other| *other != connection);
            if others.is_empty() {
                self.roster.by_name.remove(&peer.name);
            }
        }
        peer.parked.iter().for_each(|(id, topic)| self.waiting.remove(topic, connection, *id));
        self.note_presence(&peer.name);
        self.defer(|_| drop(peer));
    }

    /// Cuts the connections that no longer own their name, or have lost a role.
    pub(super) fn cut_those_who_lost(&mut self, at_risk: AtRisk) {
        for (connection, roles) in at_risk {
            let peer = &self.roster.peers[&connection];
            let keeps_roles = roles.iter().all(|role| self.registry.holds(peer.key, role));
            if !keeps_roles || self.check_admitted(peer).is_err() {
                self.log_out(connection);
            }
        }
    }
}

fn check_presence(presence: &Presence) -> Result<(), Refusal> {
    Code::Invalid.unless(Json::of(presence).text().len() <= limits::PRESENCE_BYTES, || {
        format!("a connection's presence must be at most {} bytes", limits::PRESENCE_BYTES)
    })
}
