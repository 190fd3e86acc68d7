//! The manual against the product: its walk-throughs run, its commands exist and its links resolve.
//!
//! In the quick start and the guides every `sh` block runs, in order, in one shell.
//!
//! | In a page | Means |
//! | --- | --- |
//! | A `text` block right after it | Lines that it must print, in that order. `…` is any text |
//! | `# exits 3` at the end of a line | That line must fail so. Any other must succeed |
//! | `<!-- not run: REASON -->` before it | It is only checked for commands and flags |

mod page;
mod references;
mod shell;

use serde_json::json;

use self::page::Page;
use self::shell::Shell;
use crate::dispatch::site::Site;
use crate::live::host::Host;
use crate::world::{World, eventually};

const QUICK_START: &str = "quick-start.md";

/// Someone who follows the manual, on a machine with git and nothing of hivebus's yet.
struct Reader<'a> {
    shell: Shell,
    world: &'a World,
}

impl<'a> Reader<'a> {
    fn new(world: &'a World) -> Self {
        world.write(".gitconfig", IDENTITY);
        Self { shell: Shell::start(world), world }
    }

    /// One who has done only the first step of the quick start, which makes `~/hello`.
    fn with_repository(world: &'a World) -> Self {
        let mut reader = Self::new(world);
        reader.shell.run(&Page::in_docs(QUICK_START).steps()[0]);
        reader
    }

    fn follow(&mut self, name: &str) {
        let steps = Page::in_docs(name).steps();
        assert!(steps.iter().any(|step| !step.shown.is_empty()), "{name} runs and shows nothing");
        std::thread::scope(|scope| {
            for step in &steps {
                if step.script.contains("--to claude/hello") {
                    let agent = Host::start(self.world, "claude", "hello");
                    scope.spawn(move || answer_a_question(agent));
                }
                self.shell.run(step);
            }
        });
    }
}

const IDENTITY: &str = "[user]\nname = Ann\nemail = ann@example.invalid\n";

/// Stands in for the model of a Claude Code that the reader has started.
fn answer_a_question(mut agent: Host) {
    let question = eventually("a question comes", || {
        let unread = agent.rows("read", json!({ "wait_seconds": 1 }));
        unread.into_iter().find(|row| row["kind"] == "question")
    });
    agent.tool("reply", json!({ "id": question["id"], "text": "It prints a greeting." }));
}

/// A second machine, which every host name leads to.
fn with_host() -> Site {
    let site = Site::new();
    site.write("far/.gitconfig", IDENTITY);
    // sshd starts a command in the account's real home, whatever `HOME` says.
    site.configure_server(r#"ForceCommand cd "$HOME" && eval "$SSH_ORIGINAL_COMMAND""#);
    site
}

fn follow_alone(name: &str) {
    Reader::with_repository(&World::new()).follow(name);
}

#[test]
fn ask() {
    follow_alone("ask.md");
}

#[test]
fn boardroom() {
    follow_alone("boardroom.md");
}

#[test]
fn live_agents() {
    follow_alone("live-agents.md");
}

#[test]
fn intake() {
    follow_alone("intake.md");
}

#[test]
#[ignore = "needs sshd and jq; run tests/run"]
fn remote() {
    Reader::with_repository(&with_host()).follow("remote.md");
}

#[test]
#[ignore = "needs bubblewrap and jq; run tests/run"]
fn fleet() {
    follow_alone("fleet.md");
}

#[test]
#[ignore = "needs bubblewrap and jq; run tests/run"]
fn merging() {
    follow_alone("merging.md");
}

#[test]
#[ignore = "needs sshd, bubblewrap and jq; run tests/run"]
fn the_quick_start_and_then_every_guide_in_one_home() {
    let site = with_host();
    let mut reader = Reader::new(&site);
    let guides = Page::in_docs("README.md").links_under("Guides");
    assert_eq!(guides.len(), 7, "a new guide needs a test of its own too");
    for name in [QUICK_START.into()].iter().chain(&guides) {
        reader.follow(name);
    }
}
