//! `security_policy_edit`: a security policy or a scanner's settings change in any way.

use std::sync::LazyLock;

use hivebus_contracts::policy::SentinelRule;

use super::Findings;
use crate::facts::File;
use crate::paths::{Patterns, SECURITY_SETTINGS};

const SCANNER_SETTINGS: &str = "SECURITY_CONTACTS security-insights.yml codeql*.yml \
    /.github/branch-protection* .snyk .trivyignore .gitleaks* .semgrep* .semgrep/ deny.toml \
    /.cargo/audit.toml";

static POLICIES: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::of(&[SECURITY_SETTINGS, SCANNER_SETTINGS]));

pub(super) fn judge(files: &[File], findings: &mut Findings) {
    for file in files.iter().filter(|file| POLICIES.matches(&file.path)) {
        findings.touched(SentinelRule::SecurityPolicyEdit, file, "a security policy");
    }
}
