//! What a check found.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Check {
    Bus,
    Keys,
    Permissions,
    Pins,
    Hooks,
    RoundTrip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    Skipped,
    Fault,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) check: Check,
    pub(super) status: Status,
    pub(super) detail: String,
    /// Every fault has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fix: Option<String>,
}

impl Check {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Bus => "bus",
            Self::Keys => "keys",
            Self::Permissions => "permissions",
            Self::Pins => "pins",
            Self::Hooks => "hooks",
            Self::RoundTrip => "round trip",
        }
    }

    pub(super) fn ok(self, detail: impl Into<String>) -> Finding {
        Finding { check: self, status: Status::Ok, detail: detail.into(), fix: None }
    }

    pub(super) fn skipped(self, reason: impl Into<String>) -> Finding {
        Finding { status: Status::Skipped, ..self.ok(reason) }
    }

    pub(super) fn fault(self, problem: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Fault, fix: Some(fix.into()), ..self.ok(problem) }
    }

    /// Our errors give their next step after a semicolon. `fallback` is for one that has none.
    pub(super) fn error(self, error: impl ToString, fallback: &str) -> Finding {
        let error = error.to_string();
        let (problem, fix) = error.split_once("; ").unwrap_or((&error, fallback));
        self.fault(problem, fix)
    }

    /// The faults, or if there are none, word that all is well.
    pub(super) fn faults_or(self, faults: Vec<Finding>, well: impl Into<String>) -> Vec<Finding> {
        if faults.is_empty() { vec![self.ok(well)] } else { faults }
    }
}

impl Finding {
    pub(super) fn is_fault(&self) -> bool {
        self.status == Status::Fault
    }
}

/// Such as "no keys", "1 key" or "2 keys".
pub(super) fn count(number: usize, noun: &str) -> String {
    match number {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}
