//! Promotion, which the ledger's bridge carries out, and the recovery capsule.

use axum::http::StatusCode;
use hivebus_contracts::case::{Diagnosis, Promotion, WorkOrderRef};
use hivebus_contracts::role;
use hivebus_protocol::{Code, Registry};
use hivebus_rules::{Capsule, Case, Draft};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::Snapshot;
use crate::ThreadRules;
use crate::door::call::Call;
use crate::door::problem::Problem;

/// A diagnosis, for which the operator's token stands as the verifier.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Promote {
    requested_by: String,
    workledger_project: String,
    diagnosis: Diagnosis,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    optional_sync_targets: Vec<String>,
}

/// The work order: `promoted`, or with status 200 a `duplicate`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Promoted {
    status: &'static str,
    work_order: Draft,
    canonical: WorkOrderRef,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sync: Vec<Synced>,
    snapshot: Snapshot,
}

/// What was done about another system.
#[derive(Serialize, JsonSchema)]
struct Synced {
    target: String,
    status: &'static str,
    detail: &'static str,
}

pub(super) async fn promote(
    call: Call,
    request: Promote,
) -> Result<(StatusCode, Promoted), Problem> {
    let Promote { requested_by, workledger_project: project, diagnosis, optional_sync_targets } =
        request;
    let (thread, targets) = (call.id.clone(), optional_sync_targets.clone());
    let promotion =
        Promotion { diagnosis: 0, workledger_project: project.clone(), optional_sync_targets };
    let bridged = call.transact(|bus, _| Ok(has_ledger(bus.registry()))).await?;
    let asked = call.decide(&requested_by, move |desk, by| {
        let seq = desk.promote_vouched(by, &thread, diagnosis, promotion)?;
        Code::Busy.unless(
            bridged || !desk.has_changed(),
            || "no ledger bridge has joined this bus; start it with `hivebus serve`, and try again",
        )?;
        Ok((seq, desk.has_changed()))
    });
    let (seq, fresh) = asked.await?;
    let case = call.settled(seq).await?;
    let Some(done) = case.promoted.get(&project).filter(|done| done.attempt.seq >= seq) else {
        let failure = case.attempts.get(&project).and_then(|attempt| attempt.failure.as_ref());
        let reason = failure.map_or("it is being tried again", |(_, reason)| reason);
        return Err(Problem::new(
            StatusCode::BAD_GATEWAY,
            format!("the ledger made no work order: {reason}"),
        ));
    };
    let detail = "The bus records the target, and tells no other system.";
    let sync = targets.into_iter().filter(|_| fresh);
    let (code, status) =
        if fresh { (StatusCode::CREATED, "promoted") } else { (StatusCode::OK, "duplicate") };
    let promoted = Promoted {
        status,
        work_order: Draft::of(&case, done),
        canonical: done.work_order.clone(),
        sync: sync.map(|target| Synced { target, status: "not_configured", detail }).collect(),
        snapshot: call.snapshot(&call.id).await?,
    };
    Ok((code, promoted))
}

pub(super) async fn recover(call: Call) -> Result<Capsule, Problem> {
    let (case, records) = call.history(&call.id).await?;
    Ok(Capsule::new(&case, &records, call.door.now())?)
}

fn has_ledger(registry: &Registry) -> bool {
    let mut keys = registry.names().filter_map(|(_, owner)| owner.key);
    keys.any(|key| registry.holds(key, role::LEDGER))
}

impl Call {
    /// The path's thread, once the promotion in entry `seq` has had its reply.
    async fn settled(&self, seq: u64) -> Result<Case, Problem> {
        let waiting = async {
            loop {
                let thread = self.id.clone();
                let look = self.transact(move |bus, _| {
                    let case = ThreadRules::read(bus, |desk| desk.case(&thread))?;
                    Ok((case.pending(seq).map(|_| bus.next_in_thread(&thread)), case))
                });
                match look.await? {
                    (Some(next), _) => _ = next.await,
                    (None, case) => return Ok(case),
                }
            }
        };
        let pending = "the promotion is logged, and still waits for the ledger; repeat the request to learn its outcome";
        tokio::select! {
            case = waiting => case,
            () = self.door.closed() => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, pending)),
            () = tokio::time::sleep(self.door.0.options.promotion_time) => Err(Problem::new(StatusCode::BAD_GATEWAY, pending)),
        }
    }
}
