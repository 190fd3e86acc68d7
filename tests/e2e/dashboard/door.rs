//! Who gets in, and what each role may do.

use serde_json::{Value, json};

use super::browser::http;
use super::serve;
use crate::fleet::rig::Rig;
use crate::world::{World, eventually};

const PATHS: [&str; 9] = [
    "/",
    "/agents",
    "/work",
    "/spend",
    "/log",
    "/task?id=t-1",
    "/evidence/c-1",
    "/page.js",
    "/nowhere",
];

/// Opens a link as a browser does.
fn follow(link: &str) -> ureq::http::Response<ureq::Body> {
    http().get(link).header("sec-fetch-mode", "navigate").call().unwrap()
}

/// Someone with a cookie.
struct Person<'a>(&'a str, String);

impl<'a> Person<'a> {
    fn entering(url: &'a str, link: &str) -> Self {
        let response = follow(link);
        assert_eq!(response.status(), 303);
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("; HttpOnly") && cookie.contains("; SameSite="), "{cookie}");
        Self(url, cookie.split(';').next().unwrap().into())
    }

    fn invited(world: &World, url: &'a str, name: &str, role: &str) -> Self {
        Self::entering(
            url,
            world.ok(&format!("dashboard link {name} --role {role}"))["link"].as_str().unwrap(),
        )
    }

    fn get(&self, path: &str) -> (u16, String) {
        let mut response =
            http().get(format!("{}{path}", self.0)).header("cookie", &self.1).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    fn post(&self, path: &str, origin: Option<&str>, deed: &Value, text: &str) -> u16 {
        let request = http().post(format!("{}{path}", self.0)).header("cookie", &self.1);
        let request =
            origin.into_iter().fold(request, |request, origin| request.header("origin", origin));
        request.send_form([("deed", &*deed.to_string()), ("text", text)]).unwrap().status().as_u16()
    }

    fn act(&self, deed: Value, text: &str) -> u16 {
        self.post("/act", Some(self.0), &deed, text)
    }
}

#[test]
fn a_request_with_no_cookie_gets_nothing_and_a_link_works_once() {
    let world = World::new();
    let (dashboard, url, link) = serve(&world);
    assert_eq!(http().get(&link).call().unwrap().status(), 400);
    let owner = Person::entering(&url, &link);
    assert_eq!(follow(&link).status(), 401);
    let (name, secret) = owner.1.split_once('=').unwrap();
    for stranger in [
        String::new(),
        format!("{name}=guess"),
        format!("{name}={}", link.rsplit('/').next().unwrap()),
    ] {
        let stranger = Person(&url, stranger);
        for path in PATHS {
            let (status, body) = stranger.get(path);
            assert!(status == 401 && body.starts_with("you are not signed in"), "{path}: {body}");
        }
        assert_eq!(stranger.act(json!({ "pause": "everything" }), ""), 401);
    }
    assert!(owner.get("/").1.contains("No fleet has run on this bus"));
    let log = world.run("log --all").success().stdout;
    assert!(!log.contains(secret) && !log.contains(link.rsplit('/').next().unwrap()));

    // The log keeps the session, and that the link was used.
    drop(dashboard);
    let _again = world.start(&format!("dashboard --listen {}", url.trim_start_matches("http://")));
    assert_eq!(owner.get("/").0, 200);
    assert_eq!(follow(&link).status(), 401);
    assert_eq!(owner.post("/leave", Some(&url), &json!(null), ""), 200);
    assert_eq!(owner.get("/").0, 401);
}

#[test]
fn other_sites_and_other_names_for_this_one_are_refused() {
    let world = World::new();
    world.run("dashboard --listen 0.0.0.0:0").fails("off loopback");
    let (_dashboard, url, link) = serve(&world);
    let owner = Person::entering(&url, &link);
    let rebound =
        http().get(&url).header("cookie", &owner.1).header("host", "elsewhere.invalid").call();
    assert_eq!(rebound.unwrap().status(), 403);
    let pause = json!({ "pause": "everything" });
    for origin in [None, Some("null"), Some("http://elsewhere.invalid"), Some("http://127.0.0.1")] {
        assert_eq!(owner.post("/act", origin, &pause, ""), 403, "{origin:?}");
    }
    assert_eq!(world.run("log --type fleet.pause").success().stdout, "");
    let page = http().get(&url).header("cookie", &owner.1).call().unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}

