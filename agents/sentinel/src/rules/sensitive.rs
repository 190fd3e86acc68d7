//! `sensitive_path`: a listed path is added, changed or deleted.

use hivebus_contracts::policy::{Sentinel, SentinelRule};

use super::Findings;
use crate::facts::File;
use crate::paths::{CI, OWNERSHIP, POLICY, Patterns, SECURITY_SETTINGS};
use crate::words::{base_name, ends};

const BUILD: &str = "Dockerfile* install.sh /.goreleaser* /.cargo/config.toml .npmrc";
const KEYS: &str = ".env .env.* *.pem *.key id_rsa*";
const DEPLOYMENT: &str = "/deploy/ /helm/ /charts/ /k8s/ /kubernetes/ *.tf";

pub(super) fn judge(files: &[File], settings: &Sentinel, findings: &mut Findings) {
    let (listed, own) =
        (&settings.sensitive_paths, [OWNERSHIP, CI, POLICY, BUILD, DEPLOYMENT, SECURITY_SETTINGS]);
    let (paths, keys) = match listed {
        Some(listed) => (Patterns::new(listed.iter().map(String::as_str)), Patterns::of(&[])),
        None => (Patterns::of(&own), Patterns::of(&[KEYS])),
    };
    let is_template =
        |path| base_name(path).starts_with(".env.") && ends(path, ".example .sample .template");
    for file in files {
        if paths.matches(&file.path) || keys.matches(&file.path) && !is_template(&file.path) {
            findings.touched(SentinelRule::SensitivePath, file, "a sensitive file");
        }
    }
}
