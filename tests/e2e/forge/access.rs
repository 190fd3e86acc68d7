//! Credentials, limits and webhooks.

use std::net::TcpListener;

use hivebus_rules::merge::{Gate, Standing};
use ring::signature::{KeyPair, RsaKeyPair};
use serde_json::json;

use super::github::APP;
use super::host::Kind;
use super::http::{reply, send};
use super::scene::{Scene, USUAL_FORGE};
use crate::world::{Running, eventually};

on_forges! {
    each_use_of_the_token_is_logged_and_the_token_is_not,
    a_signed_webhook_has_the_bridge_look_at_once,
}

/// Checks that no file of the fleet's or of the repository's holds `secret`.
#[track_caller]
fn assert_kept_out(scene: &Scene, secret: &str) {
    let found =
        Running::start(&mut scene.program("grep", &format!("-rlF -D skip {secret} .hivebus app")))
            .finish();
    assert_eq!(found.stdout, "");
    assert!(!scene.run("log --all").success().stdout.contains(secret));
}

fn await_polls(scene: &Scene, polls: usize) {
    let wanted = scene.traps.calls("/branches/main GET") + 2 * polls;
    eventually("the bridge polls", || {
        (scene.traps.calls("/branches/main GET") >= wanted).then_some(())
    });
}

fn each_use_of_the_token_is_logged_and_the_token_is_not(kind: Kind) {
    let scene = Scene::of(kind);
    let token = scene.host().token("ann");
    scene.write("token", "stale");
    let scene = scene.start("token_file = 'token'\nwrites_per_hour = 6");
    scene.await_alert("check the forge's token");
    scene.write("token", format!("\u{feff}{token}\r\n"));
    scene.await_event("alert.clear", |alert| alert["key"] == "forge:app");
    let idle = scene.run("log --all --from forge").stdout;
    await_polls(&scene, 2);
    assert_eq!(scene.run("log --all --from forge").stdout, idle);

    let id = scene.propose("file");
    scene.land(&id);
    let uses = scene.events("forge.credential");
    let writes = uses.iter().filter(|used| !used["action"].as_str().unwrap().starts_with("read"));
    let writes: Vec<_> = writes
        .map(|used| {
            (
                used["action"].as_str().unwrap(),
                used["requester"]["by"].as_str().or(used["requester"]["name"].as_str()).unwrap(),
            )
        })
        .collect();
    let (branch, merge) = (
        format!("push refs/heads/hivebus/{id}"),
        if kind == Kind::Gitea { "POST pulls/1/merge" } else { "PUT pulls/1/merge" },
    );
    assert_eq!(
        writes,
        [
            (&*branch, "dev"),
            ("POST pulls", "dev"),
            (merge, "ann"),
            ("push refs/notes/hivebus", "ann"),
            (&branch, "ann")
        ]
    );
    assert_kept_out(&scene, &token);

    // A new start does not reset the cap.
    let mut scene = scene;
    scene.restart();
    let why = scene.await_gate(&scene.propose("another"), Gate::Checks, Standing::Refused);
    assert!(why.contains("the cap of 6 writes an hour is reached"), "{why}");
    assert_eq!(scene.host().list("pulls?state=all").len(), 1);
}

fn a_signed_webhook_has_the_bridge_look_at_once(kind: Kind) {
    let scene = Scene::of(kind);
    // Other tests take ports on 127.0.0.1 only, so this one stays free until the bridge takes it.
    let host = if cfg!(target_os = "linux") { "127.0.0.2:0" } else { "127.0.0.1:0" };
    let reserved = TcpListener::bind(host).unwrap();
    let address = reserved.local_addr().unwrap();
    scene.write("secret", "between us\n");
    let webhook = format!("webhook = {{ listen = '{address}', secret_file = 'secret' }}");
    let scene = scene.start(&format!("token_env = 'FORGE_TOKEN'\npoll = '1h'\n{webhook}"));
    scene.await_alert("cannot listen for webhooks");
    drop(reserved);
    scene.await_event("alert.clear", |alert| alert["key"] == "forge-webhook:app");
    eventually("the first poll ends", || (scene.traps.calls("/issues GET") > 0).then_some(()));

    let deliver = |secret: &str, body: &str, id: &str| {
        let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes());
        let signature: String = ring::hmac::sign(&key, body.as_bytes())
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let request =
            ureq::http::Request::post(format!("http://{address}/")).header("x-github-delivery", id);
        let request = request.header("x-hub-signature-256", format!("sha256={signature}"));
        send(request.body(body.into()).unwrap()).unwrap().status().as_u16()
    };
    let host = scene.host();
    let issue = host.open_issue("ann", "Hurry", "");
    assert_eq!(deliver("a guess", "{}", "1"), 401);
    if kind == Kind::Gitea {
        let config = json!({"url": format!("http://{address}/"), "content_type": "json", "secret": "between us"});
        host.call("ann", "POST hooks", json!({"type": "gitea", "config": config, "events": ["issues", "issue_label"], "active": true}));
    }
    host.label("ann", issue, "hivebus");
    if kind == Kind::GitHub {
        assert_eq!(
            [
                deliver("between us", "{}", "2"),
                deliver("between us", "{}", "2"),
                deliver("between us", "{}", "3")
            ],
            [202, 200, 200]
        );
    }
    scene.await_event("work.add", |task| task["origin"]["issue"] == issue);
}

