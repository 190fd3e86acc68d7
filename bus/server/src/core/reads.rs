//! The calls that read: mailboxes, replies, the recent log, and where a message stands.

use std::sync::Arc;

use hivebus_protocol::frame::{Cursor, Delivery, Page, Read, Reply, State, Status};
use hivebus_protocol::mail::Lane;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{Code, Entry, Envelope, Refusal, limits};

use super::calls::Step;
use super::{Core, Failure, Mailbox, Topic};
use crate::artifacts::Artifacts;
use crate::history::Pager;

impl Core {
    pub(super) fn fetch(
        &self,
        mailbox: Mailbox,
        after: Cursor,
        limit: usize,
        wait: bool,
    ) -> Result<Step, Failure> {
        let era = match mailbox.0 {
            Lane::Mail => self.epoch(),
            Lane::Questions => self.mailboxes.era,
        };
        let after =
            Cursor { era, seq: if after.era == era { after.seq.min(self.log.head) } else { 0 } };
        let unread =
            self.store.unread(mailbox.0, &mailbox.1, after.seq, limits::PAGE_ENTRIES + 1)?;
        if unread.is_empty() && wait {
            return Ok(Step::Wait(Topic::Mailbox(mailbox)));
        }
        Ok(Step::Done(Reply::Page(self.page_of(unread, after, limit)?)))
    }

    pub(super) fn replies(&self, name: &str, id: &str, after: u64) -> Result<Step, Failure> {
        let own = self.store.find(id, name)?.filter(|seq| *seq > self.released(name));
        let seq = own.ok_or_else(|| not_found(id))?;
        let outcomes = self.store.outcomes(seq, after.min(self.log.head))?.into_iter();
        let mut replies = Vec::new();
        for outcome in outcomes.filter(|o| matches!(o.state, State::Answered | State::Returned)) {
            // A reply may have gone to a room that has since shut the asker out.
            let reply = self.entry(outcome.proof)?;
            if reply.route.to.iter().any(|to| to == name)
                || self.registry.scope(name).admits(&reply)
            {
                replies.push(outcome.proof);
            }
        }
        // One notice may return the message from several mailboxes.
        replies.dedup();
        if replies.is_empty() {
            return Ok(Step::Wait(Topic::Replies(seq)));
        }
        let after = Cursor { era: self.epoch(), seq: after };
        Ok(Step::Done(Reply::Page(self.page_of(replies, after, limits::PAGE_ENTRIES)?)))
    }

    pub(super) fn rotations(&self, name: &str) -> Result<Page, Failure> {
        if let Some(far) = self.far(name)? {
            return Ok(self.far_rotations(far));
        }
        let rotations = self.registry.owner(name).map_or(&[][..], |owner| &owner.rotations);
        let newest = &rotations[rotations.len().saturating_sub(limits::PAGE_ENTRIES)..];
        self.page_of(newest.into(), Cursor::default(), limits::PAGE_ENTRIES)
    }

    pub(super) fn read(
        &self,
        connection: u64,
        name: &str,
        read: &mut Read,
    ) -> Result<Step, Failure> {
        let scope = self.scope(connection, name);
        if let Some(kind) = read.complete.iter().find(|kind| !scope.reads_all_of(kind)) {
            let grant = format!("hivebus grant {name} --role ROLE --read {kind}");
            return Err(Code::Forbidden
                .because(format!(
                    "{name} has no grant to read {kind}; the operator can run `{grant}`"
                ))
                .into());
        }
        let head = Cursor { era: self.epoch(), seq: self.log.head };
        // Whoever holds a cursor from before a restore has to learn of that.
        let current = read.after <= head.seq && read.era.is_none_or(|era| era == head.era);
        let waits = read.wait && read.before.is_none() && current;
        if waits && read.after == head.seq {
            return Ok(Step::Wait(Topic::Log));
        }
        let in_memory = read.before.is_none() && read.filter.words.is_none();
        let Some(recent) = self.log.recent_from(read.after.saturating_add(1)).filter(|_| in_memory)
        else {
            let (history, read) = (self.history.clone(), read.clone());
            return Ok(self.elsewhere(connection, move || {
                history.read(&read, &scope, head).map(Reply::Page)
            }));
        };
        let mut pager = Pager::new(read.limit);
        let mut wanted = recent.filter(|entry| read.filter.matches(entry) && scope.admits(entry));
        _ = wanted.try_for_each(|entry| pager.push(entry.clone()));
        if pager.is_empty() && waits {
            read.after = head.seq;
            return Ok(Step::Wait(Topic::Log));
        }
        Ok(Step::Done(Reply::Page(pager.finish(head))))
    }

