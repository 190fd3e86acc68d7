//! The limits of threads, each with its reason.

use std::time::Duration;

use hivebus_contracts::case::Tier;
use serde::Serialize;

/// Artifacts in one thread. Each message's check reads their descriptions.
pub const EVIDENCE: usize = 256;

/// Bytes in a diagnosis, and in a thread's own words. Anything longer is evidence.
pub const TEXT_BYTES: usize = 64 << 10;

/// Bytes that describe an artifact or a work order, or give a reason. They are repeated often.
pub const DESCRIPTION_BYTES: usize = 4 << 10;

/// Projects that one thread can be promoted to. Each keeps its diagnosis at hand.
pub const PROJECTS: usize = 16;

/// How long a lease lasts unless its worker says otherwise, as in v0.
pub const LEASE: Duration = Duration::from_secs(300);

/// The longest lease, so that a worker that has died holds no task for more than a day.
pub const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);

/// How long after its last lease a worker's id stays with its token. Then a new token can have it.
pub const WORKER_ID: Duration = Duration::from_secs(24 * 3600);

/// Leases on one task that may expire. A task that outlasts so many workers needs a person.
pub const LAPSES: u32 = 10;

/// Capabilities that one poll may name or one result may teach. Each costs a look-up.
pub const CAPABILITIES: usize = 256;

/// Successes after which a capability is put up for approval, as in v0.
pub const VALIDATED_AFTER: u64 = 3;

/// How long a learned capability lasts unused, as in v0.
pub const DECAY: Duration = Duration::from_secs(30 * 24 * 3600);

/// What a tier allows in one envelope, on a bus that enforces tiers.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TierLimits {
    /// Names in `to`.
    pub max_recipients: usize,
    /// Artifacts that it cites.
    pub max_artifact_count: usize,
    /// Their bytes together.
    pub max_artifact_bytes: u64,
    /// The least time that it is kept. The bus deletes no thread.
    pub retention_days: u32,
    /// Whether it must be signed, or over HTTP say so.
    pub require_signed: bool,
    /// Whether over HTTP it must set `trace.verified`.
    pub require_audit_trace: bool,
}

impl TierLimits {
    /// v0's figures.
    pub fn of(tier: Tier) -> Self {
        let (max_recipients, max_artifact_count, mebibytes, retention_days) = match tier {
            Tier::Free => (4, 8, 8, 7),
            Tier::Pro => (16, 16, 64, 30),
            Tier::Teams => (48, 32, 256, 90),
            Tier::Enterprise => (128, 64, 1024, 365),
        };
        Self {
            max_recipients,
            max_artifact_count,
            max_artifact_bytes: mebibytes << 20,
            retention_days,
            require_signed: true,
            require_audit_trace: true,
        }
    }
}
