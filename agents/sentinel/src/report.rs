//! What a scan found.

use hivebus_contracts::change::{Finding, Verdict};
use serde::Serialize;

/// The outcome of a scan. It quotes no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// Each rule that fired, and where.
    pub findings: Vec<Finding>,
    /// What matters but could not be read, and why.
    pub unscanned: Vec<String>,
    /// The merge base, if commits were scanned.
    pub base: Option<String>,
    /// The newest commit, if commits were scanned.
    pub head: Option<String>,
    /// How many files differ.
    pub files: usize,
    /// The intent tier, from 0 to 3.
    pub tier: u8,
    /// The reserved paths that the change touches.
    #[serde(skip)]
    pub reserved: Vec<String>,
    /// Whether each commit, merges aside, is signed off by its author.
    pub signed_off: bool,
}

impl Report {
    /// The report of a scan that could not begin. It claims the strictest tier.
    pub fn failed(reason: impl ToString) -> Self {
        Self {
            unscanned: vec![reason.to_string()],
            tier: crate::tier::GOVERNING,
            ..Self::default()
        }
    }

    /// What it comes to.
    pub fn verdict(&self) -> Verdict {
        match (&self.findings[..], &self.unscanned[..]) {
            ([], []) => Verdict::Clear,
            ([], _) => Verdict::CouldNotScan,
            _ => Verdict::Flagged,
        }
    }
}
