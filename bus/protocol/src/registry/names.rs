//! A name belongs to the first key that proves it, until that key rotates or it is released.

use super::{Fact, Judgement, Owner, Registry, Standing};
use crate::control::{Charter, Claim, Handle, Rotation};
use crate::name::{self, BUS, OPERATOR};
use crate::{Code, PublicKey, Refusal, Verified, limits};

impl Registry {
    /// Checks that `key` owns `name` and is not revoked.
    pub fn check_owner(&self, name: &str, key: PublicKey) -> Result<(), Refusal> {
        self.check_not_revoked(key)?;
        let unclaimed = || Code::Unclaimed.because(format!("no key has claimed the name {name:?}"));
        let owner = self.key_of(name).ok_or_else(unclaimed)?;
        if owner == key { self.check_task_is_open(name) } else { Err(taken(name, owner)) }
    }

    pub(super) fn check_not_revoked(&self, key: PublicKey) -> Result<(), Refusal> {
        Code::Revoked.unless(!self.is_revoked(key), || {
            format!(
                "the operator revoked the key {:.16}; use another name, or have the operator \
                 release this one and then delete its key file",
                key.fingerprint()
            )
        })
    }

    pub(super) fn judge_charter(&self, envelope: &Verified) -> Judgement {
        let new: Charter = envelope.payload()?;
        let by_bus = envelope.from == BUS && envelope.signer() == new.bus_key;
        Code::Forbidden.unless(
            by_bus && new.follows(self.charter()),
            || "the charter is not certified to follow the one before it",
        )?;
        Ok(vec![Fact::Charter(new)])
    }

    pub(super) fn judge_claim(&self, envelope: &Verified) -> Judgement {
        let Claim { key } = envelope.payload()?;
        Ok(vec![Fact::Name(envelope.from.clone(), self.first_owner(envelope, key)?)])
    }

    /// What the free name in `from` becomes when `key`, which must be the signer, takes it.
    pub(super) fn first_owner(
        &self,
        envelope: &Verified,
        key: PublicKey,
    ) -> Result<Owner, Refusal> {
        let name = &envelope.from;
        name::check("name", name)?;
        let proven = key == envelope.signer() && self.charter.is_some();
        Code::BadSignature.unless(proven, || "a claim must be signed by the key that it names")?;
        self.check_not_revoked(key)?;
        self.check_free(name)?;
        let released = self.owner(name).map_or(0, |owner| owner.released);
        Ok(Owner { key: Some(key), released, ..Owner::default() })
    }

    pub(super) fn check_free(&self, name: &str) -> Result<(), Refusal> {
        self.check_not_far(name)?;
        self.key_of(name).map_or(Ok(()), |owner| Err(taken(name, owner)))
    }

    pub(super) fn judge_rotation(&self, envelope: &Verified, seq: u64) -> Judgement {
        let mut owner = self.claimed(&envelope.from)?.clone();
        Code::Forbidden.unless(
            !owner.machine,
            || "a machine's key does not rotate; release its prefix, and invite it again",
        )?;
        let unconsented = || Code::BadSignature.because("the new key did not sign the rotation");
        let new = Rotation::successor(envelope).ok_or_else(unconsented)?;
        let old = envelope.signer();
        Code::Invalid.unless(
            new != old && !self.keys.contains_key(&new),
            || "a name can only move to a fresh key",
        )?;
        owner.key = Some(new);
        owner.rotations.push(seq);
        let mut facts = vec![Fact::Name(envelope.from.clone(), owner)];
        if let Some(standing) = self.keys.get(&old) {
            facts.extend([Fact::Key(new, standing.clone()), Fact::Key(old, Standing::default())]);
        }
        Ok(facts)
    }

    pub(super) fn judge_handle(&self, envelope: &Verified) -> Judgement {
        let handle: Handle = envelope.payload()?;
        if !handle.handle.is_empty() {
            name::check("handle", &handle.handle)?;
        }
        Code::Invalid.unless(handle.repository.len() <= limits::ID_BYTES, || {
            format!("a handle's repository must be at most {} bytes", limits::ID_BYTES)
        })?;
        let owner = Owner { handle, ..self.claimed(&envelope.from)?.clone() };
        Ok(vec![Fact::Name(envelope.from.clone(), owner)])
    }

    /// The owner of a name that a key claimed, which rules out the bus's and the operator's.
    pub(super) fn claimed(&self, name: &str) -> Result<&Owner, Refusal> {
        Code::Forbidden.unless(![BUS, OPERATOR].contains(&name), || {
            format!("{name} is the bus's own name; `hivebus operator reset` replaces its key")
        })?;
        let unknown =
            || Code::UnknownName.because(format!("nobody owns {name:?}; see `hivebus who`"));
        self.owner(name).filter(|owner| owner.key.is_some()).ok_or_else(unknown)
    }
}

fn taken(name: &str, owner: PublicKey) -> Refusal {
    let next_step = match name {
        BUS | OPERATOR => "choose another name".into(),
        _ => format!("choose another name, or have the operator run `hivebus key release {name}`"),
    };
    let owner = owner.fingerprint();
    Code::NotOwner
        .because(format!("the name {name} belongs to another key ({owner:.16}); {next_step}"))
}
