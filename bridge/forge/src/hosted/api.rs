//! A forge's API and its git remote, as one requester uses them: metered, paged and cached.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hivebus_contracts::policy::{App, Forge, ForgeKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use ureq::http::Method;

use super::address::Address;
use super::credential::Secret;
use super::http::{Call, Http, Reply};
use super::meter::{Meter, Purpose, Turn};
use crate::Fault;
use crate::git::Git;

/// An installation's token lasts an hour. This leaves time for the longest fetch.
const TOKEN_KEPT: Duration = Duration::from_secs(40 * 60);

/// Pages of one list. A longer list is a fault, since a part of it could hide a red check.
const MOST_PAGES: u32 = 100;

/// Bytes of replies that are kept for their ETags. Past that, the cache starts afresh.
const CACHED_BYTES: usize = 32 << 20;

/// What every requester shares.
pub(super) struct Access<'a> {
    pub(super) forge: Forge,
    pub(super) address: Address,
    pub(super) meter: Meter<'a>,
    http: Http,
    minted: Mutex<Option<(Secret, Instant)>>,
    cache: Mutex<HashMap<String, Arc<Reply>>>,
    quiet_until: Mutex<Instant>,
}

/// The forge, on behalf of one requester.
#[derive(Clone, Copy)]
pub(super) struct Api<'a> {
    pub(super) access: &'a Access<'a>,
    pub(super) purpose: &'a Purpose,
}

impl<'a> Access<'a> {
    pub(super) fn new(forge: &Forge, meter: Meter<'a>) -> Result<Self, Fault> {
        let address = Address::of(forge)?;
        Ok(Self {
            forge: forge.clone(),
            http: Http::new(address.is_api_local),
            address,
            meter,
            minted: Mutex::default(),
            cache: Mutex::default(),
            quiet_until: Instant::now().into(),
        })
    }
}

