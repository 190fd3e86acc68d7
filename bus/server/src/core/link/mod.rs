//! Linked sites. The bus decides what crosses, keeps it until the far bus has it, and judges what
//! comes in. The link only carries.

mod arrive;
mod depart;
mod route;

use std::collections::{BTreeMap, HashMap};

use hivebus_protocol::frame::{Agent, Presence, Reply};
use hivebus_protocol::link::{
    Clash, Health, Hosts, LINK, Overview, Progress, Rejection, Request, SiteView,
};
use hivebus_protocol::registry::{Fact, Far, Site};
use hivebus_protocol::{Code, Digest, PublicKey};

pub(crate) use self::arrive::Checked;
use super::calls::Step;
use super::{Core, Failure, Topic};

/// The notes that hold each site's [`Progress`], and the rejections.
const NOTES: &str = "bus.link";
const REJECTED: &str = "rejected";

/// What the bus knows of linking beyond its database.
#[derive(Default)]
pub(super) struct Links {
    /// What this site hosts, until the registry changes.
    hosts: Option<(Hosts, Digest)>,
    changes: u64,
    /// Who is online at each site whose link answers.
    presence: HashMap<PublicKey, BTreeMap<String, Presence>>,
    troubles: HashMap<Option<PublicKey>, String>,
}

impl Core {
    pub(super) fn serve_link(&mut self, name: &str, request: &Request) -> Result<Step, Failure> {
        if !matches!(request, Request::Overview { .. }) {
            self.check_is_link(name)?;
        }
        match request {
            Request::Overview { unlike } if *unlike == Some(self.link_version()) => {
                return Ok(Step::Wait(Topic::Links));
            }
            Request::Overview { .. } => {
                return Ok(Step::Done(Reply::Overview(self.overview()?.into())));
            }
            Request::Depart { site, after, hosts } => return self.depart(*site, *after, *hosts),
            Request::Arrive(_) => unreachable!("the session checks an arrival's signatures first"),
            Request::Absent(site) => _ = self.links.presence.remove(site),
            Request::Trouble(site, None) => _ = self.links.troubles.remove(site),
            Request::Trouble(site, Some(trouble)) => {
                self.links.troubles.insert(*site, trouble.clone());
            }
            Request::Reject(latest) => {
                let earlier = self.store.note::<Rejection>(NOTES, REJECTED)?;
                let count = latest.count.saturating_add(earlier.map_or(0, |earlier| earlier.count));
                self.store.put_note(NOTES, REJECTED, &Rejection { count, ..latest.clone() })?;
            }
        }
        Ok(Step::Done(Reply::Welcome))
    }

    /// Follows a fact that was just applied.
    pub(super) fn relink(&mut self, fact: &Fact) -> Result<(), Failure> {
        self.links.hosts = None;
        match fact {
            Fact::Site(key, None) => {
                self.links.presence.remove(key);
                self.links.troubles.remove(&Some(*key));
                self.let_go(*key, self.log.head)?;
                self.waiting.stir(Topic::Outbound(*key));
            }
            Fact::Site(_, Some(site)) => {
                let arrived = site.since.iter().filter(|(_, since)| **since == self.log.head);
                arrived.for_each(|(name, _)| self.waiting.stir(Topic::Arrival(name.clone())));
            }
            _ => {}
        }
        self.registry.sites().keys().for_each(|site| self.waiting.stir(Topic::Outbound(*site)));
        self.note_link_change();
        Ok(())
    }

    /// Notes that a connection of `name` came, went or changed.
    pub(super) fn note_presence(&mut self, name: &str) {
        if name == LINK && !self.roster.is_online(LINK) {
            self.links.presence.clear();
            self.links.troubles.clear();
        } else if self.registry.is_exported(name) {
            self.note_link_change();
        }
    }

