//! Telling people of clashes and rejections, without letting a flood of either fill the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hivebus_client::{Client, Error, now};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_protocol::link::{Clash, Rejection, Request};
use hivebus_protocol::{Filter, Payload, limits};

use crate::error::patiently;

/// Rejections are counted at the bus this often at most, and raised as an alert less often still.
const COUNT_EVERY: Duration = Duration::from_millis(200);
const ALERT_EVERY: Duration = Duration::from_secs(600);

const CLASH: &str = "link-clash";
const REJECTED: &str = "link-rejected:nats";

pub(crate) struct Alerts {
    client: Client,
    /// The text of each alert about clashes that stands, by key.
    standing: BTreeMap<String, String>,
    uncounted: Option<(Instant, Rejection)>,
    raised: Option<Instant>,
}

impl Alerts {
    /// Finds the alerts that an earlier run left standing.
    pub(crate) async fn load(client: &Client) -> Result<Self, Error> {
        let own = Filter {
            from: Some(client.name().into()),
            ..Filter::types([Alert::TYPE, Clear::TYPE])
        };
        let mut standing = BTreeMap::new();
        for entry in client.tail(own, limits::PAGE_ENTRIES).await?.0 {
            let envelope = entry.verify()?;
            match (envelope.payload::<Alert>(), envelope.payload::<Clear>()) {
                (Ok(alert), _) if alert.kind() == CLASH => {
                    _ = standing.insert(alert.key, alert.text)
                }
                (_, Ok(clear)) => _ = standing.remove(&clear.key),
                _ => {}
            }
        }
        Ok(Self { client: client.clone(), standing, uncounted: None, raised: None })
    }

    /// Keeps one alert standing for each site that has clashes.
    pub(crate) async fn follow(&mut self, clashes: &[Clash]) -> Result<(), Error> {
        let mut by_site = BTreeMap::<_, Vec<_>>::new();
        for Clash { name, site, holder } in clashes {
            let holder = holder.as_deref().unwrap_or("this site");
            by_site.entry(site).or_default().push(format!("{name} (kept by {holder})"));
        }
        let mut wanted = BTreeMap::new();
        for (site, names) in by_site {
            let text = format!(
                "{site} exports names that are taken here, and cannot use them with this site: {}",
                names.join(", ")
            );
            let alert = Alert::new(format!("{CLASH}:{site}"), text).fixed_by("hivebus link status");
            if self.standing.remove(&alert.key).as_ref() != Some(&alert.text) {
                tracing::warn!("{}", alert.text);
                patiently(|| self.client.publish(&alert)).await?;
            }
            wanted.insert(alert.key, alert.text);
        }
        for key in std::mem::replace(&mut self.standing, wanted).into_keys() {
            let clear = Clear { key };
            patiently(|| self.client.publish(&clear)).await?;
        }
        Ok(())
    }

    pub(crate) fn reject(&mut self, cause: String) {
        tracing::warn!("rejected {cause}");
        let earlier = self.uncounted.take().map(|(due, rejection)| (due, rejection.count));
        let (due, count) = earlier.unwrap_or((Instant::now() + COUNT_EVERY, 0));
        self.uncounted = Some((due, Rejection { count: count + 1, at: now(), cause }));
    }

    /// When there are rejections to [`report`](Self::report).
    pub(crate) fn due(&self) -> Option<Instant> {
        self.uncounted.as_ref().map(|(due, _)| *due)
    }

    pub(crate) async fn report(&mut self) -> Result<(), Error> {
        let Some((_, rejection)) = self.uncounted.take() else { return Ok(()) };
        if self.raised.is_none_or(|raised| raised.elapsed() >= ALERT_EVERY) {
            self.raised = Some(Instant::now());
            let text = format!("The link rejected {}", rejection.cause);
            let alert = Alert::new(REJECTED, text).fixed_by("hivebus link status");
            patiently(|| self.client.publish(&alert)).await?;
        }
        patiently(|| self.client.link_call(Request::Reject(rejection.clone()))).await.map(drop)
    }
}
