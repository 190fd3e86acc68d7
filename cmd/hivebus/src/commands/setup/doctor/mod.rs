//! `doctor`: the order of its checks, and its report.

mod bus;
mod finding;
mod hooks;
mod keys;
mod permissions;

use clap::Args;
use hivebus_client::Home;
use serde_json::json;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use self::bus::Visit;
use self::finding::{Finding, Status, count};
use crate::connect::{Address, Server};
use crate::output::{Output, one_line};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Doctor {
    #[command(flatten)]
    me: Me,
    #[command(flatten)]
    server: Server,
}

impl Doctor {
    pub(in crate::commands) async fn run(self, out: Output) -> Outcome {
        let (home, address) = (Home::from_env()?, self.server.address()?);
        // The client would report pins that it keeps only in memory.
        let findings = examine(&home, &address, &self.server, &self.me.name())
            .with_subscriber(NoSubscriber::new())
            .await;
        let faults = findings.iter().filter(|finding| finding.is_fault()).count();
        out.show(&json!({ "faults": faults, "checks": findings }), || {
            let mut lines: Vec<_> = findings.iter().map(line).collect();
            lines.push(format!("\nFound {}.", count(faults, "fault")));
            lines.join("\n")
        })?;
        Ok(Exit::verified(faults == 0))
    }
}

async fn examine(home: &Home, address: &Address, server: &Server, me: &str) -> Vec<Finding> {
    let permissions = permissions::check(home, address.layout());
    // A bus would put its keys where others can reach them, or in another user's home.
    let may_start = !permissions.iter().any(Finding::is_fault);
    let (bus, greeting) = bus::reach(address, may_start).await;
    let visit = match greeting {
        Some(_) => Some(Visit::begin(home, address, server).await),
        None => None,
    };
    let admitted = visit.as_ref().and_then(|visit| visit.as_ref().ok());
    let mut findings = vec![bus];
    findings.extend(keys::check_keys(
        home,
        &server.qualified(me),
        address.layout().zip(greeting),
        admitted,
    ));
    findings.extend(permissions);
    findings.extend(keys::check_pins(home, admitted).await);
    findings.extend(hooks::check(home));
    findings.push(bus::round_trip(visit).await);
    findings
}

fn line(finding: &Finding) -> String {
    let status = match finding.status {
        Status::Ok => "ok",
        Status::Skipped => "skipped",
        Status::Fault => "FAULT",
    };
    let line = format!("{status:<8}{:<13}{}", finding.check.title(), one_line(&finding.detail));
    match &finding.fix {
        Some(fix) => format!("{line}\n{:<21}fix: {}", "", one_line(fix)),
        None => line,
    }
}
