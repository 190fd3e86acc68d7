//! The faults, in rounds. A round holds every kind, in an order that the seed chooses.

use std::fs;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::{Signal, kill_process};
use serde::Serialize;
use serde_json::json;

use crate::door::{Door, Site};
use crate::journal::{Event, Receipt};
use crate::load::{self, ANSWERING, PARTICIPANTS, SABOTEUR, Stream, string};
use crate::stage::{Direction, Stage, lock, participant_of, pause};

/// Whatever a round does not spend on others, it spends on the hub's bus.
const KILLS_IN_A_ROUND: usize = 50;

/// How long a stall, a full disk or a clock that is behind lasts, while other faults go on.
const SPELL_MILLISECONDS: std::ops::Range<u64> = 500..2500;

/// How far the clock jumps: from a minute to a day.
const JUMPS_IN_SECONDS: [i64; 4] = [60, 600, 3600, 24 * 3600];

/// How long a kill waits for the bus to be at work again.
const RESPITE: Duration = Duration::from_secs(1);

/// The size of the events that use up what room the database's files still have.
const BALLAST_BYTES: usize = 256 << 10;

/// The label of the hub's bus.
const HUB: &str = "hub/bus";

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Fault {
    Kill(Victim),
    Cut(Door, Direction),
    /// SIGSTOP for a spell.
    Freeze(Victim),
    /// Nobody takes this door's reader's output for a spell.
    Ignore(Door),
    /// A connection asks for pages of the log, and reads none.
    Hog,
    /// The hub's disk is full until the bus has failed to write to it, and for a spell after.
    FullDisk,
    ClockForward,
    ClockBack,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Victim {
    Bus(&'static str),
    /// A link's process, or the NATS server.
    Link(&'static str),
    Client(String),
    /// `up`, which takes every participant with it.
    Fleet,
    Participant(&'static str),
}

/// Runs whole rounds. After each, every part of the load must get going again by itself.
pub(crate) fn inject<'s>(
    stage: &'s Stage,
    scope: &'s Scope<'s, '_>,
    kills: usize,
    random: &mut Rng,
) -> Result<()> {
    let rounds = kills.div_ceil(KILLS_IN_A_ROUND);
    load::catch_up(stage)?;
    for number in 1..=rounds {
        let (began, mut spells) = (Instant::now(), Vec::new());
        stage.set_storming(true);
        for fault in round(random) {
            let mut own = random.fork();
            match fault {
                Fault::Kill(_) => apply(stage, fault, &mut own)?,
                Fault::FullDisk => {
                    // A kill before the failed write would leave the fault unproven.
                    fill_disk(stage)?;
                    spells.push(scope.spawn(move || apply(stage, fault, &mut own)));
                }
                _ => spells.push(scope.spawn(move || apply(stage, fault, &mut own))),
            }
        }
        for spell in spells {
            spell.join().ok().context("a fault panicked")??;
        }
        stage.set_storming(false);
        let hurt = began.elapsed();
        load::catch_up(stage)?;
        let healed = began.elapsed() - hurt;
        eprintln!(
            "Round {number} of {rounds} took {hurt:.1?}, and all was working {healed:.1?} later."
        );
    }
    Ok(())
}

fn round(random: &mut Rng) -> Vec<Fault> {
    let mut victims = vec![Victim::Bus("far/bus"), Victim::Fleet];
    victims.extend(["hub/link", "far/link", "nats"].map(Victim::Link));
    victims.extend(PARTICIPANTS.map(Victim::Participant));
    let clients = Door::ALL.into_iter().flat_map(|door| [door.reader(), door.writer()]);
    victims.extend(clients.chain(ANSWERING.map(Door::answerer)).map(Victim::Client));
    victims.resize(KILLS_IN_A_ROUND, Victim::Bus(HUB));

    let mut faults: Vec<_> = victims.into_iter().map(Fault::Kill).collect();
    for door in Door::ALL {
        faults.extend([Direction::ToBus, Direction::FromBus].map(|way| Fault::Cut(door, way)));
        faults.push(Fault::Freeze(Victim::Client(door.reader())));
    }
    let participant = PARTICIPANTS[random.usize(..PARTICIPANTS.len())];
    let door = Door::OF_COMMANDS[random.usize(..Door::OF_COMMANDS.len())];
    faults.extend([
        Fault::Freeze(Victim::Participant(participant)),
        Fault::Ignore(door),
        Fault::Hog,
    ]);
    faults.extend([Fault::FullDisk, Fault::ClockForward, Fault::ClockBack, Fault::ClockBack]);
    random.shuffle(&mut faults);
    faults
}

/// Returns once the fault has taken effect and is over.
fn apply(stage: &Stage, fault: Fault, random: &mut Rng) -> Result<()> {
    let spell = random.u64(SPELL_MILLISECONDS);
    let jump = JUMPS_IN_SECONDS[random.usize(..JUMPS_IN_SECONDS.len())];
    match &fault {
        Fault::Kill(victim) => {
            // Some kills should find the bus still recovering from the last.
            if random.u8(..5) > 0 {
                wait_for_a_receipt(stage, RESPITE)?;
            }
            pause(random.u64(..200));
            signal(stage, victim, Signal::KILL)?;
        }
        Fault::Cut(door, direction) => {
            let cuts = &stage.cuts[door];
            cuts.order(*direction);
            stage.wait_for(|| cuts.is_due(*direction).then(|| format!("traffic at {door:?}")))?;
        }
        Fault::Freeze(victim) => {
            let pid = signal(stage, victim, Signal::STOP)?;
            pause(spell);
            // It may have been killed meanwhile.
            let _ = kill_process(pid, Signal::CONT);
        }
        Fault::Ignore(door) => {
            *lock(&stage.ignored) = Some(door.reader());
            pause(SPELL_MILLISECONDS.end + spell);
            *lock(&stage.ignored) = None;
        }
        Fault::Hog => hog(stage, spell)?,
        Fault::FullDisk => {
            for _ in 0..10 {
                pause(spell / 10);
                stage.disk.fill()?;
            }
            stage.disk.free()?;
        }
        Fault::ClockForward => stage.clock.advance(jump)?,
        Fault::ClockBack => stage.clock.set_back(jump, &stage.journal, || {
            wait_for_a_receipt(stage, Duration::MAX)?;
            pause(spell);
            wait_for_a_receipt(stage, Duration::MAX)
        })?,
    }
    stage.journal.note(Event::Fault(fault));
    Ok(())
}

/// Waits until the victim has a process, so that only signals that hit are counted.
fn signal(stage: &Stage, victim: &Victim, signal: Signal) -> Result<rustix::process::Pid> {
    let mut hit = None;
    stage.wait_for(|| {
        hit = match victim {
            Victim::Bus(label) | Victim::Link(label) => stage.signal(label, Some, signal),
            Victim::Client(name) => stage.signal(name, Some, signal),
            Victim::Fleet => stage.signal("hub/up", Some, signal),
            Victim::Participant(name) => {
                stage.signal("hub/up", |up| participant_of(up, name), signal)
            }
        };
        hit.is_none().then(|| format!("a process of {victim:?}"))
    })?;
    hit.context("nothing was signalled")
}

/// Waits until the hub has given a receipt, or for `limit`.
fn wait_for_a_receipt(stage: &Stage, limit: Duration) -> Result<()> {
    let (mut cursor, began, mut seen) = (stage.journal.len(), Instant::now(), false);
    stage.wait_for(|| {
        stage.journal.read(&mut cursor, |event| {
            seen |= matches!(event, Event::Receipt(it) if Site::of(&it.from) == Site::Hub);
        });
        (!seen && began.elapsed() < limit).then(|| "a receipt".into())
    })
}

fn hog(stage: &Stage, spell: u64) -> Result<()> {
    let stream = Stream::of_saboteur(stage)?;
    let ask = || {
        let mut connection = stream.open()?;
        (0..32).try_for_each(|n| {
            connection.write(&json!([n, { "read": { "limit": 512 } }]).to_string())
        })?;
        pause(spell);
        anyhow::Ok(())
    };
    stage.wait_for(|| ask().err().map(|_| "a connection to leave unread".into()))
}

/// Fills the disk, and makes the bus write until it complains that a write failed.
///
/// Mail would not get that far, since the bus refuses it early. A granted event does.
fn fill_disk(stage: &Stage) -> Result<()> {
    let mut stream = Stream::of_saboteur(stage)?;
    stage.wait_for(|| stream.open().err().map(|_| "the bus".into()))?;
    let failures = || {
        let errors = fs::read_to_string(stage.errors_of(HUB)).unwrap_or_default();
        errors.matches("the bus cannot use").count()
    };
    let (before, payload) = (failures(), json!({ "ballast": "-".repeat(BALLAST_BYTES) }));
    stage.disk.shrink()?;
    stage.wait_for(|| {
        if let Err(error) = stage.disk.fill() {
            return Some(format!("the disk to fill: {error}"));
        }
        let (from, id) = (SABOTEUR.into(), format!("ballast-{}", stage.journal.len()));
        let reply = stream.call(stream.sending(&id, None, "faults.ballast", &payload, &json!({})));
        stage.journal.note(match reply["receipt"]["seq"].as_u64() {
            Some(seq) => Event::Receipt(Receipt { from, id, seq: Some(seq), ..Receipt::default() }),
            None => Event::Refused(string(&reply["refused"]["code"])),
        });
        (failures() == before).then(|| "the bus to find its disk full".into())
    })
}
