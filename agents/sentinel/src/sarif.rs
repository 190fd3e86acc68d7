//! A report in SARIF 2.1.0, which code-scanning services read.

use std::collections::BTreeSet;

use hivebus_contracts::change::Finding;
use serde_json::{Value, json};

use crate::Report;

impl Report {
    /// The report as a SARIF log. What could not be scanned makes the run unsuccessful.
    pub fn sarif(&self) -> Value {
        let rules: BTreeSet<_> = self.findings.iter().map(|finding| &finding.rule).collect();
        let rules: Vec<_> = rules.iter().map(|id| json!({ "id": id })).collect();
        let notice = |text| json!({ "level": "error", "message": { "text": text } });
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": {
                    "name": "hivebus sentinel",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": rules,
                } },
                "invocations": [{
                    "executionSuccessful": self.unscanned.is_empty(),
                    "toolExecutionNotifications": Vec::from_iter(self.unscanned.iter().map(notice)),
                }],
                "results": Vec::from_iter(self.findings.iter().map(result)),
            }],
        })
    }
}

fn result(Finding { rule, path, line, summary }: &Finding) -> Value {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    json!({
        "ruleId": rule,
        "level": "error",
        "message": { "text": summary },
        "locations": [{ "physicalLocation": {
            "artifactLocation": { "uri": String::from_iter(path.bytes().map(escaped)) },
            "region": { "startLine": line.unwrap_or(1) },
        } }],
    })
}
