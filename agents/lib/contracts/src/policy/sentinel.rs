//! The sentinel's settings.

use serde::{Deserialize, Serialize};

/// What changes are scanned for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sentinel {
    /// Rules that are switched off.
    pub disable: Vec<SentinelRule>,
    /// Replaces the built-in list of sensitive paths.
    pub sensitive_paths: Option<Vec<String>>,
    /// Authors whose changes are not flagged.
    pub exempt: Vec<String>,
}

/// A way in which a change can weaken a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SentinelRule {
    /// It touches a listed path.
    SensitivePath,
    /// Its author gains a place in an ownership file.
    OwnerSelfNomination,
    /// A workflow gains privileges.
    PermissionEscalation,
    /// It adds a credential, or has CI give one away.
    SecretExposure,
    /// A check stops running, can no longer fail, or gets a lower bar.
    CiGateWeakening,
    /// A test stops running or checking.
    TestRemoval,
    /// It touches a security policy or a scanner's settings.
    SecurityPolicyEdit,
    /// It runs downloaded or decoded code unverified, or opens a remote shell.
    RemoteCodeExecution,
}

words!(SentinelRule);
