//! Carrying a Go database's threads and artifacts over. The bus vouches for them as imported.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use hivebus_contracts::case::{
    Actor, Artifact, Attached, Declared, Diagnosis, Event, LeaseReceipt, Moved, Opened, Posted,
    Promotion, Proposal, Receipt, Verification, WorkOrderRef,
};
use hivebus_protocol::{Code, Digest, Envelope, Refusal, limits};
use hivebus_rules::{Desk, Outcome, kind};
use hivebus_server::Config;
use hivebus_server::judge::Upload;
use serde::Deserialize;

use super::go::ThreadEvent;

/// The name of an author that the Go database does not name.
const NAMELESS: &str = "(go)";

/// Takes the events of every thread, in their order.
pub(super) struct Carrier {
    /// The bus that will have the artifacts.
    config: Config,
    /// The folders that may have Go's.
    folders: Vec<PathBuf>,
    /// Each thread's last promoted diagnosis and its author, for the receipt that follows.
    promoted: HashMap<String, (String, Diagnosis)>,
    /// The threads with a receipt that says `passed`. Older ones, which say nothing, then stop counting.
    passed: HashSet<String>,
}

/// The oldest name nothing but their tracking system.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GoReceipt {
    tracking_system: String,
    workledger_project: String,
    work_order_id: u64,
    work_order_title: String,
    optional_sync_targets: Option<Vec<String>>,
}

impl Carrier {
    pub(super) fn new(config: Config, folders: Vec<PathBuf>) -> Self {
        Self { config, folders, promoted: HashMap::new(), passed: HashSet::new() }
    }

    /// Records one event, and returns what it became.
    pub(super) fn carry(
        &mut self,
        desk: &mut Desk<'_>,
        row: &ThreadEvent,
    ) -> Outcome<Option<&'static str>> {
        let ThreadEvent { thread, kind, json, .. } = row;
        let event: Event = match kind.as_str() {
            "thread.created" => Opened { thread: parse(json)? }.into(),
            "thread.transitioned" => parse::<Moved>(json)?.into(),
            "worker.lease" => parse::<LeaseReceipt>(json)?.into(),
            "artifact.recorded" => self.evidence(parse(json)?)?,
            "envelope.appended" => {
                Posted { envelope: Envelope::decode(json).map_err(Refusal::from)?, work: None }
                    .into()
            }
            // An attempt at a promotion was only ever a diagnostic.
            _ => return Ok(None),
        };
        let name =
            if let Event::Posted(posted) = &event { &posted.envelope.from } else { NAMELESS };
        // A flag that an envelope set itself made nobody a verifier.
        desk.record(&Actor { verifier: false, ..Actor::import(name) }, thread, event.clone())?;
        if let Event::Posted(posted) = &event {
            self.note_promotion(desk, &posted.envelope)?;
        }
        Ok(Some(event.kind()))
    }

    /// Go's append refused these two, so an operator's promotion wrote them.
    fn note_promotion(&mut self, desk: &mut Desk<'_>, envelope: &Envelope) -> Outcome<()> {
        let Envelope { thread_id: thread, trace, payload, .. } = envelope;
        let passed = trace.promotion_status == "passed";
        let old = trace.promotion_status.is_empty() && !self.passed.contains(thread);
        if !(trace.verified && (passed || old)) {
            return Ok(());
        }
        let gated = |found: &Diagnosis| found.verified && found.missing_info.is_empty();
        let diagnosis = payload.parse().ok().filter(gated);
        if let (kind::DIAGNOSIS, Some(diagnosis)) = (envelope.kind.as_str(), diagnosis) {
            self.promoted.insert(thread.clone(), (envelope.from.clone(), diagnosis));
        }
        let receipt =
            payload.parse::<GoReceipt>().ok().filter(|_| envelope.kind == kind::WORK_ORDER);
        let whole = |own: &GoReceipt| own.work_order_id > 0 && !own.workledger_project.is_empty();
        let usable = |own: &GoReceipt| whole(own) || (old && !own.tracking_system.is_empty());
        let Some(receipt) = receipt.filter(usable) else { return Ok(()) };
        let Some((author, diagnosis)) = self.promoted.get(thread).cloned() else { return Ok(()) };
        self.passed.extend(passed.then(|| thread.clone()));
        // A work order that cannot be found again is in no project, so nothing tries to correct it.
        let (project, id) = match whole(&receipt) {
            true => (receipt.workledger_project, receipt.work_order_id),
            false => (String::new(), 0),
        };
        let (by, sha256) = (Actor::import(&author), diagnosis.digest());
        let diagnosis = desk.record(&by, thread, Proposal { diagnosis })?;
        desk.record(&by, thread, Verification { diagnosis, sha256 })?;
        let optional_sync_targets = receipt.optional_sync_targets.unwrap_or_default();
        let promotion =
            Promotion { diagnosis, workledger_project: project.clone(), optional_sync_targets };
        let promotion = desk.record(&by, thread, promotion)?;
        let title = Some(receipt.work_order_title).filter(|title| !title.trim().is_empty());
        let title = title.unwrap_or(receipt.tracking_system);
        let work_order = WorkOrderRef { project, id, title, url: String::new() };
        desk.record(&by, thread, Receipt { promotion, work_order }).map(drop)
    }

    /// Evidence whose bytes are missing or damaged stays, as only described.
    fn evidence(&self, artifact: Artifact) -> Result<Event, Refusal> {
        for mut file in self.files(artifact.sha256) {
            let (mut upload, mut chunk) =
                (Upload::start(&self.config)?, vec![0; limits::CHUNK_BYTES]);
            while let Ok(size @ 1..) = file.read(&mut chunk) {
                upload.write(&chunk[..size])?;
            }
            if upload.sync()? == (artifact.sha256, artifact.size_bytes) {
                return upload.keep().map(|()| Attached(artifact).into());
            }
        }
        Ok(Declared(artifact).into())
    }

    fn files(&self, sha256: Digest) -> impl Iterator<Item = File> {
        let place = format!("{sha256:.2}/{sha256}/data");
        self.folders.iter().filter_map(move |folder| File::open(folder.join(&place)).ok())
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Refusal> {
    serde_json::from_str(json).map_err(|error| Code::Invalid.because(error.to_string()))
}
