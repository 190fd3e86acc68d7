//! Questions and answers between Go-style peers and our clients, on our bus.

use hivebus_client::{Identity, now};
use hivebus_protocol::{Envelope, Json, SecretKey, mail};

use crate::go;
use crate::support::*;

async fn ask_in_a_row(times: usize) {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    echo(transport(fixture.address, |_| {}), "me/agent").await;
    for number in 0..times {
        let answer = go::ask(&http, "me/asker", "me/agent", &number.to_string()).await;
        assert_eq!(words(&answer), number.to_string());
    }
    http.send("m1", "friend", "me/asker", "real mail").await.ok();
    assert_eq!(http.bodies("asker").await.last().unwrap(), "real mail");
    assert_eq!(fixture.finish().await.unsigned, 1);
}

#[tokio::test]
async fn an_asker_that_never_acknowledges_gets_100_answers() {
    ask_in_a_row(100).await;
}

#[tokio::test]
#[ignore = "slow without optimisation"]
async fn an_asker_that_never_acknowledges_gets_1000_answers() {
    ask_in_a_row(1000).await;
}

#[tokio::test]
async fn answers_and_a_backlog_of_mail_do_not_hide_each_other() {
    let fixture = Fixture::open().await;
    let http = fixture.anyone();
    echo(fixture.bus.clone(), "me/agent").await;
    for number in 0..40 {
        http.send(&format!("m{number}"), "friend", "me/asker", "mail").await.ok();
        go::ask(&http, "me/asker", "me/agent", "well?").await;
    }
    let mut read = Vec::new();
    while let ids = strings(&http.inbox("asker").await.ok()["messages"], "/message/message_id")
        && !ids.is_empty()
    {
        for id in &ids {
            http.ack(id, "asker").await.ok();
        }
        read.extend(ids);
    }
    let (answers, mail): (Vec<_>, Vec<_>) =
        read.into_iter().partition(|id| id.starts_with("answer"));
    assert_eq!(mail, (0..40).map(|number| format!("m{number}")).collect::<Vec<_>>());
    assert_eq!(answers.len(), 40);
}

#[tokio::test]
async fn our_asker_verifies_a_go_style_answerer() {
    let fixture = Fixture::open().await;
    let (http, key) = (fixture.anyone(), SecretKey::generate());
    go::register_answerer(&http, "go/agent", &key).await;
    let asker = connect(fixture.address, Identity::generate("me/asker")).await;
    let (report, ()) =
        tokio::join!(asker.ask(direct("go/agent", "hi")), go::answer_one(&http, &key));
    let report = report.unwrap();
    let answer = report.answer().unwrap().envelope();
    assert_eq!((words(answer), answer.signer()), ("hi".into(), key.public()));
    assert_eq!(fixture.finish().await.unsigned, 0);
}

#[tokio::test]
async fn go_style_peers_ask_each_other() {
    let fixture = Fixture::open().await;
    let (http, key) = (fixture.anyone(), SecretKey::generate());
    go::register_answerer(&http, "go/agent", &key).await;
    let asking = go::ask(&http, "go/asker", "go/agent", "hi");
    assert_eq!(words(&tokio::join!(asking, go::answer_one(&http, &key)).0), "hi");
    assert_eq!(fixture.finish().await.unsigned, 0);
}

#[tokio::test]
async fn an_envelope_that_does_not_hold_up_is_unsigned_mail() {
    let fixture = Fixture::open().await;
    let (http, native) = (fixture.anyone(), fixture.native("me").await);
    go::register_answerer(&http, "go/agent", &SecretKey::generate()).await;
    let real = native.say(["go/agent"], "real mail").await.unwrap();
    let asked = || go::question("go/agent", "me", "hi");

    let stranger = SecretKey::generate();
    let answer = Envelope::answer("go/agent", &asked(), Json::of(&1), now()).to(["me"]);
    let answer = Envelope { reply_to: real.id.clone(), ..answer }.sign(&stranger).unwrap();
    let query = serde_json::json!({ "query_public_key": stranger.public() });
    let reply = Envelope { reply_to: real.id, payload: Json::of(&query), ..(*asked()).clone() };
    for envelope in [answer, reply.sign(&stranger).unwrap()] {
        go::post(&http, "answerer", &envelope).await;
    }
    let [altered, other_id, other_sender] = [(); 3].map(|()| asked());
    let other_target = go::question("go/agent", "someone", "hi");
    for (id, from, text) in [
        (&*altered.message_id, "go/agent", &*altered.text().text().replace("\"hi\"", "\"ho\"")),
        ("another-id", "go/agent", other_id.text().text()),
        (&other_sender.message_id, "go/other", other_sender.text().text()),
        (&other_target.message_id, "go/agent", other_target.text().text()),
    ] {
        http.send(id, from, "me", text).await.ok();
    }

    let letters = native.inbox().read().await.unwrap();
    let kinds: Vec<_> = letters.iter().map(|letter| letter.entry.route.kind.as_str()).collect();
    assert_eq!(kinds, [mail::UNSIGNED; 6]);
    assert_eq!(http.bodies("answerer").await, ["real mail"]);
    fixture.finish().await;
}
