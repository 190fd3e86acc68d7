//! Minted tokens and token files, from the commands.

use hivebus_protocol::Digest;

use super::{call, listening, serve};
use crate::world::{Running, World};

const ROSTER: &str = "/v0/agents/sessions";

pub fn mint(world: &World, arguments: &str) -> String {
    world.run(&format!("token create {arguments}")).success().stdout.trim().into()
}

#[test]
fn with_no_auth_option_only_minted_tokens_are_accepted() {
    let world = World::new();
    let early = mint(&world, "early --role worker");
    let (_bus, url) = serve(&world, "");
    let late = mint(&world, "late");
    let statuses = ["", "guess", &early, &late].map(|token| call(&url, ROSTER, token, "").0);
    assert_eq!(statuses, [401, 401, 200, 200]);
    let listed = world.run("token list").success().stdout;
    assert!(listed.contains("early") && listed.contains("operator") && !listed.contains(&late));

    let say = format!("say --server {url} --from ci --to ci hello");
    world.run(&say).fails("--worker-token");
    world.run(&format!("{say} --worker-token {early}")).fails("operator");
    Running::start(world.hivebus(&say).env("HIVEBUS_OPERATOR_TOKEN", &late)).finish().success();

    world.ok("token revoke late");
    world.run(&format!("{say} --operator-token {late}")).fails("revoked");
    world.run("token revoke late").fails("no token has the id");
    world.run("token create early").fails("exists");
}

#[test]
fn an_agent_cannot_mint_a_token() {
    let world = World::new();
    Running::start(world.hivebus("token create mine").env("CLAUDECODE", "1"))
        .finish()
        .fails("operator's command");
    assert_eq!(world.ok("token list")["tokens"], serde_json::json!([]));
}

#[test]
fn each_of_v0s_sources_is_read() {
    let world = World::new();
    let tokens =
        format!(r#"[{{"id":"ops","role":"operator","key_hash":"{}"}}]"#, Digest::of(b"secret"));
    world.write("tokens.json", format!("\u{feff}# saved on Windows\r\n\r\n{tokens}\r\n"));
    for (flags, variable, value) in [
        ("--tokens-file tokens.json", "HIVEBUS_TOKENS_JSON", ""),
        ("", "HIVEBUS_TOKENS_FILE", "tokens.json"),
        ("", "HIVEBUS_TOKENS_JSON", &tokens),
    ] {
        let mut command = world.hivebus(&format!("serve --listen 127.0.0.1:0 {flags}"));
        let (_bus, url) = listening(Running::start(command.env(variable, value)));
        assert_eq!(["secret", "other"].map(|token| call(&url, ROSTER, token, "").0), [200, 401]);
    }
    let mut command = world.hivebus("serve --listen 127.0.0.1:0");
    Running::start(command.env("HIVEBUS_API_VERIFY_KEY", "short")).finish().fails("verify key");
}
