//! Mailboxes: who gets a message, and the ways that it leaves again.

use std::collections::HashSet;

use hivebus_protocol::frame::State;
use hivebus_protocol::link::Bounce;
use hivebus_protocol::mail::{self, Lane, Lapse, Undelivered};
use hivebus_protocol::name::{self, BUS};
use hivebus_protocol::{Code, Entry, Envelope, Payload, Route, Time, ask, limits};
use serde::Deserialize;

use super::{ByMailbox, Core, Failure, Mailbox, Topic};
use crate::store::Store;

/// Expiries in one transaction, so that a great many cannot stall the bus.
const EXPIRIES_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Mailboxes {
    /// The sizes of the mailboxes that have been sent to.
    sizes: ByMailbox<usize>,
    /// No later than the next expiry.
    pub(super) next_expiry: Option<Time>,
    /// New whenever entry numbers that went out before their commit may be used again.
    pub(super) era: u64,
    disk_checked: bool,
}

impl Mailboxes {
    pub(super) fn load(store: &Store) -> Result<Self, Failure> {
        // Within 2^53, so that any JSON reader can carry it.
        let era = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) >> 11;
        Ok(Self { next_expiry: store.next_expiry()?, era, ..Self::default() })
    }

    pub(super) fn end_transaction(&mut self) {
        self.disk_checked = false;
    }
}

impl Core {
    /// The addressees, with each room replaced by its other members.
    pub(super) fn mailboxes_for(
        &mut self,
        lane: Lane,
        route: &Route,
        queue: bool,
    ) -> Result<Vec<String>, Failure> {
        Code::Invalid
            .unless(!route.to.is_empty(), || format!("{} needs a recipient", route.kind))?;
        let mut mailboxes = Vec::new();
        for to in &route.to {
            if name::is_room(to) {
                let room = self.registry.rooms().get(to);
                if room.is_none() && self.registry.sharing(to).next().is_none() {
                    return Err(self.unknown(to, &route.from).into());
                }
                let members = room.into_iter().flat_map(|room| &room.members);
                mailboxes.extend(members.filter(|member| **member != route.from).cloned());
                mailboxes.extend(self.far_members(to)?);
                continue;
            }
            Code::Invalid.unless(to != BUS, || "the bus has no mailbox")?;
            if !queue && !self.is_known(to)? {
                return Err(self.unknown(to, &route.from).into());
            }
            let finished = self.is_past_guest(to);
            Code::Finished.unless(!finished, || {
                format!("the task of {to} has finished, so it cannot read mail")
            })?;
            Code::Invalid.unless(self.registry.machine_of(to) != Some(to), || {
                format!("{to} is a machine, and reads no mail; its agents are called {to}/NAME")
            })?;
            let key = self.registry.key_of(to).or_else(|| Some(self.registry.far(to)?.hosted.key));
            let revoked = key.is_some_and(|key| self.registry.is_revoked(key));
            Code::Finished.unless(!revoked, || {
                format!("the key of {to} is revoked, so it cannot read mail")
            })?;
            let (size, limit) = (self.mailbox_size((lane, to.clone()))?, self.config.mailbox_size);
            Code::MailboxFull.unless(size < limit || !mail::is_talk(&route.kind), || {
                format!(
                    "{to} has {size} unread messages, which is the limit; wait until it reads some"
                )
            })?;
            mailboxes.push(to.clone());
        }
        if route.to.len() > 1 {
            let mut seen = HashSet::new();
            mailboxes.retain(|name| seen.insert(name.clone()));
        }
        Ok(mailboxes)
    }

    pub(crate) fn mailbox_size(&mut self, mailbox: Mailbox) -> Result<usize, Failure> {
        if let Some(size) = self.mailboxes.sizes.get(&mailbox) {
            return Ok(*size);
        }
        // Names that were only ever mistyped must not pile up here.
        if self.mailboxes.sizes.len() >= 4 * limits::CONNECTIONS {
            self.mailboxes.sizes.clear();
        }
        let size = self.store.count_unread(mailbox.0, &mailbox.1)?;
        self.mailboxes.sizes.insert(mailbox, size);
        Ok(size)
    }

    pub(super) fn unread(&mut self, reader: &str, names: &[String]) -> Result<Vec<usize>, Failure> {
        Code::Forbidden
            .unless(self.registry.scope(reader).reads_all_of(mail::Message::TYPE), || {
                format!("{reader} has no grant to read others' mail")
            })?;
        Code::Invalid.unless(names.len() <= limits::RECIPIENTS, || {
            format!("ask about at most {} names at a time", limits::RECIPIENTS)
        })?;
        names.iter().map(|name| self.mailbox_size((Lane::Mail, name.clone()))).collect()
    }

    pub(crate) fn check_disk(&mut self) -> Result<(), Failure> {
        if !self.mailboxes.disk_checked {
            crate::artifacts::check_disk(&self.config.database, self.config.disk_reserve)?;
            self.mailboxes.disk_checked = true;
        }
        Ok(())
    }

    /// Puts a new entry in the mailboxes that its route lists.
    pub(super) fn deliver(&mut self, entry: &Entry) -> Result<(), Failure> {
        let route = &entry.route;
        let Some(lane) = Lane::of(&route.kind).filter(|_| !route.mailboxes.is_empty()) else {
            return Ok(());
        };
        if lane == Lane::Questions {
            self.waiting.note_question(&route.mailboxes, is_built_in(entry));
        }
        for name in &route.mailboxes {
            self.store.put_unread(lane, name, entry.seq, route.expires)?;
            let mailbox = (lane, name.clone());
            self.mailboxes.sizes.get_mut(&mailbox).into_iter().for_each(|size| *size += 1);
            self.waiting.stir(Topic::Mailbox(mailbox));
        }
        self.mailboxes.next_expiry =
            self.mailboxes.next_expiry.into_iter().chain(route.expires).min();
        Ok(())
    }

