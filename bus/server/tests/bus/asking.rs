//! When asking many stops waiting.

use std::time::Duration;

use hivebus_client::{Policy, Question, Response};
use hivebus_protocol::ask::Outcome;

use crate::rig::{Rig, soon};

const FOR_EVER: Duration = Duration::from_secs(86_400);

/// Each name acts as it starts: `yes` answers, `no` refuses and `mute` stays silent.
async fn ask(names: &[&'static str], policy: Policy, timeout: Duration) -> Vec<&'static str> {
    let rig = Rig::new();
    for &name in names {
        let client = rig.client(name).await;
        let respond = move |_| async move {
            match name {
                _ if name.starts_with("yes") => Response::answer(&serde_json::json!({ "ok": 1 })),
                _ if name.starts_with("no") => Response::refusal("busy", "not now"),
                _ => std::future::pending().await,
            }
        };
        tokio::spawn(async move { client.answer(FOR_EVER, respond).await });
    }
    let question = Question::new("poll").to(names.to_vec()).collect(policy).timeout(timeout);
    let report = soon(rig.client("asker").await.ask(question)).await.unwrap();
    let heard = report.respondents.iter().map(|respondent| match &respondent.outcome {
        Outcome::Answered(_) => "answered",
        Outcome::Refused(..) => "refused",
        Outcome::Silent => "silent",
        Outcome::Unverified(failure) => panic!("{failure:?}"),
    });
    heard.collect()
}

#[tokio::test]
async fn first_ends_at_an_answer_and_not_at_a_refusal() {
    assert_eq!(
        ask(&["no", "mute", "yes"], Policy::First, FOR_EVER).await[1..],
        ["silent", "answered"]
    );
}

#[tokio::test]
async fn all_ends_once_everyone_has_responded() {
    let heard = ask(&["yes1", "no", "yes2"], Policy::AllUntilTimeout, FOR_EVER).await;
    assert_eq!(heard, ["answered", "refused", "answered"]);
}

#[tokio::test]
async fn all_ends_at_the_timeout_if_someone_is_silent() {
    let heard = ask(&["mute1", "mute2"], Policy::AllUntilTimeout, Duration::from_millis(20)).await;
    assert_eq!(heard, ["silent", "silent"]);
}

#[tokio::test]
async fn a_quorum_ends_once_it_is_reached() {
    let heard = ask(&["yes1", "mute", "yes2"], Policy::Quorum(2), FOR_EVER).await;
    assert_eq!(heard, ["answered", "silent", "answered"]);
}

#[tokio::test]
async fn a_quorum_ends_once_it_is_out_of_reach() {
    let heard = ask(&["no1", "mute", "no2"], Policy::Quorum(2), FOR_EVER).await;
    assert_eq!(heard, ["refused", "silent", "refused"]);
}
