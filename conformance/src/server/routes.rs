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
