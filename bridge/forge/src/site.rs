//! Everything that goes on for one repository.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hivebus_contracts::forge::Done;
use hivebus_rules::merge::Changes;
use tokio::sync::Mutex;

use crate::backend::Backend;
use crate::desk::Desk;
use crate::hosted;
use crate::mirror::Mirror;
use crate::plain::Plain;
use crate::tend::Tender;

/// Errands are done in order, so one that the forge keeps choking on is given up, after some minutes.
const ERRAND_ERRORS: u32 = 10;

/// Serves the repository until it is dropped.
pub(crate) async fn serve(desk: &Desk<'_>) {
    let mirror = desk.persist("forge-folder", async || Mirror::open(desk).await).await;
    match &desk.repo.forge {
        None => serve_with(desk, &Plain::new(desk, &mirror)).await,
        Some(forge) => hosted::serve(desk, &mirror, forge).await,
    }
}

pub(crate) async fn serve_with(desk: &Desk<'_>, backend: &impl Backend) {
    tokio::join!(tend_changes(desk, backend), run_errands(desk, backend), backend.watch());
}

async fn tend_changes(desk: &Desk<'_>, backend: &impl Backend) {
    let tender = Tender { desk, backend, queue: Mutex::default() };
    let (mut tending, mut tended) = (FuturesUnordered::new(), BTreeSet::new());
    loop {
        let untended = |all: &Changes| {
            let here = all.open().filter(|change| change.subject().repo == desk.name);
            let fresh = here.filter(|change| !tended.contains(change.id()));
            let mut fresh: Vec<_> = fresh
                .map(|it| (it.round.land.as_ref().map(|land| land.seq), it.id().to_owned()))
                .collect();
            // After a restart, the queue forms again in the order of the relay's orders.
            fresh.sort();
            (!fresh.is_empty()).then_some(fresh)
        };
        tokio::select! {
            fresh = desk.log.until(untended) => {
                tended.extend(fresh.iter().map(|(_, id)| id.clone()));
                tending.extend(fresh.into_iter().map(|(_, id)| tender.tend(id)));
            }
            Some(id) = tending.next() => {
                tended.remove(&id);
            }
        }
    }
}

async fn run_errands(desk: &Desk<'_>, backend: &impl Backend) {
    let next = |all: &Changes| all.errands().find(|errand| errand.repo == desk.name).cloned();
    loop {
        desk.log.until(next).await;
        let mut errors = 0;
        let run = async || {
            // Another bridge may have done it meanwhile.
            let Some(errand) = desk.log.read(next).await else { return Ok(()) };
            desk.lease.hold().await?;
            let done = backend.run(&errand).await;
            errors += u32::from(done.as_ref().is_err_and(|fault| fault.status == Some(500)));
            let done = match done {
                Err(fault) if fault.is_refusal() || errors >= ERRAND_ERRORS => {
                    Done { error: Some(fault.text), ..Done::default() }
                }
                done => done?,
            };
            desk.send(desk.client.envelope(&Done { errand: errand.seq, ..done })).await
        };
        desk.persist("forge-errand", run).await;
    }
}
