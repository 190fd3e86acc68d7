//! v0's session and token flags, and the session as v0 prints it.

use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use hivebus_client::{Options, now};
use hivebus_v0::Settings;
use hivebus_v0::wire::{self, Registration};
use serde::Serialize;

use crate::flags::{Switch, duration, positive_duration, trimmed};

const HEADING: &str = "For a bus at an HTTP URL";

/// v0's lease for a session that nothing renews.
const MAIL_LEASE: Duration = Duration::from_secs(24 * 3600);

#[derive(Args, Debug)]
pub(crate) struct SessionFlags {
    /// A token that may send
    #[arg(long, value_name = "TOKEN", env = "HIVEBUS_OPERATOR_TOKEN", hide_env_values = true, value_parser = trimmed, help_heading = HEADING)]
    operator_token: Option<String>,
    /// A token that may only read and acknowledge
    #[arg(long, value_name = "TOKEN", env = "HIVEBUS_WORKER_TOKEN", hide_env_values = true, value_parser = trimmed, help_heading = HEADING)]
    worker_token: Option<String>,
    /// Expect a server that runs with --auth-disabled; it has nothing to do with TLS
    #[arg(long, switch(), hide_short_help = true, help_heading = HEADING)]
    insecure: bool,
    /// The v0 session, by which a later `inbox` or `listen` finds the name
    #[arg(long, value_name = "ID", value_parser = trimmed, hide_short_help = true, help_heading = HEADING)]
    session_id: Option<String>,
    /// A label for the session [default: local]
    #[arg(long, value_name = "LABEL", value_parser = trimmed, hide_short_help = true, help_heading = HEADING)]
    installation_id: Option<String>,
    /// How long the session lasts unless renewed [default: 24h with --session-id, but 2m for answer]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, hide_short_help = true, help_heading = HEADING)]
    lease_duration: Option<Duration>,
    /// The longest pause between two looks at a Go bus; with 0 it looks once [default: 100ms]
    #[arg(long, value_name = "DURATION", value_parser = duration, hide_short_help = true, help_heading = HEADING)]
    poll_interval: Option<Duration>,
    /// How often the session is renewed on a Go bus [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, hide_short_help = true, help_heading = HEADING)]
    heartbeat_interval: Option<Duration>,
}

/// A session as v0's commands print it. The default is what they print when there is none.
#[derive(Default, Serialize)]
pub(crate) struct Session {
    agent_id: String,
    installation_id: String,
    session_id: String,
    participant_id: String,
    delivery_mode: String,
    session_status: String,
    lease_expires_at: String,
    registered_at: String,
    last_seen_at: String,
}

impl SessionFlags {
    pub(crate) fn id(&self) -> Option<&str> {
        self.session_id.as_deref().filter(|id| !id.is_empty())
    }

    /// The id that output shows for `name`.
    pub(crate) fn id_of(&self, name: &str) -> String {
        self.id().map_or_else(|| wire::stream_session(name), Into::into)
    }

    /// As in v0, an `ask` with tokens uses a session that is live already.
    pub(crate) fn ask_registers(&self) -> bool {
        self.insecure || self.id().is_none()
    }

    /// As in v0, a wait with no pause between its looks is one look.
    pub(crate) fn patience(&self, timeout: Duration) -> Duration {
        if self.poll_interval == Some(Duration::ZERO) { Duration::ZERO } else { timeout }
    }

    /// For the client that `options` describe, if that is known.
    pub(crate) fn settings(&self, options: Option<&Options>) -> anyhow::Result<Settings> {
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let answers = options.is_some_and(|options| !options.presence.answers.is_empty());
        ensure!(
            !answers || self.poll_interval != Some(Duration::ZERO),
            "poll-interval must be positive"
        );
        let mut settings = Settings::default();
        if self.id().is_some() && !answers {
            settings.lease_duration = MAIL_LEASE;
        }
        settings.session_id = given(&self.session_id);
        settings.name = options.map(|options| options.identity.name().into());
        settings.installation_id = given(&self.installation_id).unwrap_or(settings.installation_id);
        settings.lease_duration = self.lease_duration.unwrap_or(settings.lease_duration);
        settings.poll_interval =
            self.poll_interval.filter(|pause| !pause.is_zero()).unwrap_or(settings.poll_interval);
        settings.heartbeat_interval =
            self.heartbeat_interval.unwrap_or(settings.heartbeat_interval);
        settings.operator_token = given(&self.operator_token);
        settings.worker_token = given(&self.worker_token);
        settings.insecure = self.insecure;
        Ok(settings)
    }

    /// The session that a connection under `name` amounts to, where the bus keeps none.
    pub(crate) fn implied(&self, name: &str) -> anyhow::Result<Session> {
        let (settings, now) = (self.settings(None)?, now());
        let (id, until) = (self.id_of(name), now + settings.lease_duration);
        let registration = Registration::online(&id, name, &settings.installation_id, until);
        Ok(wire::Session { registration, registered_at: now, last_seen_at: now }.into())
    }
}

impl From<wire::Session> for Session {
    fn from(wire::Session { registration, registered_at, last_seen_at }: wire::Session) -> Self {
        Self {
            agent_id: registration.agent_id,
            installation_id: registration.installation_id,
            session_id: registration.session_id,
            participant_id: registration.participant_id,
            delivery_mode: registration.delivery_mode,
            session_status: registration.session_status,
            lease_expires_at: registration.lease_expires_at,
            registered_at: registered_at.to_string(),
            last_seen_at: last_seen_at.to_string(),
        }
    }
}
