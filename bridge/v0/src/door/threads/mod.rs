//! The routes of threads. They translate, and the rules that keyed clients meet decide.

mod artifacts;
mod dispatch;
mod feed;
mod history;
mod open;
mod promote;
mod sent;
mod signal;
mod upload;
mod watch;
mod workers;

use axum::http::StatusCode;
use hivebus_contracts::case::Actor;
use hivebus_protocol::name::OPERATOR;
use hivebus_protocol::{Envelope, Refusal, Signature};
use hivebus_rules::{Desk, Outcome};
use hivebus_server::gateway::{Sessions, Transaction};

pub use self::watch::watch_event;
use super::call::Call;
use super::problem::Problem;
use super::routes::{Route, Table};
use crate::Role::{Operator, Worker};
use crate::entry;

/// The name of a caller whose request names nobody.
const NAMELESS: &str = "(http)";

pub(super) fn add_routes(table: &mut Table) {
    let (created, accepted) = (StatusCode::CREATED, StatusCode::ACCEPTED);
    let operator = |path, summary| Route::new(path, summary).by(Operator);
    let worker = |path, summary| Route::new(path, summary).by(Worker);

    table.post(operator("/v0/threads", "Open a thread").giving(created), open::create);
    table.get(operator("/v0/threads/{id}", "Read a whole thread"), history::get);
    let route = operator("/v0/threads/{id}/messages", "Add an envelope to a thread");
    table.post(route.giving(accepted), open::append);
    table.post(operator("/v0/threads/{id}/status", "Change a thread's status"), open::move_on);
    let route = operator("/v0/intake/nullbot", "Open a thread with its evidence and first task");
    table.post(route.giving(created), open::intake);
    let route = operator("/v0/threads/{id}/clarifications/response", "Answer a clarification");
    table.post(route.giving(accepted), open::answer);
    let route = operator("/v0/threads/{id}/promote", "Verify a diagnosis, and make its work order");
    table.post_varying(route.giving(created), promote::promote);
    table.get(operator("/v0/threads/{id}/recovery", "Make the recovery capsule"), promote::recover);
    let route = worker("/v0/threads/{id}/watch", "Follow a thread, as server-sent events");
    table.add(route.taking(watch::QUERY), |call, _| watch::watch(call));

    let route = worker("/v0/threads/{id}/artifacts", "Upload evidence").giving(created);
    let route = route.reading::<artifacts::Uploading>().writing::<artifacts::Uploaded>();
    table.add(route, artifacts::upload);
    let route = worker("/v0/artifacts/{id}", "Download evidence by its SHA-256");
    table.add(route.writing::<artifacts::Downloaded>(), |call, _| artifacts::download(call));

    let route = operator("/v0/dispatch", "Open a thread for one task");
    table.post(route.giving(created), dispatch::dispatch);
    table.get(operator("/v0/dispatch/{id}/resume", "See how far a task has got"), dispatch::resume);

    table.post(worker("/v0/workers/poll", "Find a task"), workers::poll);
    table.post(worker("/v0/workers/claim", "Lease a task").giving(accepted), workers::claim);
    table.post(worker("/v0/workers/leases/{id}/renew", "Renew a lease"), workers::renew);
    table.post(worker("/v0/workers/leases/{id}/release", "Give a task back"), workers::release);
    let route = worker("/v0/workers/leases/{id}/partial", "Report progress");
    table.post(route.giving(accepted), workers::partial);
    table.post(worker("/v0/workers/leases/{id}/complete", "Complete a task"), workers::complete);
    let route = worker("/v0/workers/leases/{id}/clarifications/request", "Ask for a clarification");
    table.post(route.giving(accepted), workers::clarify);
    let route = operator("/v0/workers/{id}/capabilities", "List what a worker was seen to do");
    table.get(route, workers::capabilities);
    let path = "/v0/workers/{id}/capabilities/{capability}/approve";
    table.post(operator(path, "Trust a worker with a capability"), workers::approve);
}

/// Refuses a name that is closed to callers without a key.
///
/// v0's signals address workers as `@name`, and in a thread that is no handle.
fn check_name(bus: &Transaction<'_>, name: &str) -> Result<(), Refusal> {
    bus.check_keyless(name.strip_prefix('@').unwrap_or(name))
}

impl Call {
    /// The caller, going by `name`.
    fn actor(&self, name: &str) -> Actor {
        Actor::token(name, &self.caller.id, self.caller.role == Operator)
    }

    /// The caller, going by `name`, with the key of that name's live session if it signed `envelope`.
    async fn sender(&self, name: &str, envelope: &Envelope) -> Result<Actor, Problem> {
        let mut by = self.actor(name);
        if envelope.security.signature.parse::<Signature>().is_ok() {
            let name = name.to_owned();
            let live =
                self.transact(move |bus, _| bus.live_sessions(Sessions::Name(&name))).await?;
            let signed = entry::signed_by(envelope, live.iter().filter_map(|session| session.key));
            by.session_key = signed.map(|envelope| envelope.signer());
        }
        Ok(by)
    }

    /// Runs `work` at a desk for the caller, which goes by `name`, and stores what it changes.
    async fn act<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Desk<'_>, &Actor) -> Outcome<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.act_as(self.actor(name), work).await
    }

    /// The same for `requested_by` and `approved_by`, where an operator's token may say just that.
    async fn decide<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Desk<'_>, &Actor) -> Outcome<T> + Send + 'static,
    ) -> Result<T, Problem> {
        if !(self.caller.role == Operator && name.trim().eq_ignore_ascii_case(OPERATOR)) {
            return self.act(name, work).await;
        }
        let (rules, by) = (self.door.0.options.threads, self.actor(name));
        self.transact(move |bus, _| rules.enact(bus, NAMELESS, |desk| work(desk, &by))).await
    }

    async fn act_as<T: Send + 'static>(
        &self,
        by: Actor,
        work: impl FnOnce(&mut Desk<'_>, &Actor) -> Outcome<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let rules = self.door.0.options.threads;
        self.transact(move |bus, _| {
            check_name(bus, &by.name)?;
            rules.enact(bus, &by.name, |desk| work(desk, &by))
        })
        .await
    }
}
