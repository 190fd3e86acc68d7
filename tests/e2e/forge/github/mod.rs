//! A stand-in for GitHub on loopback, with one real repository, `ann/app`.
//!
//! Each request and reply is checked against GitHub's description of its API, and a test that
//! breaks it fails when the stand-in is dropped.

mod description;
mod repository;
mod routes;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hivebus_protocol::Digest;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use self::description::Operation;
use self::repository::Repository;
use super::http::{Request, Response, Server, header, reply};

/// The id of the one App, which is also its installation's.
pub const APP: u64 = 7;

/// Fewer than anyone asks for, so that every list of some length has pages.
const PAGE: usize = 2;

pub struct GitHub {
    server: Server,
    state: Arc<Mutex<State>>,
}

pub struct State {
    repository: Repository,
    /// Each token's login.
    pub tokens: BTreeMap<String, String>,
    /// The public half of the App's key.
    pub app_key: Vec<u8>,
    /// Suites of check runs, each with the commit that it is for.
    pub suites: Vec<Value>,
    /// What a ruleset requires on `main`.
    pub ruleset: Vec<Value>,
    /// How often a reply was "unchanged".
    pub unchanged: usize,
    /// What the branch's protection requires on `main`, if it has any.
    protection: Option<Vec<Value>>,
    issues: Vec<routes::Issue>,
    comments: Vec<Value>,
    labels: Vec<Value>,
    statuses: Vec<(String, Value)>,
    runs: Vec<Value>,
    violations: Vec<String>,
}

/// A request that GitHub's description allows.
struct Call {
    operation: Operation,
    login: String,
    query: BTreeMap<String, String>,
    body: Value,
}

impl GitHub {
    /// `ann` owns the repository, `bob` may write, and `eve` may only read.
    pub fn start(folder: &Path) -> Self {
        let tokens = ["ann", "bob", "eve"].map(|login| (token_of(login), login.into())).into();
        let state = Arc::new(Mutex::new(State {
            repository: Repository::new(folder),
            tokens,
            app_key: Vec::new(),
            suites: Vec::new(),
            ruleset: Vec::new(),
            unchanged: 0,
            protection: None,
            issues: Vec::new(),
            comments: Vec::new(),
            labels: Vec::new(),
            statuses: Vec::new(),
            runs: Vec::new(),
            violations: Vec::new(),
        }));
        let shared = state.clone();
        Self {
            server: Server::start(move |request| shared.lock().unwrap().answer(&request)),
            state,
        }
    }

    pub fn origin(&self) -> &str {
        &self.server.origin
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        let violations = self.state.lock().map(|state| state.violations.clone());
        if std::thread::panicking() {
            eprintln!("violations of GitHub's API: {violations:#?}");
        } else {
            assert_eq!(violations.ok(), Some(Vec::new()));
        }
    }
}

/// It has no form that a scanner would know, so only care can keep it out of the log.
pub fn token_of(login: &str) -> String {
    format!("open-sesame-{login}")
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let Some(login) = self.login(request) else {
            let challenge = [("www-authenticate", "Basic realm=\"GitHub\"".into())];
            return reply(401, &challenge, json!({"message": "Bad credentials"}));
        };
        let Some(path) = request.uri().path().strip_prefix("/api/v3") else {
            let response = self.repository.serve(request, &login, self.protection.is_some());
            self.follow_branches();
            return response;
        };
        self.call(request, path, login).unwrap_or_else(|violation| {
            self.violations.push(format!("{} {path}: {violation}", request.method()));
            reply(500, &[], json!({ "message": violation }))
        })
    }

    fn call(&mut self, request: &Request, path: &str, login: String) -> Result<Response, String> {
        let operation = Operation::find(request.method().as_str(), path)?;
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
        let body = serde_json::from_slice(request.body()).unwrap_or(Value::Null);
        let call = Call { operation, login, query: query.into_owned().collect(), body };
        call.operation.check_request(&call.query, &call.body)?;
        if call.operation.id.starts_with("apps/") != (call.login == "app") {
            return Ok(reply(401, &[], json!({"message": "Wrong kind of credential"})));
        }
        let (status, mut body) = self.route(&call)?;
        let mut headers = vec![("x-ratelimit-remaining", "4999".to_owned())];
        if request.method() == "GET" && turn_page(&mut body, &call) {
            headers.push(("link", format!("<{path}>; rel=\"next\"")));
        }
        headers
            .push(("etag", format!("\"{}\"", Digest::of(format!("{body}{headers:?}").as_bytes()))));
        if request.method() == "GET"
            && headers.iter().any(|(_, tag)| tag == header(request, "if-none-match"))
        {
            self.unchanged += 1;
            return Ok(reply(304, &headers, ""));
        }
        Ok(reply(status, &headers, call.operation.complete_reply(status, &body)?))
    }

    /// Whose token it is, or `app` for the App's own claim.
    fn login(&self, request: &Request) -> Option<String> {
        let token = match header(request, "authorization").split_once(' ')? {
            ("Basic", pair) => {
                String::from_utf8(STANDARD.decode(pair).ok()?).ok()?.split_once(':')?.1.into()
            }
            (_, token) => token.to_owned(),
        };
        self.tokens.get(&token).cloned().or_else(|| {
            let (signed, signature) = token.rsplit_once('.')?;
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.app_key);
            key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
            let claim: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?)
                    .ok()?;
            let now = hivebus_client::now().micros() / 1_000_000;
            let timely = claim["iat"].as_i64()? <= now
                && (now..=now + 600).contains(&claim["exp"].as_i64()?);
            (timely && claim["iss"] == APP).then(|| "app".into())
        })
    }
}

/// Cuts a list down to the page that was asked for, and says whether another follows.
fn turn_page(body: &mut Value, call: &Call) -> bool {
    let key = ["check_runs", "check_suites"].into_iter().find(|key| body.get(key).is_some());
    let Value::Array(items) = (match key {
        Some(key) => &mut body[key],
        None => body,
    }) else {
        return false;
    };
    let skipped =
        call.query.get("page").map_or(0, |page| page.parse::<usize>().unwrap() - 1) * PAGE;
    let more = items.len() > skipped + PAGE;
    *items = items.drain(..).skip(skipped).take(PAGE).collect();
    more
}
