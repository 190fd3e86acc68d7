//! Random attempts on a registry, by rightful owners and by others.

use fastrand::Rng;
use hivebus_protocol::control::{
    Charter, Claim, Enrol, Grant, Invite, Join, Leave, Reason, Release, Restrict, Revoke, Rotation,
};
use hivebus_protocol::mail::Message;
use hivebus_protocol::name::{BUS, OPERATOR};
use hivebus_protocol::work::{Close, Lent, Open};
use hivebus_protocol::{Envelope, Json, Payload, Registry, SecretKey, Verified};

use crate::support::noon;

pub const NAMES: [&str; 6] = ["ann", "bob", "cat", "ann/guest", "bob/guest", OPERATOR];
pub const ROLES: [&str; 2] = ["build", "test"];
const ROOMS: [&str; 2] = ["#a", "#b"];

pub struct History {
    pub dice: Rng,
    /// The bus's, the operator's, and then anyone's.
    pub keys: Vec<SecretKey>,
    pub registry: Registry,
    /// What the registry took.
    pub log: Vec<Verified>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let keys = Vec::from_iter((0..14).map(|number| SecretKey::from_seed(&[number; 32])));
        let charter = Charter::new(None, Reason::Created, &keys[1], keys[0].public()).unwrap();
        let charter = verified(Envelope::new(BUS, &charter, noon()), &keys[0]);
        let (dice, registry) = (Rng::with_seed(seed), Registry::default());
        let mut history = Self { dice, keys, registry, log: Vec::new() };
        assert!(history.offer(&charter));
        history
    }

    /// Whether the registry takes it.
    pub fn offer(&mut self, envelope: &Verified) -> bool {
        let taken = self.registry.advance(envelope, self.log.len() as u64 + 1).is_ok();
        self.log.extend(taken.then(|| envelope.clone()));
        taken
    }

    pub fn attempt(&mut self) -> Verified {
        if self.dice.u8(..12) == 0 {
            return self.dice.choice(&self.log).unwrap().clone();
        }
        let (name, other, room) = (self.pick(NAMES), self.pick(NAMES), self.pick(ROOMS));
        let boss = if self.dice.u8(..5) == 0 { name } else { OPERATOR };
        let (own, fresh, ticket) = (self.key_of(name), self.any_key(), self.keys[13].clone());
        let (key, role) = (self.key_of(other).public(), self.pick(ROLES));
        let bus = self.registry.charter().unwrap().bus.clone();
        let thread = format!("job{}", self.dice.u8(..4));
        let envelope = match self.dice.u8(..24) {
            0..4 => by(name, &Claim { key: own.public() }),
            4 => by(name, &Rotation::new(name, own.public(), &fresh)),
            5 => by(boss, &Release { bus, name: other.into() }),
            6..8 => {
                let send = vec![format!("{role}.*")];
                by(boss, &Grant { bus, key, role: role.into(), send, read: Vec::new() })
            }
            8 => by(boss, &Revoke { bus, key, role: (self.dice.u8(..3) > 0).then(|| role.into()) }),
            9..12 => by(name, &Join {}).to([room]),
            12 => by(name, &Leave {}).to([room]),
            13 => by(name, &Restrict { allow: vec![other.into()] }).to([room]),
            14..16 => by(name, &Message { text: String::new() }).to([room]),
            16..18 => {
                let lent = Lent { send: vec![format!("{role}.*")], read: Vec::new() };
                by(name, &Open { guest: format!("{name}/guest"), key: fresh.public(), lent })
            }
            18 => by(name, &Close {}),
            19 => {
                by(boss, &Invite { bus, prefix: other.into(), ticket: ticket.public(), seconds: 9 })
            }
            20 => {
                let invited = self.registry.invitation(ticket.public());
                let name = invited.map_or(name, |invitation| &invitation.prefix);
                return verified(by(name, &Enrol::new(name, fresh.public(), &ticket)), &fresh);
            }
            _ => Envelope::untyped(name, &format!("{role}.done"), Json::default(), noon()),
        };
        let signer = if envelope.from == name { own } else { self.key_of(boss) };
        verified(envelope.in_thread(thread), &signer)
    }

    fn pick<const N: usize>(&mut self, choices: [&'static str; N]) -> &'static str {
        self.dice.choice(choices).unwrap()
    }

    /// Usually the key that owns the name.
    fn key_of(&mut self, name: &str) -> SecretKey {
        let owner = self.registry.key_of(name).filter(|_| self.dice.u8(..8) > 0);
        let owner = self.keys.iter().find(|key| Some(key.public()) == owner).cloned();
        owner.unwrap_or_else(|| self.any_key())
    }

    fn any_key(&mut self) -> SecretKey {
        self.dice.choice(&self.keys[2..]).unwrap().clone()
    }
}

fn by(name: &str, payload: &impl Payload) -> Envelope {
    Envelope::new(name, payload, noon())
}

fn verified(envelope: Envelope, key: &SecretKey) -> Verified {
    Envelope::clone(&envelope.sign(key).unwrap()).verify(&key.public().verifier().unwrap()).unwrap()
}
