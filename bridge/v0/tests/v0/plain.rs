//! Our client against a server that offers only v0.

use hivebus_client::{Client, Error, Identity, Options};
use hivebus_protocol::frame::{State, Who};
use hivebus_protocol::mail::Message;
use hivebus_protocol::{Code, SecretKey};
use hivebus_v0::wire;

use crate::go;
use crate::support::*;

#[tokio::test]
async fn it_says_reads_and_acknowledges_with_both_tokens() {
    let fixture = Fixture::with(tokens()).await;
    let server = go::Server::start(&fixture, false).await;
    let join = async |id: &str, name| {
        let http = transport(server.address, |settings| {
            settings.session_id = Some(id.into());
            (settings.worker_token, settings.operator_token) =
                (Some("ann".into()), Some("ops".into()));
        });
        (Client::connect(http.clone(), Identity::generate(name)).await.unwrap(), http)
    };
    let ((writer, _), (reader, http)) = (join("w1", "writer").await, join("r/1 +", "reader").await);
    let session = http.session().await.unwrap().unwrap().registration;
    assert_eq!((&*session.session_id, &*session.participant_id), ("r/1 +", "reader"));
    assert!(!http.is_stream());

    let mut inbox = reader.inbox();
    let (letters, sent) =
        tokio::join!(soon(inbox.wait()), writer.say(["absent", "reader"], "a <b>"));
    let (letters, sent) = (letters.unwrap(), sent.unwrap());
    assert_eq!(sent.recipients.iter().map(|one| one.online).collect::<Vec<_>>(), [false, true]);
    assert_eq!(letters[0].text(), Some("a <b>"));
    assert_eq!(wire::Message::of(&letters[0].entry, "reader").sender_session_id, "w1");
    assert!(inbox.read().await.unwrap().is_empty(), "an inbox goes on from where it was");

    for _ in 0..2 {
        reader.ack([&*letters[0].entry]).await.unwrap();
    }
    assert!(reader.inbox().read().await.unwrap().is_empty());
    assert_eq!(writer.status(&sent.id).await.unwrap().deliveries[0].state, State::Stored);
}

#[tokio::test]
async fn it_answers_a_go_asker_and_leaves_mail_for_its_reader() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    let http = Caller::to(server.address);
    echo(transport(server.address, |_| {}), "me/agent").await;
    http.send("m1", "friend", "me/agent", "real mail").await.ok();
    for text in ["one", "two"] {
        assert_eq!(words(&go::ask(&http, "go/asker", "me/agent", text).await), text);
    }
    http.register("look", "me/agent").await.ok();
    assert_eq!(http.bodies("look").await, ["real mail"]);

    // That replaced the answerer's session, which it takes up again by itself.
    let live =
        async || strings(&fixture.anyone().get(ROSTER).await.ok()["sessions"], "/session_id");
    until(async || live().await.iter().any(|id| id.starts_with("answer-"))).await;
    assert_eq!(words(&go::ask(&http, "go/asker", "me/agent", "three").await), "three");
}

#[tokio::test]
async fn it_asks_more_often_than_an_inbox_holds() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    let (http, key) = (Caller::to(server.address), SecretKey::generate());
    go::register_answerer(&http, "go/agent", &key).await;
    let settings = transport(server.address, |settings| settings.session_id = Some("b1".into()));
    let asker = Client::connect(settings, Identity::generate("me/asker")).await.unwrap();
    for text in (0..40).map(|number| number.to_string()) {
        let asking = asker.ask(direct("go/agent", &text));
        let report = tokio::join!(asking, go::answer_one(&http, &key)).0.unwrap();
        assert_eq!(words(report.answer().unwrap().envelope()), text);
    }
    assert!(http.bodies("b1").await.is_empty());
}

#[tokio::test]
async fn a_changed_key_is_caught_and_with_a_roster_before_the_send() {
    for (roster, sent) in [(true, 0), (false, 1)] {
        let fixture = Fixture::open().await;
        let server = go::Server::start(&fixture, roster).await;
        let http = fixture.anyone();
        go::register_answerer(&http, "go/agent", &SecretKey::generate()).await;
        let options = Options::new(Identity::generate("me/asker"));
        options.pins.add("go/agent", SecretKey::generate().public()).unwrap();
        let asked = connect(server.address, options).await.ask(direct("go/agent", "hi")).await;
        assert!(matches!(asked, Err(Error::KeyChanged { .. })), "{asked:?}");
        assert_eq!(http.bodies("answerer").await.len(), sent);
    }
}

#[tokio::test]
async fn a_send_whose_response_was_lost_is_stored_once() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    fixture.anyone().register("s1", "reader").await.ok();
    let writer = connect(server.address, Identity::generate("writer")).await;
    let say = async |text: &str| {
        let envelope = writer.envelope(&Message { text: text.into() });
        writer.send(envelope.to(["reader"]).with_id("m1")).await
    };
    server.lose_next_receipt();
    assert!(say("once").await.unwrap().duplicate);
    assert_eq!(say("other words").await.unwrap_err().code(), Some(Code::Conflict));
    assert_eq!(fixture.anyone().bodies("s1").await, ["once"]);
}

#[tokio::test]
async fn what_v0_lacks_is_refused_as_unsupported() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    let client = connect(server.address, Identity::generate("me")).await;
    for error in [
        client.join("#room").await.unwrap_err(),
        client.rooms().await.unwrap_err(),
        client.who(Who::All).await.unwrap_err(),
        client.ask(direct("", "hi").to(["a", "b"])).await.unwrap_err(),
    ] {
        assert_eq!(error.code(), Some(Code::Unsupported), "{error}");
        assert!(error.to_string().contains("over the v0 protocol"), "{error}");
    }
}

#[tokio::test]
async fn a_session_is_renewed_while_its_client_lasts() {
    let fixture = Fixture::open().await;
    let server = go::Server::start(&fixture, false).await;
    let often = std::time::Duration::from_millis(10);
    let http = transport(server.address, |settings| settings.heartbeat_interval = often);
    let _client = Client::connect(http, Identity::generate("me")).await.unwrap();
    until(async || {
        let session = &fixture.anyone().get(ROSTER).await.ok()["sessions"][0];
        session["last_seen_at"] != session["registered_at"]
    })
    .await;
}
