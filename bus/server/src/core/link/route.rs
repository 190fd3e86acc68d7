//! Which sites an entry goes to.

use std::collections::BTreeSet;
use std::sync::Arc;

use hivebus_protocol::link::Bounce;
use hivebus_protocol::name::{self, BUS};
use hivebus_protocol::{Code, Digest, Entry, Envelope, Origin, PublicKey, Route, mail};

use crate::core::{Core, Failure, Topic};

impl Core {
    /// The sites that host an addressee or share a room. What could not reach them is refused.
    pub(in crate::core) fn sites_for(
        &self,
        origin: &Origin,
        route: &Route,
    ) -> Result<BTreeSet<PublicKey>, Failure> {
        let mut sites = BTreeSet::new();
        if self.registry.sites().is_empty() {
            return Ok(sites);
        }
        let Route { from, kind, .. } = route;
        for to in &route.to {
            let reached: Vec<_> = match name::is_room(to) {
                true if !mail::is_talk(kind) => continue,
                true => self.registry.sharing(to).map(|(key, site)| (key, &*site.name)).collect(),
                false => self.far(to)?.map(|far| (far.site, far.site_name)).into_iter().collect(),
            };
            let Some((_, site)) = reached.first() else { continue };
            Code::Forbidden.unless(mail::is_talk(kind), || {
                format!("{to} is at the site {site}, and {kind} does not cross between sites")
            })?;
            let exported = matches!(origin, Origin::Key(_)) && self.registry.is_exported(from);
            Code::Forbidden.unless(exported, || {
                let next_step = match self.registry.owner(from).filter(|owner| owner.guest_of.is_none()) {
                    Some(_) => format!("the operator can run `hivebus link export {from}`"),
                    None => "only an agent with a name and key of its own can be".into(),
                };
                format!("writing to {to} crosses to the site {site}, and {from} is not exported; {next_step}")
            })?;
            sites.extend(reached.iter().map(|(key, _)| key));
        }
        Ok(sites)
    }

    /// The members of a shared room at other sites, as far as they are exported.
    pub(in crate::core) fn far_members(&self, room: &str) -> Result<Vec<String>, Failure> {
        let mut members = Vec::new();
        for (key, site) in self.registry.sharing(room) {
            for member in site.hosts.rooms.get(room).into_iter().flatten() {
                if self.far(member)?.is_some_and(|far| far.site == key) {
                    members.push(member.clone());
                }
            }
        }
        Ok(members)
    }

    /// Keeps entry `seq` for these sites until each has confirmed it.
    pub(in crate::core) fn send_across(
        &mut self,
        sites: impl IntoIterator<Item = PublicKey>,
        seq: u64,
    ) -> Result<(), Failure> {
        for site in sites.into_iter().filter(|site| self.registry.sites().contains_key(site)) {
            self.store.put_outbound(site, seq)?;
            self.waiting.stir(Topic::Outbound(site));
        }
        Ok(())
    }

    /// Sends an exported reader's receipt to the sites that the messages came from.
    pub(in crate::core) fn return_receipt(
        &mut self,
        receipt: &Entry,
        messages: &[Arc<Entry>],
    ) -> Result<(), Failure> {
        let sites: BTreeSet<_> = messages.iter().filter_map(|read| read.origin.site()).collect();
        match !sites.is_empty() && self.registry.is_exported(&receipt.route.from) {
            true => self.send_across(sites, receipt.seq),
            false => Ok(()),
        }
    }

    /// Records a bounce, for the link to sign and carry back.
    pub(in crate::core) fn bounce(
        &mut self,
        site: PublicKey,
        bounce: &Bounce,
    ) -> Result<(), Failure> {
        let mut envelope = Envelope::new(BUS, bounce, self.now);
        // The first is found again if the message comes again. A later one is for other readers.
        if self.store.find(&bounce_id(bounce.digest), BUS)?.is_none() {
            envelope = envelope.with_id(bounce_id(bounce.digest));
        }
        let seq = self.announce(envelope, Vec::new())?.seq;
        self.send_across([site], seq)
    }

    /// Whether a site has yet to confirm entry `seq`, so that its body is still needed.
    pub(in crate::core) fn is_outbound(&self, seq: u64) -> Result<bool, Failure> {
        for site in self.registry.sites().keys() {
            if self.store.outbound(*site, seq - 1, 1)? == [seq] {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) fn bounce_id(message: Digest) -> String {
    format!("bounce-{message}")
}
