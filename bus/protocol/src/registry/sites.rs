//! Linked sites: what crosses to them, and what they may say here.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Fact, Judgement, Owner, Registry};
use crate::link::{self, Bounce, Export, Hosted, Hosts, Peer};
use crate::mail::{Message, Read};
use crate::name::{self, BUS, OPERATOR};
use crate::{Code, Digest, Payload, PublicKey, Refusal, Verified, ask, limits};

/// A site that the operator has linked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// What it is called here.
    pub name: String,
    /// What it last said it hosts.
    pub hosts: Hosts,
    /// The digest of that statement.
    pub digest: Option<Digest>,
    /// The entry since which it has hosted each name. Of two sites, the earlier keeps the name.
    pub since: BTreeMap<String, u64>,
}

/// A name that a linked site hosts.
#[derive(Clone, Copy, Debug)]
pub struct Far<'a> {
    /// The site's key.
    pub site: PublicKey,
    /// What the site is called here.
    pub site_name: &'a str,
    /// What the site says of the name.
    pub hosted: &'a Hosted,
}

impl Registry {
    /// The linked sites, by key.
    pub fn sites(&self) -> &BTreeMap<PublicKey, Site> {
        &self.sites
    }

    /// What the operator has exported.
    pub fn exports(&self) -> &BTreeSet<String> {
        &self.exports
    }

