//! The v0 calls that a client makes.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, UPGRADE};
use axum::http::{Method, Response, StatusCode, request};
use hivebus_client::{Stream, now};
use hivebus_protocol::{Code, json, limits};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::Http;
use super::http::Fault;
use crate::reply::{Handled, Inbox, Located, Registered, Roster};
use crate::wire::{
    Acknowledgement, Message, Outgoing, Record, Registration, SEND_AUTHORIZATION, STREAM_PROTOCOL,
    Session,
};
use crate::{Role, lock};

/// Time for a response, on top of any that the request asks the server to wait.
const RESPONSE_TIME: Duration = limits::HANDSHAKE;

impl Http {
    pub(super) async fn upgrade(&self) -> Result<Box<dyn Stream>, Fault> {
        let settings = &self.0.settings;
        let mut path = String::from("/v0/stream");
        if let (Some(id), Some(name)) = (&settings.session_id, &settings.name) {
            let lease = (now() + settings.lease_duration).to_string();
            let query = form_urlencoded::Serializer::new(String::new())
                .append_pair("session_id", id)
                .append_pair("participant_id", name)
                .append_pair("installation_id", &settings.installation_id)
                .append_pair("lease_expires_at", &lease)
                .finish();
            path = format!("{path}?{query}");
        }
        let request = self.0.server.request(&path);
        let mut request = request.header(CONNECTION, "upgrade").header(UPGRADE, STREAM_PROTOCOL);
        if let (Some(_), Some(token)) = (&settings.worker_token, &settings.operator_token) {
            request = request.header(SEND_AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = self.exchange(Role::Worker, request, Bytes::new(), Duration::ZERO).await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => match hyper::upgrade::on(response).await {
                Ok(stream) => Ok(Box::new(TokioIo::new(stream))),
                Err(error) => Err(self.0.server.lost(error)),
            },
            status => {
                let (call, error) = ("GET /v0/stream".into(), "it did not upgrade".into());
                Err(Fault::Status { call, status, error, by_bus: false })
            }
        }
    }

    pub(super) async fn locate(&self, id: &str) -> Result<Located, Fault> {
        match self.get(Role::Worker, &format!("/v0/stream/sessions/{}", segment(id))).await {
            Err(fault) if fault.is_no_route() => Ok(Located {
                session: self.inbox(id, Duration::ZERO).await?.session,
                stream: false,
            }),
            found => found,
        }
    }

    /// `verb` is `register` or `heartbeat`.
    pub(super) async fn announce(&self, verb: &str, session: &Registration) -> Result<(), Fault> {
        let path = format!("/v0/agents/sessions/{verb}");
        let Registered { session, .. } = self.post(Role::Worker, &path, session).await?;
        *lock(&self.0.session) = Some(session);
        Ok(())
    }

    /// The live sessions whose names start with `prefix`, if the server has a roster.
    pub(super) async fn roster(&self, prefix: &str) -> Result<Option<Vec<Session>>, Fault> {
        let path = format!("/v0/agents/sessions?prefix={}", segment(prefix));
        match self.get(Role::Worker, &path).await {
            Ok(Roster { sessions, .. }) => Ok(Some(sessions)),
            Err(fault) if fault.is_no_route() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// A Go bus ignores `wait`.
    pub(super) async fn inbox(&self, id: &str, wait: Duration) -> Result<Inbox, Fault> {
        let path = format!("/v0/agents/sessions/{}/inbox?wait={}", segment(id), wait.as_secs());
        let request = self.0.server.request(&path);
        let response = self.exchange(Role::Worker, request, Bytes::new(), wait).await?;
        let inbox: Inbox = self.decode(&response)?;
        *lock(&self.0.session) = Some(inbox.session.clone());
        Ok(inbox)
    }

    pub(super) async fn send(&self, message: &Outgoing) -> Result<Message, Fault> {
        let sent: Handled = self.post(Role::Operator, "/v0/agents/messages/send", message).await?;
        Ok(sent.message)
    }

    pub(super) async fn message(&self, id: &str) -> Result<Message, Fault> {
        let path = format!("/v0/agents/messages/{}", segment(id));
        Ok(self.get::<Record>(Role::Operator, &path).await?.message)
    }

    pub(super) async fn deliver(&self, id: &str, session: &str) -> Result<(), Fault> {
        let path = format!("/v0/agents/messages/{}/deliver", segment(id));
        let request = Acknowledgement { session_id: session.into() };
        self.post::<Handled>(Role::Worker, &path, &request).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&self, role: Role, path: &str) -> Result<T, Fault> {
        let request = self.0.server.request(path);
        self.decode(&self.exchange(role, request, Bytes::new(), Duration::ZERO).await?)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        role: Role,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Fault> {
        let request = self.0.server.request(path).method(Method::POST);
        let request = request.header(CONTENT_TYPE, "application/json");
        self.decode(
            &self.exchange(role, request, json::compact(body).into(), Duration::ZERO).await?,
        )
    }

    async fn exchange(
        &self,
        role: Role,
        mut request: request::Builder,
        body: Bytes,
        wait: Duration,
    ) -> Result<Response<Bytes>, Fault> {
        let (server, settings) = (&self.0.server, &self.0.settings);
        let (worker, operator) = (settings.worker_token.as_ref(), settings.operator_token.as_ref());
        let token = if role == Role::Worker { worker.or(operator) } else { operator.or(worker) };
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request =
            request.body(body).map_err(|error| Code::Invalid.because(error.to_string()))?;
        let patience = wait + RESPONSE_TIME;
        let silent = |_| server.lost(format!("it said nothing for {patience:?}"));
        let mut outcome =
            tokio::time::timeout(patience, server.exchange(request)).await.map_err(silent)?;
        if let Err(Fault::Status { status, error, .. }) = &mut outcome {
            match (*status, token) {
                (StatusCode::UNAUTHORIZED, None) if settings.insecure => {
                    *error += &format!(
                        "; this server checks tokens, so replace --insecure with --{role}-token"
                    );
                }
                (StatusCode::UNAUTHORIZED, None) => *error += &format!("; pass --{role}-token"),
                (StatusCode::UNAUTHORIZED, _) => *error += "; it may have expired or been revoked",
                (StatusCode::FORBIDDEN, Some(_)) if error.starts_with("role ") => {
                    *error += "; sending needs an operator's token in --operator-token";
                }
                _ => {}
            }
        }
        outcome
    }

    fn decode<T: DeserializeOwned>(&self, response: &Response<Bytes>) -> Result<T, Fault> {
        serde_json::from_slice(response.body()).map_err(|error| {
            let url = self.0.server.url();
            let problem = format!("{url} does not respond as a hivebus ({error}); check --server");
            Code::Unsupported.because(problem).into()
        })
    }
}

/// Encodes text so that it can stand in a path or a query.
pub(super) fn segment(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
