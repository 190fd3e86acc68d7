//! Our client against our door: the upgrade, its tokens, and finding a session by its id.

use axum::Router;
use hivebus_client::{Client, Error, Identity};
use hivebus_protocol::Code;
use hivebus_v0::{Auth, Http, Minted, Role};

use crate::go;
use crate::support::*;

async fn join(fixture: &Fixture, name: &str, tokens: [&str; 2]) -> Result<Client, Error> {
    let [worker, operator] = tokens.map(|token| (!token.is_empty()).then(|| token.into()));
    let http = transport(fixture.address, |settings| {
        (settings.worker_token, settings.operator_token) = (worker, operator);
    });
    Client::connect(http, Identity::generate(name)).await
}

#[tokio::test]
async fn a_door_nested_under_a_prefix_upgrades_and_serves() {
    let fixture = Fixture::open().await;
    let (listener, address) = listen().await;
    let app: Router = Router::new().nest("/teams/{team}/bus", fixture.door.router());
    tokio::spawn(axum::serve(listener, app).into_future());
    let url = format!("http://{address}/teams/blue/bus/?ignored#too");
    let http = Http::new(&url, settings(|_| {})).unwrap();
    let client = Client::connect(http.clone(), Identity::generate("me")).await.unwrap();
    assert!(http.is_stream());

    fixture.anyone().register("s1", "you").await.ok();
    client.say(["you"], "hi").await.unwrap();
    let nested = Caller::to(address);
    assert_eq!(nested.get("/teams/blue/bus/v0/agents/sessions/s1/inbox").await.bodies(), ["hi"]);
    let document = nested.get("/teams/blue/bus/openapi.json").await.ok();
    assert_eq!(document["servers"][0]["url"], "/teams/blue/bus");
    fixture.anyone().get("/v0/stream").await.fails(426, "Upgrade: hivebus");
}