    /// The site whose name this is. A name of this bus, or below one of its machines, is nobody else's.
    pub fn far(&self, name: &str) -> Option<Far<'_>> {
        let hosting = self.sites.iter().filter_map(|(key, site)| {
            let (since, hosted) = (site.since.get(name)?, site.hosts.names.get(name)?);
            Some((since, Far { site: *key, site_name: &site.name, hosted }))
        });
        let (_, first) = hosting.min_by_key(|(since, _)| *since)?;
        (self.key_of(name).is_none() && self.machine_of(name).is_none()).then_some(first)
    }

    /// Whether this name or room of ours crosses. A guest, a machine and a restricted room never do.
    pub fn is_exported(&self, name: &str) -> bool {
        if name::is_room(name) {
            return self.exports.contains(name)
                && self.rooms.get(name).is_none_or(|room| room.allow.is_none());
        }
        let mut families = name.match_indices('/').map(|(at, _)| format!("{}/*", &name[..at]));
        let agent = |owner: &Owner| {
            !owner.machine
                && owner.guest_of.is_none()
                && owner.key.is_some_and(|key| !self.is_revoked(key))
        };
        self.owner(name).is_some_and(agent)
            && (self.exports.contains(name) || families.any(|all| self.exports.contains(&all)))
    }

    /// The sites that export `room`, if this one does too.
    pub fn sharing<'a>(&'a self, room: &'a str) -> impl Iterator<Item = (PublicKey, &'a Site)> {
        let exported = self.is_exported(room);
        let sites = self.sites.iter().map(|(key, site)| (*key, site));
        sites.filter(move |(_, site)| exported && site.hosts.rooms.contains_key(room))
    }

    /// As [`Registry::judge`], for an envelope that `site` carried here.
    pub fn judge_far(&self, site: PublicKey, envelope: &Verified, seq: u64) -> Judgement {
        let (from, kind) = (&envelope.from, envelope.kind.as_str());
        let unlinked = || Code::NotFound.because(format!("no linked site has the key {site}"));
        let linked = self.sites.get(&site).ok_or_else(unlinked)?;
        if [Hosts::TYPE, Bounce::TYPE].contains(&kind) {
            let own = envelope.signer() == site && *from == link::voice(site);
            Code::BadSignature.unless(own, || format!("only the site itself signs {kind}"))?;
            Code::Invalid
                .unless(envelope.recipients().is_empty(), || format!("{kind} addresses nobody"))?;
            return match kind {
                Hosts::TYPE => self.judge_hosts(site, linked, envelope.payload()?, seq),
                _ => Ok(Vec::new()),
            };
        }
        Code::Invalid
            .unless([ask::QUERY, ask::ANSWER, Message::TYPE, Read::TYPE].contains(&kind), || {
                format!("{kind} does not cross between sites")
            })?;
        let hosted = linked.hosts.names.get(from).filter(|hosted| hosted.key == envelope.signer());
        Code::Unclaimed.unless(hosted.is_some(), || {
            format!("{} does not host {from} with that key", linked.name)
        })?;
        Code::NotOwner.unless(self.far(from).is_some_and(|far| far.site == site), || {
            format!("the name {from} of {} clashes with one here", linked.name)
        })?;
        self.check_not_revoked(envelope.signer())?;
        // Whoever an entry addresses can read it in the log, whether or not it was delivered.
        let is_ours = |to: &str| self.key_of(to).is_some() || self.rooms.contains_key(to);
        let receipt = |to: &str| kind == Read::TYPE && to == BUS;
        let mut addressed = envelope.recipients().iter();
        let hidden = addressed.find(|to| is_ours(to) && !self.is_exported(to) && !receipt(to));
        hidden.map_or(Ok(Vec::new()), |to| {
            Err(Code::Forbidden.because(format!("{to} is not exported")))
        })
    }

    pub(super) fn check_not_far(&self, name: &str) -> Result<(), Refusal> {
        self.far(name).map_or(Ok(()), |Far { site_name, .. }| {
            Err(Code::NotOwner.because(format!(
                "the name {name} belongs to the linked site {site_name}; choose another name"
            )))
        })
    }

    pub(super) fn judge_peer(&self, Peer { name, key, .. }: Peer, seq: u64) -> Judgement {
        name::check("site name", &name)?;
        let named = self.sites.iter().find(|(_, site)| site.name == name);
        let Some(key) = key else {
            let unknown = format!("no linked site is called {name}; see `hivebus link status`");
            let (key, site) = named.ok_or_else(|| Code::NotFound.because(unknown))?;
            let freed = self.vacated(*key, site, &Hosts::default(), seq);
            return Ok(std::iter::once(Fact::Site(*key, None)).chain(freed).collect());
        };
        key.verifier()?;
        Code::Invalid.unless(
            self.key_of(link::LINK) != Some(key),
            || "that is this site's own key; run `hivebus link key` at the other site",
        )?;
        if let Some((_, site)) = named.or(self.sites.get_key_value(&key)) {
            let name = &site.name;
            return Err(Code::Conflict.because(format!(
                "{name} is linked already; to change it, first run `hivebus link remove {name}`"
            )));
        }
        Code::Invalid.unless(self.sites.len() < limits::SITES, || {
            format!("a bus links to at most {} sites", limits::SITES)
        })?;
        Ok(vec![Fact::Site(key, Some(Site { name, ..Site::default() }))])
    }

    pub(super) fn judge_export(&self, Export { add, remove, .. }: Export) -> Judgement {
        let mut exports = self.exports.clone();
        for item in &remove {
            Code::NotFound.unless(exports.remove(item), || {
                format!("{item} is not among the exports; see `hivebus link status`")
            })?;
        }
        for item in add {
            match name::is_room(&item) {
                true => name::check_room(&item)?,
                false => check_crosses(
                    item.strip_suffix('*').filter(|f| f.ends_with('/')).unwrap_or(&item),
                )?,
            }
            Code::Forbidden
                .unless(self.rooms.get(&item).is_none_or(|r| r.allow.is_none()), || {
                    format!("{item} is restricted, and another site would not keep it so")
                })?;
            exports.insert(item);
        }
        Ok(vec![Fact::Exports(exports)])
    }

    fn judge_hosts(&self, key: PublicKey, old: &Site, mut hosts: Hosts, seq: u64) -> Judgement {
        hosts.rooms.keys().try_for_each(|room| name::check_room(room))?;
        let mut site =
            Site { name: old.name.clone(), digest: Some(hosts.digest()), ..Site::default() };
        for (name, hosted) in &mut hosts.names {
            check_crosses(name)?;
            let known = old.hosts.names.get(name).map_or(&[][..], |before| &before.rotations);
            for rotated in &mut hosted.rotations {
                let same = known.iter().find(|known| known.envelope == rotated.envelope);
                rotated.seq = same.map_or(seq, |known| known.seq);
            }
            site.since.insert(name.clone(), old.since.get(name).copied().unwrap_or(seq));
        }
        let freed = self.vacated(key, old, &hosts, seq);
        Ok(std::iter::once(Fact::Site(key, Some(Site { hosts, ..site }))).chain(freed).collect())
    }

    /// Releases the names whose far owner is gone, so that the next owner inherits nothing.
    fn vacated(&self, key: PublicKey, site: &Site, next: &Hosts, seq: u64) -> Vec<Fact> {
        let gone = site.hosts.names.iter().filter(|(name, hosted)| {
            next.names.get(*name).is_none_or(|next| next.tenure != hosted.tenure)
                && self.far(name).is_some_and(|far| far.site == key)
        });
        let released = Owner { released: seq, ..Owner::default() };
        gone.map(|(name, _)| Fact::Name(name.clone(), released.clone())).collect()
    }
}

/// Every site has these names of its own.
fn check_crosses(name: &str) -> Result<(), Refusal> {
    name::check("name", name)?;
    Code::Forbidden.unless(![BUS, OPERATOR, link::LINK].contains(&name), || {
        format!("every site has its own {name}, so that name cannot cross")
    })
}
