//! Who may come in. The log holds only the digests of links and cookies.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use hivebus_client::participant::{State, View};
use hivebus_client::{Client, Participant};
use hivebus_protocol::control::{Charter, Reason};
use hivebus_protocol::{Digest, Json, Time, token};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Time enough to pass a link on, and little for one that was left in a terminal.
const LINK_LIFE: Duration = Duration::from_secs(15 * 60);

/// After this a person needs a new link.
pub(crate) const SESSION_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a person may do. Each rank includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    /// See everything.
    Read,
    /// Add and steer tasks, hold changes, refuse tool calls, and pause.
    ReadWrite,
    /// Approve changes and tool calls, and release holds.
    Merger,
    /// Lift the sentinel's flags, and resume.
    Owner,
}

/// A named person's leave to be here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pass {
    pub(crate) person: String,
    pub(crate) rank: Rank,
    until: Time,
}

/// The links that are unused and the sessions that are open, by their secrets' digests.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Passes {
    links: BTreeMap<String, Pass>,
    sessions: BTreeMap<String, Pass>,
    origin: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Link {
    link: Digest,
    person: String,
    role: Rank,
}

/// The first of these for a link uses it up.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignIn {
    pub(crate) link: Digest,
    pub(crate) session: Digest,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SignOut {
    pub(crate) session: Digest,
}

#[derive(Serialize, Deserialize)]
struct Revoke {
    person: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Serving {
    pub(crate) origin: String,
}

hivebus_contracts::payloads! {
    Link = "dashboard.link" by OPERATOR,
    Revoke = "dashboard.revoke" by OPERATOR,
    SignIn = "dashboard.sign_in" by DASHBOARD,
    SignOut = "dashboard.sign_out" by DASHBOARD,
    Serving = "dashboard.serving" by DASHBOARD,
}

/// Has the operator make a link that lets `person` in once, within 15 minutes.
pub async fn invite(operator: &Client, person: &str, role: Rank) -> Result<String, Error> {
    let view = view(operator).await?;
    let (origin, secret) = (view.state().origin.as_ref().ok_or(Error::NeverRan)?, token());
    operator.publish(&Link { link: digest(&secret), person: person.into(), role }).await?;
    Ok(format!("{origin}/enter/{secret}"))
}

/// Has the operator end every link and session of `person`, and says how many there were.
pub async fn revoke(operator: &Client, person: &str) -> Result<usize, Error> {
    let view = view(operator).await?;
    operator.publish(&Revoke { person: person.into() }).await?;
    let Passes { links, sessions, .. } = view.state();
    Ok(links.values().chain(sessions.values()).filter(|pass| pass.person == person).count())
}

async fn view(operator: &Client) -> Result<View<Passes>, hivebus_client::Error> {
    let participant = Passes::track(Participant::new().ignoring_guests(), |passes| passes);
    participant.view(operator, "passes").await
}

pub(crate) fn digest(secret: &str) -> Digest {
    Digest::of(secret.as_bytes())
}

impl Passes {
    pub(crate) fn link(&self, secret: &str, now: Time) -> Option<&Pass> {
        self.links.get(&digest(secret).to_string()).filter(|pass| now < pass.until)
    }

    pub(crate) fn session(&self, secret: &str, now: Time) -> Option<&Pass> {
        self.sessions.get(&digest(secret).to_string()).filter(|pass| now < pass.until)
    }

    pub(crate) fn track<S: State>(
        participant: Participant<S>,
        passes: fn(&mut S) -> &mut Self,
    ) -> Participant<S> {
        participant
            .on::<Link>(move |state, event, _| {
                let Link { link, person, role } = event.payload;
                passes(state).retain(|pass| event.at < pass.until);
                let pass = Pass { person, rank: role, until: event.at + LINK_LIFE };
                passes(state).links.insert(link.to_string(), pass);
            })
            .on::<SignIn>(move |state, event, _| {
                let (passes, SignIn { link, session }) = (passes(state), event.payload);
                let pass =
                    passes.links.remove(&link.to_string()).filter(|pass| event.at < pass.until);
                let pass = pass.map(|pass| Pass { until: event.at + SESSION_LIFE, ..pass });
                passes.sessions.extend(pass.map(|pass| (session.to_string(), pass)));
            })
            .on::<SignOut>(move |state, event, _| {
                passes(state).sessions.remove(&event.payload.session.to_string());
            })
            .on::<Revoke>(move |state, event, _| {
                passes(state).retain(|pass| pass.person != event.payload.person);
            })
            // A restore undoes revocations, so it must undo what they were about too.
            .on::<Charter>(move |state, event, _| {
                passes(state).retain(|_| event.payload.reason == Reason::BusKeyReplaced)
            })
            .on::<Serving>(move |state, event, _| passes(state).origin = Some(event.payload.origin))
    }

    fn retain(&mut self, keep: impl Fn(&Pass) -> bool) {
        self.links.retain(|_, pass| keep(pass));
        self.sessions.retain(|_, pass| keep(pass));
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Rank {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Json::of(text).parse().map_err(|_| "choose read, read-write, merger or owner")
    }
}
