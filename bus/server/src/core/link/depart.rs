//! Handing the link what a site has yet to confirm. Nothing here writes.

use hivebus_protocol::frame::Reply;
use hivebus_protocol::link::{Batch, Hosted, Hosts, Item, Mark, Rotated};
use hivebus_protocol::mail::Read;
use hivebus_protocol::name;
use hivebus_protocol::registry::Owner;
use hivebus_protocol::{Body, Digest, Entry, Envelope, Payload, PublicKey, limits};

use crate::core::calls::Step;
use crate::core::{Core, Failure, Topic};

impl Core {
    pub(super) fn depart(
        &mut self,
        site: PublicKey,
        after: Option<Mark>,
        theirs: Option<Digest>,
    ) -> Result<Step, Failure> {
        self.site(site)?;
        let after = self.in_this_log(after)?;
        let mut seqs =
            self.store.outbound(site, after.map_or(0, |mark| mark.seq), limits::PAGE_ENTRIES)?;
        let known = match self.links.hosts.take() {
            Some(known) => known,
            None => self.hosts().map(|hosts| (hosts.clone(), hosts.digest()))?,
        };
        let (present, digest) = self.links.hosts.insert(known);
        // What was signed before a rotation must arrive before the news of it.
        let rotation = seqs.first().and_then(|first| present.next_rotation(*first));
        seqs.retain(|seq| rotation.is_none_or(|rotation| *seq < rotation));
        let earlier = rotation.map(|rotation| present.before(rotation));
        let needs = Some(earlier.as_ref().map_or(*digest, Hosts::digest));
        if needs != theirs {
            let hosts = earlier.unwrap_or_else(|| present.clone());
            return Ok(Step::Done(Reply::Batch(Batch::of_hosts(hosts, after).into())));
        }
        if seqs.is_empty() {
            return Ok(Step::Wait(Topic::Outbound(site)));
        }
        let (mut batch, mut bytes) = (Batch::probe(after, needs), 0);
        for seq in seqs {
            let entry = self.entry(seq)?;
            let item = self.item(site, &entry)?;
            bytes += item.as_ref().map_or(0, size);
            if bytes > limits::BATCH_BYTES && !batch.items.is_empty() {
                break;
            }
            batch.items.extend(item);
            batch.through = Some(Mark { at: entry.at.micros(), seq });
        }
        Ok(Step::Done(Reply::Batch(batch.into())))
    }

    /// The mark, unless it is of entries that a restore has undone.
    pub(super) fn in_this_log(&self, mark: Option<Mark>) -> Result<Option<Mark>, Failure> {
        let Some(mark) = mark.filter(|mark| mark.seq <= self.log.head) else { return Ok(None) };
        Ok(self.store.time_of(mark.seq)?.filter(|at| at.micros() == mark.at).map(|_| mark))
    }

    /// `None` for an entry that expired while it waited.
    fn item(&self, site: PublicKey, entry: &Entry) -> Result<Option<Item>, Failure> {
        let (route, Body::Envelope(envelope), Some(key)) =
            (&entry.route, &entry.body, entry.origin.key())
        else {
            return Ok(None);
        };
        if route.expires.is_some_and(|expires| expires <= self.now) {
            return Ok(None);
        }
        let mut concerns = Vec::new();
        if route.kind == Read::TYPE {
            let Read { messages } = Envelope::decode(envelope.text())?.payload()?;
            for (seq, _) in messages {
                let message = self.entry(seq)?;
                concerns.extend(
                    (message.origin.site() == Some(site)).then(|| message.route.id.clone()),
                );
            }
        } else {
            // An answer that is awaited goes to no mailbox.
            let names = if route.mailboxes.is_empty() { &route.to } else { &route.mailboxes };
            let theirs =
                |name: &&String| self.registry.far(name).is_some_and(|far| far.site == site);
            concerns.extend(names.iter().filter(theirs).take(limits::RECIPIENTS).cloned());
        }
        Ok(Some(Item { envelope: envelope.clone(), key, concerns, expires: route.expires }))
    }

    fn hosts(&self) -> Result<Hosts, Failure> {
        let (mut hosts, registry) = (Hosts::default(), &self.registry);
        for (name, owner) in registry.names().filter(|(name, _)| registry.is_exported(name)) {
            hosts.names.extend(self.hosted(owner)?.map(|hosted| (name.clone(), hosted)));
        }
        let rooms = registry.exports().iter().filter(|item| name::is_room(item));
        for room in rooms.filter(|room| registry.is_exported(room)) {
            let members = registry.rooms().get(room).into_iter().flat_map(|room| &room.members);
            let members = members.filter(|member| hosts.names.contains_key(*member));
            hosts.rooms.insert(room.clone(), members.cloned().collect());
        }
        Ok(hosts)
    }

    fn hosted(&self, owner: &Owner) -> Result<Option<Hosted>, Failure> {
        let mut rotations = Vec::new();
        let skipped = owner.rotations.len().saturating_sub(limits::HOSTED_ROTATIONS);
        for seq in &owner.rotations[skipped..] {
            let entry = self.entry(*seq)?;
            if let (Body::Envelope(envelope), Some(old)) = (&entry.body, entry.origin.key()) {
                rotations.push(Rotated { seq: *seq, old, envelope: envelope.clone() });
            }
        }
        Ok(owner.key.map(|key| Hosted { key, tenure: owner.released, rotations }))
    }
}

/// Roughly the bytes that an item takes in a frame.
fn size(item: &Item) -> usize {
    let concerns: usize = item.concerns.iter().map(|concern| concern.len() + 3).sum();
    item.envelope.text().len() + concerns + 128
}
