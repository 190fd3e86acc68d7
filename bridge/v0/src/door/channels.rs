//! Channels: filters on which sessions may read a message.

use hivebus_protocol::{Code, Time};
use hivebus_server::gateway::{Failure, Transaction};

use super::call::Call;
use super::check;
use super::problem::Problem;
use crate::reply::Stored;
use crate::wire::{Channel, Registration};

const SPACE: &str = "v0.channel";

/// Bytes in one channel, which an inbox repeats with each of its messages.
const CHANNEL_BYTES: usize = 64 << 10;

pub(super) async fn store(call: Call, mut channel: Channel) -> Result<Stored, Problem> {
    let now = call.door.now();
    check::trim(&mut channel.channel_id);
    check::id("channel_id", &channel.channel_id)?;
    check::required("display_name", &channel.display_name)?;
    check::fits("a channel", &channel, CHANNEL_BYTES)?;
    let given = |time: Time| (time != Time::ZERO).then(|| check::utc(time));
    channel.created_at = given(channel.created_at).unwrap_or(now);
    channel.updated_at =
        given(channel.updated_at).filter(|updated| *updated >= channel.created_at).unwrap_or(now);
    let in_order = channel.created_at <= channel.updated_at;
    Code::Invalid.unless(in_order, || "updated_at must not be before created_at")?;
    let mut rules = 0;
    for (kind, allowed) in [
        ("participant", &mut channel.allowed_participants),
        ("agent", &mut channel.allowed_agents),
        ("role", &mut channel.allowed_roles),
    ] {
        let kind = format!("allowed {kind}");
        check::list(allowed, &format!("{kind}s contains an empty value"), &kind)?;
        rules += allowed.len();
    }
    let usable = !channel.restricted || rules > 0;
    Code::Invalid.unless(usable, || "restricted channel requires at least one allow rule")?;
    let stored = call.transact(|bus, _| {
        if let Some(first) = find(bus, &channel.channel_id)? {
            channel.created_at = first.created_at;
        }
        put(bus, &channel)?;
        Ok(channel)
    });
    Ok(Stored { status: "stored".into(), channel: stored.await? })
}

pub(super) async fn get(call: Call) -> Result<Channel, Problem> {
    let id = call.id.clone();
    check::required("channel_id", &id)?;
    call.transact(move |bus, _| existing(bus, &id)).await
}

pub(crate) fn put(bus: &mut Transaction<'_>, channel: &Channel) -> Result<(), Failure> {
    bus.put_note(SPACE, &channel.channel_id, channel)
}

/// The channel with this id. The empty id is that of no channel.
pub(super) fn find(bus: &Transaction<'_>, id: &str) -> Result<Option<Channel>, Failure> {
    if id.is_empty() { Ok(None) } else { bus.note(SPACE, id) }
}

pub(super) fn existing(bus: &Transaction<'_>, id: &str) -> Result<Channel, Failure> {
    Ok(find(bus, id)?.ok_or_else(|| Code::NotFound.because("channel not found"))?)
}

impl Channel {
    pub(super) fn admits(&self, session: &Registration) -> bool {
        !self.restricted
            || self.allowed_participants.contains(&session.participant_id)
            || self.allowed_agents.contains(&session.agent_id)
            || session.roles.iter().any(|role| self.allowed_roles.contains(role))
    }
}