impl Api<'_> {
    pub(super) async fn get<T: DeserializeOwned>(self, path: &str) -> Result<T, Fault> {
        parse(path, self.read(path).await?.body())
    }

    /// Asks about the App itself, which its installation's token cannot.
    pub(super) async fn get_as_app<T: DeserializeOwned>(
        self,
        app: &App,
        path: &str,
    ) -> Result<T, Fault> {
        let call = Call {
            method: Method::GET,
            url: &self.access.address.url(path),
            body: None,
            etag: None,
        };
        self.access.meter.read(self.purpose).await?;
        parse(path, self.send(call, &Secret::claim(app)?).await?.body())
    }

    /// Every page of a list.
    pub(super) async fn list<T: DeserializeOwned>(self, path: &str) -> Result<Vec<T>, Fault> {
        self.list_in(path, "").await
    }

    /// The same, for a list that is at `pointer` within each page.
    ///
    /// Pages are counted here, so that no link can lead the credential elsewhere.
    pub(super) async fn list_in<T: DeserializeOwned>(
        self,
        path: &str,
        pointer: &str,
    ) -> Result<Vec<T>, Fault> {
        let is_gitea = self.access.forge.kind == ForgeKind::Gitea;
        let size = if is_gitea { "limit=50" } else { "per_page=100" };
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut all, mut last) = (Vec::new(), Value::Null);
        for page in 1..=MOST_PAGES {
            let reply = self.read(&format!("{path}{joint}{size}&page={page}")).await?;
            let items = parse::<Value>(path, reply.body())?.pointer_mut(pointer).map(Value::take);
            let items = items.ok_or_else(|| senseless(path))?;
            // Gitea's links and totals are missing or wrong on some lists, and others have no pages.
            if items == last || items == json!([]) || items.is_null() {
                return Ok(all);
            }
            all.extend(Vec::<T>::deserialize(&items).map_err(|_| senseless(path))?);
            if !is_gitea && !reply.has_next_page() {
                return Ok(all);
            }
            last = items;
        }
        Err(Fault::new(format!("the forge's list of {path} has more than {MOST_PAGES} pages")))
    }

    /// Waits for its turn, and writes.
    pub(super) async fn write<T: DeserializeOwned>(
        self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T, Fault> {
        parse(path, self.write_in(&mut self.turn().await?, method, path, &body).await?.body())
    }

    /// Writes, and needs no answer.
    pub(super) async fn tell(self, method: Method, path: &str, body: Value) -> Result<(), Fault> {
        self.write_in(&mut self.turn().await?, method, path, &body).await.map(drop)
    }

    /// The right to write next.
    pub(super) async fn turn(self) -> Result<Turn, Fault> {
        self.keep_quiet().await?;
        self.access.meter.turn().await
    }

    pub(super) async fn write_in(
        self,
        turn: &mut Turn,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Reply, Fault> {
        self.keep_quiet().await?;
        let (url, token) = (self.access.address.url(path), self.token().await?);
        self.access.meter.write(turn, self.purpose, &format!("{method} {path}")).await?;
        self.send(
            Call { method, url: &url, body: Some(body).filter(|body| !body.is_null()), etag: None },
            &token,
        )
        .await
    }

    pub(super) async fn fetch(self, mirror: &Git, refspecs: &[&str]) -> Result<(), Fault> {
        let (git, token) = self.remote(mirror).await?;
        self.access.meter.read(self.purpose).await?;
        git.fetch(&self.access.address.remote, refspecs).await.map_err(|fault| hide(&token, &fault))
    }

    /// The commit that the remote's `reference` is at, if it exists.
    pub(super) async fn resolve(
        self,
        mirror: &Git,
        reference: &str,
    ) -> Result<Option<String>, Fault> {
        let (git, token) = self.remote(mirror).await?;
        self.access.meter.read(self.purpose).await?;
        let listed = git.run(&["ls-remote", "--", &self.access.address.remote, reference]).await;
        let listed = listed.map_err(|fault| hide(&token, &fault))?;
        let mut found = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(found.find(|(_, name)| *name == reference).map(|(id, _)| id.into()))
    }

    /// Moves the remote's `reference` to `new`, if it is still at `old`. An empty one is none.
    pub(super) async fn push(
        self,
        mirror: &Git,
        reference: &str,
        old: &str,
        new: &str,
    ) -> Result<(), Fault> {
        let mut turn = self.turn().await?;
        let (git, token) = self.remote(mirror).await?;
        self.access.meter.write(&mut turn, self.purpose, &format!("push {reference}")).await?;
        let (lease, refspec) =
            (format!("--force-with-lease={reference}:{old}"), format!("{new}:{reference}"));
        let pushed =
            git.run(&["push", "-q", &lease, "--", &self.access.address.remote, &refspec]).await;
        pushed.map(drop).map_err(|fault| hide(&token, &fault))
    }

    async fn remote(self, mirror: &Git) -> Result<(Git, Secret), Fault> {
        self.keep_quiet().await?;
        let (token, address) = (self.token().await?, &self.access.address);
        let header = format!("Authorization: Basic {}", token.basic());
        let mut git = mirror.clone().set(&format!("http.{}.extraHeader", address.remote), &header);
        git = git.set("http.followRedirects", "false");
        git = git.set("http.lowSpeedLimit", "1").set("http.lowSpeedTime", "60");
        if address.is_remote_local {
            git = git.set("http.proxy", "");
        }
        if let Ok(roots) = std::env::var("SSL_CERT_FILE") {
            git = git.set("http.sslCAInfo", &roots);
        }
        Ok((git, token))
    }

    /// Always asks the forge. The cache only lets it answer "unchanged", which costs no quota.
    async fn read(self, path: &str) -> Result<Arc<Reply>, Fault> {
        let (url, token) = (self.access.address.url(path), self.token().await?);
        let cached = self.access.cache.lock().await.get(path).cloned();
        let etag = cached.as_ref().and_then(|cached| cached.header("etag"));
        self.keep_quiet().await?;
        self.access.meter.read(self.purpose).await?;
        let reply = Arc::new(
            self.send(Call { method: Method::GET, url: &url, body: None, etag }, &token).await?,
        );
        if let Some(cached) = cached.filter(|_| reply.is_unchanged()) {
            return Ok(cached);
        }
        if reply.header("etag").is_some() {
            let mut cache = self.access.cache.lock().await;
            if cache.values().map(|reply| reply.body().len()).sum::<usize>() > CACHED_BYTES {
                cache.clear();
            }
            cache.insert(path.into(), reply.clone());
        }
        Ok(reply)
    }

    async fn send(self, call: Call<'_>, credential: &Secret) -> Result<Reply, Fault> {
        let sent = self.access.http.send(call, credential).await;
        if let Some(pause) = sent.as_ref().map_or_else(|fault| fault.pause, Reply::pause) {
            *self.access.quiet_until.lock().await = Instant::now() + pause;
        }
        // A revoked token is replaced at the next call. While one is being minted, none is kept.
        if sent.as_ref().is_err_and(|fault| fault.status == Some(401))
            && let Ok(mut minted) = self.access.minted.try_lock()
        {
            *minted = None;
        }
        sent
    }

    async fn keep_quiet(self) -> Result<(), Fault> {
        let left = self.access.quiet_until.lock().await.saturating_duration_since(Instant::now());
        let text = "the forge's rate limit is reached; the bridge waits as long as it asks";
        if left.is_zero() { Ok(()) } else { Err(Fault { pause: Some(left), ..Fault::new(text) }) }
    }

    async fn token(self) -> Result<Secret, Fault> {
        let Forge { app, token_env, token_file, .. } = &self.access.forge;
        let Some(app) = app else {
            return Secret::named("token", token_env.as_deref(), token_file.as_deref());
        };
        let mut minted = self.access.minted.lock().await;
        if let Some((token, _)) = minted.as_ref().filter(|(_, at)| at.elapsed() < TOKEN_KEPT) {
            return Ok(token.clone());
        }
        Ok(minted.insert((self.mint(app).await?, Instant::now())).0.clone())
    }

    /// The token is good for this one repository.
    async fn mint(self, app: &App) -> Result<Secret, Fault> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
        }
        let (claim, path) =
            (Secret::claim(app)?, format!("/app/installations/{}/access_tokens", app.installation));
        let (url, body) =
            (self.access.address.url(&path), json!({"repositories": [self.access.address.name]}));
        self.keep_quiet().await?;
        self.access.meter.mint(self.purpose).await?;
        let reply = self
            .send(Call { method: Method::POST, url: &url, body: Some(&body), etag: None }, &claim)
            .await?;
        let minted = serde_json::from_slice::<Minted>(reply.body());
        Ok(Secret::new(minted.map_err(|_| Fault::new("the forge gave the App no token"))?.token))
    }
}

fn parse<T: DeserializeOwned>(path: &str, body: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(body).map_err(|_| senseless(path))
}

/// It quotes none of the reply, which could be anything.
fn senseless(path: &str) -> Fault {
    Fault::new(format!("the forge's reply for {path} makes no sense; check its kind and api_url"))
}

fn hide(token: &Secret, fault: &Fault) -> Fault {
    Fault::new(token.hidden_in(&fault.text))
}
