//! `sensitive_path`: a listed path is added, changed or deleted.

use std::sync::LazyLock;

use hivebus_contracts::policy::{Sentinel, SentinelRule};

use super::Findings;
use crate::facts::File;
use crate::paths::{CI, OWNERSHIP, POLICY, Patterns, SECURITY_SETTINGS};
use crate::words::{base_name, ends};

const BUILD: &str = "Dockerfile* install.sh /.goreleaser* /.cargo/config.toml .npmrc";
const KEYS: &str = ".env .env.* *.pem *.key id_rsa*";
const DEPLOYMENT: &str = "/deploy/ /helm/ /charts/ /k8s/ /kubernetes/ *.tf";

static BUILT_IN: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::of(&[OWNERSHIP, CI, POLICY, BUILD, DEPLOYMENT, SECURITY_SETTINGS]));
static KEY_MATERIAL: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(&[KEYS]));

pub(super) fn judge(files: &[File], settings: &Sentinel, findings: &mut Findings) {
    let listed = settings
        .sensitive_paths
        .as_ref()
        .map(|paths| Patterns::new(paths.iter().map(String::as_str)));
    let is_template =
        |path| base_name(path).starts_with(".env.") && ends(path, ".example .sample .template");
    let is_sensitive = |path| match &listed {
        Some(listed) => listed.matches(path),
        None => BUILT_IN.matches(path) || KEY_MATERIAL.matches(path) && !is_template(path),
    };
    for file in files.iter().filter(|file| is_sensitive(&file.path)) {
        findings.touched(SentinelRule::SensitivePath, file, "a sensitive file");
    }
}
