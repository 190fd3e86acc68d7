//! `spec` and `sample-case`, which are JSON in every format.

use anyhow::Context;
use hivebus_contracts::case::{
    Actor, Diagnosis, Event, Opened, Promotion, Proposal, Thread, Verification,
};
use hivebus_protocol::json;
use hivebus_rules::{Case, Draft, Record};
use serde::Deserialize;
use serde_json::Value;

use crate::{Exit, Outcome, output};

pub(crate) fn spec() -> Outcome {
    output::plain(&json::pretty(&hivebus_rules::spec()))?;
    Ok(Exit::Success)
}

/// The work order is drafted by the gate itself, so it is what a replay gives.
pub(crate) fn sample_case() -> Outcome {
    let mut sample: Value = serde_json::from_str(include_str!("sample.json"))?;
    let thread = Thread::deserialize(&sample["thread"])?;
    let diagnosis = Diagnosis::deserialize(&sample["diagnosis"])?;
    let (at, id, sha256) = (thread.updated_at, thread.thread_id.clone(), diagnosis.digest());
    let by = Actor::token("agent.investigator", "operator", true);
    let record = |seq, event: Event| Record { seq, at, thread: id.clone(), by: by.clone(), event };

    let mut case = Case::open(&record(1, Opened { thread }.into())).context("no thread opened")?;
    case.apply(&record(2, Proposal { diagnosis }.into()));
    case.apply(&record(3, Verification { diagnosis: 2, sha256 }.into()));
    let promotion = Promotion {
        diagnosis: 2,
        workledger_project: "hivebus".into(),
        optional_sync_targets: vec!["hiveram.com".into()],
    };
    sample["work_order"] = serde_json::to_value(Draft::new(case.gate(at)?, &promotion))?;
    output::plain(&json::pretty(&sample))?;
    Ok(Exit::Success)
}