    /// Takes a message out of a mailbox, if it is still there, and records why.
    pub(crate) fn settle(
        &mut self,
        message: &Entry,
        recipient: &str,
        state: State,
        proof: u64,
    ) -> Result<(), Failure> {
        let Some(lane) = Lane::of(&message.route.kind) else { return Ok(()) };
        if self.store.remove_unread(lane, recipient, message.seq)? {
            self.mailboxes
                .sizes
                .get_mut(&(lane, recipient.into()))
                .into_iter()
                .for_each(|size| *size -= 1);
            self.note_finished(message.seq)?;
        }
        Ok(self.store.put_outcome(message.seq, proof, recipient, state)?)
    }

    /// Whether `entry` went to the mailbox of the present owner of `name`.
    pub(crate) fn was_given(&self, entry: &Entry, name: &str) -> bool {
        entry.route.mailboxes.iter().any(|mailbox| mailbox == name)
            && entry.seq > self.released(name)
    }

    pub(crate) fn is_unread(&self, entry: &Entry, name: &str) -> Result<bool, Failure> {
        Lane::of(&entry.route.kind)
            .map_or(Ok(false), |lane| Ok(self.store.is_unread(lane, name, entry.seq)?))
    }

    /// Those of the entry's mailboxes that still hold it.
    pub(super) fn unread_by(&self, entry: &Entry) -> Result<Vec<String>, Failure> {
        let holds = |name: &String| {
            self.is_unread(entry, name).map(|unread| unread.then(|| name.clone())).transpose()
        };
        entry.route.mailboxes.iter().filter_map(holds).collect()
    }

    /// The entry that last released `name`, or 0.
    pub(super) fn released(&self, name: &str) -> u64 {
        self.registry.owner(name).map_or(0, |owner| owner.released)
    }

    pub(super) fn expire(&mut self) -> Result<(), Failure> {
        if self.mailboxes.next_expiry.is_none_or(|due| due > self.now) {
            return Ok(());
        }
        let mut expired = self.store.expired(self.now, EXPIRIES_AT_ONCE)?;
        expired.sort_unstable();
        expired.dedup();
        for seq in expired {
            let message = self.entry(seq)?;
            self.lapse(&message, self.unread_by(&message)?, Lapse::Expired, None)?;
        }
        self.mailboxes.next_expiry = self.store.next_expiry()?;
        Ok(())
    }

    /// Empties the mailboxes of a name that was released.
    pub(super) fn return_mail(&mut self, name: &str) -> Result<(), Failure> {
        for lane in [Lane::Mail, Lane::Questions] {
            for seq in self.store.unread(lane, name, 0, usize::MAX)? {
                let message = self.entry(seq)?;
                self.lapse(&message, vec![name.into()], Lapse::Returned, None)?;
                if let Some(site) = message.origin.site() {
                    let (message_id, recipients) = (message.route.id.clone(), vec![name.into()]);
                    let (digest, reason) = (message.digest, Code::Finished);
                    self.bounce(site, &Bounce { message_id, digest, recipients, reason })?;
                }
            }
        }
        Ok(())
    }

    /// Logs that `recipients` will never read `message`, and tells its sender.
    pub(super) fn lapse(
        &mut self,
        message: &Entry,
        recipients: Vec<String>,
        reason: Lapse,
        detail: Option<String>,
    ) -> Result<(), Failure> {
        let Route { id, from, thread, kind, .. } = &message.route;
        // Askers and answerers keep their own time, and v0 callers expect no notices.
        let told = matches!(message.origin, hivebus_protocol::Origin::Key(_))
            && (detail.is_some() || ![ask::QUERY, ask::ANSWER].contains(&kind.as_str()))
            && message.seq > self.released(from);
        let state = if reason == Lapse::Expired { State::Expired } else { State::Returned };
        self.waiting.stir(Topic::Replies(message.seq));
        // A large room's members may not fit in one envelope.
        for recipients in recipients.chunks(limits::RECIPIENTS) {
            let notice = Undelivered {
                message_id: id.clone(),
                seq: message.seq,
                recipients: recipients.into(),
                reason,
                detail: detail.clone(),
            };
            let mut notice = Envelope::new(BUS, &notice, self.now).to([from]);
            if !thread.is_empty() {
                notice.thread_id.clone_from(thread);
            }
            let proof =
                self.announce(notice, told.then(|| from.clone()).into_iter().collect())?.seq;
            recipients
                .iter()
                .try_for_each(|recipient| self.settle(message, recipient, state, proof))?;
        }
        Ok(())
    }
}

fn is_built_in(question: &Entry) -> bool {
    #[derive(Deserialize)]
    struct Outer<'a> {
        #[serde(borrow)]
        payload: Inner<'a>,
    }
    #[derive(Deserialize)]
    struct Inner<'a> {
        question_type: &'a str,
    }

    let outer = question.body.text().and_then(|text| serde_json::from_str::<Outer>(text).ok());
    outer.is_some_and(|outer| ask::BUILT_IN.contains(&outer.payload.question_type))
}