#[tokio::test]
async fn a_worker_token_reads_and_only_an_operator_token_sends() {
    let fixture = Fixture::with(tokens()).await;
    let reader = join(&fixture, "reader", ["ann", ""]).await.unwrap();
    assert_eq!(reader.say(["reader"], "hi").await.unwrap_err().code(), Some(Code::Forbidden));
    for (name, tokens) in [("alone", ["", "ops"]), ("paired", ["ann", "ops"])] {
        join(&fixture, name, tokens).await.unwrap().say(["reader"], "hi").await.unwrap();
    }
    let letters = reader.inbox().read().await.unwrap();
    reader.ack(letters.iter().map(|letter| &*letter.entry)).await.unwrap();
    assert_eq!(letters.len(), 2);

    for (tokens, advice) in [
        (["", ""], "pass --worker-token"),
        (["ann", "guess"], "invalid bearer token"),
        (["ann", "bob"], "role \"worker\" cannot"),
    ] {
        let error = join(&fixture, "other", tokens).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[tokio::test]
async fn only_its_token_can_claim_the_name_of_a_live_session() {
    let fixture = Fixture::with(tokens()).await;
    fixture.holder("ann").register("a1", "ann/api").await.ok();
    fixture.holder("ops").send("m1", "boss", "ann/api", "waiting").await.ok();
    let stolen = join(&fixture, "ann/api", ["bob", "ops"]).await;
    assert_eq!(stolen.unwrap_err().code(), Some(Code::Forbidden));
    let owner = join(&fixture, "ann/api", ["ann", "ops"]).await.unwrap();
    assert_eq!(owner.inbox().read().await.unwrap()[0].text(), Some("waiting"));
    fixture.holder("ann").inbox("a1").await.fails(403, "a key owns");
    fixture.finish().await;
}

#[tokio::test]
async fn revoking_a_token_ends_its_stream_before_it_carries_more() {
    let dir = tempfile::tempdir().unwrap();
    let minted = Minted::beside(&database(&dir));
    let fixture = Fixture::start(dir, Auth::minted(minted.clone()).unwrap(), |_, _| {}).await;
    let token = minted.create("ci", Role::Operator).unwrap();
    let (reader, writer) =
        (join(&fixture, "reader", [&token, ""]), join(&fixture, "writer", ["", &token]));
    let (reader, writer) = (reader.await.unwrap(), writer.await.unwrap());
    let local = fixture.native("local").await;
    let mut inbox = reader.inbox();
    let revoke = async {
        reader.agent("local").await.unwrap();
        minted.revoke("ci").unwrap();
        local.say(["reader"], "secret").await.unwrap();
    };
    let (waited, ()) = tokio::join!(biased; soon(inbox.wait()), revoke);
    assert_eq!(waited.unwrap_err().code(), Some(Code::Forbidden));
    assert_eq!(writer.say(["local"], "late").await.unwrap_err().code(), Some(Code::Forbidden));
    assert!(local.inbox().read().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_v0_session_is_resumed_by_its_id_and_nothing_is_claimed() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    let http = fixture.anyone();
    let registered = http.register("s1", "you").await.ok();
    for address in [fixture.address, server.address] {
        go::post(&http, "s", &go::question("me", "you", "hi")).await;
        let resume = async |id: &str| {
            let settings = settings(|settings| settings.session_id = Some(id.into()));
            Http::resume(&format!("http://{address}"), settings).await
        };
        assert_eq!(resume("s2").await.unwrap_err().code(), Some(Code::NotFound));
        let (transport, session) = resume("s1").await.unwrap();
        assert_eq!(serde_json::to_value(session).unwrap(), registered["session"]);

        let options = hivebus_client::Options::new(Identity::generate("you"));
        let reader = Client::connect(transport, options.clone()).await.unwrap();
        let letters = reader.inbox().wait().await.unwrap();
        assert_eq!(http.bodies("s1").await, [letters[0].text().unwrap()]);
        reader.ack([&*letters[0].entry]).await.unwrap();
        assert!(http.bodies("s1").await.is_empty() && options.pins.list().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_streams_session_id_leads_its_token_back_to_the_name() {
    let fixture = Fixture::with(tokens()).await;
    let (url, identity) = (format!("http://{}", fixture.address), Identity::generate("codex/bus"));
    let flags = |token: &str, name: Option<&str>| {
        settings(|settings| {
            (settings.session_id, settings.name) = (Some("c1".into()), name.map(Into::into));
            settings.worker_token = Some(token.into());
        })
    };
    let first = Http::new(&url, flags("ann", Some("codex/bus"))).unwrap();
    drop(Client::connect(first.clone(), identity.clone()).await.unwrap());
    fixture.holder("ops").send("m1", "boss", "codex/bus", "hi").await.ok();

    let foreign = Http::resume(&url, flags("bob", None)).await;
    assert_eq!(foreign.unwrap_err().code(), Some(Code::NotFound));
    let (again, session) = Http::resume(&url, flags("ann", None)).await.unwrap();
    assert_eq!(session.registration.participant_id, "codex/bus");
    assert_eq!(first.session().await.unwrap(), Some(session));
    let keyless = Client::connect(again.clone(), Identity::generate("codex/bus")).await;
    assert_eq!(keyless.unwrap_err().code(), Some(Code::NotOwner));
    let reader = Client::connect(again, identity).await.unwrap();
    assert_eq!(reader.inbox().read().await.unwrap()[0].text(), Some("hi"));
}

#[tokio::test]
async fn a_bad_url_or_a_server_that_is_none_is_named() {
    for (url, cause) in [
        ("ftp://example.test", "must use http or https"),
        ("example.test", "must use http or https"),
        ("http://", "must include a host"),
        ("http://[", "is invalid"),
    ] {
        assert!(Http::new(url, settings(|_| {})).unwrap_err().message.contains(cause), "{url}");
    }
    let fixture = Fixture::open().await;
    let error = async |url: String| {
        let http = Http::new(&url, settings(|_| {})).unwrap();
        Client::connect(http, Identity::generate("me")).await.unwrap_err()
    };
    let astray = error(format!("http://{}/elsewhere", fixture.address)).await;
    assert!(astray.to_string().contains("check that --server is a hivebus"), "{astray}");
    let no_tls = error(format!("https://{}", fixture.address)).await;
    assert!(matches!(no_tls, Error::Unreachable(_)), "{no_tls}");
}
