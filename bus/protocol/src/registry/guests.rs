//! Those who come from elsewhere: a task's guest, and a machine that was invited.

use serde::{Deserialize, Serialize};

use super::{Fact, Judgement, Owner, Registry};
use crate::control::{Enrol, Grant, Invite};
use crate::name::{self, OPERATOR};
use crate::work::{Lease, Lent, Open, stands_alone};
use crate::{Code, PublicKey, Refusal, Verified, type_matches};

/// A thread that was opened with a guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The name that opened it.
    pub sponsor: String,
    /// The name that it admits.
    pub guest: String,
    /// Whether it has ended.
    pub closed: bool,
    /// What the guest may use of the sponsor's grants.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub lent: Lent,
}

/// The operator's leave for one machine to enrol.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    /// The name that the machine gets, and that its agents' names start with.
    pub prefix: String,
    /// The entry that gave it.
    pub seq: u64,
    /// How long after that entry it can be used. Only the bus has the clock to tell.
    pub seconds: u64,
    /// Whether it has been used.
    pub used: bool,
}

impl Registry {
    /// The task in this thread.
    pub fn task(&self, thread: &str) -> Option<&Task> {
        self.tasks.get(thread)
    }

    /// The task that `name` is the guest of.
    pub fn task_of(&self, name: &str) -> Option<&Task> {
        self.task(self.owner(name)?.guest_of.as_ref()?)
    }

    /// Drops the tasks that have ended, and their guests, whose entries are then refused as unclaimed.
    ///
    /// It is for readers, which would otherwise grow with every task there ever was. The bus and the
    /// audit keep them all, and so see to it that no guest's name or thread is used twice.
    pub fn forget_finished_guests(&mut self) {
        for (thread, task) in self.tasks.extract_if(.., |_, task| task.closed) {
            let owner = self.names.get(&task.guest);
            if owner.is_some_and(|owner| owner.guest_of.as_ref() == Some(&thread)) {
                self.names.remove(&task.guest);
            }
        }
    }

    /// The invitation with this ticket.
    pub fn invitation(&self, ticket: PublicKey) -> Option<&Invitation> {
        self.invitations.get(&ticket)
    }

