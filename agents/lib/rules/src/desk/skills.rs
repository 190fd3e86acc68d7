//! The capabilities that workers are seen to have, and the operator's trust in them.

use std::collections::BTreeMap;

use hivebus_contracts::case::{Actor, Approval};
use hivebus_contracts::is_default;
use hivebus_protocol::{Code, Json, Time, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rows::key;
use super::{Desk, Outcome};
use crate::{Record, limit, valid};

/// The thread that approvals are logged in, as they belong to no case.
pub const WORKERS_THREAD: &str = "case.workers";

/// Something that a worker has been seen to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Capability {
    /// The worker.
    pub worker_id: String,
    /// What it can do.
    pub capability_id: String,
    /// What that takes.
    #[serde(skip_serializing_if = "is_default")]
    pub requirements: Vec<String>,
    /// `low`, `medium` or `high`.
    pub risk_level: String,
    /// `observed`, `validated` or `trusted`.
    pub trust_level: String,
    /// In how many results it was used.
    pub observation_count: u64,
    /// How many of them were successes.
    pub success_count: u64,
    /// The time of the first.
    #[schemars(with = "String")]
    pub first_observed_at: Time,
    /// The time of the last.
    #[schemars(with = "String")]
    pub last_observed_at: Time,
    /// Who trusted it.
    #[serde(skip_serializing_if = "is_default")]
    pub approved_by: String,
    /// When.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub approved_at: Option<Time>,
    /// Whether it is validated and not yet trusted.
    pub pending_approval: bool,
    /// Whether it has gone unused for too long to count.
    pub decayed: bool,
    /// The tool that showed it last.
    #[serde(skip_serializing_if = "is_default")]
    pub last_observed_tool: String,
}

/// What a final result can teach.
#[derive(Deserialize)]
struct Report {
    status: Option<String>,
    tools_used: Vec<String>,
}

impl Desk<'_> {
    /// A worker's capabilities, by id.
    pub fn capabilities(&self, worker: &str) -> Outcome<Vec<Capability>> {
        let mut all: Vec<Capability> = self.first(&key("capability", [worker]), usize::MAX)?;
        for one in &mut all {
            one.pending_approval = one.trust_level == "validated";
            one.decayed = self.now.since(one.last_observed_at) > limit::DECAY;
        }
        all.sort_by(|one, other| one.capability_id.cmp(&other.capability_id));
        Ok(all)
    }

    /// Stores a capability as it is given, as an import does.
    pub fn put_capability(&mut self, capability: &Capability) {
        let Capability { worker_id, capability_id, .. } = capability;
        if capability.approved_at.is_some() {
            self.put(key("approved", [capability_id]), &true);
        }
        self.put(key("capability", [worker_id, capability_id]), capability);
    }

    /// A worker's own word is enough, until the operator has approved anyone for the capability.
    pub(super) fn may_use(&self, worker: &str, capability: &str) -> Outcome<bool> {
        if self.get::<bool>(key("approved", [capability]))?.is_none() {
            return Ok(true);
        }
        Ok(self.capability(worker, capability)?.is_some_and(|own| own.approved_at.is_some()))
    }

    pub(super) fn approve(&mut self, by: &Actor, thread: &str, approval: Approval) -> Outcome<u64> {
        Code::Forbidden.unless(by.operator, || "only the operator approves a capability")?;
        Code::Invalid.unless(thread == WORKERS_THREAD, || {
            format!("an approval goes in the thread {WORKERS_THREAD}")
        })?;
        valid::id("approved_by", &by.name)?;
        self.record(by, thread, approval)
    }

    pub(super) fn index_approval(&mut self, record: &Record, approval: &Approval) -> Outcome<()> {
        let Approval { worker_id, capability_id } = approval;
        let unseen = format!("{worker_id} has not been seen to use {capability_id:?}");
        let seen = self.capability(worker_id, capability_id)?;
        self.put_capability(&Capability {
            trust_level: "trusted".into(),
            approved_by: record.by.name.clone(),
            approved_at: Some(record.at),
            ..seen.ok_or_else(|| Code::NotFound.because(unseen))?
        });
        Ok(())
    }

    pub(super) fn learn(&mut self, worker: &str, result: &Json) -> Outcome<()> {
        let Ok(Report { status, tools_used }) = result.parse() else { return Ok(()) };
        let status = status.unwrap_or_default().trim().to_lowercase();
        let success = !["failed", "failure", "error"].contains(&status.as_str());
        let tools = tools_used.iter().map(|tool| tool.trim());
        let tools = tools.filter(|tool| (1..=limits::NAME_BYTES).contains(&tool.len()));
        let mut shown = BTreeMap::new();
        for fresh in tools.take(limit::CAPABILITIES).map(|tool| shown_by(worker, tool, self.now)) {
            shown.entry(fresh.capability_id.clone()).or_insert(fresh);
        }
        for (id, fresh) in shown {
            let mut known = self.capability(worker, &id)?.unwrap_or_else(|| fresh.clone());
            known.observation_count += 1;
            known.success_count += u64::from(success);
            (known.last_observed_at, known.last_observed_tool) =
                (self.now, fresh.last_observed_tool);
            if known.approved_at.is_none() && known.success_count >= limit::VALIDATED_AFTER {
                known.trust_level = "validated".into();
            }
            self.put_capability(&known);
        }
        Ok(())
    }

    fn capability(&self, worker: &str, id: &str) -> Outcome<Option<Capability>> {
        self.get(key("capability", [worker, id]))
    }
}

/// The capability that using `tool` shows, by v0's table.
fn shown_by(worker: &str, tool: &str, now: Time) -> Capability {
    let lower = tool.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-");
    let (id, requirements, risk): (_, &[&str], _) = match slug.as_str() {
        "go-test" | "gotest" | "go-testing" => ("go-testing", &["go", "fs"], "low"),
        "go" | "go-build" => ("go", &["go"], "low"),
        "docker" | "docker-build" => ("docker", &["docker", "fs"], "medium"),
        "bash" | "sh" | "zsh" | "shell" => ("shell", &["fs"], "medium"),
        "pytest" | "python-test" | "python-testing" => ("python-testing", &["python", "fs"], "low"),
        "" => ("unknown", &["unknown"], "medium"),
        other => (other, &[other], "medium"),
    };
    Capability {
        worker_id: worker.into(),
        capability_id: id.into(),
        requirements: requirements.iter().map(ToString::to_string).collect(),
        risk_level: risk.into(),
        trust_level: "observed".into(),
        first_observed_at: now,
        last_observed_tool: tool.into(),
        ..Capability::default()
    }
}
