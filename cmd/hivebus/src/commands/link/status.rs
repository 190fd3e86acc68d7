//! `link status`.

use std::time::Duration;

use clap::Args;
use hivebus_protocol::link::{Clash, Overview, SiteView};
use serde_json::json;

use crate::connect::Server;
use crate::output::{Output, Table, one_line, roughly, short};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(super) struct Status {
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Status {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let overview = self.server.view(self.me.chosen()).await?.sites(None).await?;
        let sites = overview.sites.iter().map(|site| {
            json!({
                "name": site.name,
                "key": site.key,
                "state": state(&overview, site),
                "names": site.names,
                "rooms": site.rooms,
                "backlog": site.backlog,
                "lag_seconds": lag(&overview, site).as_secs_f64(),
                "heard_at": site.progress.heard,
                "trouble": site.trouble,
            })
        });
        let report = json!({
            "running": overview.running,
            "trouble": overview.health.trouble,
            "exports": overview.exports,
            "sites": sites.collect::<Vec<_>>(),
            "clashes": overview.clashes,
            "rejected": overview.health.rejected,
        });
        out.show(&report, || describe(&overview))?;
        Ok(Exit::Success)
    }
}

fn state(overview: &Overview, site: &SiteView) -> &'static str {
    match site.progress.heard {
        _ if site.online && overview.health.trouble.is_none() => "online",
        Some(_) => "offline",
        None => "never heard",
    }
}

/// The age of the oldest entry that the site has not confirmed.
fn lag(overview: &Overview, site: &SiteView) -> Duration {
    site.oldest.map_or(Duration::ZERO, |oldest| overview.now.since(oldest))
}

fn describe(overview: &Overview) -> String {
    let ago = |time| format!("{} ago", roughly(overview.now.since(time)));
    let row = |site: &SiteView| {
        [
            site.name.clone(),
            state(overview, site).into(),
            site.progress.heard.map(ago).unwrap_or_default(),
            site.backlog.to_string(),
            roughly(lag(overview, site)),
            site.names.to_string(),
            site.rooms.join(" "),
            short(site.key),
        ]
    };
    let headings = ["SITE", "STATE", "HEARD", "BACKLOG", "LAG", "NAMES", "ROOMS", "KEY"];
    let table = Table::new(headings, overview.sites.iter().map(row));
    let exports: Vec<_> = overview.exports.iter().map(String::as_str).collect();
    let mut lines = vec![
        match (overview.running, &overview.health.trouble) {
            (false, _) => "The link is not running: `hivebus link nats://HOST` starts it.".into(),
            (true, Some(trouble)) => format!("The link is waiting: {trouble}."),
            (true, None) => "The link is running.".into(),
        },
        match exports.is_empty() {
            true => "Nothing is exported: `hivebus link export NAME` lets a name cross.".into(),
            false => format!("Exported: {}", exports.join(" ")),
        },
    ];
    for SiteView { name, trouble, .. } in &overview.sites {
        lines.extend(trouble.iter().map(|trouble| format!("Cannot write to {name}: {trouble}.")));
    }
    lines.extend(overview.clashes.iter().map(clash));
    lines.extend(overview.health.rejected.iter().map(|rejected| {
        let (count, when, cause) = (rejected.count, ago(rejected.at), &rejected.cause);
        format!("Rejected: {count} in all. The last, {when}, was {cause}.")
    }));
    let lines: String = lines.iter().map(|line| one_line(line) + "\n").collect();
    format!("{lines}\n{}", table.or("No site is linked: start with `hivebus link key`."))
}

fn clash(Clash { name, site, holder }: &Clash) -> String {
    let (holder, or) = match holder {
        Some(holder) => (holder.as_str(), format!("{holder} unexport it")),
        None => ("this site", format!("run `hivebus key release {name}`")),
    };
    format!(
        "Clash: {site} exports {name}, which {holder} keeps. Have {site} use another name, or {or}."
    )
}
