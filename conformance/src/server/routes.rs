//! Each route's address, the role that it needs and what it answers on success.

use hyper::Method;

use self::Access::{Open, Operator, Worker};
use crate::contract::{self, channels, messages, sessions};
use crate::shape::Shape;

pub(super) struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub status: u16,
    pub response: &'static Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Open,
    Worker,
    Operator,
}

pub(super) static HEALTH: Route = get("/healthz", Open, &contract::HEALTH);
pub(super) static REGISTER: Route =
    post("/v0/agents/sessions/register", Worker, 201, &sessions::REGISTERED);
pub(super) static HEARTBEAT: Route =
    post("/v0/agents/sessions/heartbeat", Worker, 200, &sessions::RENEWED);
pub(super) static INBOX: Route = get("/v0/agents/sessions/{id}/inbox", Worker, &messages::INBOX);
pub(super) static ROSTER: Route = get("/v0/agents/sessions", Worker, &sessions::ROSTER);
pub(super) static SEND: Route = post("/v0/agents/messages/send", Operator, 201, &messages::QUEUED);
pub(super) static DELIVER: Route =
    post("/v0/agents/messages/{id}/deliver", Worker, 200, &messages::DELIVERED);
pub(super) static MESSAGE: Route = get("/v0/agents/messages/{id}", Operator, &messages::RECORD);
pub(super) static STORE_CHANNEL: Route = post("/v0/channels", Operator, 201, &channels::STORED);
pub(super) static CHANNEL: Route = get("/v0/channels/{id}", Operator, &channels::CHANNEL);

/// The routes that every server has and that need a token. The roster is optional.
pub(super) static GUARDED: [&Route; 8] =
    [&REGISTER, &HEARTBEAT, &INBOX, &SEND, &DELIVER, &MESSAGE, &STORE_CHANNEL, &CHANNEL];

const fn get(path: &'static str, access: Access, response: &'static Shape) -> Route {
    Route { method: Method::GET, path, access, status: 200, response }
}

const fn post(path: &'static str, access: Access, status: u16, response: &'static Shape) -> Route {
    Route { method: Method::POST, path, access, status, response }
}

/// The routes of threads, tasks and promotion.
pub(super) mod threads {
    use super::{Operator, Route, Worker, get, post};
    use crate::contract::{promotion, threads, work};

    pub static CREATE: Route = post("/v0/threads", Operator, 201, &threads::SNAPSHOT);
    pub static THREAD: Route = get("/v0/threads/{id}", Operator, &threads::SNAPSHOT);
    pub static APPEND: Route = post("/v0/threads/{id}/messages", Operator, 202, &threads::APPENDED);
    pub static INTAKE: Route = post("/v0/intake/nullbot", Operator, 201, &threads::TAKEN_IN);
    pub static UPLOAD: Route = post("/v0/threads/{id}/artifacts", Worker, 201, &threads::UPLOADED);
    pub static DOWNLOAD: Route = get("/v0/artifacts/{id}", Worker, &threads::DOWNLOADED);
    pub static WATCH: Route = get("/v0/threads/{id}/watch", Worker, &threads::EVENT);
    pub static DISPATCH: Route = post("/v0/dispatch", Operator, 201, &work::DISPATCHED);
    pub static RESUME: Route = get("/v0/dispatch/{id}/resume", Operator, &work::RESUMED);
    pub static POLL: Route = post("/v0/workers/poll", Worker, 200, &work::POLLED);
    pub static CLAIM: Route = post("/v0/workers/claim", Worker, 202, &work::LEASED);
    pub static RENEW: Route = post("/v0/workers/leases/{id}/renew", Worker, 200, &work::LEASED);
    pub static PARTIAL: Route = post("/v0/workers/leases/{id}/partial", Worker, 202, &work::NOTED);
    pub static COMPLETE: Route =
        post("/v0/workers/leases/{id}/complete", Worker, 200, &work::LEASED);
    pub static ASK: Route =
        post("/v0/workers/leases/{id}/clarifications/request", Worker, 202, &work::NOTED);
    pub static ANSWER: Route =
        post("/v0/threads/{id}/clarifications/response", Operator, 202, &work::NOTED);
    pub static CAPABILITIES: Route =
        get("/v0/workers/{id}/capabilities", Operator, &work::CAPABILITIES);
    /// For the one capability that the cases teach.
    pub static APPROVE: Route =
        post("/v0/workers/{id}/capabilities/go-testing/approve", Operator, 200, &work::APPROVED);
    pub static PROMOTE: Route =
        post("/v0/threads/{id}/promote", Operator, 201, &promotion::PROMOTED);
    pub static RECOVERY: Route = get("/v0/threads/{id}/recovery", Operator, &promotion::CAPSULE);

    pub static ALL: [&Route; 20] = [
        &CREATE,
        &THREAD,
        &APPEND,
        &INTAKE,
        &UPLOAD,
        &DOWNLOAD,
        &WATCH,
        &DISPATCH,
        &RESUME,
        &POLL,
        &CLAIM,
        &RENEW,
        &PARTIAL,
        &COMPLETE,
        &ASK,
        &ANSWER,
        &CAPABILITIES,
        &APPROVE,
        &PROMOTE,
        &RECOVERY,
    ];
}
