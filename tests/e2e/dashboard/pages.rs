//! What a person sees and does in a browser.

use std::path::PathBuf;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::browser::Browser;
use super::serve;
use crate::world::{Running, World, eventually};

const MARKUP: &str = "<img/src=x/onerror=alert(1)><b/id=planted>";

/// A browser that has come in by a link.
struct Tab(Browser, String);

impl Tab {
    fn entering(world: &World, link: &str) -> Self {
        let browser = Browser::start(&world.path("")).unwrap();
        browser.open(link).unwrap();
        Self(browser, link.split("/enter/").next().unwrap().into())
    }

    fn go(&self, path: &str) {
        self.0.open(&format!("{}{path}", self.1)).unwrap();
    }

    fn text(&self) -> String {
        self.0.run("return document.body.innerText").unwrap().as_str().unwrap().into()
    }

    #[track_caller]
    fn sees(&self, words: &str) {
        eventually(&format!("the page says {words:?}"), || {
            self.text().contains(words).then_some(())
        });
    }

    /// Presses Enter on the button with these words, in the card that says `context` if there is one.
    #[track_caller]
    fn press(&self, context: &str, words: &str) {
        let script = format!(
            "return [...document.querySelectorAll('button')].find((button) =>
               button.innerText === {words:?} && button.closest('article, tr, body').innerText.includes({context:?}))"
        );
        let button = eventually("there is such a button", || {
            self.0.run(&script).unwrap().as_object()?.values().next().cloned()
        });
        self.0
            .post(
                &format!("/element/{}/value", button.as_str().unwrap()),
                json!({ "text": "\u{e007}" }),
            )
            .unwrap();
    }
}

/// `hivebus demo fleet --dashboard`, at the point where it leaves the rest to a person.
struct Demo {
    tab: Tab,
    process: Option<Running>,
    dir: PathBuf,
    world: World,
}

impl Demo {
    fn start() -> Self {
        let world = World::new();
        let process =
            Running::start(world.hivebus("demo fleet --dashboard").env("TMPDIR", world.path("")));
        let dir = process.line().strip_prefix("In ").unwrap().split(':').next().unwrap().into();
        let said = std::iter::repeat_with(|| process.line())
            .find(|line| line.contains("/enter/"))
            .unwrap();
        let tab = Tab::entering(&world, said.split_whitespace().last().unwrap());
        Self { tab, process: Some(process), dir, world }
    }

    /// Runs a command on the demo's bus, in the clone `dev`.
    #[track_caller]
    fn ok(&self, line: &str) -> Value {
        let mut command = self.world.hivebus(line);
        command.env("HIVEBUS_HOME", self.dir.join("home")).current_dir(self.world.path("dev"));
        Running::start(&mut command).finish().success().json()
    }

    /// Commits `text` in the clone `dev`, proposes that, and returns the change's page.
    fn propose(&self, text: &str) -> String {
        if !self.world.path("dev").exists() {
            self.world.git(".", &format!("clone -q {} dev", self.dir.join("app").display()));
            self.world.git("dev", "switch -qc work");
        }
        self.world.write("dev/NOTES.md", text);
        self.world.git("dev", "add .");
        self.world.git("dev", &format!("commit -qm '{text}' -m '{text}'"));
        format!("/change?id={}", self.ok("pr open")["change"].as_str().unwrap())
    }

    fn on_main(&self, file: &str) -> String {
        self.world.git(self.dir.join("app").to_str().unwrap(), &format!("show main:{file}"))
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            _ = kill_process(process.pid(), Signal::INT);
            process.finish();
        }
    }
}

#[test]
fn the_demo_merges_one_change_with_proof_and_stops_another() {
    let played = World::new().run("demo fleet").success();
    assert!(played.stdout.contains("One change merged with its proof, and one was stopped"));
}

