//! What the governor, the workers and the watchdog say of attempts.

use std::time::Duration;

use hivebus_client::participant::Event;
use hivebus_contracts::role;
use hivebus_contracts::work::{
    self, Assign, Claim, Course, Ending, Finished, Pulse, Readiness, Restart, Spend, Stop,
    Trajectory, Usage,
};
use hivebus_protocol::Time;
use hivebus_protocol::work::{Renew, Take};

use crate::spend::{beyond, plus};
use crate::task::Outcome;
use crate::{Attempt, Board, Charge, End, Finding, Halting, Live, Said, Stage, Task, headline};

/// Attempts kept for a task. Its thread has them all.
const ATTEMPTS_KEPT: usize = 10;

/// How often the pause after an unclaimed assignment doubles.
const ABSENCE_DOUBLINGS: u32 = 4;

impl Board {
    pub(super) fn readied(&mut self, Event { payload, envelope, signer, .. }: Event<Readiness>) {
        let Some(name) = role::agent_of(&signer) else { return };
        let agent = self.agent_mut(name);
        if payload.unable.is_none() {
            (agent.signed_out, agent.unclaimed, agent.absent_until) = (false, 0, Time::ZERO);
        }
        agent.workers.insert(envelope.from.clone(), payload.unable.as_deref().map(headline));
    }

    /// One that crossed with a cancellation counts too: its worker may start, and must be stopped.
    pub(super) fn assigned(&mut self, Event { payload, envelope, seq, at, .. }: Event<Assign>) {
        let Assign { attempt: number, agent, mode, ceiling, .. } = payload;
        self.edit(&envelope.thread_id, at, |board, task| {
            if number != task.next_attempt() || task.live().is_some() {
                return;
            }
            board.served.insert(task.repo.clone(), seq);
            board.agent_mut(&agent).served = seq;
            let live = Some(Live { ceiling, pulsed: at, active: at, heard: at, ..Live::default() });
            let attempt =
                Attempt { number, agent, mode, assigned: at, spend: None, live, end: None };
            task.attempts.push(attempt);
            task.attempts.drain(..task.attempts.len().saturating_sub(ATTEMPTS_KEPT));
            if task.stage == Stage::Queued {
                task.enter(Stage::Running, "");
            }
        });
    }

    pub(super) fn leased(&mut self, event: Event<Take>) {
        let until = event.at + Duration::from_secs(event.payload.seconds);
        self.on_lease(&event.payload.resource, &event, |live| {
            live.lease = Some((event.seq, until))
        });
    }

    pub(super) fn renewed(&mut self, event: Event<Renew>) {
        let Renew { lease, seconds } = &event.payload;
        self.on_lease(&lease.resource, &event, |live| {
            if live.lease.is_some_and(|(generation, _)| generation == lease.generation) {
                live.lease = Some((lease.generation, event.at + Duration::from_secs(*seconds)));
            }
        });
    }

    pub(super) fn claimed(&mut self, event: Event<Claim>) {
        let (Claim { attempt, generation }, at) = (&event.payload, event.at);
        self.on_report(*attempt, &event, |board, task, index| {
            let Attempt { agent, live: Some(live), .. } = &mut task.attempts[index] else { return };
            if live.claimed.is_none() {
                (live.claimed, live.pulsed, live.active, live.heard) = (Some(at), at, at, at);
                // A worker may go on under a lease that it took for an earlier attempt.
                live.lease.get_or_insert((*generation, at + board.policy().governor.lease.0));
                board.agent_mut(agent).unclaimed = 0;
            }
        });
    }

    pub(super) fn pulsed(&mut self, event: Event<Pulse>) {
        self.on_report(event.payload.attempt, &event, |_, task, index| {
            if let Some(live) = &mut task.attempts[index].live {
                live.feel(event.payload.clone(), event.at);
            }
        });
    }

