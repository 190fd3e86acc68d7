//! A connection's calls, and how one waits: it is parked on a topic, and run again when that stirs.

use std::collections::{BTreeMap, HashMap, HashSet};

use hivebus_protocol::frame::{Reply, Request, Terms};
use hivebus_protocol::mail::Lane;
use hivebus_protocol::work::Artifact;
use hivebus_protocol::{PublicKey, Refusal, Verified};
use tokio::sync::oneshot;

use super::{Checked, Core, Failure, Mailbox, weight};
use crate::outbox::Replier;

/// Replies to one transaction that this thread writes itself. With more, the bus is busy, and the
/// connections' own tasks can gather their writes.
const AT_ONCE: usize = 4;

/// A longer reply takes longer to encode than waking another thread does.
const BRIEF_BYTES: usize = 16 << 10;

/// One request of one connection.
pub(crate) struct Call {
    pub(crate) connection: u64,
    pub(crate) op: Op,
    pub(crate) replier: Replier,
}

pub(crate) enum Op {
    /// The connection's own task has checked the signature, so that many can do so at once.
    Send(Box<Verified>, Terms),
    /// Likewise for what a linked site sent.
    Arrive(Box<Checked>),
    Other(Request),
}

/// Something that a call can wait for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Log,
    Mailbox(Mailbox),
    Replies(u64),
    Arrival(String),
    Thread(String),
    Links,
    Outbound(PublicKey),
}

/// How far a call got.
pub(super) enum Step {
    Done(Reply),
    Wait(Topic),
    /// It needs more of the log than is in memory, so it is read off this thread.
    Elsewhere(Box<dyn FnOnce(Replier) + Send>),
}

#[derive(Default)]
pub(crate) struct Waiting {
    calls: HashMap<Topic, Vec<Call>>,
    /// Waiters that are not connections.
    signals: HashMap<Topic, Vec<oneshot::Sender<()>>>,
    stirred: HashSet<Topic>,
    /// Question lanes that got something in this transaction, and whether all of it is built in.
    harmless: HashMap<String, bool>,
    /// Built-in questions in this transaction, and whether an answerer has one already.
    built_in: usize,
    forwarded: bool,
    /// Replies to this transaction so far.
    replies: usize,
}

impl Waiting {
    /// Has whatever waits for `topic` run again after this transaction.
    pub(crate) fn stir(&mut self, topic: Topic) {
        self.stirred.insert(topic);
    }

    /// Fires `signal` after the next transaction that stirs `topic`.
    pub(crate) fn signal(&mut self, topic: Topic, signal: oneshot::Sender<()>) {
        // A waiter that gave up leaves its topic behind. They are cleared before the map grows.
        if self.signals.len() == self.signals.capacity() {
            self.signals.retain(|_, signals| signals.iter().any(|signal| !signal.is_closed()));
        }
        let signals = self.signals.entry(topic).or_default();
        signals.retain(|signal| !signal.is_closed());
        signals.push(signal);
    }

    fn may_write(&mut self) -> bool {
        self.replies += 1;
        self.replies <= AT_ONCE
    }

    pub(super) fn note_question(&mut self, recipients: &[String], built_in: bool) {
        self.built_in += usize::from(built_in);
        for recipient in recipients {
            *self.harmless.entry(recipient.clone()).or_insert(true) &= built_in;
        }
    }

    pub(super) fn remove(&mut self, topic: &Topic, connection: u64, id: u64) {
        let Some(calls) = self.calls.get_mut(topic) else { return };
        calls.retain(|call| (call.connection, call.replier.id) != (connection, id));
        if calls.is_empty() {
            self.calls.remove(topic);
        }
    }
}

impl Core {
    /// Takes a call from a connection.
    pub(crate) fn call(&mut self, call: Call) {
        if let Some((replier, result)) = self.advance(call) {
            let at_once = self.waiting.may_write();
            self.defer(move |committed| finish(replier, committed.and(result), at_once));
        }
    }

    /// Drops a waiting call.
    pub(crate) fn cancel(&mut self, connection: u64, id: u64) {
        if let Some(topic) =
            self.roster.peer_mut(connection).and_then(|peer| peer.parked.remove(&id))
        {
            self.waiting.remove(&topic, connection, id);
        }
    }

    /// Hands built-in questions to their answerers before the commit, and returns whether the
    /// transaction holds only such questions, so that nobody minds it waiting for an answer.
    ///
    /// Such a question only reads. Its answer is appended after it, so neither a receipt nor an
    /// answer gets out before both are on disk.
    pub(super) fn forward_early(&mut self) -> bool {
        for (name, harmless) in std::mem::take(&mut self.waiting.harmless) {
            let topic = Topic::Mailbox((Lane::Questions, name));
            if harmless && self.waiting.calls.contains_key(&topic) {
                self.rerun(&topic);
                self.waiting.forwarded = true;
            }
        }
        self.waiting.forwarded && self.deferred.len() <= self.waiting.built_in
    }

