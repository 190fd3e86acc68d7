//! `say`, `ask` and `listen`, as a script would run them.

use serde_json::Value;

use super::{ANSWERING, Client, Letter, string};
use crate::journal::Event;
use crate::stage::pause;

pub(super) fn write(mut client: Client) {
    while client.stage.is_sending() {
        if client.count.is_multiple_of(3) {
            ask(&mut client);
        } else {
            say(&mut client);
        }
        client.rest(200);
    }
}

pub(super) fn read(client: Client) {
    client.note_opening();
    client.stage.keep(&client.name, client.command("listen --follow --ack"), |mut listen| {
        while let Some(line) = listen.line() {
            let line: Value = line.parse().unwrap_or_default();
            if line["status"] == "bus_down" {
                continue;
            }
            let (message, signer) = (&line["message"], &line["message"]["signer"]);
            let proof = match signer["status"].as_str() {
                Some("verified") => &signer["fingerprint"],
                Some("unsigned") => &signer["token"],
                _ => &signer["status"],
            };
            client.note_delivery(
                &message["sender_participant_id"],
                &message["body"],
                Some(string(proof)),
            );
        }
        client.note_opening();
    });
}

/// Repeats the command under one id until it gives a receipt.
fn say(client: &mut Client) {
    let Letter { id, to, text } = client.compose_for_anyone();
    while client.stage.is_sending() {
        let mut say = client.command(&format!("say --message-id {id} --to {to}"));
        if let Some(receipt) = client.stage.attempt(&client.name, say.arg(&text)) {
            return client.note_receipt(&receipt["message_id"], &receipt, Some(&text));
        }
        pause(50);
    }
}

/// A built-in question goes to its answerer before it is committed, and any other after.
fn ask(client: &mut Client) {
    let answerer = ANSWERING[client.random.usize(..ANSWERING.len())].answerer();
    let kind = if client.random.bool() { "repo_status" } else { "echo" };
    let words = client.next_id();
    // Between rounds an answer is owed, however slow the machine. During one, it may never come.
    let timeout = if client.stage.is_calm() { "20s" } else { "2s" };
    let mut ask =
        client.command(&format!("ask --timeout {timeout} --to {answerer} --type {kind} {words}"));
    ask.arg("--repo").arg(client.stage.repository());
    let report = client.stage.attempt(&client.name, &mut ask).unwrap_or_default();
    if report["response_status"] == "answered" {
        client.stage.journal.note(Event::Answered {
            asker: client.name.clone(),
            answerer,
            question: string(&report["query"]["message_id"]),
            answer: string(&report["answer"]["message_id"]),
        });
    }
}
