//! A correctly signed answer is believed only if it is to this question and about this checkout.

use std::time::Duration;

use hivebus_protocol::ask::Binding::{GitDirInode, GitDirPath, RepoIdOnly, Unaddressed};
use hivebus_protocol::ask::FailureKind::{Expired, Malformed, WeakBinding, WrongCheckout};
use hivebus_protocol::ask::{Binding, Expectation, FailureKind, LocalCheckout, Outcome, Remote};
use hivebus_protocol::{Envelope, Json, Time};
use serde_json::{Value, json};

use crate::support::{envelope, noon, patched, verified};

type Verdict = Result<Binding, FailureKind>;

const BORN: &str = "2026-06-17T11:00:00Z";

fn card(change: &Value) -> Value {
    let card = json!({
        "question_type": "repo_status", "read_only": true, "trust_class": "tool_asserted",
        "repo_id": "/src/app", "remote": "git@example.invalid:team/app.git",
        "git_head_sha": "abc123", "head": { "short": "abc", "full": "abc123" },
        "absolute_git_dir": "/src/app/.git", "git_dir_dev": 1, "git_dir_ino": 2,
        "git_dir_born": BORN, "observed_at": noon(), "expires_at": "2026-06-17T12:00:30Z",
    });
    patched(card, change)
}

fn elsewhere() -> Expectation {
    Expectation { path: Some("/src/app".into()), ..Expectation::default() }
}

fn here(ino: u64) -> Expectation {
    let (root, git_dir) = ("/src/app".into(), "/src/app/.git".into());
    let local = LocalCheckout { root, git_dir, dev: 1, ino, born: BORN.parse().ok() };
    Expectation { local: Some(local), ..elsewhere() }
}

fn exchange(kind: &str, payload: &Value) -> (Envelope, Envelope) {
    let query = json!({ "question": "?", "question_type": kind, "read_only": true });
    let question = envelope(Json::of(&query));
    let answer = Envelope::answer("you", &question, Json::of(payload), noon());
    (question, answer)
}

fn verdict(expected: &Expectation, (question, answer): (Envelope, Envelope), now: Time) -> Verdict {
    match expected.check(&question, verified(answer), now) {
        Outcome::Answered(answer) => Ok(answer.binding()),
        Outcome::Unverified(failure) => Err(failure.kind),
        other => panic!("{other:?}"),
    }
}

fn judge(expected: &Expectation, change: &Value) -> Verdict {
    verdict(expected, exchange("repo_status", &card(change)), noon())
}

#[test]
fn the_level_is_what_the_asker_can_see_and_a_minimum_refuses_less() {
    let levels = [
        (Expectation::default(), Unaddressed),
        (elsewhere(), RepoIdOnly),
        (here(0), GitDirPath),
        (here(2), GitDirInode),
    ];
    for (rank, (expected, level)) in levels.iter().enumerate() {
        for (required, (_, minimum)) in levels.iter().enumerate() {
            let want = if rank >= required { Ok(*level) } else { Err(WeakBinding) };
            let expected = Expectation { minimum: *minimum, ..expected.clone() };
            assert_eq!(judge(&expected, &json!({})), want, "{level} against {minimum}");
        }
    }
}

