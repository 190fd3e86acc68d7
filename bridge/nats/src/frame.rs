//! What one link says to another.

use std::collections::BTreeMap;

use hivebus_protocol::frame::Presence;
use hivebus_protocol::link::{self, Batch, Bounce, Hosts, Mark};
use hivebus_protocol::{Digest, Envelope, EnvelopeError, Payload, SecretKey, Time};
use serde::{Deserialize, Serialize};

/// The exported names that are online at a site.
pub(crate) type Online = BTreeMap<String, Presence>;

/// Every frame says how much has arrived, so that talk in both directions needs no other.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Frame {
    pub(crate) standing: Standing,
    pub(crate) presence: Option<Online>,
    /// A frame with a batch, even an empty one, is answered.
    pub(crate) batch: Option<Batch>,
}

/// What a frame's sender has of its receiver's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Standing {
    /// The last packet that it has dealt with.
    pub(crate) seen: u64,
    /// How much is on its disk.
    pub(crate) received: Option<Mark>,
    /// Which statement of hosts it holds.
    pub(crate) hosts: Option<Digest>,
    /// The last packet whose batch it could not take, for lack of an earlier one.
    pub(crate) gap: u64,
    /// Whether it wants to know who is online.
    pub(crate) hello: bool,
    /// Whether it is stopping.
    pub(crate) bye: bool,
}

/// Signs what the bus has to say in the site's own name. Others' envelopes stay as they are.
pub(crate) fn signed(
    batch: Batch<Hosts>,
    key: &SecretKey,
    now: Time,
) -> Result<Batch, EnvelopeError> {
    let Batch { after, through, needs, hosts, mut items } = batch;
    let voice = link::voice(key.public());
    for item in items.iter_mut().filter(|item| is_bounce(item.envelope.text())) {
        // The same bytes each time, so that the far bus knows a repeat.
        let bounce = Envelope { from: voice.clone(), ..Envelope::decode(item.envelope.text())? };
        (item.envelope, item.key) = (bounce.sign(key)?.text().clone(), key.public());
    }
    let hosts = hosts.map(|hosts| Envelope::new(&voice, &hosts, now).sign(key)).transpose()?;
    Ok(Batch { after, through, needs, hosts: hosts.map(|hosts| hosts.text().clone()), items })
}

fn is_bounce(envelope: &str) -> bool {
    // Searching is far quicker than decoding, and nearly always enough.
    envelope.contains(Bounce::TYPE)
        && Envelope::decode(envelope).is_ok_and(|envelope| envelope.kind == Bounce::TYPE)
}
