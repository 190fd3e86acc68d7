//! The table of routes, from which both the router and the OpenAPI document are made.

use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{OriginalUri, Request};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::problem::{Problem, pretty};
use super::{HttpDoor, channels, decode, inbox, metrics, record, send, sessions, stream, threads};
use crate::Role::{self, Operator, Worker};

pub(super) struct Table {
    door: HttpDoor,
    routes: Vec<(Route, MethodRouter)>,
}

/// What is known of one route.
pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) role: Option<Role>,
    pub(super) success: StatusCode,
    /// Each query parameter and its meaning.
    pub(super) query: &'static [(&'static str, &'static str)],
    pub(super) request: Option<fn(&mut SchemaGenerator) -> Schema>,
    pub(super) response: Option<fn(&mut SchemaGenerator) -> Schema>,
}

pub(super) fn table(door: &HttpDoor) -> Table {
    let mut table = Table { door: door.clone(), routes: Vec::new() };
    table.get(Route::new("/healthz", "Check that the bus can store mail"), metrics::health);

    let route = Route::new("/v0/agents/sessions/register", "Start a session, replacing others");
    table.post(route.by(Worker).giving(StatusCode::CREATED), sessions::register);
    let route = Route::new("/v0/agents/sessions/heartbeat", "Renew or start a session");
    table.post(route.by(Worker), sessions::heartbeat);
    let route = Route::new("/v0/agents/sessions", "List the live sessions");
    table.get(route.by(Worker).taking(sessions::ROSTER_QUERY), sessions::roster);
    let route = Route::new("/v0/agents/sessions/{id}/inbox", "Read a session's unread messages");
    table.get(route.by(Worker).taking(inbox::QUERY), inbox::read);

    let route = Route::new("/v0/agents/messages/send", "Queue a message");
    table.post(route.by(Operator).giving(StatusCode::CREATED), send::send);
    let route = Route::new("/v0/agents/messages/{id}/deliver", "Acknowledge a message");
    table.post(route.by(Worker), inbox::deliver);
    let route = Route::new("/v0/agents/messages/{id}", "Look up a message and its history");
    table.get(route.by(Operator), record::get);

    let route = Route::new("/v0/channels", "Make or change a channel");
    table.post(route.by(Operator).giving(StatusCode::CREATED), channels::store);
    table.get(Route::new("/v0/channels/{id}", "Look up a channel").by(Operator), channels::get);

    threads::add_routes(&mut table);

    let route = Route::new("/v0/stream", "Switch to the stream protocol, with `Upgrade: hivebus`");
    let route = route.by(Worker).giving(StatusCode::SWITCHING_PROTOCOLS).taking(stream::QUERY);
    table.add(route, |call, _| stream::upgrade(call));
    let route = Route::new("/v0/stream/sessions/{id}", "Find the name that a session id means");
    table.get(route.by(Worker), stream::locate);

    table.get(Route::new("/openapi.json", "Describe the routes"), openapi);
    if door.0.options.metrics {
        let route = Route::new("/metrics", "Report counters in Prometheus's text format");
        table.add(route.by(Worker), |call, _| metrics::report(call));
    }
    table
}

async fn openapi(call: Call) -> Result<serde_json::Value, Problem> {
    let mut document = call.door.openapi();
    let original = call.head.extensions.get::<OriginalUri>().map(|uri| uri.path());
    let prefix = original.and_then(|path| path.strip_suffix(call.head.uri.path()));
    if let Some(prefix) = prefix.filter(|prefix| !prefix.is_empty()) {
        document["servers"] = serde_json::json!([{ "url": prefix }]);
    }
    Ok(document)
}

impl Table {
    pub(super) fn into_router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let routes = self.routes.into_iter();
        routes.fold(Router::new(), |all, (route, one)| all.route(route.path, one)).with_state(())
    }

    pub(super) fn descriptions(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().map(|(route, _)| route)
    }

    pub(super) fn get<Out, F>(&mut self, route: Route, handler: fn(Call) -> F)
    where
        Out: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<Out, Problem>> + Send + 'static,
    {
        let success = route.success;
        let route = route.writing::<Out>();
        self.add(route, move |call, _| async move { Ok(pretty(success, &handler(call).await?)) });
    }

    pub(super) fn post<In, Out, F>(&mut self, route: Route, handler: fn(Call, In) -> F)
    where
        In: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<Out, Problem>> + Send + 'static,
    {
        let success = route.success;
        self.post_varying(route, move |call, input| async move {
            Ok((success, handler(call, input).await?))
        });
    }

    /// As [`post`](Self::post), for a handler that chooses its status.
    pub(super) fn post_varying<In, Out, F>(
        &mut self,
        route: Route,
        handler: impl Fn(Call, In) -> F + Copy + Send + Sync + 'static,
    ) where
        In: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<(StatusCode, Out), Problem>> + Send + 'static,
    {
        self.add(route.reading::<In>().writing::<Out>(), move |call, body| async move {
            let bytes = decode::read(body, call.door.0.options.request_time).await?;
            let (status, out) = handler(call, decode::parse(bytes)?).await?;
            Ok(pretty(status, &out))
        });
    }

    pub(super) fn add<F>(
        &mut self,
        route: Route,
        handler: impl Fn(Call, Body) -> F + Clone + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Response, Problem>> + Send + 'static,
    {
        let (door, role, path) = (self.door.clone(), route.role, route.path);
        let handle = move |request: Request| async move {
            let (started, (head, body)) = (Instant::now(), request.into_parts());
            let response = match Call::admit(door.clone(), head, role).await {
                Ok(call) => handler(call, body).await.into_response(),
                Err(problem) => problem.into_response(),
            };
            if door.0.options.metrics {
                door.0.metrics.count(path, response.status(), started.elapsed());
            }
            response
        };
        let filter =
            if route.method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let wrong_method = async || (StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed\n");
        self.routes.push((route, on(filter, handle).fallback(wrong_method)));
    }
}

impl Route {
    pub(super) fn new(path: &'static str, summary: &'static str) -> Self {
        let (method, success) = (Method::GET, StatusCode::OK);
        Self {
            method,
            path,
            summary,
            role: None,
            success,
            query: &[],
            request: None,
            response: None,
        }
    }

    pub(super) fn by(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    pub(super) fn giving(self, success: StatusCode) -> Self {
        Self { success, ..self }
    }

    /// Makes it a POST with this body.
    pub(super) fn reading<In: JsonSchema>(self) -> Self {
        Self { method: Method::POST, request: Some(SchemaGenerator::subschema_for::<In>), ..self }
    }

    pub(super) fn writing<Out: JsonSchema>(self) -> Self {
        Self { response: Some(SchemaGenerator::subschema_for::<Out>), ..self }
    }

    pub(super) fn taking(self, query: &'static [(&'static str, &'static str)]) -> Self {
        Self { query, ..self }
    }
}