    /// The site whose name this is. A v0 session that had the name keeps it.
    pub(crate) fn far(&self, name: &str) -> Result<Option<Far<'_>>, Failure> {
        match self.registry.far(name) {
            Some(far) if !self.store.has_session(name)? => Ok(Some(far)),
            _ => Ok(None),
        }
    }

    /// A far name, as `who` shows it. Whatever roles and handle it has stay at its own site.
    pub(super) fn far_agent(&self, name: &str) -> Result<Option<Agent>, Failure> {
        Ok(self.far(name)?.map(|Far { site, site_name, hosted }| {
            let presence = self.far_presence(site, name);
            Agent {
                name: name.into(),
                key: Some(hosted.key),
                online: presence.is_some(),
                revoked: self.registry.is_revoked(hosted.key),
                machine: Some(machine(site_name)),
                site: Some(site_name.into()),
                presence: presence.cloned().unwrap_or_default(),
                ..Agent::default()
            }
        }))
    }

    pub(super) fn far_presence(&self, site: PublicKey, name: &str) -> Option<&Presence> {
        self.links.presence.get(&site)?.get(name)
    }

    fn check_is_link(&self, name: &str) -> Result<(), Failure> {
        let key = self.registry.key_of(name).filter(|_| name == LINK);
        Ok(Code::Forbidden.unless(key.is_some_and(|key| self.registry.holds(key, LINK)), || {
            format!("{name} lacks the {LINK} role; the operator's `hivebus link URL` gives it")
        })?)
    }

    fn site(&self, key: PublicKey) -> Result<&Site, Failure> {
        let unlinked = || Code::NotFound.because(format!("no linked site has the key {key}"));
        Ok(self.registry.sites().get(&key).ok_or_else(unlinked)?)
    }

    fn progress(&self, site: PublicKey) -> Result<Progress, Failure> {
        let noted = self.store.note(NOTES, &site.to_string())?.unwrap_or_default();
        Ok(Progress { hosts: self.site(site)?.digest, ..noted })
    }

    /// Stops keeping entries for a site.
    fn let_go(&mut self, site: PublicKey, through: u64) -> Result<(), Failure> {
        self.store
            .take_outbound(site, through)?
            .into_iter()
            .try_for_each(|seq| self.note_finished(seq))
    }

    fn note_link_change(&mut self) {
        self.links.changes += 1;
        self.waiting.stir(Topic::Links);
    }

    fn link_version(&self) -> u64 {
        self.mailboxes.era / 2 + self.links.changes
    }

    fn overview(&self) -> Result<Overview, Failure> {
        let (mut sites, mut clashes, mut presence) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (key, site) in self.registry.sites() {
            sites.push(self.site_view(*key, site)?);
            for name in site.hosts.names.keys() {
                let holder = self.far(name)?;
                if holder.is_none_or(|holder| holder.site != *key) {
                    let holder = holder.map(|holder| holder.site_name.into());
                    clashes.push(Clash { name: name.clone(), site: site.name.clone(), holder });
                }
            }
        }
        sites.sort_by(|a, b| a.name.cmp(&b.name));
        for name in self.roster.online().filter(|name| self.registry.is_exported(name)) {
            presence.insert(name.clone(), self.agent(name)?.presence);
        }
        Ok(Overview {
            version: self.link_version(),
            era: self.mailboxes.era,
            now: self.now,
            running: self.roster.is_online(LINK),
            exports: self.registry.exports().clone(),
            presence,
            sites,
            clashes,
            health: Health {
                trouble: self.links.troubles.get(&None).cloned(),
                rejected: self.store.note(NOTES, REJECTED)?,
            },
        })
    }

    fn site_view(&self, key: PublicKey, site: &Site) -> Result<SiteView, Failure> {
        let oldest = self.store.outbound(key, 0, 1)?.pop();
        Ok(SiteView {
            name: site.name.clone(),
            key,
            online: self.links.presence.contains_key(&key),
            names: site.hosts.names.len(),
            rooms: site.hosts.rooms.keys().cloned().collect(),
            backlog: self.store.count_outbound(key)?,
            oldest: oldest.map(|seq| self.store.time_of(seq)).transpose()?.flatten(),
            progress: self.progress(key)?,
            trouble: self.links.troubles.get(&Some(key)).cloned(),
        })
    }
}

/// What a route says of where an entry came from. No enrolled machine's name has a space.
fn machine(site: &str) -> String {
    format!("site {site}")
}
