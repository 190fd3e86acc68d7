//! The dashboard in Chromium, on a bus with a large log and many agents.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::scale;
use crate::Bench;
use crate::browser::Browser;
use crate::bus::REST;
use crate::process::{Process, settle};
use crate::table::{Figure, Goal, Row, Unit};
use crate::timing::{Samples, runtime};

/// When the browser first drew the page's content, in milliseconds from the start of loading it.
const FIRST_PAINT: &str = "return new Promise((done) => new PerformanceObserver((seen) => {
    const [paint] = seen.getEntriesByName('first-contentful-paint');
    if (paint) done(paint.startTime);
}).observe({ type: 'paint', buffered: true }))";

/// Notes the time of the first frame after the page has come to hold `WORDS`.
const WATCH: &str = "window.shown = new Promise((done) => new MutationObserver((_, observer) => {
    if (!document.body.textContent.includes('WORDS')) return;
    observer.disconnect();
    requestAnimationFrame(() => done(Date.now()));
}).observe(document.body, { childList: true, subtree: true }))";

pub(super) fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (messages, agents, samples) =
        (scale::messages(bench), bench.size(200, 20), bench.size(20, 3));
    let (bus, _) = scale::large_and_empty(bench, messages)?;
    let server = bus.serve()?;
    let crowd = scale::crowd(bus.clone(), agents)?;
    let mut dashboard = Process::start(&mut bus.command("dashboard --listen 127.0.0.1:0"))?;
    let ready: serde_json::Value = serde_json::from_str(&dashboard.line_with("serving")?)?;
    let text = |key: &str| ready[key].as_str().context("the dashboard gave no link");
    let browser = Browser::start(bus.home.path())?;
    browser.open(text("link")?)?;
    settle([&server, &dashboard], REST)?;

    let size = format!("{messages} messages, {agents} agents");
    let row = |work: String, times: Samples, goal| {
        Row::alone(
            format!("Dashboard: {work}, {size}"),
            Figure(times.median(), Unit::Seconds),
            Goal::AtMost(goal),
        )
    };
    let mut rows = Vec::new();
    for (path, data) in [("", "Needs you"), ("agents", "crowd-19"), ("log", "dashboard.sign_in")] {
        let mut times = Samples::default();
        for _ in 0..samples {
            browser.open(&format!("{}{path}", text("url")?))?;
            times.push(milliseconds(&browser, FIRST_PAINT)?);
            ensure!(
                browser.run("return document.body.textContent")?.to_string().contains(data),
                "/{path} lacks its data"
            );
        }
        rows.push(row(format!("first paint of /{path}"), times, 0.3));
    }

    let (runtime, mut times) = (runtime()?, Samples::default());
    let sender = runtime.block_on(bus.connect("probe"))?;
    for sample in 0..samples {
        let words = format!("sample {sample} of the dashboard");
        browser.run(&WATCH.replace("WORDS", &words))?;
        let sent = SystemTime::UNIX_EPOCH.elapsed()?;
        runtime.block_on(sender.say(["probe"], words))?;
        times.push(milliseconds(&browser, "return window.shown")?.saturating_sub(sent));
    }
    rows.push(row("a message until it is on screen".into(), times, 0.1));
    crowd.stop()?;
    [dashboard, server].into_iter().try_for_each(Process::stop)?;
    Ok(rows)
}

fn milliseconds(browser: &Browser, script: &str) -> Result<Duration> {
    Ok(Duration::from_secs_f64(
        browser.run(script)?.as_f64().context("the page gave no time")? / 1e3,
    ))
}
