//! Admitting what a site sent. Each envelope is stored, bounced or found to be a repeat, so that
//! none holds up those behind it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use hivebus_protocol::frame::{Page, State};
use hivebus_protocol::link::{self, Arrival, Arrived, Batch, Bounce, Hosts, Item, Progress};
use hivebus_protocol::mail::{Lane, Lapse, Read};
use hivebus_protocol::name::{self, BUS};
use hivebus_protocol::registry::Far;
use hivebus_protocol::{
    Body, Code, Digest, Entry, Envelope, EnvelopeError, Origin, Payload, PublicKey, Refusal, Route,
    Verified, Verifiers, limits,
};

use super::route::bounce_id;
use super::{NOTES, machine};
use crate::core::send::check_sizes;
use crate::core::{Core, Failure};

/// An arrival whose envelopes' signatures have been checked, away from the core's thread.
pub(crate) struct Checked {
    arrival: Arrival,
    hosts: Option<Result<Verified, EnvelopeError>>,
    envelopes: Vec<Result<Verified, EnvelopeError>>,
}

impl Checked {
    /// `keys` holds the keys that were prepared for earlier arrivals.
    pub(crate) async fn new(arrival: Arrival, keys: &mut Verifiers) -> Self {
        let mut verify = |text: &str, key| Verified::from_text(text, &keys.of(key)?);
        let batch = arrival.batch.as_ref();
        let hosts = batch.and_then(|batch| batch.hosts.as_ref());
        let hosts = hosts.map(|hosts| verify(hosts.text(), arrival.site));
        let mut envelopes = Vec::new();
        for item in batch.into_iter().flat_map(|batch| &batch.items) {
            envelopes.push(verify(item.envelope.text(), item.key));
            // Other connections may share this thread.
            tokio::task::coop::consume_budget().await;
        }
        Self { arrival, hosts, envelopes }
    }
}

impl Core {
    pub(in crate::core) fn arrive(
        &mut self,
        name: &str,
        checked: &Checked,
    ) -> Result<Arrived, Failure> {
        self.check_is_link(name)?;
        let Arrival { site, serial, place, confirmed, presence, batch } = &checked.arrival;
        let (site, before) = (*site, self.progress(*site)?);
        // A full disk is no fault of the message, so the link tries again and nothing bounces.
        if !checked.envelopes.is_empty() {
            self.check_disk()?;
        }
        let mut arrived = Arrived { progress: before, gap: false, turned_away: Vec::new() };
        if let Some(batch) = batch {
            self.take_batch(checked, batch, &mut arrived)?;
        }
        if let Some(confirmed) = self.in_this_log(*confirmed)? {
            self.let_go(site, confirmed.seq)?;
        }
        if let Some(presence) = presence {
            self.links.presence.insert(site, presence.clone());
        }
        arrived.progress =
            Progress { serial: *serial, place: *place, heard: Some(self.now), ..arrived.progress };
        self.store.put_note(NOTES, &site.to_string(), &arrived.progress)?;
        Ok(arrived)
    }

    /// The rotations of a far name, as entries that a client can check like those of any other.
    pub(in crate::core) fn far_rotations(&self, Far { site, hosted, .. }: Far<'_>) -> Page {
        let entries = hosted.rotations.iter().filter_map(|rotated| {
            let route = Route::of(&Envelope::decode(rotated.envelope.text()).ok()?);
            let origin = Origin::Site { site, key: rotated.old };
            let body = Body::Envelope(rotated.envelope.clone());
            Some(Entry::new(Digest::default(), rotated.seq, self.now, origin, route, body).into())
        });
        Page { entries: entries.collect(), ..Page::default() }
    }

