//! `security_policy_edit`: a security policy or a scanner's settings change in any way.

use hivebus_contracts::policy::SentinelRule;

use super::Findings;
use crate::facts::File;
use crate::paths::{Patterns, SECURITY_SETTINGS};

const SCANNER_SETTINGS: &str = "SECURITY_CONTACTS security-insights.yml codeql*.yml \
    /.github/branch-protection* .snyk .trivyignore .gitleaks* .semgrep* .semgrep/ deny.toml \
    /.cargo/audit.toml";

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    let policies = Patterns::of(&[SECURITY_SETTINGS, SCANNER_SETTINGS]);
    for file in files.iter().filter(|file| policies.matches(&file.path)) {
        findings.touched(SentinelRule::SecurityPolicyEdit, file, "a security policy");
    }
}
