//! `pr` and `issue`, as a person or a live agent uses them.

use super::{agentless, text_of};
use crate::fleet::rig::Rig;

#[test]
fn a_branch_is_opened_shown_diffed_closed_and_opened_again() {
    let rig = Rig::up(&agentless(""));
    rig.run_in("app", "pr open").fails("has no commits that main lacks");
    rig.run("pr open").fails("run this in a git checkout");
    rig.run("pr show c-123").fails("no open or recent change");
    rig.commit("notes/a.md", "calm\n\x1b[2J\n");
    rig.run_in("dev", "pr open --repo ap").fails("one of: app");
    rig.run_in("dev", "pr open --body ' '").fails("the body is empty");
    rig.write("body.md", "\u{feff}Why.\r\nHow.\r\n");
    let id =
        text_of(&rig.run_in("dev", "pr open --body-file ../body.md").success().json()["change"]);
    let shown = rig.run_in("dev", "pr show").success().json();
    assert_eq!(
        [&shown["change"], &shown["title"], &shown["body"]],
        [&*id, "Write notes/a.md", "Why.\nHow."]
    );

    // The author's own approval is no review.
    rig.ok(&format!("approve {id:.7}"));
    rig.await_unmet(&id, &["review"]);
    let text = rig.run(&format!("pr show {id} --format text")).success().stdout;
    assert!(text.contains("review needs an approving review by someone other than the author"));
    assert!(rig.run(&format!("pr diff {id}")).success().stdout.contains("+calm\n+\x1b[2J"));
    assert!(!rig.run(&format!("pr diff {id} --format text")).success().stdout.contains('\x1b'));

    rig.ok(&format!("pr close {id} --reason 'not needed'"));
    assert_eq!(rig.ok("pr list").as_array().unwrap().len(), 0);
    assert_eq!(rig.ok("pr list --all")[0]["state"], "closed");
    rig.run_in("dev", "pr open").success();
    rig.await_unmet(&id, &["review", "approval", "request"]);
}

#[test]
fn a_hold_needs_no_relay_and_is_answered_once_there_is_one() {
    let mut rig = Rig::up(&agentless(""));
    let id = rig.propose("notes/a.md", "fine");
    rig.stop();
    assert!(text_of(&rig.ok(&format!("pr hold {id}"))["text"]).contains("no relay has answered"));
    assert_eq!(rig.ok(&format!("pr show {id}"))["state"], "blocked");
    rig.start("");
    rig.await_event("change.answer", |answer| answer["text"] == format!("{id} is held"));
}

#[test]
fn without_a_forge_an_issue_is_a_work_order() {
    let rig = Rig::up(&agentless(""));
    rig.admit("dev", "proposer");
    rig.admit("idler", "gossip");
    let open = |title: &str, rest: &str| rig.run(&format!("issue open --title '{title}' {rest}"));
    let title = "The retry test fails under load";
    open(title, "--agent dev").fails("--body");
    assert!(open(title, "--agent dev --body ''").exits(3).stdout.contains("empty"));
    assert!(open(title, "--agent idler --body Often.").exits(3).stdout.contains("role proposer"));
    let number = open(title, "--agent dev --body Often.").success().json()["number"].take();
    let again = open("the retry test fails under load, again", "--body Still.").success().json();
    assert!(again["number"] == number && text_of(&again["text"]).contains("open already"));
    assert_ne!(open("The retry test is slow", "--body Very.").success().json()["number"], number);

    rig.ok(&format!("issue comment {number} --agent dev --body 'Also on arm64.'"));
    rig.run("issue comment 99 --body Hello.").exits(3);
    let order = rig.run(&format!("ledger show app/{number}")).success().stdout;
    assert!(order.contains("Often.") && order.contains("Also on arm64.\\n\\nFrom dev"), "{order}");
}

#[test]
fn an_agent_without_a_grant_is_told_the_one_grant_that_is_enough() {
    let rig = Rig::up(&agentless(""));
    rig.commit("notes/a.md", "sunny\n");
    let refused = rig.run_in("dev", "pr open --agent dev").fails("dev may not see changes");
    rig.ok(refused.stderr.split('`').nth(1).unwrap().strip_prefix("hivebus ").unwrap());
    rig.run_in("dev", "pr open --agent dev").success();
}
