//! A hosted repository, and what people do on it. `ann` owns it, `bob` may write, and `eve` may not.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::gitea::GITEA;
use super::github::{self, GitHub};
use super::http::{Server, send};
use super::trap::Traps;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Gitea,
    GitHub,
}

pub struct Host {
    pub github: Option<GitHub>,
    origin: String,
    repo: String,
    proxy: Server,
}

impl Host {
    /// Hosts the world's repository `app`.
    pub fn new(kind: Kind, world: &World, traps: &Traps) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let github = (kind == Kind::GitHub).then(|| GitHub::start(&world.path("github")));
        let (origin, name) = match &github {
            Some(github) => (github.origin().to_owned(), "app".to_owned()),
            None => (GITEA.origin.clone(), format!("app{}", MADE.fetch_add(1, Ordering::Relaxed))),
        };
        let host =
            Self { github, proxy: traps.proxy(&origin), origin, repo: format!("ann/{name}") };
        if kind == Kind::Gitea {
            host.call("ann", "POST /user/repos", json!({"name": name, "default_branch": "main"}));
            host.call("ann", "PUT collaborators/bob", json!({"permission": "write"}));
        }
        world.git("app", &format!("push -q {} main", host.remote("ann")));
        // Gitea learns of a push a moment later.
        crate::world::eventually("the forge has the branch", || {
            host.try_call("ann", "GET branches/main", Value::Null).ok()
        });
        host
    }

    /// The `forge` table of the repository's settings, without a credential.
    pub fn settings(&self) -> String {
        let kind = if self.github.is_some() { "github" } else { "gitea" };
        format!(
            "kind = '{kind}'\nurl = '{}/{}'\napi_url = '{}{}'\nwrite_gap = '0'\nrequired_checks = ['ci']\n",
            self.origin,
            self.repo,
            self.proxy.origin,
            self.api_root()
        )
    }

    pub fn token(&self, login: &str) -> String {
        if self.github.is_some() { github::token_of(login) } else { GITEA.tokens[login].clone() }
    }

    pub fn remote(&self, login: &str) -> String {
        format!(
            "{}/{}.git",
            self.origin.replace("//", &format!("//{login}:{}@", self.token(login))),
            self.repo
        )
    }

    /// Makes a call such as `POST issues`, which has to succeed.
    #[track_caller]
    pub fn call(&self, login: &str, call: &str, body: Value) -> Value {
        self.try_call(login, call, body).unwrap()
    }

    pub fn try_call(&self, login: &str, call: &str, body: Value) -> Result<Value, String> {
        let (method, path) = call.split_once(' ').unwrap();
        let below =
            if path.starts_with('/') { String::new() } else { format!("/repos/{}/", self.repo) };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{}{below}{path}", self.origin, self.api_root()))
            .header("authorization", format!("token {}", self.token(login)))
            .header("content-type", "application/json");
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let response = send(request.body(body).unwrap()).unwrap();
        let text = String::from_utf8_lossy(response.body());
        match response.status().is_success() {
            true => Ok(serde_json::from_str(&text).unwrap_or_default()),
            false => Err(format!("{call}: {} {text}", response.status())),
        }
    }

    pub fn get(&self, path: &str) -> Value {
        self.call("ann", &format!("GET {path}"), Value::Null)
    }

    /// Every page of a list.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let mut pages = Vec::new();
        loop {
            let joint = if path.contains('?') { '&' } else { '?' };
            let page = self
                .get(&format!("{path}{joint}page={}", pages.len() + 1))
                .as_array()
                .cloned()
                .unwrap_or_default();
            if page.is_empty() || pages.last() == Some(&page) {
                return pages.concat();
            }
            pages.push(page);
        }
    }

    pub fn status(&self, commit: &str, name: &str, state: &str) {
        let status =
            json!({"context": name, "state": state, "description": format!("{name} says {state}")});
        self.call("ann", &format!("POST statuses/{commit}"), status);
    }

    pub fn open_issue(&self, login: &str, title: &str, body: &str) -> u64 {
        self.call(login, "POST issues", json!({"title": title, "body": body}))["number"]
            .as_u64()
            .unwrap()
    }

    pub fn label(&self, login: &str, number: u64, name: &str) {
        if !self.list("labels").iter().any(|label| label["name"] == name) {
            self.call("ann", "POST labels", json!({"name": name, "color": "00ff00"}));
        }
        self.call(login, &format!("POST issues/{number}/labels"), json!({"labels": [name]}));
    }

    pub fn labels(&self, number: u64) -> Vec<String> {
        let issue = self.get(&format!("issues/{number}"));
        issue["labels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|label| label["name"].as_str().unwrap().into())
            .collect()
    }

    pub fn comment(&self, login: &str, number: u64, body: &str) {
        self.call(login, &format!("POST issues/{number}/comments"), json!({ "body": body }));
    }

    /// The comments there that hold `words`.
    pub fn comments(&self, number: u64, words: &str) -> usize {
        let all = self.list(&format!("issues/{number}/comments"));
        all.iter().filter(|comment| comment["body"].as_str().unwrap().contains(words)).count()
    }

    /// Lets nothing onto `main` without the check `name`.
    pub fn protect(&self, name: &str) {
        match self.github {
            Some(_) => self.call("ann", "PUT branches/main/protection", json!({
                "required_status_checks": {"strict": false, "contexts": [name]},
                "enforce_admins": true, "required_pull_request_reviews": null, "restrictions": null,
            })),
            None => self.call("ann", "POST branch_protections", json!({
                "rule_name": "main", "enable_status_check": true, "status_check_contexts": [name],
                "block_admin_merge_override": true,
            })),
        };
    }

    fn api_root(&self) -> &'static str {
        if self.github.is_some() { "/api/v3" } else { "/api/v1" }
    }
}
