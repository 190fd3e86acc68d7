//! Uploading evidence and reading it by its digest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hivebus_protocol::Digest;
use serde_json::json;

use crate::server::Checked;
use crate::server::probe::Probe;
use crate::server::routes::threads::DOWNLOAD;

cases![bytes_come_back_by_their_digest, an_id_is_used_once, bad_requests_change_nothing];

async fn bytes_come_back_by_their_digest(probe: Probe) -> Checked {
    probe.open().await?;
    // The run's own bytes, since the first upload of any fixes their type.
    let text = probe.id("text\r\n").into_bytes();
    let binary = (0..=u8::MAX).chain(text.iter().copied()).collect();
    let types = [("text/plain; charset=utf-8", text), ("application/octet-stream", binary)];
    for (index, (media_type, bytes)) in types.into_iter().enumerate() {
        let digest = Digest::of(&bytes).to_string();
        let manifest =
            json!({"sha256": digest, "size_bytes": bytes.len(), "content_type": media_type});
        let uri = format!("artifact://sha256/{digest}");
        let artifact = json!({"artifact_id": index.to_string(), "uri": uri, "redacted": true});
        let request = json!({"artifact_id": format!(" {index} "), "redacted": true});
        let stored = probe.upload(&bytes, request).await?.accepted()?;
        stored.has(json!({"artifact": artifact, "manifest": manifest}))?;
        let read = probe.get(&DOWNLOAD, &digest).await?.accepted()?;
        read.has(json!({"manifest": manifest, "body_base64": STANDARD.encode(bytes)}))?;
    }
    let evidence = json!([{"artifact_id": "0"}, {"artifact_id": "1"}]);
    probe.snapshot().await?.has(json!({"thread": {"evidence": evidence}}))
}

async fn an_id_is_used_once(probe: Probe) -> Checked {
    probe.open().await?;
    let first = probe.upload(b"first", json!({})).await?.accepted()?;
    probe.upload(b"first", json!({})).await?.either()?;
    probe.upload(b"second", json!({})).await?.refused(409, "")?;
    probe.snapshot().await?.has(json!({"thread": {"evidence": [first["artifact"]]}}))
}

async fn bad_requests_change_nothing(probe: Probe) -> Checked {
    probe.upload(b"text", json!({})).await?.refused(404, "")?;
    probe.open().await?;
    for change in [json!({"body_base64": "a?"}), json!({"name": " "}), json!({"content_type": "x"})]
    {
        probe.upload(b"text", change).await?.refused(400, "")?;
    }
    let unknown = Digest::of(probe.id("unknown").as_bytes()).to_string();
    probe.get(&DOWNLOAD, &unknown).await?.refused(404, "")?;
    probe.get(&DOWNLOAD, &unknown[1..]).await?.refused(400, "")?;
    probe.snapshot().await?.has(json!({"thread": {"evidence": null}}))
}