    /// An attempt that is over is charged all the same: the tokens are gone.
    pub(super) fn used(&mut self, event: Event<Usage>) {
        self.on_report(event.payload.attempt, &event, |board, task, index| {
            board.charge(task, index, Some(event.payload.spend), event.at);
        });
    }

    pub(super) fn finished(&mut self, event: Event<Finished>) {
        let (Finished { attempt, ending, summary, spend, commits }, at) =
            (&event.payload, event.at);
        self.on_report(*attempt, &event, |board, task, index| {
            if task.attempts[index].end.as_ref().is_some_and(|end| end.result.is_some()) {
                return;
            }
            board.charge(task, index, *spend, at);
            if index + 1 == task.attempts.len() && commits.is_some() {
                task.commits.clone_from(commits);
            }
            let Attempt { agent, live, .. } = &mut task.attempts[index];
            if let Some(live) = live {
                // A worker says that it takes no more work before it halts its turns, which is no
                // fault of theirs.
                let said = board.agent(agent).workers.get(&event.envelope.from);
                if said.is_some_and(Option::is_some) {
                    let (reason, ending) = (headline(summary), Ending::Halted);
                    live.halting.get_or_insert(Halting { reason, ending, restart: false });
                }
                board.end(task, *ending, headline(summary), at);
            }
            if let Some(end) = &mut task.attempts[index].end {
                end.result = Some(Said::of(&event));
            }
        });
    }

    pub(super) fn stopped(&mut self, Event { payload, envelope, at, .. }: Event<Stop>) {
        self.edit(&envelope.thread_id, at, |board, task| {
            if task.stage == Stage::Queued && payload.attempt == task.next_attempt() {
                let reason = headline(&payload.reason);
                return task.enter(Stage::Parked, format!("it cannot be given out: {reason}"));
            }
            let overdue = board.is_overdue(task, at);
            let ending = if overdue { Ending::Ceiling } else { Ending::Halted };
            let halting = Halting { reason: headline(&payload.reason), ending, restart: false };
            board.order_halt(task, payload.attempt, halting, at);
        });
    }

    pub(super) fn restarted(&mut self, Event { payload, envelope, at, .. }: Event<Restart>) {
        // Workers pass over one that crossed with a freeze.
        if self.fleet.is_frozen() {
            return;
        }
        self.edit(&envelope.thread_id, at, |board, task| {
            let current = task.live().filter(|(attempt, _)| attempt.number == payload.attempt);
            let Some((attempt, Live { halting: None, active, .. })) = current else { return };
            let before = board.agent(&attempt.agent).restarts_at(*active, &board.policy().watchdog);
            let agent = board.agent_mut(&attempt.agent);
            (agent.restarts, agent.backoff_until) = (before + 1, at + payload.backoff.0);
            let reason = headline(&payload.reason);
            let halting = Halting { reason, ending: Ending::Halted, restart: true };
            board.order_halt(task, payload.attempt, halting, at);
        });
    }

    pub(super) fn reviewed(&mut self, Event { payload, envelope, at, .. }: Event<Trajectory>) {
        let (Trajectory { attempt, course, .. }, reason) = (&payload, headline(&payload.reason));
        self.edit(&envelope.thread_id, at, |board, task| {
            let found = task.attempts.iter_mut().find(|known| known.number == *attempt);
            let Some(Attempt { agent, live, .. }) = found else { return };
            live.iter_mut().for_each(|live| live.reviewed = Some(at));
            board.reviewer_fault = (*course == Course::Unreviewed).then(|| reason.clone());
            let (task, finding) = (task.id.clone(), &mut board.agent_mut(agent).finding);
            let stands = finding.as_ref().is_some_and(|found| found.course == Course::Divergent);
            let new = Finding { task, attempt: *attempt, course: *course, reason, at };
            match course {
                Course::Divergent => *finding = Some(new),
                Course::Doubtful if !stands => *finding = Some(new),
                Course::Kept if !stands => *finding = None,
                _ => {}
            }
        });
    }

