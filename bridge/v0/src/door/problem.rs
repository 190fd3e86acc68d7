//! Responses, and how a refusal becomes one.

use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hivebus_protocol::{Code, Refusal, json};
use serde::Serialize;

use crate::reply::Failed;

/// A request that was not carried out.
#[derive(Debug)]
pub(super) struct Problem {
    status: StatusCode,
    error: String,
    retry_after_seconds: Option<u64>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into(), retry_after_seconds: None }
    }

    pub(super) fn invalid(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error.to_string())
    }

    pub(super) fn bad_token() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "invalid bearer token")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            Code::NotOwner | Code::Forbidden | Code::Revoked => StatusCode::FORBIDDEN,
            Code::NotFound | Code::UnknownName => StatusCode::NOT_FOUND,
            Code::Conflict | Code::Fenced => StatusCode::CONFLICT,
            Code::MailboxFull | Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Code::Storage => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        let retry_after_seconds = refusal.retry_after_ms.map(|ms| ms.div_ceil(1000));
        Self { status, error: refusal.message, retry_after_seconds }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = pretty(self.status, &Failed { error: self.error });
        let headers = response.headers_mut();
        headers.extend(self.retry_after_seconds.map(|seconds| (RETRY_AFTER, seconds.into())));
        headers.extend(match self.status {
            StatusCode::UNAUTHORIZED => {
                Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::REQUEST_TIMEOUT | StatusCode::SERVICE_UNAVAILABLE => {
                Some((CONNECTION, HeaderValue::from_static("close")))
            }
            _ => None,
        });
        response
    }
}

pub(super) fn pretty(status: StatusCode, body: &impl Serialize) -> Response {
    let kind = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (status, kind, json::pretty(body)).into_response()
}
