//! Uploading and downloading evidence. Neither holds the bytes in memory.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hivebus_contracts::case::{Artifact, Attached};
use hivebus_protocol::{Code, Digest, Refusal, json, limits};
use hivebus_rules::Manifest;
use hivebus_server::gateway::Failure;
use hivebus_server::judge::{self, Upload};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NAMELESS;
use super::feed::feed;
use super::upload::Splitter;
use crate::door::call::Call;
use crate::door::decode::{self, Frames};
use crate::door::problem::{Problem, pretty};

/// Bytes in an upload's request: the largest artifact in base64, with room for line breaks.
const REQUEST_BYTES: u64 = limits::ARTIFACT_BYTES / 2 * 3;

/// Evidence for a thread.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Uploading {
    artifact_id: String,
    name: String,
    kind: String,
    /// Without one it is told from the first bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    content_type: String,
    body_base64: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    redacted: Option<bool>,
}

/// Evidence as it was stored.
#[derive(Serialize, JsonSchema)]
pub(super) struct Uploaded {
    status: &'static str,
    thread_id: String,
    artifact: Artifact,
    manifest: Manifest,
}

/// Bytes that were checked against their digest.
#[derive(Serialize, JsonSchema)]
pub(super) struct Downloaded {
    manifest: Manifest,
    body_base64: &'static str,
}

pub(super) async fn upload(call: Call, body: Body) -> Result<Response, Problem> {
    let thread = call.id.clone();
    call.act(NAMELESS, move |desk, by| desk.check_may_read(by, &thread)).await?;
    let config = call.door.0.bus.config().clone();
    let mut splitter = blocking(move || Upload::start(&config).map(Splitter::new)).await?;
    let mut frames = Frames::new(body, call.door.0.options.request_time, REQUEST_BYTES);
    while let Some(part) = frames.next().await? {
        splitter = blocking(move || splitter.take(&part).map(|()| splitter)).await?;
    }
    let (sniffed, Splitter { rest, upload, .. }) = (splitter.sniff(), splitter);
    let request: Uploading = decode::parse(rest)?;
    let ((sha256, size_bytes), upload) = blocking(move || Ok((upload.sync()?, upload))).await?;
    Code::Invalid
        .unless(size_bytes > 0 && request.body_base64.is_empty(), || "body_base64 is required")?;
    let artifact = Artifact {
        artifact_id: request.artifact_id.trim().into(),
        name: request.name.trim().into(),
        kind: request.kind.trim().into(),
        uri: Artifact::uri_of(sha256),
        sha256,
        size_bytes,
        content_type: Some(request.content_type.trim())
            .filter(|given| !given.is_empty())
            .unwrap_or(sniffed)
            .into(),
        redacted: request.redacted.unwrap_or_default(),
    };
    let (rules, by) = (call.door.0.options.threads, call.actor(NAMELESS));
    let (thread, attached) = (call.id.clone(), Attached(artifact.clone()));
    // The bytes get their name only once their entry is accepted. If that fails, it is undone.
    call.transact(move |bus, _| {
        rules.enact(bus, NAMELESS, |desk| desk.submit(&by, &thread, attached))?;
        upload.keep().map_err(|refusal| Failure::Storage(refusal.message))
    })
    .await?;
    let manifest = Manifest::from(&artifact);
    Ok(pretty(
        StatusCode::CREATED,
        &Uploaded { status: "stored", thread_id: call.id, artifact, manifest },
    ))
}

pub(super) async fn download(call: Call) -> Result<Response, Problem> {
    let sha256 = call.id.parse::<Digest>().ok().filter(|digest| digest.to_string() == call.id);
    let sha256 =
        sha256.ok_or_else(|| Problem::invalid("sha256 must be 64 lower-case hex digits"))?;
    let manifest = call.act(NAMELESS, move |desk, by| desk.manifest(by, sha256)).await?;
    let config = call.door.0.bus.config().clone();
    let mut file = blocking(move || judge::open_artifact(&config, sha256)).await?;
    let mut start = json::pretty(&Downloaded { manifest, body_base64: "" });
    let end = start.split_off(start.rfind('"').unwrap_or_default());
    let (feeder, body) = feed();
    tokio::spawn(async move {
        let mut part = Ok(start);
        while part.as_ref().is_ok_and(|part| !part.is_empty()) {
            feeder.send(part).await.ok()?;
            (part, file) =
                tokio::task::spawn_blocking(move || (encode_next(&file), file)).await.ok()?;
        }
        feeder.send(part.map(|_| end)).await.ok()
    });
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// A chunk's size is a multiple of three, so only the last is padded.
fn encode_next(file: &std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(limits::CHUNK_BYTES as u64 / 3 * 3).read_to_end(&mut bytes)?;
    Ok(STANDARD.encode(bytes))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Code::Storage.because(error.to_string()))?
}