    fn take_batch(
        &mut self,
        checked: &Checked,
        batch: &Batch,
        arrived: &mut Arrived,
    ) -> Result<(), Failure> {
        let (site, head) = (checked.arrival.site, self.log.head);
        let Arrived { progress, gap, turned_away } = arrived;
        let mut attempt = |outcome| match outcome {
            Err(Failure::Refused(refusal)) => {
                turned_away.push(refusal);
                Ok(())
            }
            outcome => outcome,
        };
        *gap = batch.after > progress.received;
        if let Some(hosts) =
            checked.hosts.as_ref().filter(|_| !*gap && batch.needs != progress.hosts)
        {
            attempt(self.take_hosts(site, hosts))?;
            progress.hosts = self.site(site)?.digest;
        }
        *gap |= batch.needs.is_some() && batch.needs != progress.hosts;
        if *gap {
            return Ok(());
        }
        for (item, envelope) in batch.items.iter().zip(&checked.envelopes) {
            attempt(match envelope {
                Ok(envelope) => self.take_item(site, item, envelope),
                Err(error) => Err(error.clone().into()),
            })?;
        }
        // A restored site knows no later mark. It starts over, or has news if its clock was set back.
        let anew = !batch.items.is_empty() && (batch.after.is_none() || self.log.head > head);
        progress.received = if anew { batch.through } else { batch.through.max(progress.received) };
        Ok(())
    }

    fn take_hosts(
        &mut self,
        site: PublicKey,
        hosts: &Result<Verified, EnvelopeError>,
    ) -> Result<(), Failure> {
        let hosts = hosts.as_ref().map_err(Clone::clone)?;
        hosts.payload::<Hosts>()?;
        let facts = self.registry.judge_far(site, hosts, self.log.head + 1)?;
        Code::Replayed.unless(
            self.store.find(&hosts.message_id, &hosts.from)?.is_none(),
            || "the site's statement of what it hosts is an old one",
        )?;
        self.store_far(site, hosts, Route::of(hosts))?;
        self.establish(facts)
    }

    /// A refusal here is of something that an honest site does not send.
    fn take_item(
        &mut self,
        site: PublicKey,
        item: &Item,
        envelope: &Verified,
    ) -> Result<(), Failure> {
        let route = Route::of(envelope);
        check_sizes(&route, &Body::Pruned)?;
        let judged = self.registry.judge_far(site, envelope, self.log.head + 1).map(drop);
        let repeat = self.repeat_of(&route.id, &route.from, envelope.text().text());
        match (route.kind.as_str(), Lane::of(&route.kind), judged, repeat) {
            (_, _, _, Err(failure @ (Failure::Storage(_) | Failure::Damaged(_)))) => Err(failure),
            (_, _, _, Ok(Some(_))) => Ok(()),
            (_, _, Err(refusal @ Refusal { code: Code::Invalid | Code::BadSignature, .. }), _) => {
                Err(refusal.into())
            }
            (_, Some(lane), judged, repeat) => {
                let judged = judged.map_err(Into::into).and(repeat.map(drop));
                self.take_talk(site, lane, item, envelope, judged)
            }
            (Read::TYPE, _, Ok(()), Ok(_)) => self.take_receipt(site, item, envelope),
            (Bounce::TYPE, _, Ok(()), Ok(_)) => self.take_bounce(site, envelope),
            // A receipt whose reader has since gone, or clashes, settles nothing.
            _ => Ok(()),
        }
    }

    fn take_talk(
        &mut self,
        site: PublicKey,
        lane: Lane,
        item: &Item,
        envelope: &Verified,
        judged: Result<(), Failure>,
    ) -> Result<(), Failure> {
        let digest = Digest::of(envelope.text().text().as_bytes());
        if self.store.find(&bounce_id(digest), BUS)?.is_some() {
            return Ok(());
        }
        let concerns = item.concerns.iter().filter(|name| name::check("name", name).is_ok());
        let concerns: Vec<_> = concerns.take(limits::RECIPIENTS).cloned().collect();
        let refused = match judged.and_then(|()| self.check_on_time(item, envelope)) {
            Ok(()) => self.post_far(site, lane, envelope, concerns)?,
            Err(Failure::Refused(refusal)) => Some((concerns, refusal.code)),
            Err(failure) => return Err(failure),
        };
        let Some((recipients, reason)) = refused else { return Ok(()) };
        let bounce = Bounce { message_id: envelope.message_id.clone(), digest, recipients, reason };
        self.bounce(site, &bounce)
    }

    /// Checks what the registry cannot: the clock, and that no v0 session had the name first.
    fn check_on_time(&self, item: &Item, envelope: &Envelope) -> Result<(), Failure> {
        Code::NotOwner
            .unless(self.far(&envelope.from)?.is_some(), || "a v0 session has the name")?;
        let late =
            item.expires.is_some_and(|expires| self.now.since(expires) > limits::CLOCK_LEEWAY);
        Ok(Code::Expired.unless(!late, || "it expired on the way")?)
    }