#[test]
#[ignore = "needs chromium and chromedriver; run tests/run"]
fn a_held_change_merges_once_approved_but_not_if_its_head_has_moved() {
    let demo = Demo::start();
    let tab = &demo.tab;
    tab.sees("test_removal");
    assert!(demo.on_main("retry.sh").contains("in 1 2;"));
    tab.press("Retry three times", "Approve");
    eventually("it lands", || demo.on_main("retry.sh").contains("in 1 2 3;").then_some(()));
    eventually("its card goes", || (!tab.text().contains("Retry three times")).then_some(()));

    let page = demo.propose("What was shown");
    tab.sees("What was shown");
    // Its card goes while the new head is checked, and the button comes back for the old one.
    demo.propose("What came later");
    let head = demo.ok("pr show")["head"].as_str().unwrap()[..10].to_owned();
    tab.sees(&head);
    tab.press(&head, "Approve");
    tab.sees("Refused: ");
    let change = demo.ok("pr show");
    let gates = change["gates"].as_array().unwrap();
    assert!(gates.iter().any(|it| it["gate"] == "approval" && it["state"] != "passed"), "{change}");

    tab.go(&page);
    tab.sees("+What came later");
    tab.press("", "Approve");
    tab.sees("evidence verified");
    assert_eq!(demo.on_main("NOTES.md"), "What came later");
    tab.sees("demo@");

    tab.go("/agents");
    tab.press("coder", "Pause");
    tab.sees("the agent coder is paused");
    tab.press("coder", "Resume");
    eventually("it is resumed", || (demo.ok("fleet")["pauses"] == json!([])).then_some(()));
}

#[test]
#[ignore = "needs chromium and chromedriver; run tests/run"]
fn markup_in_a_message_a_name_a_branch_or_a_diff_stays_text() {
    let demo = Demo::start();
    let (tab, world) = (&demo.tab, &demo.world);
    let change = demo.propose(MARKUP);
    let task =
        format!("/task?id={}", demo.ok(&format!("task add '{MARKUP}'"))["id"].as_str().unwrap());
    let thread = format!(
        "/thread?id={}",
        demo.ok(&format!("report '{MARKUP}'"))["thread_id"].as_str().unwrap()
    );

    // A key's name cannot hold markup, but a branch and a folder can.
    world.repo("<i>");
    world.git("<i>", &format!("switch -qc '{MARKUP}'"));
    let mut answer = world.hivebus("answer --agent ann --repo '<i>'");
    let answerer = Running::start(answer.env("HIVEBUS_HOME", demo.dir.join("home")));
    answerer.line();
    let mut named = world.hivebus(&format!("inbox --agent '{MARKUP}'"));
    Running::start(named.env("HIVEBUS_HOME", demo.dir.join("home")))
        .finish()
        .fails("is not a valid name");

    let searched = format!("/log?from={}", MARKUP.replace('=', "%3D"));
    for (path, text) in [
        ("/log?type=boardroom.*", "No entry matches"),
        ("/", MARKUP),
        ("/agents", MARKUP),
        ("/work", MARKUP),
        (&change, &format!("+{MARKUP}")),
        (&task, MARKUP),
        (&thread, MARKUP),
        (&searched, "No entry matches"),
        ("/spend", "Budget: "),
    ] {
        tab.go(path);
        tab.sees(text);
        // This one arrives by the stream, and the others in the page itself.
        if path.contains("boardroom.*") {
            demo.ok(&format!("say --to ann '{MARKUP}'"));
            tab.sees(MARKUP);
        }
        let made = tab
            .0
            .run("return document.querySelectorAll('main :is(img, b, i:not([class]))').length");
        assert_eq!(made.unwrap(), 0, "{path}");
    }
    assert_eq!(tab.0.post("/se/log", json!({ "type": "browser" })).unwrap(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver; run tests/run"]
fn a_banner_says_when_the_bus_is_away_and_the_page_catches_up() {
    let world = World::new();
    let (_dashboard, _, link) = serve(&world);
    let tab = Tab::entering(&world, &link);
    tab.go("/log");
    assert!(!tab.text().contains("The bus is away"));
    world.ok("stop");
    tab.sees("The bus is away");
    world.ok("say --agent ann --to ann 'back again'");
    tab.sees("back again");
    assert!(!tab.text().contains("The bus is away"));
}
