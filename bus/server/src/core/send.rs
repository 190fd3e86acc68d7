//! Admitting an envelope: every check comes first, so that a refusal has written nothing.

use std::sync::Arc;

use hivebus_protocol::frame::{Receipt, Recipient, State, Terms};
use hivebus_protocol::mail::{self, Lane, Read};
use hivebus_protocol::name::{self, BUS, OPERATOR};
use hivebus_protocol::registry::Fact;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{
    Body, Code, Digest, Entry, Origin, Payload, Refusal, Route, Verified, limits, type_matches,
};

use super::{Core, Failure, Topic};
use crate::artifacts::{Artifacts, not_uploaded};

impl Core {
    /// Sends an envelope that records an upload, whose bytes are kept only if it is accepted.
    pub(super) fn send_upload(
        &mut self,
        envelope: &Verified,
        terms: &Terms,
        machine: Option<String>,
    ) -> Result<Receipt, Failure> {
        let (artifacts, artifact) = (Artifacts::of(&self.config), Artifact::of(envelope)?);
        let (sender, id) = (&envelope.from, &envelope.message_id);
        if !artifacts.is_sealed(sender, id, &artifact) {
            return Err(not_uploaded(id).into());
        }
        let sent = self.send(envelope, terms, machine);
        match &sent {
            Ok(_) => artifacts
                .keep(sender, id, &artifact)
                .map_err(|error| Failure::Storage(format!("cannot keep an artifact: {error}")))?,
            // After any other refusal the same envelope may yet be taken.
            Err(Failure::Refused(Refusal {
                code: Code::Invalid | Code::Forbidden | Code::NotFound | Code::Conflict,
                ..
            })) => artifacts.discard(sender, id, &artifact),
            Err(_) => {}
        }
        sent
    }

    pub(super) fn send(
        &mut self,
        envelope: &Verified,
        terms: &Terms,
        machine: Option<String>,
    ) -> Result<Receipt, Failure> {
        Code::Fenced.unless(
            terms.epoch.is_none_or(|epoch| epoch == self.epoch()),
            || "the bus has been restored since; read its log again",
        )?;
        let text = envelope.text();
        if let Some(first) = self.repeat_of(&envelope.message_id, &envelope.from, text.text())? {
            return self.receipt(&first, true);
        }
        let facts = self.registry.judge(envelope, self.log.head + 1)?;
        self.check_pins(terms)?;
        self.check_guards(envelope, terms)?;
        let ruling = match self.rule(envelope)? {
            Ok(ruling) => ruling,
            Err(first) => return self.receipt(&*self.entry(first)?, true),
        };
        let lease = self.lease_after(envelope)?;
        let read =
            (envelope.kind == Read::TYPE).then(|| self.acknowledged(envelope)).transpose()?;
        let expires = envelope.ttl().filter(|_| Lane::of(&envelope.kind).is_some());
        let route =
            Route { expires: expires.map(|ttl| self.now + ttl), machine, ..Route::of(envelope) };
        let owed = read.as_ref().is_some_and(|read| !read.is_empty());
        let entry = self.post(
            Origin::Key(envelope.signer()),
            route,
            Body::Envelope(text.clone()),
            terms.queue,
            owed,
        )?;
        let read = read.unwrap_or_default();
        self.return_receipt(&entry, &read)?;
        for message in read {
            self.settle(&message, &envelope.from, State::Read, entry.seq)?;
        }
        if let Some(lease) = lease {
            self.store.put_lease(&lease, self.epoch(), self.now)?;
        }
        self.enact(ruling)?;
        self.establish(facts)?;
        self.receipt(&entry, false)
    }

    /// The earlier entry with this id from this sender. Different bytes are refused.
    pub(crate) fn repeat_of(
        &self,
        id: &str,
        from: &str,
        text: &str,
    ) -> Result<Option<Arc<Entry>>, Failure> {
        let Some(seq) = self.store.find(id, from)? else { return Ok(None) };
        let first = self.entry(seq)?;
        Code::Conflict.unless(first.digest == Digest::of(text.as_bytes()), || {
            format!("{from} has already sent a different message with the id {id:?}; use a new id")
        })?;
        Ok(Some(first))
    }

    /// Checks limits and recipients, fills in the route's mailboxes, and appends.
    ///
    /// What a sender owes to others, such as a read receipt, is `owed` and never rate-limited.
    pub(crate) fn post(
        &mut self,
        origin: Origin,
        mut route: Route,
        body: Body,
        queue: bool,
        owed: bool,
    ) -> Result<Arc<Entry>, Failure> {
        check_sizes(&route, &body)?;
        let original = self.replied_to(&route)?;
        let awaited = original.as_ref().is_some_and(|question| question.awaits(&route));
        let sites = self.sites_for(&origin, &route)?;
        if let Some(lane) = Lane::of(&route.kind).filter(|_| !awaited) {
            route.mailboxes = self.mailboxes_for(lane, &route, queue)?;
        }
        if self.is_bulk(&origin, &route.kind) {
            self.check_disk()?;
        }
        let answers =
            original.as_ref().map(|original| self.is_unread(original, &route.from)).transpose()?;
        if !(owed || answers == Some(true)) {
            self.rates.spend(&route.from, self.now)?;
        }
        let entry = self.append(origin, route, body)?;
        self.note_reply(original.as_deref(), &entry)?;
        self.send_across(sites, entry.seq)?;
        Ok(entry)
    }

