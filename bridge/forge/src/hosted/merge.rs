//! Asks the forge to merge, with the head pinned, and finds out what came of it.

use hivebus_contracts::forge::{Intent, PullState};
use hivebus_rules::merge::{Change, Tested};

use super::api::Api;
use super::meter::Turn;
use super::{Dialect, Hosted, Work};
use crate::Fault;
use crate::backend::{Backend, Merge, Sight, all_passed};

/// Requests for one intent. With their pauses, they outlast a forge that is still thinking.
const TRIES: u32 = 6;

impl<D: Dialect> Hosted<'_, D> {
    pub(super) async fn merge_pull(
        &self,
        api: Api<'_>,
        change: &Change,
        intent: &Intent,
        work: &mut Work,
        turn: Option<Turn>,
    ) -> Result<Merge, Fault> {
        let Some(number) = change.number else {
            return Ok(Merge::Overtaken("it has no pull request".into()));
        };
        let mut turn = match turn {
            Some(turn) => turn,
            None => {
                let turn = api.turn().await?;
                if let Some(ending) = self.ended(api, change, intent, work).await? {
                    return Ok(ending);
                }
                turn
            }
        };
        let title = format!("{} (#{number})", change.proposed.title);
        let message = self.mirror.description(&change.proposed, &intent.tip).await?;
        let (method, body) =
            D::merge(&intent.subject.head, self.access.forge.method, &title, &message);
        let sent = api.write_in(&mut turn, method, &format!("pulls/{number}/merge"), &body).await;
        drop(turn);
        let fault = match sent {
            Ok(_) => match self.landing(change, intent).await? {
                Some(landed) => return Ok(Merge::Landed(landed)),
                None => Fault::new("the forge agreed to merge, but does not show it as merged"),
            },
            // It was not sent, or was not looked at.
            Err(fault) if fault.pause.is_some() || fault.fenced => return Err(fault),
            Err(fault) => fault,
        };
        work.failures += 1;
        let is_final = fault.is_refusal() && !fault.text.to_lowercase().contains("try again");
        // The forge may still be working on a request that got no answer, so that is left to the next try.
        if !is_final && work.failures < TRIES {
            return Err(fault);
        }
        work.failures = 0;
        Ok(self.ended(api, change, intent, work).await?.unwrap_or(Merge::Refused(fault.text)))
    }

    /// How the intent has ended, unless the forge still shows exactly what it was about.
    async fn ended(
        &self,
        api: Api<'_>,
        change: &Change,
        intent: &Intent,
        work: &mut Work,
    ) -> Result<Option<Merge>, Fault> {
        let sight = self.look_at(api, change, work, true).await?;
        Ok(match sight {
            Sight::Merged(_) => self.landing(change, intent).await?.map(Merge::Landed),
            Sight::Open { observed: Some(seen), tested: Some(Tested::Checks(checks)) }
                if (&seen.head, &seen.target, seen.state)
                    == (&intent.subject.head, &intent.subject.target, PullState::Open)
                    && (&checks.tip, &checks.tree) == (&intent.tip, &intent.tree)
                    && all_passed(&checks.runs) =>
            {
                None
            }
            Sight::Open { .. } => Some(Merge::Overtaken(
                "the pull request, its checks or its target have changed".into(),
            )),
        })
    }
}
