//! A request that has been let in.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use hivebus_server::gateway::{Failure, Transaction};

use super::problem::Problem;
use super::{HttpDoor, browser};
use crate::auth::{Caller, Role};

pub(super) struct Call {
    pub(super) door: HttpDoor,
    pub(super) caller: Caller,
    /// The path's `{id}`, trimmed.
    pub(super) id: String,
    /// The parameter before that, in a path that has two.
    pub(super) outer_id: String,
    pub(super) head: Parts,
}

impl Call {
    /// Checks where the request is from, and then its token if the route needs a `role`.
    pub(super) async fn admit(
        door: HttpDoor,
        mut head: Parts,
        role: Option<Role>,
    ) -> Result<Self, Problem> {
        browser::check(&head, door.0.auth.is_disabled())?;
        let caller = match role {
            Some(role) => door.authorise(head.headers.get(AUTHORIZATION), role)?,
            None => Caller::anyone(),
        };
        let path = RawPathParams::from_request_parts(&mut head, &()).await;
        let path = path.map_err(|_| Problem::invalid("the id in the path must be UTF-8"))?;
        // An embedder's prefix may have parameters of its own, which come first.
        let mut ids: Vec<String> = path.iter().map(|(_, id)| id.trim().into()).collect();
        let [id, outer_id] = [(); 2].map(|()| ids.pop().unwrap_or_default());
        Ok(Self { door, caller, id, outer_id, head })
    }

    /// A query parameter, trimmed. A missing one is empty.
    pub(super) fn parameter(&self, name: &str) -> String {
        let query = self.head.uri.query().unwrap_or_default();
        let found = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        found.map(|(_, value)| value.trim().into()).unwrap_or_default()
    }

    /// Runs `work` in a transaction, for the token with the id that it is given.
    pub(super) async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>, &str) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Problem> {
        let token = self.caller.id.clone();
        Ok(self.door.0.bus.transact(move |bus| work(bus, &token)).await?)
    }
}

impl HttpDoor {
    pub(super) fn authorise(
        &self,
        header: Option<&HeaderValue>,
        role: Role,
    ) -> Result<Caller, Problem> {
        if self.0.auth.is_disabled() {
            return Ok(Caller::anyone());
        }
        let token = header.and_then(|header| str::from_utf8(header.as_bytes()).ok());
        let token = token.and_then(|header| header.strip_prefix("Bearer ")).ok_or_else(|| {
            Problem::new(StatusCode::UNAUTHORIZED, "missing or invalid Authorization header")
        })?;
        let caller = self.0.auth.caller(token, self.now()).ok_or_else(Problem::bad_token)?;
        if caller.role < role {
            let error = format!("role \"{}\" cannot access this endpoint", caller.role);
            return Err(Problem::new(StatusCode::FORBIDDEN, error));
        }
        Ok(caller)
    }

    pub(super) fn still_admits(&self, caller: &Caller) -> bool {
        self.0.auth.still_admits(caller, self.now())
    }
}