#[test]
fn a_card_that_differs_from_the_local_checkout_is_judged_by_what_differs() {
    for (change, want) in [
        (json!({ "repo_id": "/src/app/sub" }), Ok(GitDirInode)),
        (json!({ "question_type": "canonical_worktree_status" }), Ok(GitDirInode)),
        (json!({ "git_dir_born": null }), Ok(GitDirInode)),
        (json!({ "git_head_sha": null, "head": null, "unborn": true }), Ok(GitDirInode)),
        (json!({ "repo_id": "/src/app2" }), Err(WrongCheckout)),
        (json!({ "repo_id": "/src" }), Err(WrongCheckout)),
        (json!({ "absolute_git_dir": "/src/app/.git/worktrees/b" }), Err(WrongCheckout)),
        (json!({ "git_dir_dev": 9 }), Err(WrongCheckout)),
        (json!({ "git_dir_ino": 9 }), Err(WrongCheckout)),
        (json!({ "git_dir_born": "2026-06-17T10:00:00Z" }), Err(WrongCheckout)),
        (
            json!({ "git_dir_born": null, "observed_at": "2026-06-17T10:00:00Z" }),
            Err(WrongCheckout),
        ),
        (json!({ "absolute_git_dir": null }), Err(WeakBinding)),
        (json!({ "git_dir_dev": null }), Err(WeakBinding)),
        (json!({ "git_dir_ino": 0 }), Err(WeakBinding)),
        (json!({ "expires_at": "2026-06-17T11:59:59Z" }), Err(Expired)),
        (json!({ "trust_class": "model_inferred" }), Err(Malformed)),
        (json!({ "question_type": "changed_files" }), Err(Malformed)),
        (json!({ "head": { "full": "def456" } }), Err(Malformed)),
        (json!({ "unborn": true }), Err(Malformed)),
        (json!({ "dirty": "no" }), Err(Malformed)),
    ] {
        assert_eq!(judge(&here(2), &change), want, "{change}");
    }
}

#[test]
fn a_card_without_a_required_field_is_malformed() {
    for field in
        ["trust_class", "read_only", "repo_id", "git_head_sha", "observed_at", "expires_at"]
    {
        assert_eq!(judge(&elsewhere(), &json!({ field: null })), Err(Malformed), "{field}");
    }
    for kind in ["changed_files", "file_provenance"] {
        let bare = exchange(kind, &card(&json!({ "question_type": kind })));
        assert_eq!(verdict(&here(2), bare, noon()), Err(Malformed), "{kind}");
    }
}

#[test]
fn a_checkout_on_another_machine_is_known_by_its_exact_path() {
    assert_eq!(judge(&elsewhere(), &json!({ "repo_id": "/src/app/nested" })), Err(WrongCheckout));
    let below = json!({ "repo_id": "/src/app/sub", "worktree_root": "/src/app" });
    assert_eq!(judge(&elsewhere(), &below), Ok(RepoIdOnly));
}

#[test]
fn an_expected_remote_must_be_in_the_card() {
    let remote = Remote::parse("https://example.invalid/team/app");
    let expected = Expectation { remote, ..here(2) };
    assert_eq!(judge(&expected, &json!({})), Ok(GitDirInode));
    for remote in [json!(null), json!("https://other.invalid/@example.invalid/team/app")] {
        assert_eq!(judge(&expected, &json!({ "remote": remote })), Err(WrongCheckout), "{remote}");
    }
}

#[test]
fn only_the_askers_own_machine_is_held_to_the_askers_clock() {
    let late = |expected: &Expectation| {
        let exchange = exchange("repo_status", &card(&json!({})));
        verdict(expected, exchange, noon() + Duration::from_secs(31))
    };
    assert_eq!((late(&here(2)), late(&elsewhere())), (Err(Expired), Ok(RepoIdOnly)));
}

#[test]
fn an_answer_to_another_question_or_asker_is_malformed() {
    let misroutings: [fn(&mut Envelope); 5] = [
        |answer| answer.kind = "request".into(),
        |answer| answer.reply_to.push('x'),
        |answer| answer.thread_id.push('x'),
        |answer| answer.to.push("them".into()),
        |answer| answer.from = "them".into(),
    ];
    for (index, misroute) in misroutings.iter().enumerate() {
        let (question, mut answer) = exchange("repo_status", &card(&json!({})));
        misroute(&mut answer);
        assert_eq!(verdict(&here(2), (question, answer), noon()), Err(Malformed), "{index}");
    }
}

#[test]
fn an_answer_without_a_card_never_passes_for_a_checkout() {
    let words = |kind, expected| verdict(&expected, exchange(kind, &json!("fine")), noon());
    assert_eq!(words("direct", Expectation::default()), Ok(Unaddressed));
    assert_eq!(words("direct", here(2)), Err(WeakBinding));
    assert_eq!(words("repo_status", Expectation::default()), Err(Malformed));
}