    pub(super) fn download(
        &self,
        connection: u64,
        name: &str,
        seq: u64,
        offset: u64,
    ) -> Result<Step, Failure> {
        let entry = (1..=self.log.head).contains(&seq).then(|| self.entry(seq)).transpose()?;
        let entry = entry.filter(|entry| {
            // Only an envelope that came over a proven connection was checked against its upload.
            Artifact::TYPES.contains(&entry.route.kind.as_str())
                && !entry.origin.is_keyless()
                && self.scope(connection, name).admits(entry)
        });
        let entry = entry.ok_or_else(|| {
            Code::NotFound.because(format!("entry {seq} is no artifact that {name} may read"))
        })?;
        let Artifact { sha256, .. } =
            Artifact::of(&Envelope::decode(entry.body.text().unwrap_or_default())?)?;
        let artifacts = Artifacts::of(&self.config);
        Ok(self.elsewhere(connection, move || artifacts.read(sha256, offset).map(Reply::Chunk)))
    }

    fn elsewhere(
        &self,
        connection: u64,
        read: impl FnOnce() -> Result<Reply, Refusal> + Send + 'static,
    ) -> Step {
        let runtime = self.roster.runtime_of(connection);
        Step::Elsewhere(Box::new(move |replier| {
            _ = runtime.spawn_blocking(|| replier.send(read()))
        }))
    }

    pub(super) fn status(&self, name: &str, id: &str) -> Result<Status, Failure> {
        let scope = self.registry.scope(name);
        let entries = self.store.find_all(id)?.into_iter().map(|seq| self.entry(seq));
        let mut visible = entries.collect::<Result<Vec<_>, _>>()?;
        visible.retain(|entry| scope.admits(entry));
        // Ids are unique only per sender: one's own message comes first, then one's own mail.
        let entry = visible
            .into_iter()
            .min_by_key(|entry| (entry.route.from != name, !self.was_given(entry, name)));
        let entry = entry.ok_or_else(|| not_found(id))?;
        Ok(Status { deliveries: self.deliveries(&entry)?, entry, now: self.now })
    }

    /// How far the message got in each of its mailboxes.
    pub(crate) fn deliveries(&self, entry: &Entry) -> Result<Vec<Delivery>, Failure> {
        let outcomes = self.store.outcomes(entry.seq, 0)?;
        let delivery = |recipient: &String| {
            let own = outcomes.iter().filter(|outcome| outcome.recipient == *recipient);
            let furthest = own.min_by_key(|outcome| outcome.state != State::Answered);
            let (state, proof) = furthest
                .map_or((State::Stored, entry.seq), |outcome| (outcome.state, outcome.proof));
            let since = self.store.time_of(proof)?.unwrap_or(entry.at);
            Ok(Delivery { recipient: recipient.clone(), state, since, proof })
        };
        entry.route.mailboxes.iter().map(delivery).collect()
    }

    /// As many of these entries as fit in a page.
    fn page_of(&self, seqs: Vec<u64>, after: Cursor, limit: usize) -> Result<Page, Failure> {
        let mut pager = Pager::new(limit);
        let mut end = after;
        for seq in seqs {
            let entry: Arc<Entry> = self.entry(seq)?;
            end.seq = seq;
            if pager.push(entry).is_break() {
                break;
            }
        }
        Ok(pager.finish(end))
    }

    pub(super) fn epoch(&self) -> u64 {
        self.registry.charter().map_or(0, |charter| charter.bus.epoch)
    }
}

fn not_found(id: &str) -> Refusal {
    Code::NotFound
        .because(format!("no message that this name may see has the id {id:?}; see `hivebus log`"))
}