    pub(super) fn note_reply(
        &mut self,
        original: Option<&Entry>,
        reply: &Entry,
    ) -> Result<(), Failure> {
        let Some(original) = original else { return Ok(()) };
        self.waiting.stir(Topic::Replies(original.seq));
        self.settle(original, &reply.route.from, State::Answered, reply.seq)
    }

    /// Whether a nearly full disk refuses this: talk, and whatever else needs no grant and may be large.
    fn is_bulk(&self, origin: &Origin, kind: &str) -> bool {
        let ungranted = |key| {
            self.registry.grants(key).next().is_none()
                && self.registry.key_of(OPERATOR) != Some(key)
        };
        let open_to_all = ["participant.*", "task.*"].iter().any(|open| type_matches(open, kind));
        mail::is_talk(kind) || (open_to_all && origin.key().is_some_and(ungranted))
    }

    /// Stores facts, and does what follows from them.
    pub(super) fn establish(&mut self, facts: Vec<Fact>) -> Result<(), Failure> {
        for fact in facts {
            self.store.put_fact(&fact)?;
            let before = self.roster.standing_before(&fact, &self.registry);
            self.registry.apply(fact.clone());
            self.relink(&fact)?;
            match fact {
                Fact::Name(name, owner) if owner.key.is_none() => self.return_mail(&name)?,
                Fact::Name(name, _) => self.waiting.stir(Topic::Arrival(name)),
                Fact::Task(thread, task) if task.closed => {
                    self.return_mail(&task.guest)?;
                    self.note_task_closed(&thread)?;
                }
                Fact::Retention(_) => self.pruning.due = Some(self.now),
                _ => {}
            }
            self.cut_those_who_lost(before);
        }
        Ok(())
    }

    fn receipt(&self, entry: &Entry, duplicate: bool) -> Result<Receipt, Failure> {
        let recipient = |name: &String| {
            let (key, online) = self.reach(name)?;
            Ok(Recipient { name: name.clone(), key, online })
        };
        let recipients =
            entry.route.mailboxes.iter().map(recipient).collect::<Result<_, Failure>>()?;
        let Route { id, machine, .. } = &entry.route;
        Ok(Receipt {
            id: id.clone(),
            seq: entry.seq,
            duplicate,
            recipients,
            machine: machine.clone(),
        })
    }

    fn check_pins(&self, terms: &Terms) -> Result<(), Failure> {
        for (name, pinned) in &terms.expect {
            let unchanged = self.reach(name)?.0.is_none_or(|key| key == *pinned);
            Code::KeyChanged
                .unless(unchanged, || format!("{name} no longer has the expected key"))?;
        }
        Ok(())
    }

    /// The message that `reply` answers: one that its sender was given, from someone it addresses.
    pub(super) fn replied_to(&self, reply: &Route) -> Result<Option<Arc<Entry>>, Failure> {
        if reply.reply_to.is_empty() {
            return Ok(None);
        }
        for seq in self.store.find_all(&reply.reply_to)? {
            let original = self.entry(seq)?;
            let back = |to: &String| {
                *to == original.route.from || (name::is_room(to) && original.route.to.contains(to))
            };
            if self.was_given(&original, &reply.from) && reply.to.iter().any(back) {
                return Ok(Some(original));
            }
        }
        Ok(None)
    }

    /// The messages that a read receipt takes out of its signer's mailbox.
    fn acknowledged(&self, receipt: &Verified) -> Result<Vec<Arc<Entry>>, Failure> {
        let Read { messages } = receipt.payload()?;
        Code::Invalid.unless(messages.len() <= limits::PAGE_ENTRIES, || {
            format!("a read receipt covers at most {} messages", limits::PAGE_ENTRIES)
        })?;
        let mut unread = Vec::with_capacity(messages.len());
        for (seq, digest) in messages {
            let entry = (1..=self.log.head).contains(&seq).then(|| self.entry(seq)).transpose()?;
            let own = entry
                .filter(|entry| entry.digest == digest && self.was_given(entry, &receipt.from));
            let foreign = || {
                Code::Forbidden.because(format!("entry {seq} is not in {}'s mailbox", receipt.from))
            };
            let entry = own.ok_or_else(foreign)?;
            if self.is_unread(&entry, &receipt.from)? {
                unread.push(entry);
            }
        }
        Ok(unread)
    }
}

pub(super) fn check_sizes(route: &Route, body: &Body) -> Result<(), Refusal> {
    let within = |what, size, limit| {
        Code::Invalid
            .unless(size <= limit, || format!("{what} is {size}, and the limit is {limit}"))
    };
    within("the body's size", body.size(), limits::ENVELOPE_BYTES)?;
    within("the number of recipients", route.to.len(), limits::RECIPIENTS)?;
    for id in [&route.id, &route.thread, &route.reply_to] {
        within("an id's size", id.len(), limits::ID_BYTES)?;
    }
    for name in route.parties() {
        within("a name's size", name.len(), limits::NAME_BYTES + usize::from(name::is_room(name)))?;
    }
    Code::Forbidden.unless(route.from != BUS, || "only the bus speaks as the bus")
}
