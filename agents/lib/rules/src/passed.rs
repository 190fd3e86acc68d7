//! The two envelopes by which v0 shows a promotion in its thread.

use hivebus_contracts::case::Diagnosis;
use hivebus_protocol::{Digest, Envelope, Json, Security, Time, Trace};
use serde_json::json;

use crate::{Attempt, Promoted, TRACKING_SYSTEM, kind};

const BUS_SERVICE: &str = "service.hivebus";

impl Attempt {
    /// The diagnosis as v0 shows it, with this `promotion_status`.
    pub fn envelope(&self, thread: &str, status: &str) -> Envelope {
        let diagnosis = Diagnosis { verified: true, ..self.verdict.proposed.diagnosis.clone() };
        let mut envelope = self.shown(thread, "diagnosis", &diagnosis.problem, self.requested_at);
        envelope.trace.promotion_status = status.into();
        Envelope {
            from: self.by.name.clone(),
            to: vec![BUS_SERVICE.into()],
            kind: kind::DIAGNOSIS.into(),
            payload: Json::of(&diagnosis),
            ..envelope
        }
    }

    /// It has v0's ids, but for a correction, and claims no signature of its own.
    fn shown(&self, thread: &str, what: &str, about: &str, sent_at: Time) -> Envelope {
        let project = &self.promotion.workledger_project;
        let mut id =
            format!("{what}_{:.16}", Digest::of(format!("{thread}|{project}|{about}").as_bytes()));
        if self.revision > 1 {
            id = format!("{id}_{}", self.revision);
        }
        Envelope {
            message_id: format!("msg_{id}"),
            thread_id: thread.into(),
            sent_at,
            idempotency_key: format!("idem_{id}"),
            trace: Trace {
                correlation_id: thread.into(),
                span_id: format!("promote.{what}"),
                model: "hivebus".into(),
                verified: true,
                promotion_status: "passed".into(),
            },
            security: Security {
                scheme: "internal".into(),
                nonce: format!("nonce_{id}"),
                ..Security::default()
            },
            ..Envelope::default()
        }
    }
}

impl Promoted {
    /// The diagnosis and the receipt as v0 shows them.
    pub fn envelopes(&self, thread: &str) -> [Envelope; 2] {
        let Self { attempt, work_order, .. } = self;
        let (shown, diagnosis) =
            (attempt.envelope(thread, "passed"), &attempt.verdict.proposed.diagnosis);
        let targets =
            Some(&attempt.promotion.optional_sync_targets).filter(|targets| !targets.is_empty());
        let payload = json!({
            "confidence": diagnosis.confidence,
            "diagnosis_message_id": shown.message_id,
            "diagnosis_payload_sha256": format!("sha256:{}", diagnosis.digest()),
            "evidence_ids": diagnosis.evidence_ids,
            "optional_sync_targets": targets,
            "source_thread_id": thread,
            "tracking_system": TRACKING_SYSTEM,
            "work_order_id": work_order.id,
            "work_order_title": work_order.title,
            "workledger_project": attempt.promotion.workledger_project,
        });
        let receipt = Envelope {
            from: BUS_SERVICE.into(),
            to: vec!["service.workledger".into()],
            kind: kind::WORK_ORDER.into(),
            payload: Json::of(&payload),
            ..attempt.shown(thread, "work_order", &work_order.title, self.at)
        };
        [shown, receipt]
    }
}