#[test]
#[ignore = "needs ssh-keygen and GitHub's API description; run tests/run"]
fn an_app_gets_its_own_tokens_and_a_new_one_when_it_must() {
    use base64::Engine;
    let scene = Scene::of(Kind::GitHub);
    Running::start(&mut scene.program("ssh-keygen", "-q -t rsa -b 2048 -m PEM -N '' -f app.pem"))
        .finish()
        .success();
    let pem = std::fs::read_to_string(scene.path("app.pem")).unwrap();
    let encoded: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let key =
        RsaKeyPair::from_der(&base64::engine::general_purpose::STANDARD.decode(&encoded).unwrap())
            .unwrap();
    scene.write("app.pem", pem.replace('\n', "\r\n"));
    scene.host().github.as_ref().unwrap().state().app_key = key.public_key().as_ref().into();
    let scene =
        scene.start(&format!("app = {{ id = {APP}, installation = {APP}, key_file = 'app.pem' }}"));
    let (github, id) = (scene.host().github.as_ref().unwrap(), scene.propose("file"));
    scene.green(&id);
    assert_eq!(scene.host().get("pulls/1")["user"]["login"], "hive[bot]");
    assert_eq!(scene.traps.calls("/access_tokens"), 1);
    github.state().tokens.retain(|_, login| login != "hive[bot]");
    scene.approve(&id);
    scene.verify(&scene.landed(&id).commit);
    assert_kept_out(&scene, &format!("ghs_{APP}_"));
    assert_kept_out(&scene, &encoded[100..120]);
}

#[test]
#[ignore = "needs GitHub's API description; run tests/run"]
fn polls_cost_no_quota_and_a_rate_limit_is_obeyed() {
    let scene = Scene::new(Kind::GitHub);
    let github = scene.host().github.as_ref().unwrap();
    eventually("a poll finds nothing changed", || (github.state().unchanged >= 4).then_some(()));
    let reset = hivebus_client::now().micros() / 1_000_000 + 600;
    let headers = [("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset.to_string())];
    scene.traps.fail("", reply(403, &headers, json!({"message": "API rate limit exceeded"})));
    scene.await_alert("the bridge waits as long as");
    scene.traps.mend();
    let calls = scene.traps.calls("");
    let why = scene.await_gate(&scene.propose("file"), Gate::Checks, Standing::Refused);
    assert!(why.contains("rate limit"), "{why}");
    assert_eq!(scene.traps.calls(""), calls);
}

#[test]
fn a_second_bridge_leaves_the_repository_to_the_first() {
    let scene = Scene::new(Kind::Plain);
    scene.run("run forge").fails("another forge bridge runs here");
    let first = scene.propose("first");
    scene.green(&first);
    let spare = scene.spawn("run forge --agent spare");
    spare.await_stderr("lacks its role");
    scene.ok("appoint spare --as forge");
    spare.line();
    let second = scene.propose("second");
    [first, second].iter().for_each(|id| _ = scene.land(id));
    assert_eq!(scene.git("app", "rev-list --count main"), "3");
    let said = scene.run("log --all --from spare --type 'forge.*,change.*'").success().stdout;
    assert!(!said.contains("subject"), "{said}");
}

#[test]
fn settings_that_cannot_work_are_refused_at_their_line() {
    let scene = Scene::of(Kind::Plain);
    for (forge, cause) in [
        ("url = 'http://forge.invalid/o/r'\ntoken_env = 'T'", "forge.url: it must use https"),
        ("url = 'https://forge.invalid/o/r'", "give exactly one of token_env, token_file and app"),
        (&format!("url = 'https://forge.invalid/o/r'\n{USUAL_FORGE}\nlabel = ''"), "forge.label"),
    ] {
        scene.settings(&format!(
            "{}[repos.app.forge]\nkind = 'gitea'\n{forge}",
            scene.settings_for("", "true", "")
        ));
        scene.run("policy apply --trust").fails(cause);
    }
}
