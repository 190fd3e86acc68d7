//! The operator's orders. Each names its bus and its target, and takes effect once.

use std::time::Duration;

use serde::Deserialize;

use super::{Fact, Judgement, Owner, Registry, Standing};
use crate::control::{BusId, Directive, Forward, Grant, Invite, Release, Retention, Revoke};
use crate::link::{Export, Peer};
use crate::name::{self, BUS, OPERATOR};
use crate::{Code, Payload, PublicKey, Refusal, Verified, Verifier};

/// What every order's payload has.
#[derive(Deserialize)]
struct Order {
    bus: BusId,
}

impl Registry {
    pub(super) fn judge_order(&self, order: &Verified, seq: u64) -> Judgement {
        Code::Forbidden.unless(order.from == OPERATOR, || {
            format!("only the operator key may sign {}", order.kind)
        })?;
        let bus = order.payload.parse().ok().map(|Order { bus }| bus);
        Code::Replayed.unless(
            bus.as_ref() == self.charter().map(|charter| &charter.bus),
            || "the order was given for another bus, or before a restore; have it given again",
        )?;
        Code::Replayed.unless(!self.spent.contains(&order.message_id), || {
            format!("the order {:?} has already taken effect", order.message_id)
        })?;
        let mut facts = match order.kind.as_str() {
            Grant::TYPE => self.judge_grant(order.payload()?)?,
            Revoke::TYPE => self.judge_revoke(order.payload()?)?,
            Release::TYPE => self.judge_release(order.payload()?, seq)?,
            Invite::TYPE => self.judge_invite(order.payload()?, seq)?,
            Peer::TYPE => self.judge_peer(order.payload()?, seq)?,
            Export::TYPE => self.judge_export(order.payload()?)?,
            Retention::TYPE => {
                vec![Fact::Retention(
                    order.payload::<Retention>()?.seconds.map(Duration::from_secs),
                )]
            }
            _ => {
                order.payload::<Directive>()?;
                let targeted = matches!(order.recipients(), [target] if !name::is_room(target));
                Code::Invalid.unless(targeted, || "an order goes to exactly one name")?;
                Vec::new()
            }
        };
        facts.push(Fact::Spent(order.message_id.clone()));
        Ok(facts)
    }

    pub(super) fn judge_forward(&self, forward: &Verified, seq: u64) -> Judgement {
        let operator = self.key_of(OPERATOR).and_then(|key| key.verifier().ok());
        let operator =
            operator.ok_or_else(|| Code::Forbidden.because("the bus has no operator"))?;
        self.judge_order(&Forward::unwrap(forward, &operator)?, seq)
    }

    fn judge_grant(&self, grant: Grant) -> Judgement {
        name::check("role", &grant.role)?;
        grant
            .send
            .iter()
            .chain(&grant.read)
            .try_for_each(|pattern| name::check_pattern(pattern))?;
        grant.key.verifier()?;
        self.check_not_revoked(grant.key)?;
        let (key, mut standing) = (grant.key, self.standing(grant.key)?);
        standing.roles.insert(grant.role.clone(), grant);
        Ok(vec![Fact::Key(key, standing)])
    }

    fn judge_revoke(&self, Revoke { key, role, .. }: Revoke) -> Judgement {
        let mut standing = self.standing(key)?;
        match role {
            Some(role) => Code::NotFound.unless(standing.roles.remove(&role).is_some(), || {
                format!("that key does not hold the role {role:?}; see `hivebus who`")
            })?,
            None => standing = Standing { revoked: true, ..Standing::default() },
        }
        Ok(vec![Fact::Key(key, standing)])
    }

    /// The name's next owner inherits nothing, so it also leaves every room and task.
    fn judge_release(&self, Release { name, .. }: Release, seq: u64) -> Judgement {
        self.claimed(&name)?;
        let mut facts = self.withdraw(&name);
        facts.push(Fact::Name(name, Owner { released: seq, ..Owner::default() }));
        Ok(facts)
    }

    fn standing(&self, key: PublicKey) -> Result<Standing, Refusal> {
        let own = [BUS, OPERATOR].iter().any(|name| self.key_of(name) == Some(key));
        Code::Invalid.unless(
            !own,
            || "that key is the bus's or the operator's; `hivebus operator reset` replaces it",
        )?;
        Ok(self.keys.get(&key).cloned().unwrap_or_default())
    }
}

impl Forward {
    /// The order that `forward` carries, if `operator` signed it for the same recipient.
    pub fn unwrap(forward: &Verified, operator: &Verifier) -> Result<Verified, Refusal> {
        let Self { order } = forward.payload()?;
        let order = Verified::from_text(order.text(), operator).map_err(|error| {
            Code::BadSignature.because(format!("the operator did not sign this order: {error}"))
        })?;
        let is_order = order.kind == Directive::TYPE && order.from == OPERATOR;
        Code::Invalid.unless(is_order, || "only the operator's orders can be forwarded")?;
        Code::Forbidden.unless(order.recipients() == forward.recipients(), || {
            format!("the order is for {}, and cannot go to another", order.recipients().join(", "))
        })?;
        Ok(order)
    }
}