    /// Acts on a report, if it is from the worker of the agent that has that attempt.
    fn on_report<P>(
        &mut self,
        number: u32,
        event: &Event<P>,
        act: impl FnOnce(&mut Self, &mut Task, usize),
    ) {
        self.edit(&event.envelope.thread_id, event.at, |board, task| {
            let signer = role::agent_of(&event.signer);
            let own =
                |attempt: &Attempt| attempt.number == number && Some(&*attempt.agent) == signer;
            if let Some(index) = task.attempts.iter().position(own) {
                act(board, task, index);
            }
        });
    }

    fn on_lease<P>(&mut self, resource: &str, event: &Event<P>, act: impl FnOnce(&mut Live)) {
        let Some(id) = resource.strip_prefix(&work::lease("")) else { return };
        let signer = role::agent_of(&event.signer).filter(|_| event.signer.sponsor.is_none());
        self.edit(id, event.at, |_, task| {
            let own = task.live().is_some_and(|(attempt, _)| Some(&*attempt.agent) == signer);
            if let Some(live) = task.live_mut().filter(|_| own) {
                live.heard = event.at;
                act(live);
            }
        });
    }

    /// Charges what `total` adds to the attempt's earlier reports. With none, the attempt is over.
    fn charge(&mut self, task: &mut Task, index: usize, total: Option<Spend>, at: Time) {
        let attempt = &mut task.attempts[index];
        let charged = attempt.spend.unwrap_or_default();
        let spend = beyond(total.unwrap_or_default(), charged);
        attempt.spend = total.or(attempt.spend).map(|_| plus(charged, spend));
        task.spend = plus(task.spend, spend);
        let (agent, repo) = (attempt.agent.clone(), task.repo.clone());
        let unmetered = attempt.spend.is_none().into();
        self.spending.add(at, Charge { agent, repo, spend, unmetered });
    }

    /// The attempt ends with its worker's result, or at once if no worker holds it.
    fn order_halt(&mut self, task: &mut Task, number: u32, halting: Halting, at: Time) {
        let Some(Attempt { agent, assigned, live: Some(live), .. }) =
            task.attempts.last_mut().filter(|attempt| attempt.number == number)
        else {
            return;
        };
        let (was_halting, reason) = (live.halting.is_some(), halting.reason.clone());
        live.halting.get_or_insert(halting);
        if live.claimed.is_none() {
            let patience = self.claim_patience();
            if at >= *assigned + patience {
                let agent = self.agent_mut(agent);
                agent.absent_until =
                    at + patience * 2u32.pow(agent.unclaimed.min(ABSENCE_DOUBLINGS));
                agent.unclaimed += 1;
            }
            self.end(task, Ending::Halted, reason, at);
        } else if !live.is_leased(at) {
            self.end(task, if was_halting { Ending::Halted } else { Ending::Lost }, reason, at);
        }
    }

    fn end(&mut self, task: &mut Task, ending: Ending, summary: String, at: Time) {
        let Some(attempt) = task.attempts.last_mut() else { return };
        let halting = attempt.live.take().and_then(|live| live.halting);
        let halting = halting.filter(|_| ending == Ending::Halted);
        let excused = match &halting {
            Some(halting) => !halting.restart,
            None => {
                self.fleet.pause_of(Some(&attempt.agent), Some(&task.repo)).is_some()
                    || self.allowance(at).is_spent()
            }
        };
        let (ending, summary) = halting.map_or((ending, summary), |h| (h.ending, h.reason));
        let agent = self.agent_mut(&attempt.agent);
        agent.last_turn = Some(at);
        agent.signed_out |= ending == Ending::NeedsSignIn;
        attempt.end = Some(End { at, ending, summary: summary.clone(), result: None });
        let outcome = Outcome { ending, mode: attempt.mode, summary: &summary, excused, at };
        if task.stage == Stage::Running {
            task.after(outcome, &self.policy().governor);
        }
    }
}
