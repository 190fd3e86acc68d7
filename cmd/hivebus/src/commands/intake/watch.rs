//! `watch`.

use anyhow::{Context, bail, ensure};
use clap::Args;
use hivebus_protocol::Code;
use hivebus_rules::status::is_closed;
use hivebus_threads::{Event, Record};
use hivebus_v0::{Http, Settings};

use super::{Target, events};
use crate::flags::trimmed;
use crate::output::Output;
use crate::{Exit, Outcome};

const HEADING: &str = "For v0's HTTP route";

/// Where v0's server listens unless it is told otherwise.
const V0_ADDRESS: &str = "http://127.0.0.1:7081";

#[derive(Args, Debug)]
pub(crate) struct Watch {
    #[command(flatten)]
    target: Target,
    /// Start after the event with this sequence number
    #[arg(long, value_name = "N", value_parser = cursor)]
    last_event_id: Option<u64>,
    /// Stop at the present, and do not wait for the thread to be closed
    #[arg(long, conflicts_with = "addr")]
    no_follow: bool,
    /// The server's URL [default with a token: http://127.0.0.1:7081]
    #[arg(long, value_name = "URL", value_parser = trimmed, help_heading = HEADING)]
    addr: Option<String>,
    /// A worker's or operator's token
    #[arg(long, env = "HIVEBUS_TOKEN", hide_env_values = true, value_parser = trimmed, help_heading = HEADING)]
    token: Option<String>,
}

impl Watch {
    pub(crate) async fn run(self, out: Output) -> Outcome {
        let token = self.token.as_deref().filter(|token| !token.is_empty());
        let implied = token.filter(|_| !self.target.server.is_given() && !self.no_follow);
        let watching = async {
            match self.addr.as_deref().or(implied.map(|_| V0_ADDRESS)) {
                Some(address) => self.over_http(address, token, out).await,
                None => self.natively(out).await,
            }
        };
        tokio::select! {
            ended = watching => ended?,
            () = super::super::interruption()? => {}
        }
        Ok(Exit::Success)
    }

    async fn natively(&self, out: Output) -> anyhow::Result<()> {
        let (thread, case) = self.target.connect().await?;
        let mut watch = thread.watch(self.last_event_id.unwrap_or(0)).await?;
        let mut follows = !self.no_follow && !is_closed(case.thread.status);
        loop {
            let records = if follows { watch.wait().await? } else { watch.read().await? };
            if records.is_empty() {
                return Ok(());
            }
            let closes =
                |it: &Record| matches!(&it.event, Event::Moved(to) if is_closed(to.status));
            follows &= !records.iter().any(closes);
            for record in &records {
                let data = hivebus_v0::watch_event(record).map(|(_, data)| data);
                out.stream(data.as_slice(), |_| events::text(record))?;
            }
        }
    }

    async fn over_http(
        &self,
        address: &str,
        token: Option<&str>,
        out: Output,
    ) -> anyhow::Result<()> {
        let mut settings = Settings::default();
        settings.worker_token = token.map(Into::into);
        let server = Http::new(address, settings)?;
        let mut events = match server.watch(&self.target.thread, self.last_event_id).await {
            Err(error) if error.code() == Some(Code::Forbidden) => {
                bail!("{error}; give a token with --token or $HIVEBUS_TOKEN")
            }
            opened => opened?,
        };
        // v0 prints JSON on a terminal too.
        let out = Output::new(Some(out.chosen.unwrap_or(crate::output::Format::Json)));
        let broke = "the stream broke; resume with --last-event-id";
        while let Some(event) = events.next().await.context(broke)? {
            out.stream(&[event], |event| event.text().into())?;
        }
        Ok(())
    }
}

/// As in v0, an empty one is the start.
fn cursor(text: &str) -> anyhow::Result<u64> {
    let text = text.trim();
    ensure!(text.bytes().all(|byte| byte.is_ascii_digit()), "it must be a non-negative integer");
    Ok(if text.is_empty() { 0 } else { text.parse()? })
}
