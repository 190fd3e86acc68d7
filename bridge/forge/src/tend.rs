//! Takes one change from the order to publish it, through the commit point, to the branch.

use hivebus_contracts::alert::Alert;
use hivebus_contracts::change::Landed;
use hivebus_contracts::forge::{Aborted, Failed, Intent, Observed, PullState};
use hivebus_rules::evidence;
use hivebus_rules::merge::{Change, Changes, Gate, Standing, Stated, Tested};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::backend::{Backend, Merge, Sight, all_passed};
use crate::desk::Desk;
use crate::fault::{Fault, Streak};

/// Tends the changes of one repository.
pub(crate) struct Tender<'a, B> {
    pub(crate) desk: &'a Desk<'a>,
    pub(crate) backend: &'a B,
    /// The merge queue. Its holder is the next to land, so no other merge moves the tip under it.
    pub(crate) queue: Mutex<()>,
}

/// A change as the log has it.
#[derive(PartialEq)]
struct Case {
    change: Change,
    /// Whether it is to merge as soon as its checks allow.
    ordered: bool,
}

impl<B: Backend> Tender<'_, B> {
    /// Returns `id` once the change has ended, or has been proposed anew.
    pub(crate) async fn tend(&self, id: String) -> String {
        let proposal =
            |all: &Changes| open(all, &id).map(|change| (change.proposed.seq, change.proposed.at));
        let first = self.desk.log.read(proposal).await;
        tokio::select! {
            biased;
            () = self.desk.log.until(|all| (first.is_none() || proposal(all) != first).then_some(())) => {}
            () = self.follow(&id) => {}
        }
        if self.desk.log.read(proposal).await.is_none() {
            self.desk.alert(&stuck(&id), None).await;
        }
        id
    }

    async fn follow(&self, id: &str) {
        let (log, mut work, mut streak) = (self.desk.log, B::Work::default(), Streak::default());
        while let Some(case) = log.read(|all| Case::of(all, id)).await {
            let fault = match self.step(&case, &mut work).await {
                Ok(()) => {
                    streak = Streak::default();
                    let moved = |all: &Changes| (!case.is_as_in(all)).then_some(());
                    tokio::select! {
                        () = log.until(moved) => continue,
                        () = self.backend.news(&case.change) => continue,
                    }
                }
                Err(fault) => fault,
            };
            let pause = streak.add(&fault);
            if streak.is_news(&fault) {
                self.report(id, fault).await;
            }
            sleep(pause).await;
        }
    }

    async fn step(&self, Case { change, ordered }: &Case, work: &mut B::Work) -> Result<(), Fault> {
        let Self { desk, backend, .. } = *self;
        if let Some(intent) = &change.intent {
            let _next = self.queue.lock().await;
            return self.finish(change, intent, work, None).await;
        }
        if change.round.publish.is_some() && change.round.published.is_none() {
            desk.lease.hold().await?;
            desk.log.prepare_evidence().await?;
            return desk.say(change.id(), &backend.publish(change).await?).await;
        }
        if !ordered || change.round.published.is_none() {
            return self.look(change, work, false).await.map(drop);
        }
        let _next = self.queue.lock().await;
        // What stopped it may be undone before the log is read again, so it is a fault and not a wait.
        let stopped = || Fault::new("the merge was stopped just before its commit point");
        // The wait may have been long, and a change that was held meanwhile needs no checks.
        let now = desk.log.read(|all| Case::of(all, change.id())).await;
        now.filter(|now| now.ordered && now.change.intent.is_none()).ok_or_else(stopped)?;
        let permit = backend.permit().await?;
        let Some(intent) = self.look(change, work, true).await? else { return Ok(()) };
        desk.lease.hold().await?;
        let Some(intent) = desk.log.commit(&intent).await? else {
            let checks =
                |all: &Changes| Some(all.judge(open(all, change.id())?).at(Gate::Checks)?.state);
            let is_green = desk.log.read(checks).await == Some(Standing::Passed);
            return if is_green { Err(stopped()) } else { Ok(()) };
        };
        self.finish(change, &intent, work, Some(permit)).await
    }

    /// States what a look finds, and returns what would land if all of that is in order.
    async fn look(
        &self,
        change: &Change,
        work: &mut B::Work,
        last: bool,
    ) -> Result<Option<Intent>, Fault> {
        let (desk, id) = (self.desk, change.id());
        let (observed, tested) = match self.backend.look(change, work, last).await? {
            Sight::Open { observed, tested } => (observed, tested),
            Sight::Merged(landed) => return desk.say(id, &landed).await.map(|()| None),
        };
        let stated = desk
            .log
            .read(|all| {
                open(all, id).map(|it| (it.round.observed.clone(), it.round.tested.clone()))
            })
            .await;
        let (last_observed, last_tested) = stated.unwrap_or_default();
        if let Some(observed) = &observed
            && last_observed.map_or(!is_as_judged(observed), |last| last.what != *observed)
        {
            desk.say(id, observed).await?;
        }
        let Some(tested) = tested else { return Ok(None) };
        if last_tested.is_none_or(|stated| {
            if last { stated.what != tested } else { differs(&stated, &tested) }
        }) {
            desk.say_tested(id, &tested).await?;
        }
        Ok(match tested {
            Tested::Checks(checks) if all_passed(&checks.runs) => {
                Some(Intent { subject: checks.subject, tip: checks.tip, tree: checks.tree })
            }
            _ => None,
        })
    }

    /// Ends an intent, one way or the other. Without a permit, it may have landed already.
    async fn finish(
        &self,
        change: &Change,
        intent: &Stated<Intent>,
        work: &mut B::Work,
        permit: Option<B::Permit>,
    ) -> Result<(), Fault> {
        let Self { desk, backend, .. } = *self;
        desk.lease.hold().await?;
        let bundle = match desk.log.seal(intent).await {
            Err(hivebus_evidence::Error::Unsound(flaw)) => Err(flaw),
            sealed => Ok(sealed?),
        };
        let landed = if permit.is_none() { backend.landing(change, intent).await? } else { None };
        let merge = match (landed, &bundle) {
            (Some(landed), _) => Merge::Landed(landed),
            (None, Err(flaw)) => Merge::Refused(flaw.to_string()),
            (None, Ok(_)) => backend.merge(change, intent, work, permit).await?,
        };
        desk.alert(&stuck(change.id()), None).await;
        let (reason, lasting) = match merge {
            Merge::Landed(landed) => {
                return self.announce(change, intent, landed, bundle.ok()).await;
            }
            Merge::Overtaken(reason) => (reason, false),
            Merge::Refused(reason) => (reason, true),
        };
        desk.say(change.id(), &Aborted { subject: intent.subject.clone(), reason, lasting }).await
    }

    async fn announce(
        &self,
        change: &Change,
        intent: &Intent,
        mut landed: Landed,
        bundle: Option<String>,
    ) -> Result<(), Fault> {
        let (client, id) = (self.desk.client, change.id());
        if landed.discrepancy.is_none() && landed.tree != intent.tree {
            let moved = format!(
                "{} moved at the last moment, so its tree is not the one that was judged",
                landed.target
            );
            landed.discrepancy = Some(moved);
        }
        if let Some(discrepancy) = &landed.discrepancy {
            let text = format!(
                "{id} landed in {} as {:.12}, but {discrepancy}",
                self.desk.name, landed.commit
            );
            let alert = Alert::new(format!("landed-otherwise:{id}"), text);
            client.publish(&alert.fixed_by(format!("git show {}", landed.commit))).await?;
        }
        let envelope = client.envelope(&landed).in_thread(id);
        if let Some(bundle) = bundle {
            let note = evidence::note(&bundle, client.sign(envelope.clone())?.text().text());
            self.backend.attach(change, &landed, &note).await?;
        }
        self.desk.send(envelope).await
    }

    /// A fault that cannot be reported now is reported when it comes again.
    async fn report(&self, id: &str, Fault { text, .. }: Fault) {
        let Some(Case { change, .. }) = self.desk.log.read(|all| Case::of(all, id)).await else {
            return;
        };
        if change.intent.is_some() {
            let text =
                format!("the merge of {id} is committed, but cannot be finished yet: {text}");
            return self.desk.alert(&stuck(id), Some(&text)).await;
        }
        let failed = Tested::Failed(Failed { subject: change.subject().clone(), error: text });
        if change.round.tested.as_deref() != Some(&failed) {
            _ = self.desk.say_tested(id, &failed).await;
        }
    }
}

