//! What a fleet's agent can reach.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{FEW, Server, add_task, listen, rig, succeeds};
use crate::fleet::rig::Rig;
use crate::world::Running;

#[test]
#[ignore = "needs bwrap and curl; run tests/run"]
fn a_listed_server_is_reached_and_another_is_refused() {
    let (listed, unlisted) = (Server::start(), Server::start());
    let (yes, no) = (listed.port, unlisted.port);
    let script = format!(
        "curl -fsS -d direct localhost:{yes} | grep direct
        curl -fsS --noproxy '' -H 'Host: other.example' -d plain localhost:{yes}/a?b | grep plain
        curl -fsS --noproxy '' --proxytunnel -d tunnel 127.0.0.1:{yes} | grep tunnel
        curl -sS --noproxy '' 127.0.0.1:{no} | grep 'not among the allowed hosts'
        no curl -sS --noproxy '' --proxytunnel 127.0.0.1:{no}
        no curl -sS --noproxy '*' 127.0.0.1:{no}"
    );
    let mut rig = rig(&format!("repos.app.hosts = ['localhost:{yes}']"), &script);
    rig.start(FEW);
    add_task(&rig);
    succeeds(&rig);
    let heads = listed.heads();
    assert!(heads[1].starts_with("/a?b ") && heads[1].contains(&format!("localhost:{yes}")));
    assert!(!heads[1].contains("other.example") && !heads[1].contains("proxy-"), "{heads:?}");
    assert_eq!((heads.len(), unlisted.heads().len()), (3, 0));

    let (shown, fix) = (
        rig.run("fleet --format text").success().stdout,
        format!("allow 127.0.0.1:{no} --repo app"),
    );
    assert_eq!(shown.matches(&format!("hivebus {fix}")).count(), 1, "{shown}");
}

/// Sends its second piece only after the answer's first, so nothing on the way may wait for the whole.
const CLIENT: &str = r#"exec 3<>/dev/tcp/127.0.0.1/$1
    printf 'POST /v1/talk HTTP/1.1\r\nhost: a\r\nx-api-key: %s\r\nx-other: %s\r\n' $2 $2 >&3
    printf 'transfer-encoding: chunked\r\n\r\n4\r\none\n\r\n' >&3
    until test "$line" = two; do read -r line <&3; done
    printf '6\r\nthree\n\r\n0\r\n\r\n' >&3
    until test "$line" = four; do read -r line <&3; done"#;

#[test]
#[ignore = "needs bwrap, curl and openssl; run tests/run"]
fn the_gateway_adds_the_key_over_tls_and_streams_both_ways() {
    let ((listener, port), real) = (listen(), "real-gateway-key");
    let script = r#"url=$HIVEBUS_GATEWAY_URL key=$HIVEBUS_GATEWAY_KEY; port=${url##*:}
        no grep -as "real-gateway""-key" /proc/[0-9]*/environ /proc/[0-9]*/cmdline
        curl -s -H 'x-api-key: guess' $url/talk | grep 'the key that you were given'
        curl -s -H "x-api-key: $key" --path-as-is $url/../admin | grep "not the gateway's API"
        curl -s -H "x-api-key: $key" -X TRACE $url/talk | grep "not the gateway's API"
        bash -e $WORLD/client ${port%/v1} $key"#;
    let settings = format!(
        "repos.app.read = ['~/client']
        agents.coder.gateway = {{url = 'https://127.0.0.1:{port}/v1', key_env = 'KEY'}}"
    );
    let mut rig = rig(&settings, script);
    rig.write("client", CLIENT);
    let tls = certify(&rig);
    let server = std::thread::spawn(move || {
        let mut stream = BufReader::new(StreamOwned::new(tls, listener.accept().unwrap().0));
        let mut heard = String::new();
        let first = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\ntwo\n\r\n";
        for (cue, answer) in [("one\n", first), ("three\n", "5\r\nfour\n\r\n0\r\n\r\n")] {
            while !heard.ends_with(cue) {
                assert!(stream.read_line(&mut heard).unwrap() > 0, "{heard}");
            }
            stream.get_mut().write_all(answer.as_bytes()).unwrap();
        }
        (heard, stream)
    });
    let mut up = rig.hivebus(&format!("up --trust {FEW}"));
    rig.start_with(up.env("KEY", real).env("SSL_CERT_FILE", rig.path("cert.pem")));
    add_task(&rig);
    succeeds(&rig);
    let (heard, _) = server.join().unwrap();
    assert!(heard.starts_with("POST /v1/talk ") && heard.contains(&format!("x-api-key: {real}\r")));
    assert!(heard.matches(real).count() == 1 && heard.contains(&format!("127.0.0.1:{port}")));
}

/// Makes `cert.pem`, and a server's end of a connection that shows it.
fn certify(rig: &Rig) -> ServerConnection {
    let line = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    Running::start(&mut rig.program("openssl", line)).finish().success();
    let certificate = CertificateDer::from_pem_file(rig.path("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(rig.path("key.pem")).unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    ServerConnection::new(Arc::new(config.with_single_cert(vec![certificate], key).unwrap()))
        .unwrap()
}