#[test]
fn each_role_may_do_only_its_part_and_every_action_names_the_person() {
    let rig = Rig::new("[repos.app]\npath = 'app'\n[agents.coder]\ncommand = 'true'");
    let hash = rig.ok("policy apply --trust")["hash"].take();
    let (_dashboard, url, _) = serve(&rig);
    let [reader, writer, merger, owner] = ["read", "read-write", "merger", "owner"]
        .map(|role| Person::invited(&rig, &url, &format!("as-{role}"), role));
    let subject =
        json!({ "repo": "app", "change": "c-1", "head": "1", "target": "main", "policy": hash });
    let (pause, resume) = (
        json!({ "pause": { "agent": "coder" } }),
        json!({ "resume": [{ "agent": "coder" }, "lunch"] }),
    );
    let refused = [
        (&reader, json!({ "add_task": "app" })),
        (&reader, pause.clone()),
        (&reader, json!({ "dismiss": "any" })),
        (&writer, json!({ "approve": subject })),
        (&writer, json!({ "allow": ["a-1", hash] })),
        (&writer, json!({ "withdraw": "t-1" })),
        (&merger, json!({ "lift": subject })),
        (&merger, resume.clone()),
    ];
    for (person, deed) in refused {
        assert_eq!(person.act(deed.clone(), "words"), 403, "{deed}");
    }
    assert_eq!(
        rig.run("log --from dashboard --type 'work.*,fleet.*,pr.*,tool.*,alert.*'")
            .success()
            .stdout,
        ""
    );

    assert_eq!(writer.act(json!({ "add_task": "app" }), " "), 409);
    assert_eq!(
        writer.act(json!({ "add_task": "app" }), &format!("use ghp_{}", "a1B2".repeat(9))),
        422
    );
    assert_eq!(writer.act(json!({ "add_task": "app" }), "Tidy up"), 200);
    assert_eq!([writer.act(pause, "lunch"), owner.act(resume, "")], [200, 200]);
    let by =
        ["work.add", "fleet.pause", "fleet.resume"].map(|kind| rig.events(kind)[0]["by"].take());
    assert_eq!(by, ["as-read-write", "as-read-write", "as-owner"]);
    assert!(reader.get("/work").1.contains("Tidy up"));

    rig.ok("dashboard revoke as-read");
    eventually("the reader is shut out", || (reader.get("/work").0 == 401).then_some(()));
    rig.run("dashboard revoke as-read").fails("has no link or session");
}

#[test]
fn the_agents_page_has_unread_mail_and_the_files_that_two_are_changing() {
    let world = World::new();
    world.repo("app");
    world.git("app", "worktree add -q -b side ../side");
    let _answerers = [("ann", "app"), ("bob", "side")].map(|(name, dir)| {
        world.write(&format!("{dir}/README"), name);
        world.answerer(name, dir)
    });
    for _ in 0..3 {
        world.ok("say --agent ann --to bob hello");
    }
    let (_dashboard, url, link) = serve(&world);
    let owner = Person::entering(&url, &link);
    let page = eventually("they have answered", || {
        Some(owner.get("/agents").1).filter(|it| it.contains("ann, bob"))
    });
    assert!(page.contains(">README<") && page.contains(r#"<a href="/log?to=bob">3</a>"#), "{page}");
    assert!(owner.get("/log?q=hello&to=bob").1.contains(">stored<"));
    world.ok("inbox --agent bob --ack");
    assert!(owner.get("/log?q=hello&to=bob").1.contains(">read<"));
    assert!(owner.get("/log?q=goodbye").1.contains("No entry matches"));
}

#[test]
fn a_restore_ends_every_session() {
    let world = World::new();
    let (_dashboard, url, link) = serve(&world);
    let owner = Person::entering(&url, &link);
    for line in ["backup copy.db", "stop", "restore copy.db", "who"] {
        world.ok(line);
    }
    eventually("the owner is shut out", || (owner.get("/").0 == 401).then_some(()));
}

#[test]
fn a_tasks_page_shows_the_last_lines_of_its_output_however_many_pieces_they_take() {
    let wide = "agents.loud.command = \"seq -f '%1500g.' 1000\"";
    let rig =
        crate::fleet::rig::Rig::up(&format!("sandbox = 'none'\nrepos.app.path = 'app'\n{wide}"));
    let task = rig.ok("task add --wait Print")["id"].take();
    let (_dashboard, url, link) = serve(&rig.world);
    let (_, page) =
        Person::entering(&url, &link).get(&format!("/task?id={}", task.as_str().unwrap()));
    let shown = [800, 801, 900, 1000].map(|line| page.contains(&format!(" {line}.")));
    assert_eq!(shown, [false, true, true, true]);
}