    /// The enrolled machine that `name` is, or lies below.
    pub fn machine_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let mut prefixes = name.match_indices('/').map(|(slash, _)| &name[..slash]).chain([name]);
        prefixes.rfind(|prefix| self.owner(prefix).is_some_and(|owner| owner.machine))
    }

    /// Whether `key` is that of an enrolled machine that has not been shut out.
    pub fn is_machine(&self, key: PublicKey) -> bool {
        !self.is_revoked(key) && self.names().any(|(_, o)| o.machine && o.key == Some(key))
    }

    /// The patterns that `name` was lent, as far as its sponsor's grants cover them now.
    pub(super) fn borrowed(
        &self,
        name: &str,
        asked: fn(&Lent) -> &[String],
        granted: fn(&Grant) -> &[String],
    ) -> Vec<String> {
        let Some(task) = self.task_of(name).filter(|task| !task.closed) else { return Vec::new() };
        let grants = || self.key_of(&task.sponsor).into_iter().flat_map(|key| self.grants(key));
        let covered =
            |lent: &&String| grants().flat_map(granted).any(|own| type_matches(own, lent));
        asked(&task.lent).iter().filter(covered).cloned().collect()
    }

    /// Checks that `name`, if it is a guest, is still welcome.
    pub(super) fn check_task_is_open(&self, name: &str) -> Result<(), Refusal> {
        let Some(task) = self.task_of(name) else { return Ok(()) };
        Code::Finished.unless(!task.closed, || {
            format!("the task of {name} has finished, and its key with it; dispatch a new one")
        })?;
        self.key_of(&task.sponsor).map_or(Ok(()), |sponsor| self.check_not_revoked(sponsor))
    }

    /// Whether `envelope` passes between the two parties of its thread's open task.
    pub(super) fn is_within_task(&self, envelope: &Verified) -> bool {
        let Some(task) = self.task(&envelope.thread_id).filter(|task| !task.closed) else {
            return false;
        };
        let party = |name: &String| [&task.sponsor, &task.guest].contains(&name);
        let own = |resource: String| resource == envelope.thread_id && !stands_alone(&resource);
        let own_lease = Lease::resource_of(envelope).ok().flatten().is_some_and(own);
        (own_lease || type_matches("task.*", &envelope.kind))
            && party(&envelope.from)
            && !envelope.recipients().is_empty()
            && envelope.recipients().iter().all(party)
    }

    pub(super) fn judge_open(&self, envelope: &Verified) -> Judgement {
        let (sponsor, thread, Open { guest, key, lent }) =
            (&envelope.from, &envelope.thread_id, envelope.payload()?);
        name::check("name", &guest)?;
        self.check_not_far(&guest)?;
        let below = guest.strip_prefix(sponsor.as_str()).is_some_and(|rest| rest.starts_with('/'));
        Code::Forbidden
            .unless(below && self.machine_of(&guest) == self.machine_of(sponsor), || {
                format!("a guest of {sponsor} must be called {sponsor}/SOMETHING")
            })?;
        Code::Conflict.unless(
            self.owner(&guest).is_none() && self.task(thread).is_none(),
            || {
                format!(
                    "the name {guest} or the thread {thread} has been used before; choose new ones"
                )
            },
        )?;
        key.verifier()?;
        // A key that the operator has spoken of would bring its roles along.
        Code::Invalid.unless(!self.keys.contains_key(&key), || "a guest needs a fresh key")?;
        let owner = Owner { key: Some(key), guest_of: Some(thread.clone()), ..Owner::default() };
        let task = Task { sponsor: sponsor.clone(), guest: guest.clone(), closed: false, lent };
        Ok(vec![Fact::Task(thread.clone(), task), Fact::Name(guest, owner)])
    }

    pub(super) fn judge_close(&self, envelope: &Verified) -> Judgement {
        let (from, thread) = (envelope.from.as_str(), &envelope.thread_id);
        let task =
            self.task(thread).filter(|task| [&task.sponsor, &task.guest, OPERATOR].contains(&from));
        let task = task.ok_or_else(|| {
            Code::NotFound.because(format!("{from} has no task in the thread {thread}"))
        })?;
        let closed = Fact::Task(thread.clone(), Task { closed: true, ..task.clone() });
        Ok(self.leave_rooms(&[&task.guest]).into_iter().chain([closed]).collect())
    }

    /// The facts that take `name` out of every room and task, and its guests with it.
    pub(super) fn withdraw(&self, name: &str) -> Vec<Fact> {
        let takes_part = |task: &Task| !task.closed && (task.sponsor == name || task.guest == name);
        let open = || self.tasks.iter().filter(|(_, task)| takes_part(task));
        let leaving: Vec<_> = open().map(|(_, task)| task.guest.as_str()).chain([name]).collect();
        let closed = open().map(|(thread, task)| {
            Fact::Task(thread.clone(), Task { closed: true, ..task.clone() })
        });
        self.leave_rooms(&leaving).into_iter().chain(closed).collect()
    }

    fn leave_rooms(&self, names: &[&str]) -> Vec<Fact> {
        let changed = self.rooms.iter().filter_map(|(room_name, room)| {
            let left = names.iter().fold(room.clone(), |room, name| room.without(name));
            (left != *room).then(|| Fact::Room(room_name.clone(), left))
        });
        changed.collect()
    }

    pub(super) fn judge_invite(
        &self,
        Invite { prefix, ticket, seconds, .. }: Invite,
        seq: u64,
    ) -> Judgement {
        name::check("prefix", &prefix)?;
        self.check_free(&prefix)?;
        // The names of a machine that was released may wait there for its successor.
        let below = format!("{prefix}/");
        let local = self.names().map(|(name, _)| name).filter(|_| self.owner(&prefix).is_none());
        let far = self.sites.values().flat_map(|site| site.hosts.names.keys());
        let far = far.filter(|name| self.far(name).is_some());
        if let Some(taken) = local.chain(far).find(|name| name.starts_with(&below)) {
            return Err(Code::Conflict
                .because(format!("{taken} already lies below {prefix}; choose another prefix")));
        }
        Code::Conflict
            .unless(self.invitation(ticket).is_none(), || "that ticket was given out before")?;
        Ok(vec![Fact::Invitation(ticket, Invitation { prefix, seq, seconds, used: false })])
    }

    pub(super) fn judge_enrol(&self, envelope: &Verified) -> Judgement {
        let (name, enrol) = (&envelope.from, envelope.payload::<Enrol>()?);
        let invited = self
            .invitation(enrol.ticket)
            .filter(|invitation| invitation.prefix == *name && enrol.is_proven(name));
        let invitation = invited.ok_or_else(|| {
            Code::Forbidden
                .because("this bus gave no such invitation; ask its operator for `hivebus invite`")
        })?;
        Code::Replayed.unless(
            !invitation.used,
            || "the invitation has already been used; ask for a new one",
        )?;
        Code::Revoked.unless(
            !self.is_revoked(enrol.ticket),
            || "the operator withdrew the invitation; ask for a new one",
        )?;
        let owner = Owner { machine: true, ..self.first_owner(envelope, enrol.key)? };
        let used = Invitation { used: true, ..invitation.clone() };
        Ok(vec![Fact::Invitation(enrol.ticket, used), Fact::Name(name.clone(), owner)])
    }
}
