//! A headless Chromium, driven over WebDriver. The benchmark uses it too.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

/// Dropping it ends the browser.
pub struct Browser {
    driver: Child,
    session: String,
}

/// A client that follows no redirect, uses no proxy, and takes every status as an answer.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .build()
        .into()
}

impl Browser {
    /// Its files go in `dir`. It can look up no host.
    pub fn start(dir: &Path) -> Result<Self> {
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("HOME", dir).stdout(Stdio::piped()).process_group(0);
        let driver = driver.spawn().context("chromedriver is missing; run tests/run")?;
        let mut browser = Self { driver, session: String::new() };
        let lines = BufReader::new(browser.driver.stdout.as_mut().context("no stdout")?).lines();
        let port = lines.map_while(Result::ok).find_map(|line| {
            Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
        });
        browser.session = format!("http://127.0.0.1:{}/session", port.context("it named no port")?);

        let profile = format!("--user-data-dir={}", dir.join("chromium").display());
        let mut flags = vec![&*profile, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
        flags.extend(["--headless", "--disable-gpu", "--disable-quic", "--window-size=1280,900"]);
        flags.extend([
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
        ]);
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let made = browser.post("", json!({ "capabilities": { "alwaysMatch": options } }))?;
        browser.session += &format!("/{}", made["sessionId"].as_str().context("no session")?);
        Ok(browser)
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({ "url": url })).map(drop)
    }

    /// Runs the body of a function in the page, and returns its result, awaited.
    pub fn run(&self, script: &str) -> Result<Value> {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Sends one WebDriver command.
    pub fn post(&self, path: &str, body: Value) -> Result<Value> {
        let mut response = http().post(format!("{}{path}", self.session)).send(body.to_string())?;
        let mut reply: Value = serde_json::from_reader(response.body_mut().as_reader())?;
        ensure!(response.status().is_success(), "{path}: {}", reply["value"]["message"]);
        Ok(reply["value"].take())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        _ = self.driver.wait();
    }
}
