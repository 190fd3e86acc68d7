//! One attempt, from its claim to its result.

use std::cell::RefCell;

use hivebus_contracts::commits::Commits;
use hivebus_contracts::policy::Mode;
use hivebus_contracts::work::{Claim, Ending, Finished, Spend, Usage};
use hivebus_process::sandbox::Sandbox;
use hivebus_protocol::{Code, Envelope, Payload};

use crate::brake::{Brake, End};
use crate::folder::{Folder, Start};
use crate::harvest::{Crop, Harvest};
use crate::leaks::Leaks;
use crate::lease::{self, Lease};
use crate::progress::Progress;
use crate::retry::{deliver, persist};
use crate::tab::Tab;
use crate::{Error, Worker, alerts, turn};

/// A paragraph or two. The rest is in the output.
const SUMMARY_LETTERS: usize = 4000;

/// What git shows of a commit's subject in a list.
const SUBJECT_LETTERS: usize = 72;

/// The private folder of the agent's sandbox, within the attempt's.
const PRIVATE: &str = "agent";

pub(crate) struct Attempt<'a> {
    pub(crate) worker: &'a Worker<'a>,
    pub(crate) folder: Folder,
    /// Whatever ends the attempt pulls it, success too.
    pub(crate) brake: Brake,
    pub(crate) leaks: RefCell<Leaks>,
    /// An agent that is no known CLI has none.
    pub(crate) tab: Option<RefCell<Tab>>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(worker: &'a Worker<'a>, folder: Folder, brake: Brake) -> Self {
        let leaks = Leaks::new(folder.plan.canary.clone()).into();
        let (plan, home) = (&folder.plan, Sandbox::home_in(&folder.join(PRIVATE)));
        let price = plan.agent().ok().and_then(|agent| agent.price);
        let tab = plan.cli().map(|cli| Tab::new(cli, home, price).into());
        Self { worker, folder, brake, leaks, tab }
    }

    /// Claims the attempt, makes it, and reports.
    pub(crate) async fn run(&self) -> Result<(), Error> {
        let (client, plan) = (self.worker.client, &self.folder.plan);
        let term = plan.policy.governor.lease.0;
        let lease = Lease::await_turn(client, &plan.task, term, &self.brake).await?;
        let claim = Claim { attempt: plan.assign.attempt, generation: lease.generation() };
        let work = async {
            lease.send(self.report(&claim).with_id(self.id("claim"))).await?;
            let progress = Progress::new(self, &lease);
            progress.watch(turn::take(self, &progress)).await;
            self.conclude(Some(&lease)).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = lease.keep(&self.brake) => match never {},
        };
        lease::release(client, &plan.task).await;
        outcome?;
        self.folder.remove().await
    }

    /// Reports on an attempt that an earlier life claimed.
    pub(crate) async fn salvage(&self) -> Result<(), Error> {
        let (client, plan) = (self.worker.client, &self.folder.plan);
        if persist(async || client.status(&self.id("result")).await).await.is_err() {
            let term = plan.policy.governor.lease.0;
            let lease = persist(async || Lease::take(client, &plan.task, term).await).await.ok();
            turn::learn_secrets(self).await;
            self.conclude(lease.as_ref()).await?;
        }
        lease::release(client, &plan.task).await;
        self.folder.remove().await
    }

    /// The governor's mode counts only as far as the policy allows.
    pub(crate) fn mode(&self) -> Mode {
        let plan = &self.folder.plan;
        plan.assign.mode.min(plan.policy.mode_of(&plan.assign.agent))
    }

    /// A sandbox with the clone and the agent's home, and nothing else yet.
    pub(crate) fn sandbox(&self) -> Sandbox {
        self.folder.sandbox(self.worker.place, PRIVATE)
    }

    /// An envelope in the task's thread.
    pub(crate) fn report(&self, payload: &impl Payload) -> Envelope {
        self.worker.client.envelope(payload).in_thread(&self.folder.plan.task)
    }

    /// Ends the attempt, because `leak` was about to leave it in `place`.
    pub(crate) fn block(&self, leak: &str, place: &str) {
        self.brake.pull(Ending::Blocked, format!("{leak} was in {place}, which was held back"));
    }

    /// Brings the spend and the lent sign-in up to date, and says whether there is more to read.
    pub(crate) fn settle(&self) -> bool {
        let Some(mut tab) = self.tab.as_ref().map(RefCell::borrow_mut) else { return false };
        let (more, noted) = (tab.read(), self.folder.notes.borrow().spend);
        let mut saved = tab.lend_sign_in(&self.folder, &mut self.leaks.borrow_mut());
        if tab.spend(noted) != noted {
            saved = saved.and(self.folder.note(|notes| notes.spend = tab.spend(noted)));
        }
        saved.unwrap_or_else(|error| tracing::debug!("{error}"));
        more
    }

    pub(crate) fn spend(&self) -> Option<Spend> {
        self.tab.as_ref().map(|_| self.folder.notes.borrow().spend)
    }

    /// The folder is removed only after this, so a crash at any point in it is made good.
    async fn conclude(&self, lease: Option<&Lease<'_>>) -> Result<(), Error> {
        let (client, plan) = (self.worker.client, &self.folder.plan);
        while self.settle() {
            tokio::task::yield_now().await;
        }
        let (commits, End { ending, summary }) = self.gather().await;
        let summary = self.leaks.borrow().clean(&summary, SUMMARY_LETTERS);
        match persist(async || client.close_task(&plan.thread()).await).await {
            Err(error) if error.code() != Some(Code::NotFound) => tracing::warn!("{error}"),
            _ => {}
        }
        if ending == Ending::Blocked {
            let text = format!("{} was stopped on {}: {summary}", plan.assign.agent, plan.task);
            let alert = alerts::blocked(&plan.task, &text);
            _ = deliver(client, client.envelope(&alert).with_id(self.id("blocked"))).await;
        }
        let (attempt, spend) = (plan.assign.attempt, self.spend());
        let result = self.report(&Finished { attempt, ending, summary, spend, commits });
        if let Some(lease) = lease {
            match lease.send_last(result.with_id(self.id("result"))).await {
                Err(error) if error.code() == Some(Code::Fenced) => {}
                sent => return Ok(sent?),
            }
        }
        // Another holds the task now. What was spent is charged all the same.
        let Some(spend) = spend else { return Ok(()) };
        Ok(deliver(client, self.report(&Usage { attempt, spend })).await?)
    }

    /// All that the task has committed by now, and how the attempt ends in the light of that.
    async fn gather(&self) -> (Option<Commits>, End) {
        let plan = &self.folder.plan;
        let end = || self.brake.end().unwrap_or_else(|| End::new(Ending::Lost, "it did not end"));
        let start = self.folder.notes.borrow().start.clone();
        let mut commits = plan.assign.resume.clone();
        let mut stored = Ok(());
        if let Some(start) = start.filter(|_| !plan.is_review() && end().ending != Ending::Blocked)
        {
            stored = self.store(&start, end().ending, &mut commits).await;
        }
        let End { mut ending, mut summary } = end();
        if let Err(error) = stored {
            ending = if ending == Ending::Done { Ending::Failed } else { ending };
            summary = format!("not all of its work could be saved: {error}\n{summary}");
        }
        (commits, End { ending, summary })
    }

    async fn store(
        &self,
        start: &Start,
        ending: Ending,
        commits: &mut Option<Commits>,
    ) -> Result<(), Error> {
        let (client, plan) = (self.worker.client, &self.folder.plan);
        let harvest = Harvest::new(self.worker.place, &self.folder, start);
        let title = self.leaks.borrow().clean(plan.title(), SUBJECT_LETTERS);
        let subject = if ending == Ending::Done { title } else { format!("Unfinished: {title}") };
        let committed = harvest.commit(&subject).await;
        match harvest.pack().await? {
            None => *commits = None,
            Some(head) if commits.as_ref().is_some_and(|earlier| earlier.head == head) => {}
            Some(head) => {
                let leaks = self.leaks.borrow().clone();
                match harvest.inspect(head, leaks).await? {
                    Crop::Leaking(leak) => self.block(leak, "its commits"),
                    Crop::Clean { head, bundle } => {
                        let store =
                            async || Commits::store(client, &plan.task, &head, &bundle).await;
                        *commits = Some(persist(store).await?);
                    }
                }
            }
        }
        committed
    }

    /// The id of a report that is stored once, whichever life sends it.
    fn id(&self, report: &str) -> String {
        let plan = &self.folder.plan;
        format!("{report}-{}.{}-{}", plan.label(), plan.assign.attempt, self.worker.client.name())
    }
}
