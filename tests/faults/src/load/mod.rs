//! The load: a writer and a reader at every door, questions, leases and a fleet.

mod commands;
mod fleet;
mod leases;
mod mcp;
mod stream;
mod v0;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::thread::Scope;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

pub(crate) use self::fleet::PARTICIPANTS;
pub(crate) use self::stream::{SABOTEUR, Stream};
use crate::door::{Door, ROOM, Site, readers_of};
use crate::journal::{Event, Receipt};
use crate::stage::{Setting, Stage, output_of, pause};

/// The doors behind which a checkout answers.
pub(crate) const ANSWERING: [Door; 2] = [Door::Unix, Door::Quic];

/// Messages that a stream has in flight at once, so that a kill finds a commit under way.
const BURST: usize = 6;

/// How much the load slows down between rounds, so that a busy machine has time for the fleet.
const CALM: u64 = 8;

/// One client's share of the load.
struct Client<'a> {
    stage: &'a Stage,
    setting: Setting,
    door: Door,
    name: String,
    random: Rng,
    count: u64,
}

/// A message that has been noted as being sent.
struct Letter {
    id: String,
    to: String,
    text: String,
}

/// Starts every client, once all names can reach each other.
pub(crate) fn start<'s>(
    stage: &'s Stage,
    scope: &'s Scope<'s, '_>,
    setting: &Setting,
    random: &mut Rng,
) -> Result<()> {
    fleet::start(stage, scope)?;
    introduce(stage, scope, setting)?;
    let mut spawn = |door: Door, part: &str, work: fn(Client)| {
        let (setting, name, random) = (setting.clone(), door.name(part), random.fork());
        scope.spawn(move || work(Client { stage, setting, door, name, random, count: 0 }));
    };
    for door in Door::OF_COMMANDS {
        spawn(door, "reader", commands::read);
        spawn(door, "writer", commands::write);
    }
    spawn(Door::V0, "reader", v0::read);
    spawn(Door::V0, "writer", v0::write);
    spawn(Door::Mcp, "reader", mcp::read);
    spawn(Door::Mcp, "writer", mcp::write);
    spawn(Door::Unix, "burster", burst);
    spawn(Door::Http, "burster", burst);
    for (door, part) in leases::CONTENDERS {
        spawn(door, part, leases::contend);
    }
    spawn(Door::Unix, "person", fleet::direct);
    Ok(())
}

fn introduce<'s>(stage: &'s Stage, scope: &'s Scope<'s, '_>, setting: &Setting) -> Result<()> {
    let mut names = readers_of(ROOM);
    for (door, reader) in names.iter().filter_map(|name| Some((Door::of(name)?, name))) {
        output_of(stage.through(setting, door, reader, "room join").arg(ROOM))?;
    }
    for door in ANSWERING {
        let mut answer =
            stage.through(setting, door, &door.answerer(), "answer --resolver echo=cat");
        answer.arg("--repo").arg(stage.repository());
        stage.serve(scope, door.answerer(), answer);
        names.push(door.answerer());
    }
    v0::register(stage, setting)?;
    let contenders = leases::CONTENDERS.map(|(door, part)| door.name(part));
    for name in contenders.iter().map(String::as_str).chain([SABOTEUR]) {
        Stream::direct(stage, name)?.open()?;
        output_of(stage.at(Site::Hub, "grant --role load --send lease.*,faults.*").arg(name))?;
    }
    Site::BOTH.into_iter().try_for_each(|site| {
        stage.wait_for(|| {
            let known = output_of(&mut stage.at(site, "who")).unwrap_or_default();
            let unknown = names.iter().find(|name| !known.contains(*name));
            unknown.map(|name| format!("{name} to be known at {}", site.name()))
        })
    })
}

/// Waits until every part of the load has got something done since now.
pub(crate) fn catch_up(stage: &Stage) -> Result<()> {
    let mut missing = BTreeSet::from(["a merge".to_owned()]);
    missing.extend(Door::ALL.map(|door| format!("a receipt for {}", door.writer())));
    missing.extend(Door::ALL.map(|door| format!("mail for {}", door.reader())));
    missing.extend(Door::OF_COMMANDS.map(|door| format!("an answer for {}", door.writer())));
    missing.extend(
        leases::CONTENDERS.map(|(door, part)| format!("a receipt for {}", door.name(part))),
    );
    let mut cursor = stage.journal.len();
    stage.wait_for(|| {
        stage.journal.read(&mut cursor, |event| {
            missing.remove(&match event {
                Event::Receipt(Receipt { from, .. }) => format!("a receipt for {from}"),
                Event::Delivered { reader, .. } => format!("mail for {reader}"),
                Event::Answered { asker, .. } => format!("an answer for {asker}"),
                Event::Done(_) => "a merge".into(),
                _ => return,
            });
        });
        (!missing.is_empty()).then(|| Vec::from_iter(missing.clone()).join(", "))
    })
}