    /// Runs again the calls that the committed transaction may have given something.
    pub(super) fn wake(&mut self) {
        for topic in std::mem::take(&mut self.waiting.stirred) {
            self.rerun(&topic);
            self.waiting
                .signals
                .remove(&topic)
                .into_iter()
                .flatten()
                .for_each(|signal| _ = signal.send(()));
        }
        (self.waiting.replies, self.waiting.built_in, self.waiting.forwarded) = (0, 0, false);
    }

    fn rerun(&mut self, topic: &Topic) {
        for call in self.waiting.calls.remove(topic).unwrap_or_default() {
            if let Some((replier, result)) = self.advance(call) {
                finish(replier, result, self.waiting.may_write());
            }
        }
    }

    /// Runs a call, and returns it unless it was parked or its connection is gone.
    fn advance(&mut self, mut call: Call) -> Option<(Replier, Result<Step, Refusal>)> {
        let peer = self.roster.peer_mut(call.connection)?;
        peer.parked.remove(&call.replier.id);
        let (name, machine) = (peer.name.clone(), peer.machine.clone());
        let step = match &mut call.op {
            Op::Send(envelope, terms) if Artifact::TYPES.contains(&envelope.kind.as_str()) => {
                self.send_upload(envelope, terms, machine).map(Reply::Receipt).map(Step::Done)
            }
            Op::Send(envelope, terms) => {
                self.send(envelope, terms, machine).map(Reply::Receipt).map(Step::Done)
            }
            Op::Arrive(checked) => self
                .arrive(&name, checked)
                .map(|arrived| Step::Done(Reply::Arrived(arrived.into()))),
            Op::Other(request) => self.serve(call.connection, &name, request),
        };
        match step.map_err(|failure| self.refusal(failure)) {
            Ok(Step::Wait(topic)) => {
                self.roster
                    .peer_mut(call.connection)?
                    .parked
                    .insert(call.replier.id, topic.clone());
                self.waiting.calls.entry(topic).or_default().push(call);
                None
            }
            result => Some((call.replier, result)),
        }
    }

    fn serve(
        &mut self,
        connection: u64,
        name: &str,
        request: &mut Request,
    ) -> Result<Step, Failure> {
        let reply = match request {
            Request::Fetch { lane, after, limit, wait } => {
                return self.fetch((*lane, name.into()), *after, *limit, *wait);
            }
            Request::Replies { id, after } => return self.replies(name, id, *after),
            Request::Read(read) => return self.read(connection, name, read),
            Request::Who(who) => return self.who(name, who),
            Request::Link(call) => return self.serve_link(name, call),
            Request::Present(presence) => {
                self.present(connection, presence).map(|()| Reply::Welcome)?
            }
            Request::Download { seq, offset } => {
                return self.download(connection, name, *seq, *offset);
            }
            Request::Lease { resource } => {
                Reply::Lease(self.lease(resource)?.filter(|lease| lease.until > self.now))
            }
            Request::Unread(names) => Reply::Unread(self.unread(name, names)?),
            Request::Status { id } => Reply::Status(self.status(name, id)?),
            Request::Rotations { name } => Reply::Page(self.rotations(name)?),
            Request::Rooms => {
                let open = self.registry.rooms().iter().filter(|(_, room)| room.admits(name));
                let mut rooms: BTreeMap<_, _> =
                    open.map(|(name, room)| (name.clone(), room.clone())).collect();
                for (name, room) in &mut rooms {
                    room.members.extend(self.far_members(name)?);
                }
                Reply::Rooms(rooms)
            }
            Request::LastId { prefix } => {
                Reply::Id(self.store.last_id(prefix, name, self.released(name))?)
            }
            Request::Consult(query) => Reply::Answer(self.consult(connection, name, query)?),
            Request::Checkpoint => Reply::Checkpoint(self.checkpoint()?),
            Request::Send { .. } | Request::Upload { .. } | Request::Cancel(_) => {
                unreachable!("the session takes these itself")
            }
        };
        Ok(Step::Done(reply))
    }
}

/// With `at_once`, a brief reply is written from this thread.
fn finish(replier: Replier, result: Result<Step, Refusal>, at_once: bool) {
    let brief = |reply: &Reply| match reply {
        Reply::Page(page) => {
            page.entries.iter().map(|entry| weight(entry)).sum::<usize>() < BRIEF_BYTES
        }
        Reply::Batch(batch) => {
            let bytes = batch.items.iter().map(|item| item.envelope.text().len()).sum::<usize>();
            batch.hosts.is_none() && bytes < BRIEF_BYTES
        }
        reply => matches!(reply, Reply::Receipt(_) | Reply::Arrived(_)),
    };
    match result {
        Ok(Step::Done(reply)) if at_once && brief(&reply) => replier.send_at_once(reply),
        Ok(Step::Done(reply)) => replier.send(Ok(reply)),
        Ok(Step::Elsewhere(read)) => read(replier),
        Ok(Step::Wait(_)) => unreachable!("a waiting call is parked"),
        Err(refusal) => replier.send(Err(refusal)),
    }
}
