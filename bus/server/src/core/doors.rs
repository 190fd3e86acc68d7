//! What each way into the bus lets a connection be.

use std::time::Duration;

use hivebus_protocol::control::{Claim, Enrol};
use hivebus_protocol::name::BUS;
use hivebus_protocol::{Code, Payload, Refusal, Verified};

use super::{Core, Failure, Peer};
use crate::Door;
use crate::gateway::Sessions;

impl Core {
    /// Checks that the peer owns its name, and that its door admits that name.
    pub(super) fn check_admitted(&self, peer: &Peer) -> Result<(), Refusal> {
        self.check_door(peer)?;
        self.registry.check_owner(&peer.name, peer.key)
    }

    /// Checks that the peer may take its free name with `claim`.
    pub(super) fn check_may_claim(&self, peer: &Peer, claim: &Verified) -> Result<(), Failure> {
        let name = &peer.name;
        // A guest whose name was released, or undone by a restore, must not come back as an agent.
        let confined = peer.relay.as_ref().is_some_and(|relay| relay.only.as_ref() == Some(name));
        Code::Finished.unless(!confined, || {
            format!(
                "the operator released the name {name}, or restored the bus; dispatch a new task"
            )
        })?;
        match (claim.kind.as_str(), &peer.door) {
            (Enrol::TYPE, Door::Machine(key)) if *key == peer.key => {
                self.check_in_time(&claim.payload()?)?
            }
            (Claim::TYPE, Door::Machine(_)) => self.check_door(peer)?,
            (Claim::TYPE, _) => {
                self.check_door(peer)?;
                Code::Forbidden.unless(self.registry.machine_of(name).is_none(), || {
                    format!("{name} lies below an enrolled machine's prefix; choose another name")
                })?;
            }
            _ => return Err(Code::Invalid.because("a login's claim must claim its name").into()),
        }
        // A name that a v0 session is using belongs, for now, to that session's token.
        let mut live = self.store.sessions(Sessions::Name(name), self.now)?.into_iter();
        let same_token =
            live.all(|session| matches!(&peer.door, Door::Token { id, .. } if session.admits(id)));
        Ok(Code::Forbidden.unless(same_token, || {
            format!("a v0 session is using the name {name}; connect with its token, or choose another name")
        })?)
    }

    /// The machine that the peer is on, unless that is the bus's own.
    pub(super) fn machine(&self, peer: &Peer) -> Option<String> {
        let enrolled = matches!(peer.door, Door::Machine(_))
            .then(|| self.registry.machine_of(&peer.name))
            .flatten();
        match (&peer.relay, enrolled) {
            // Whatever a machine says of a relay, it cannot pass for another machine.
            (Some(relay), Some(prefix)) => Some(format!("{} via {prefix}", relay.machine)),
            (Some(relay), None) => Some(relay.machine.clone()),
            (None, prefix) => prefix.map(Into::into),
        }
    }

    fn check_door(&self, Peer { name, door, relay, .. }: &Peer) -> Result<(), Refusal> {
        Code::Forbidden.unless(name != BUS, || "bus is the bus's own name; choose another")?;
        if let Some(only) = relay.as_ref().and_then(|relay| relay.only.as_ref()) {
            Code::Forbidden.unless(name == only, || {
                format!("this connection may only act as {only}, not as {name}")
            })?;
        }
        let Door::Machine(key) = door else { return Ok(()) };
        let prefix = self
            .registry
            .machine_of(name)
            .filter(|prefix| self.registry.key_of(prefix) == Some(*key));
        let outside = || {
            let next_step = "use a name below this machine's prefix, or join with a new invitation";
            Code::Forbidden
                .because(format!("this machine is not enrolled for the name {name}; {next_step}"))
        };
        Code::Revoked.unless(
            !self.registry.is_revoked(*key),
            || "the operator has shut this machine out; `hivebus join --leave` goes back to the local bus",
        )?;
        prefix.map(drop).ok_or_else(outside)
    }

    /// The registry judges the rest of an invitation.
    fn check_in_time(&self, enrol: &Enrol) -> Result<(), Failure> {
        let Some(invitation) =
            self.registry.invitation(enrol.ticket).filter(|invitation| !invitation.used)
        else {
            return Ok(());
        };
        let ends = self
            .store
            .time_of(invitation.seq)?
            .map(|given| given + Duration::from_secs(invitation.seconds));
        Ok(Code::Expired
            .unless(ends > Some(self.now), || "the invitation has expired; ask for a new one")?)
    }
}
