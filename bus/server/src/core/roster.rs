//! Who is connected, and who is known.

use std::collections::{BTreeMap, HashMap};

use hivebus_protocol::frame::{Agent, Presence, Relay, Reply, Terms, Who};
use hivebus_protocol::name;
use hivebus_protocol::registry::Fact;
use hivebus_protocol::{Code, Json, PublicKey, Refusal, Registry, Time, Verified, limits};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::calls::Step;
use super::{Core, Failure, Topic};
use crate::Door;
use crate::gateway::{Session, Sessions};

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

    fn of(&self, name: &str) -> impl Iterator<Item = &Peer> {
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

    fn last_presence(&self, name: &str) -> Result<Presence, Failure> {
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

    pub(super) fn who(&self, asker: &str, who: &Who) -> Result<Step, Failure> {
        let agents = match who {
            Who::Name(name) | Who::Arrival(name) if self.is_known(name)? => vec![self.agent(name)?],
            Who::Name(name) => return Err(self.unknown(name, "").into()),
            Who::Arrival(name) => {
                hivebus_protocol::name::check("name", name)?;
                return Ok(Step::Wait(Topic::Arrival(name.clone())));
            }
            Who::All => self.everyone()?,
            Who::Holding(role) => {
                let granted = |key| self.registry.grants(key).any(|grant| grant.role == *role);
                let holders =
                    self.registry.names().filter(|(_, owner)| owner.key.is_some_and(granted));
                holders.map(|(name, _)| self.agent(name)).collect::<Result<_, _>>()?
            }
            Who::Answering => {
                let crosses = self.registry.is_exported(asker);
                let open =
                    |a: &Agent| !a.presence.answers.is_empty() && (crosses || a.site.is_none());
                self.everyone()?.into_iter().filter(open).collect()
            }
            Who::Handle(wanted) => {
                let repository = |agent: &Agent| {
                    ["", &agent.handle.repository].contains(&wanted.repository.as_str())
                };
                let holds = |agent: &Agent| {
                    !wanted.handle.is_empty() && agent.handle.handle == wanted.handle
                };
                self.everyone()?
                    .into_iter()
                    .filter(|agent| holds(agent) && repository(agent))
                    .collect()
            }
        };
        Ok(Step::Done(Reply::Agents(agents)))
    }

    /// Whether a key owns the name, a site hosts it, or a keyless caller has ever used it.
    pub(super) fn is_known(&self, name: &str) -> Result<bool, Failure> {
        Ok(self.registry.key_of(name).is_some()
            || self.registry.far(name).is_some()
            || self.store.has_session(name)?)
    }

    /// The name's key, and whether it is online.
    pub(crate) fn reach(&self, name: &str) -> Result<(Option<PublicKey>, bool), Failure> {
        if let Some(key) = self.registry.key_of(name) {
            return Ok((Some(key), self.roster.by_name.contains_key(name)));
        }
        if let Some(far) = self.far(name)? {
            return Ok((Some(far.hosted.key), self.far_presence(far.site, name).is_some()));
        }
        let live = self.store.sessions(Sessions::Name(name), self.now)?;
        Ok((live.first().and_then(|session| session.key), !live.is_empty()))
    }

    /// The refusal for a name or room that does not exist. It names what `asker` may have meant.
    pub(super) fn unknown(&self, wanted: &str, asker: &str) -> Refusal {
        let live = self.store.sessions(Sessions::All, self.now).unwrap_or_default();
        let names = self
            .registry
            .names()
            .map(|(name, _)| name)
            .chain(self.far_names())
            .chain(live.iter().map(|session| &session.name));
        let rooms = self
            .registry
            .rooms()
            .iter()
            .filter(|(_, room)| room.admits(asker))
            .map(|(name, _)| name);
        let near = near_matches(wanted, names.chain(rooms));
        let (what, list) =
            if name::is_room(wanted) { ("room", "room list") } else { ("agent", "who") };
        let next_step = match near.is_empty() {
            true => format!("see `hivebus {list}`"),
            false => format!("did you mean {}?", near.join(" or ")),
        };
        Code::UnknownName.because(format!("no {what} is called {wanted:?}; {next_step}"))
    }

    fn far_names(&self) -> impl Iterator<Item = &String> {
        self.registry.sites().values().flat_map(|site| site.hosts.names.keys())
    }

    /// Every name that a key owns, a site hosts or a live session uses.
    pub(crate) fn everyone(&self) -> Result<Vec<Agent>, Failure> {
        let mut agents = BTreeMap::new();
        for name in self.far_names() {
            agents.extend(self.far_agent(name)?.map(|agent| (name.clone(), agent)));
        }
        for session in self.store.sessions(Sessions::All, self.now)?.into_iter().rev() {
            agents.insert(session.name.clone(), keyless(session, self.now));
        }
        for (name, _) in self.registry.names() {
            agents.insert(name.clone(), self.agent(name)?);
        }
        Ok(agents.into_values().collect())
    }

    pub(crate) fn agent(&self, name: &str) -> Result<Agent, Failure> {
        if let Some(agent) = self.far_agent(name)? {
            return Ok(agent);
        }
        let Some(key) = self.registry.key_of(name) else {
            let mut sessions = self.store.sessions(Sessions::Name(name), Time::ZERO)?;
            sessions.sort_by_key(|session| session.live_until <= self.now);
            return Ok(sessions
                .into_iter()
                .next()
                .map(|session| keyless(session, self.now))
                .unwrap_or_default());
        };
        let described =
            self.roster.of(name).map(|peer| &peer.presence).filter(|p| **p != Presence::default());
        let presence = described.max_by_key(|presence| !presence.cli.is_empty()).cloned();
        Ok(Agent {
            name: name.into(),
            key: Some(key),
            online: self.roster.by_name.contains_key(name),
            keyless: false,
            site: None,
            guest: self.registry.task_of(name).is_some(),
            finished: self.registry.task_of(name).is_some_and(|task| task.closed),
            enrolled: self.registry.machine_of(name) == Some(name),
            machine: self.roster.of(name).find_map(|peer| peer.machine.clone()).or_else(|| {
                let guest = self.registry.task_of(name).map(|_| name);
                guest.or(self.registry.machine_of(name)).map(Into::into)
            }),
            revoked: self.registry.is_revoked(key),
            roles: self.registry.grants(key).map(|grant| grant.role.clone()).collect(),
            handle: self.registry.owner(name).map(|owner| owner.handle.clone()).unwrap_or_default(),
            presence: presence.map_or_else(|| self.last_presence(name), Ok)?,
        })
    }
}

fn check_presence(presence: &Presence) -> Result<(), Refusal> {
    Code::Invalid.unless(Json::of(presence).text().len() <= limits::PRESENCE_BYTES, || {
        format!("a connection's presence must be at most {} bytes", limits::PRESENCE_BYTES)
    })
}

fn keyless(session: Session, now: Time) -> Agent {
    let online = session.live_until > now;
    Agent {
        name: session.name,
        key: session.key.filter(|_| online),
        online,
        keyless: true,
        handle: session.handle,
        presence: Presence {
            answers: if online { session.answers } else { Vec::new() },
            ..Presence::default()
        },
        ..Agent::default()
    }
}

/// Up to three names that differ from `wanted` by a slip of the hand or a missing prefix.
fn near_matches<'a>(wanted: &str, names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let wanted: String = wanted.to_lowercase().chars().take(limits::NAME_BYTES).collect();
    let distance = |name: &str| match name.to_lowercase() {
        name if name.rsplit('/').next() == Some(&wanted) => 1,
        name => strsim::osa_distance(&name, &wanted),
    };
    let slips = if wanted.len() < 6 { 1 } else { 2 };
    let mut near: Vec<_> =
        names.map(|name| (distance(name), name.as_str())).filter(|(d, _)| *d <= slips).collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(3).map(|(_, name)| name).collect()
}
