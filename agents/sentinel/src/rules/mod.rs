//! The rules. Each reads its facts from one version of a file, and then judges the whole change.

pub(crate) mod gate;
pub(crate) mod owners;
pub(crate) mod permissions;
pub(crate) mod remote;
pub(crate) mod secret;
mod security_policy;
mod sensitive;
mod settings;
mod tests;

use std::collections::BTreeSet;

use hivebus_contracts::change::Finding;
use hivebus_contracts::policy::{Sentinel, SentinelRule};
use hivebus_screen::Screen;

use crate::facts::{Facts, File, Mark, introduced};

/// A summary quotes names from the change, which can be of any length.
const MAX_SUMMARY_CHARS: usize = 240;

/// What the rules have found so far.
#[derive(Default)]
pub(crate) struct Findings(BTreeSet<(SentinelRule, String, Option<u32>, String)>);

pub(crate) fn judge(files: &[File], settings: &Sentinel, findings: &mut Findings) {
    sensitive::judge(files, settings, findings);
    security_policy::judge(files, findings);
    permissions::judge(files, findings);
    gate::judge(files, findings);
    settings::judge(files, findings);
    tests::judge(files, findings);
    findings.introduced(SentinelRule::OwnerSelfNomination, files, |facts| &facts.claims);
    findings.introduced(SentinelRule::SecretExposure, files, |facts| &facts.credentials);
    findings.introduced(SentinelRule::SecretExposure, files, |facts| &facts.leaks);
    findings.introduced(SentinelRule::RemoteCodeExecution, files, |facts| &facts.remote);
}

impl Findings {
    fn add(
        &mut self,
        rule: SentinelRule,
        path: &str,
        line: Option<u32>,
        summary: impl Into<String>,
    ) {
        self.0.insert((rule, path.into(), line.filter(|line| *line > 0), summary.into()));
    }

    fn introduced(&mut self, rule: SentinelRule, files: &[File], of: fn(&Facts) -> &[Mark]) {
        for (file, mark) in introduced(files, of) {
            self.add(rule, &file.path, Some(mark.line), &mark.summary);
        }
    }

    /// Reports that a file is touched at all.
    fn touched(&mut self, rule: SentinelRule, file: &File, what: &str) {
        let verb = match (file.before.exists, file.after.exists) {
            (false, _) => "added",
            (_, false) => "deleted or moved away",
            _ => "changed",
        };
        self.add(rule, &file.path, None, format!("{what} is {verb}"));
    }

    pub(crate) fn has(&self, rule: SentinelRule) -> bool {
        self.0.iter().any(|(found, ..)| *found == rule)
    }

    /// The findings as others may see them. A path or a test's name can itself hold a secret.
    pub(crate) fn without(self, disabled: &[SentinelRule]) -> Vec<Finding> {
        let screen = Screen::default();
        let publish = |(rule, path, line, summary): (SentinelRule, String, _, String)| Finding {
            rule: rule.to_string(),
            path: screen.redact(&path),
            line,
            summary: screen.redact(&summary).chars().take(MAX_SUMMARY_CHARS).collect(),
        };
        self.0.into_iter().filter(|(rule, ..)| !disabled.contains(rule)).map(publish).collect()
    }
}
