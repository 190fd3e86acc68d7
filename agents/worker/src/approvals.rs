//! The agent's tool rules, for as long as it runs.

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;

use hivebus_contracts::work::{Ending, Phase};
use hivebus_process::sandbox::Sandbox;
use hivebus_tools::{Asker, Desk, Rules};

use crate::Error;
use crate::attempt::Attempt;
use crate::leaks::CANARY;
use crate::progress::Progress;

/// An agent with no rules gets no hook, and so pays nothing for each call.
pub(crate) struct Approvals(Option<Desk>);

impl Approvals {
    /// Has the agent that `command` starts in `sandbox` ask before each tool call.
    pub(crate) fn install(
        attempt: &Attempt,
        door: &Path,
        sandbox: &mut Sandbox,
        command: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let plan = &attempt.folder.plan;
        let rules = Rules::new(&plan.agent()?.tools).map_err(|it| Error::Unable(it.to_string()))?;
        if rules.is_empty() {
            return Ok(Self(None));
        }
        let (leaks, brake) = (attempt.leaks.borrow().clone(), attempt.brake.clone());
        let scrub = move |text: &str| {
            if leaks.canary.is_in(text) {
                brake.pull(
                    Ending::Blocked,
                    format!("{CANARY} was in a tool call, which was refused"),
                );
                return None;
            }
            Some(leaks.screen.redact(text))
        };
        let asker = Asker {
            client: attempt.worker.client.clone(),
            task: plan.task.clone(),
            attempt: plan.assign.attempt,
            checkout: attempt.folder.checkout(),
            scrub: Box::new(scrub),
        };
        let desk = Desk::open(door, rules, asker).map_err(Error::at(door))?;
        command.extend(desk.install(sandbox, plan.cli())?);
        Ok(Self(Some(desk)))
    }

    pub(crate) async fn serve(&self, progress: &Progress<'_>) -> Infallible {
        let Some(desk) = &self.0 else { return pending().await };
        let mut waiting = desk.waiting();
        let report = async {
            while waiting.changed().await.is_ok() {
                let waits = *waiting.borrow() > 0;
                progress.enter(if waits { Phase::AwaitingPerson } else { Phase::Working });
            }
        };
        tokio::join!(desk.serve(), report).0
    }
}
