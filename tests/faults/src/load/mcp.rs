//! The tools `say` and `read`, called as a coding agent's CLI would.

use serde_json::{Value, json};

use super::{Client, Letter, string};
use crate::stage::{Process, pause};

/// The tool takes no message id, so a call that failed is not repeated: it may have been stored.
pub(super) fn write(mut client: Client) {
    let (stage, label) = (client.stage, client.name.clone());
    stage.keep(&label, client.command("mcp"), |mut server| {
        let mut alive = greet(&mut server).is_some();
        while alive && stage.is_sending() {
            let Letter { to, text, .. } = client.compose_for_anyone();
            let result = use_tool(&mut server, "say", json!({ "to": to, "text": text }));
            alive = result.is_some();
            if let Some(id) = result.unwrap_or_default().iter().find_map(|line| line.get("stored"))
            {
                client.note_receipt(id, &Value::Null, Some(&text));
            }
            client.rest(150);
        }
        server.run_out();
    });
}

pub(super) fn read(client: Client) {
    client.note_opening();
    client.stage.keep(&client.name, client.command("mcp"), |mut server| {
        greet(&mut server);
        while let Some(lines) = use_tool(&mut server, "read", json!({ "wait_seconds": 5 })) {
            for message in lines.iter().filter(|line| line["kind"] == "message") {
                // This door does not name a v0 caller's token.
                let signer =
                    Some(string(&message["signer"])).filter(|signer| !signer.contains("unsigned"));
                client.note_delivery(&message["from"], &message["says"], signer);
            }
            pause(20);
        }
        client.note_opening();
    });
}

fn greet(server: &mut Process) -> Option<()> {
    let about = json!({ "name": "faults", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about });
    call(server, "initialize", hello)?;
    server.tell(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
}

/// The lines of JSON in a tool's result, or nothing if the server has gone.
fn use_tool(server: &mut Process, name: &str, arguments: Value) -> Option<Vec<Value>> {
    let result = call(server, "tools/call", json!({ "name": name, "arguments": arguments }))?;
    Some(
        string(&result["content"][0]["text"])
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect(),
    )
}

fn call(server: &mut Process, method: &str, params: Value) -> Option<Value> {
    server.tell(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))?;
    Some(server.line()?.parse::<Value>().ok()?["result"].take())
}
