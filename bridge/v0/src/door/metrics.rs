//! What a monitor asks: health, and counters for Prometheus.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::Mutex;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use hivebus_protocol::{Code, Refusal};

use super::call::Call;
use super::problem::Problem;
use crate::lock;
use crate::reply::Health;

/// The histogram's upper bounds, in seconds.
const BOUNDS: [f64; 7] = [0.000_25, 0.001, 0.005, 0.025, 0.1, 1.0, f64::INFINITY];

/// Labelled by a route's pattern, so that callers cannot add series.
#[derive(Debug, Default)]
pub(super) struct Metrics(Mutex<BTreeMap<&'static str, Tally>>);

#[derive(Debug, Default)]
struct Tally {
    by_status: BTreeMap<u16, u64>,
    within: [u64; BOUNDS.len()],
    seconds: f64,
}

pub(super) async fn health(call: Call) -> Result<Health, Problem> {
    // The cause may name a path, and this route takes no token.
    let in_general = |cause: Refusal| match cause.code {
        Code::Storage => {
            tracing::warn!("unhealthy: {cause}");
            Code::Storage.because("the bus cannot store mail; see its log, and check the disk")
        }
        _ => cause,
    };
    call.door.0.bus.transact(|bus| bus.check_writable()).await.map_err(in_general)?;
    Ok(Health { status: "ok".into() })
}

pub(super) async fn report(call: Call) -> Result<Response, Problem> {
    let counted = call.transact(|bus, _| Ok((bus.head(), bus.count_live_sessions()? as u64)));
    let (entries, sessions) = counted.await?;
    let streams = call.door.0.bus.connections() as u64;
    let mut text = String::new();
    for (name, kind, meaning, value) in [
        ("hivebus_log_entries_total", "counter", "Entries in the log", entries),
        ("hivebus_stream_connections", "gauge", "Open streams, by any door", streams),
        ("hivebus_v0_live_sessions", "gauge", "Live v0 sessions", sessions),
    ] {
        text += &format!("{}{name} {value}\n", heading(name, kind, meaning));
    }
    text += &call.door.0.metrics.to_string();
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

impl Metrics {
    pub(super) fn count(&self, route: &'static str, status: StatusCode, took: Duration) {
        let (mut routes, seconds) = (lock(&self.0), took.as_secs_f64());
        let tally = routes.entry(route).or_default();
        *tally.by_status.entry(status.as_u16()).or_default() += 1;
        tally.seconds += seconds;
        for (count, bound) in tally.within.iter_mut().zip(BOUNDS) {
            *count += u64::from(seconds <= bound);
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TOTAL: &str = "hivebus_http_requests_total";
        const TIME: &str = "hivebus_http_request_duration_seconds";
        let mut times = heading(TIME, "histogram", "Time to respond, long polls included");
        f.write_str(&heading(TOTAL, "counter", "HTTP requests"))?;
        for (route, tally) in &*lock(&self.0) {
            for (status, count) in &tally.by_status {
                writeln!(f, r#"{TOTAL}{{route="{route}",status="{status}"}} {count}"#)?;
            }
            for (count, bound) in tally.within.iter().zip(BOUNDS) {
                let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
                writeln!(times, r#"{TIME}_bucket{{route="{route}",le="{bound}"}} {count}"#)?;
            }
            let all: u64 = tally.by_status.values().sum();
            writeln!(times, r#"{TIME}_sum{{route="{route}"}} {}"#, tally.seconds)?;
            writeln!(times, r#"{TIME}_count{{route="{route}"}} {all}"#)?;
        }
        f.write_str(&times)
    }
}

fn heading(name: &str, kind: &str, meaning: &str) -> String {
    format!("# HELP {name} {meaning}\n# TYPE {name} {kind}\n")
}
