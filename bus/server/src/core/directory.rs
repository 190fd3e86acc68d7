//! Who is known: names that keys own, that linked sites host, and that keyless callers use.

use std::collections::BTreeMap;

use hivebus_protocol::frame::{Agent, Presence, Reply, Who};
use hivebus_protocol::{Code, PublicKey, Refusal, Time, limits, name};

use super::calls::Step;
use super::{Core, Failure, Topic};
use crate::gateway::{Session, Sessions};

impl Core {
    pub(super) fn who(&self, asker: &str, who: &Who) -> Result<Step, Failure> {
        let agents = match who {
            Who::Name(name) | Who::Arrival(name) if self.is_known(name)? => vec![self.agent(name)?],
            Who::Name(name) => return Err(self.unknown(name, "").into()),
            Who::Arrival(name) => {
                name::check("name", name)?;
                return Ok(Step::Wait(Topic::Arrival(name.clone())));
            }
            Who::All => self.everyone(|_| true)?,
            Who::Current => self.current()?,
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
                self.current()?.into_iter().filter(open).collect()
            }
            Who::Handle(wanted) => {
                let repository = |agent: &Agent| {
                    ["", &agent.handle.repository].contains(&wanted.repository.as_str())
                };
                let holds = |agent: &Agent| {
                    !wanted.handle.is_empty() && agent.handle.handle == wanted.handle
                };
                self.current()?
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
            return Ok((Some(key), self.roster.is_online(name)));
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

    fn current(&self) -> Result<Vec<Agent>, Failure> {
        self.everyone(|name| !self.is_past_guest(name))
    }

    pub(super) fn is_past_guest(&self, name: &str) -> bool {
        self.registry.task_of(name).is_some_and(|task| task.closed)
    }

    /// Every name that a site hosts or a live session uses, and those of keys that are `wanted`.
    fn everyone(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Agent>, Failure> {
        let mut agents = BTreeMap::new();
        for name in self.far_names() {
            agents.extend(self.far_agent(name)?.map(|agent| (name.clone(), agent)));
        }
        for session in self.store.sessions(Sessions::All, self.now)?.into_iter().rev() {
            agents.insert(session.name.clone(), keyless(session, self.now));
        }
        for (name, _) in self.registry.names().filter(|(name, _)| wanted(name)) {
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
            online: self.roster.is_online(name),
            keyless: false,
            site: None,
            guest: self.registry.task_of(name).is_some(),
            finished: self.is_past_guest(name),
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