impl Case {
    fn of(all: &Changes, id: &str) -> Option<Self> {
        open(all, id)
            .map(|change| Self { change: change.clone(), ordered: is_ordered(all, change) })
    }

    fn is_as_in(&self, all: &Changes) -> bool {
        open(all, self.change.id())
            .is_some_and(|now| *now == self.change && is_ordered(all, now) == self.ordered)
    }
}

fn open<'a>(all: &'a Changes, id: &str) -> Option<&'a Change> {
    all.get(id).filter(|change| change.end.is_none() || change.is_merging())
}

fn is_ordered(all: &Changes, change: &Change) -> bool {
    change.round.land.is_some() && all.judge(change).unmet().all(|unmet| unmet.gate == Gate::Checks)
}

fn is_as_judged(Observed { subject, head, target, state }: &Observed) -> bool {
    (head, target, *state) == (&subject.head, &subject.target, PullState::Open)
}

/// A new tip alone is not worth an entry for every open change, until that one is to merge.
fn differs(old: &Tested, new: &Tested) -> bool {
    match (old, new) {
        (Tested::Checks(old), Tested::Checks(new)) => old.runs != new.runs,
        (Tested::Conflict(old), Tested::Conflict(new)) => old.paths != new.paths,
        _ => true,
    }
}

fn stuck(change: &str) -> String {
    format!("merge-unfinished:{change}")
}