    /// Delivers talk as far as it can, and returns whom it missed and why.
    fn post_far(
        &mut self,
        site: PublicKey,
        lane: Lane,
        envelope: &Verified,
        concerns: Vec<String>,
    ) -> Result<Option<(Vec<String>, Code)>, Failure> {
        let mut route = Route::of(envelope);
        let original = self.replied_to(&route)?;
        let awaited = original.as_ref().is_some_and(|question| question.awaits(&route));
        let shared = |to: &&String| self.registry.sharing(to).any(|(sharer, _)| sharer == site);
        let rooms: Vec<_> = route.to.iter().filter(shared).collect();
        let members = rooms.iter().filter_map(|room| self.registry.rooms().get(*room));
        let mut mailboxes: BTreeSet<_> = members.flat_map(|room| room.members.clone()).collect();
        let (wanted, mut missed, mut reason) =
            (awaited || !rooms.is_empty(), Vec::new(), Code::Forbidden);
        for name in concerns {
            if awaited || mailboxes.contains(&name) {
                continue;
            }
            if !(route.to.contains(&name) && self.registry.is_exported(&name)) {
                reason = Code::Finished;
                missed.push(name);
            } else if self.mailbox_size((lane, name.clone()))? >= self.config.mailbox_size {
                reason = Code::MailboxFull;
                missed.push(name);
            } else {
                mailboxes.insert(name);
            }
        }
        if !wanted && mailboxes.is_empty() {
            return Ok(Some((missed, reason)));
        }
        route.mailboxes = mailboxes.into_iter().collect();
        route.expires = envelope.ttl().map(|ttl| self.now + ttl);
        let entry = self.store_far(site, envelope, route)?;
        self.note_reply(original.as_deref(), &entry)?;
        Ok((!missed.is_empty()).then_some((missed, reason)))
    }

    fn take_receipt(
        &mut self,
        site: PublicKey,
        item: &Item,
        receipt: &Verified,
    ) -> Result<(), Failure> {
        let Read { messages } = receipt.payload()?;
        let digests: HashSet<_> = messages.iter().map(|(_, digest)| digest).collect();
        let mut read = Vec::new();
        for id in item.concerns.iter().take(limits::PAGE_ENTRIES) {
            for seq in self.store.find_all(id)? {
                let message = self.entry(seq)?;
                if digests.contains(&message.digest) && self.was_given(&message, &receipt.from) {
                    read.push(message);
                }
            }
        }
        if read.is_empty() || self.far(&receipt.from)?.is_none() {
            return Ok(());
        }
        let proof = self.store_far(site, receipt, Route::of(receipt))?.seq;
        read.iter().try_for_each(|message| self.settle(message, &receipt.from, State::Read, proof))
    }

    fn take_bounce(&mut self, site: PublicKey, envelope: &Verified) -> Result<(), Failure> {
        let Bounce { message_id, digest, recipients, reason } = envelope.payload()?;
        let found = self.store.find_all(&message_id)?.into_iter().map(|seq| self.entry(seq));
        let found = found.collect::<Result<Vec<_>, _>>()?;
        let ours =
            |message: &&Arc<Entry>| message.digest == digest && message.origin.site().is_none();
        let Some(message) = found.iter().find(ours) else { return Ok(()) };
        let mut missed = self.unread_by(message)?;
        // A site speaks only for its own readers.
        missed.retain(|name| {
            recipients.contains(name) && self.registry.far(name).is_some_and(|far| far.site == site)
        });
        if recipients.is_empty() {
            let shared = |to: &&String| self.registry.sharing(to).any(|(sharer, _)| sharer == site);
            missed.extend(message.route.to.iter().filter(shared).cloned());
        }
        self.store_far(site, envelope, Route::of(envelope))?;
        let detail =
            format!("the site {} refused it: {}", self.site(site)?.name, link::explain(reason));
        self.lapse(message, missed, Lapse::Returned, Some(detail))
    }

    fn store_far(
        &mut self,
        site: PublicKey,
        envelope: &Verified,
        route: Route,
    ) -> Result<Arc<Entry>, Failure> {
        check_sizes(&route, &Body::Pruned)?;
        let route = Route { machine: Some(machine(&self.site(site)?.name)), ..route };
        let origin = Origin::Site { site, key: envelope.signer() };
        self.append(origin, route, Body::Envelope(envelope.text().clone()))
    }
}
