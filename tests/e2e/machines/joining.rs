//! Enrolling, being refused, leaving, and being shut out.

use std::io::Write;

use hivebus_protocol::SecretKey;
use hivebus_quic::Invitation;

use super::{accepting, agent, invite, linked, text};
use crate::world::{Running, World, eventually};

#[test]
fn the_printed_command_enrols_a_machine_whose_names_all_go_below_its_prefix() {
    let (hub, lab) = (World::new(), World::new());
    hub.ok("inbox --agent boss");
    let invitation = invite(&hub, "lab", "");
    lab.ok(text(&invitation["command"]).strip_prefix("hivebus ").unwrap());
    for line in ["inbox", "inbox --agent ann", "inbox --agent lab/bob", "key rotate ann"] {
        lab.ok(line);
    }
    lab.ok("say --from boss --to boss hello");
    assert!(hub.run("inbox --agent boss").success().stdout.contains("lab/boss"));
    let agents = hub.ok("who")["agents"].take();
    let names: Vec<_> =
        agents.as_array().unwrap().iter().map(|agent| text(&agent["name"])).collect();
    assert_eq!(names[..5], ["boss", "lab", "lab/ann", "lab/bob", "lab/boss"]);
    assert!(names[5].starts_with("lab/tester@"), "{names:?}");
    assert_eq!(agent(&hub, "lab")["enrolled"], true);
    assert!(!lab.home().database().exists());

    let secret = text(&invitation["invitation"]).parse::<Invitation>().unwrap().ticket.reveal();
    assert!(!hub.run("audit export").success().stdout.contains(&secret));
    assert!(lab.run("doctor").stdout.contains("stored, fetched and verified"));
    lab.run("grant lab/ann --role x").fails("on the bus's machine");
    hub.ok("audit verify");
}

#[test]
fn a_wrong_bus_key_a_reused_and_an_expired_invitation_each_have_their_own_error() {
    let (hub, other) = (World::new(), World::new());
    let (lab, brief) = (invite(&hub, "lab", ""), invite(&hub, "farm", "--ttl 1s"));
    let ends = hivebus_client::now() + std::time::Duration::from_secs(1);
    let mut misled: Invitation = text(&lab["invitation"]).parse().unwrap();
    misled.bus_key = SecretKey::generate().public();
    other.pipe("join", misled.reveal()).fails("does not have the pinned key");

    let first = accepting(&lab);
    first.pipe("join", lab.to_string()).success();
    other.pipe("join", lab.to_string()).fails("has already been used");
    eventually("the invitation's second is over", || (hivebus_client::now() > ends).then_some(()));
    other.pipe("join", brief.to_string()).fails("has expired");

    let withdrawn = invite(&hub, "shed", "");
    hub.ok(&format!("revoke {}", text(&withdrawn["ticket"])));
    other.pipe("join", withdrawn.to_string()).fails("withdrew");
    assert_eq!(other.ok("join --show")["status"], "local");
}

#[test]
fn mistakes_are_explained_and_change_nothing() {
    let (hub, lab) = (World::new(), World::new());
    hub.run("invite 'two words' --quic 127.0.0.1:0").fails("not a valid prefix");
    hub.run("invite lab --quic 127.0.0.1:0 --address me@hub").fails("HOST:PORT");
    assert!(!hub.path(".hivebus/bus.quic").exists());
    let invitation = invite(&hub, "lab", "");
    let (url, address) = (text(&invitation["invitation"]), text(&invitation["address"]));
    hub.pipe("join", url).fails("own bus");
    let cut = lab.run(&format!("join {}", &url[..url.len() - 2])).fails("not a whole invitation");
    assert!(!cut.stderr.contains("quic://"));
    lab.run("join").fails("not a whole invitation");
    lab.run(&format!("join {address}")).fails("hivebus invite");
    lab.run(&format!("who --server {address}")).fails("hivebus invite");
    Running::start(lab.hivebus(&format!("join {url}")).env("CLAUDECODE", "1"))
        .finish()
        .fails("own terminal");
    assert!(!lab.path(".hivebus/hubs.json").exists());

    lab.pipe("join", format!("\u{feff}{url}\r\n")).success();
    lab.write(".hivebus/hubs.json", "{");
    lab.run("who").fails("hubs.json");
}

#[test]
fn a_machine_can_leave_name_the_bus_for_one_command_and_come_back() {
    let (hub, lab) = linked();
    let bus = lab.ok("join --show")["bus"].take();
    let address = text(&bus["address"]);
    assert_eq!(lab.ok("join --leave")["others"][0], bus);
    lab.ok("inbox --agent local");
    lab.ok(&format!("inbox --agent once --server {address}"));
    assert!(agent(&hub, "lab/local").is_null() && !agent(&hub, "lab/once").is_null());

    let wrong = SecretKey::generate().public();
    lab.run(&format!("join {address} --bus-key {wrong}")).fails("pinned key");
    assert_eq!(lab.ok(&format!("join {address}"))["bus"], bus);
    assert!(agent(&lab, "local").is_null() && !agent(&lab, "lab/once").is_null());
    assert_eq!(lab.ok("stop")["status"], "stopped");
    lab.ok("who");
}

#[test]
fn revoking_a_machine_shuts_all_its_agents_out_and_a_new_invitation_lets_them_back() {
    let (hub, lab) = linked();
    lab.repo("app");
    let answerer = lab.answerer("app", "app");
    hub.ok("revoke lab");
    answerer.finish().fails("shut this machine out");
    lab.run("inbox --agent new").fails("shut this machine out");
    hub.run("invite lab").fails("key release lab");
    hub.ok("key release lab");
    lab.pipe("join", invite(&hub, "lab", "").to_string()).success();
    lab.ok("inbox --agent app");
}

#[test]
fn a_coding_agent_on_a_joined_machine_answers_on_the_hub() {
    let (hub, lab) = linked();
    lab.repo("app");
    let (stdin, mut cli) = std::io::pipe().unwrap();
    let server = Running::start(lab.hivebus("mcp --cli claude --repo app").stdin(stdin));
    let hello = serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": { "name": "test", "version": "1" },
    }});
    writeln!(cli, "{hello}").unwrap();
    server.line();
    writeln!(cli, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#).unwrap();
    let name = eventually("the agent is on the hub", || {
        let agents = hub.ok("who --online")["agents"].take();
        let answering = agents.as_array()?.iter().find(|agent| agent["answers"].is_array())?;
        Some(text(&answering["name"]).to_owned())
    });
    assert!(name.starts_with("lab/"), "{name}");
    let report = hub.ok(&format!("ask --timeout 50s --to {name} --type repo_status"));
    assert_eq!(report["response_status"], "answered");
    assert!(!lab.home().database().exists());
}