/// Stops sending, and waits for the mail and the tasks that are owed.
pub(crate) fn finish(stage: &Stage) -> Result<()> {
    stage.stop_sending();
    stage.journal.note(Event::Draining);
    let (mut addressees, mut owed, mut arrived) = (HashMap::new(), HashSet::new(), HashSet::new());
    let (mut cursor, mut fleet) = (0, Some("the fleet to finish"));
    stage.wait_for(|| {
        stage.journal.read(&mut cursor, |event| match event.clone() {
            Event::Sending { to, text, .. } => drop(addressees.insert(text, to)),
            Event::Receipt(Receipt { text: Some(text), .. }) => {
                let readers = addressees.get(&text).map(|to| readers_of(to)).unwrap_or_default();
                owed.extend(readers.into_iter().map(|reader| (reader, text.clone())));
            }
            Event::Delivered { reader, text, .. } => drop(arrived.insert((reader, text))),
            Event::FleetAtRest => fleet = None,
            _ => {}
        });
        owed.retain(|delivery| !arrived.contains(delivery));
        (!owed.is_empty()).then(|| format!("{} deliveries", owed.len())).or(fleet.map(String::from))
    })
}

/// Sends mail in bursts on a stream of the run's own, to the readers that can keep up.
fn burst(mut client: Client) {
    let Ok(mut stream) = Stream::through(&client) else { return };
    let readers = Door::OF_COMMANDS.map(Door::reader);
    while client.stage.is_sending() {
        let letters: Vec<_> = (0..BURST).map(|_| client.compose(&readers)).collect();
        let sends = letters.iter().map(|Letter { id, to, text }| {
            stream.sending(id, Some(to), "boardroom.message", &json!({ "text": text }), &json!({}))
        });
        let sends: Vec<_> = sends.collect();
        stream
            .call_all(&sends, |index, reply| client.note_reply(reply, Some(&letters[index].text)));
        client.rest(150);
    }
}

impl Client<'_> {
    /// Pauses for up to so many milliseconds, and longer between rounds.
    fn rest(&mut self, most: u64) {
        let factor = if self.stage.is_calm() { CALM } else { 1 };
        pause(self.random.u64(..most) * factor);
    }

    fn next_id(&mut self) -> String {
        self.count += 1;
        format!("{}-{}", self.name.replace('/', "-"), self.count)
    }

    /// A new message for one of `addressees`. Some take several pages and packets.
    fn compose(&mut self, addressees: &[String]) -> Letter {
        let (id, to) = (self.next_id(), addressees[self.random.usize(..addressees.len())].clone());
        let words = if self.random.u8(..20) == 0 { 900 } else { 20 };
        let text = format!("{id}{}", " mail".repeat(self.random.usize(..words)));
        let from = self.name.clone();
        self.stage.journal.note(Event::Sending { from, to: to.clone(), text: text.clone() });
        Letter { id, to, text }
    }

    /// A new message for any reader that this door can reach. Nothing of v0's crosses a link.
    fn compose_for_anyone(&mut self) -> Letter {
        let apart = |door| [[self.door, door], [door, self.door]].contains(&[Door::V0, Door::Far]);
        let readers = Door::ALL.into_iter().filter(|door| !apart(*door)).map(Door::reader);
        let rooms = [ROOM; 2].into_iter().filter(|_| self.door != Door::V0).map(String::from);
        let addressees: Vec<_> = readers.chain(rooms).collect();
        self.compose(&addressees)
    }

    fn note_receipt(&self, id: &Value, about: &Value, text: Option<&str>) {
        self.stage.journal.note(Event::Receipt(Receipt {
            from: self.name.clone(),
            id: string(id),
            seq: about["seq"].as_u64(),
            text: text.map(String::from),
            repeated: about["duplicate"] == true,
        }));
    }

    /// Notes a stream's reply to a send.
    fn note_reply(&self, reply: &Value, text: Option<&str>) {
        match reply.get("receipt") {
            Some(receipt) => self.note_receipt(&receipt["id"], receipt, text),
            None => self.stage.journal.note(Event::Refused(string(&reply["refused"]["code"]))),
        }
    }

    fn note_opening(&self) {
        self.stage.journal.note(Event::Opening { reader: self.name.clone() });
    }

    fn note_delivery(&self, from: &Value, text: &Value, signer: Option<String>) {
        let (reader, from, text) = (self.name.clone(), string(from), string(text));
        self.stage.journal.note(Event::Delivered { reader, from, text, signer });
    }

    fn command(&self, line: &str) -> std::process::Command {
        self.stage.through(&self.setting, self.door, &self.name, line)
    }
}

/// The string in `value`. Anything else gives an empty one, which matches nothing in a log.
pub(crate) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
