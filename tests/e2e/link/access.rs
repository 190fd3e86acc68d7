//! Logging in to NATS, and TLS.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::rig::{Cluster, Site};
use crate::world::Running;

const SECRET: &str = "s3cret-word";

/// Checks that the link fails for `cause` with the wrong flags, and gets in with the right ones.
#[track_caller]
fn admits(site: &Site, cluster: &Cluster, (wrong, cause): (&str, &str), right: &str) {
    let refused = site.world.run(&format!("link {} {wrong}", cluster.url())).fails(cause);
    assert!(!refused.stderr.contains(SECRET), "{refused:?}");
    assert!(
        site.world.spawn(&format!("link {} {right}", cluster.url())).line().contains("linking")
    );
}

#[test]
fn credentials_in_the_address_are_refused_and_not_repeated() {
    let site = Site::new("oslo");
    let refused =
        site.world.run(&format!("link nats://ann:{SECRET}@nats.invalid")).fails("--creds");
    assert!(!refused.stderr.contains(SECRET), "{refused:?}");
    site.world.run("link http://nats.invalid").fails("nats://HOST");
}

#[test]
#[ignore = "needs nats-server; run tests/run"]
fn a_token_or_a_password_comes_from_a_file() {
    let site = Site::new("oslo");
    site.world.write("right", format!("\u{feff}{SECRET}\r\n"));
    site.world.write("wrong", format!("{SECRET}?"));
    let cluster = Cluster::new(1, &format!("authorization {{ token: \"{SECRET}\" }}"));
    admits(&site, &cluster, ("--token-file wrong", "authorization"), "--token-file right");
    let cluster =
        Cluster::new(1, &format!("authorization {{ user: ann, password: \"{SECRET}\" }}"));
    let (wrong, right) = ("--user ann --password-file wrong", "--user ann --password-file right");
    admits(&site, &cluster, (wrong, "authorization"), right);
}

#[test]
#[ignore = "needs nats-server; run tests/run"]
fn a_creds_file_logs_in_to_an_account() {
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let unlimited = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true });
    let mut storing = unlimited.clone();
    ["disk_storage", "streams", "consumer"].iter().for_each(|limit| storing[limit] = json!(-1));
    let config = format!(
        "operator: {}\nsystem_account: {system_key}\nresolver: MEMORY\n\
         resolver_preload {{ {system_key}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        jwt(&operator, &system, json!({ "type": "account", "limits": unlimited })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": storing })),
        system_key = system.public_key(),
    );
    let (site, user) = (Site::new("oslo"), KeyPair::new_user());
    let pass =
        jwt(&account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    for (file, key) in [("right", &user), ("wrong", &KeyPair::new_user())] {
        let block =
            |kind, text| format!("-----BEGIN {kind}-----\r\n{text}\r\n------END {kind}------\r\n");
        let seed = key.seed().unwrap();
        site.world.write(file, block("NATS USER JWT", &pass) + &block("USER NKEY SEED", &seed));
    }
    admits(&site, &Cluster::new(1, &config), ("--creds wrong", "authorization"), "--creds right");
}

#[test]
#[ignore = "needs nats-server and openssl; run tests/run"]
fn tls_trusts_only_the_given_authority_and_is_not_dropped() {
    let (site, mut cluster) = (Site::new("oslo"), Cluster::planned(1));
    let issued = format!(
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}",
        cluster.host
    );
    for (name, more) in [("ca", ""), ("other", ""), ("node", &issued), ("link", &issued)] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        Running::start(&mut site.world.program("openssl", &line)).finish().success();
    }
    let [cert, key, ca] = ["node.pem", "node.key", "ca.pem"].map(|file| site.world.path(file));
    cluster.start(
        0,
        &format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}"),
    );
    let right = "--ca ca.pem --cert link.pem --cert-key link.key";
    admits(&site, &cluster, (&right.replace("ca.pem", "other.pem"), "certificate"), right);
    let plain = Cluster::new(1, "");
    site.world.run(&format!("link {} {right}", plain.url())).fails("cannot connect to NATS");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = json!(2);
    let claims =
        json!({ "iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}
