//! Who gets which task next.

use hivebus_contracts::policy::{Agent, Mode};
use hivebus_protocol::Time;

use crate::task::counted;
use crate::tasks::{Job, Lane};
use crate::{Board, Cause, Task, Wait};

impl Board {
    /// The task to give out at `now` and its agent, or else when one may be, if time alone decides.
    ///
    /// Reviews go first. Then the repository with the fewest running turns does, and of those the
    /// one that was served longest ago. Within a repository the oldest task does.
    pub fn next(&self, now: Time) -> Result<(&Task, &str), Option<Time>> {
        let (mut ready, mut wake) = (Vec::new(), None);
        for (lane, task) in self.tasks.heads() {
            match self.place(lane, task, now) {
                Ok(agent) => ready.push((task, agent)),
                Err(wait) => wake = wake.into_iter().chain(wait.until).min(),
            }
        }
        let rank = |(task, _): &(&Task, &str)| {
            let share = (self.running(|t, _| t.repo == task.repo), self.served.get(&task.repo));
            (!task.is_review(), share, task.cools_until.unwrap_or(task.added), task.entry.seq)
        };
        ready.into_iter().min_by_key(rank).ok_or(wake)
    }

    /// Checks that any work may be done on `repo` at `now`.
    pub fn admits(&self, repo: &str, now: Time) -> Result<(), Wait> {
        if self.fleet.policy().is_none() {
            return Err(Wait::new(Cause::Policy, "no policy is in force").fixed_by("up"));
        }
        if !self.policy().repos.contains_key(repo) {
            return Err(Wait::on_policy(format!("hivebus.toml has no repository {repo}")));
        }
        if let Some(pause) = self.fleet.pause_of(None, Some(repo)) {
            return Err(Wait::paused(pause));
        }
        let allowance = self.allowance(now);
        if allowance.is_spent() {
            let why = format!("the budget is spent: {allowance}");
            return Err(Wait::new(Cause::Budget, why).until(self.spending.next_relief(now)));
        }
        Ok(())
    }

    /// Checks that the agent called `name` can take another task at `now`.
    pub fn is_free(&self, name: &str, rules: &Agent, now: Time) -> Result<(), Wait> {
        let record = self.agent(name);
        let running = self.running(|_, agent| agent == name);
        Err(if let Some(pause) = self.fleet.pause_of(Some(name), None) {
            Wait::paused(pause)
        } else if record.signed_out {
            Self::sign_in_wait(name)
        } else if let Some(why) = record.unable() {
            // A worker that runs has raised an alert, which holds the whole remedy.
            let fix = if record.has_no_worker() { "up" } else { "fleet" };
            Wait::new(Cause::Worker, format!("{name} takes no work: {why}")).fixed_by(fix)
        } else if now < record.absent_until {
            let why = format!("no worker of {name} claimed its last task");
            Wait::new(Cause::Worker, why)
                .fixed_by(format!("run worker-{name}"))
                .until(record.absent_until)
        } else if now < record.backoff_until {
            Wait::new(Cause::Backoff, format!("{name} was restarted, and is backing off"))
                .fixed_by(format!("resume --agent {name}"))
                .until(record.backoff_until)
        } else if running >= rules.max_running {
            Wait::new(Cause::Capacity, format!("{name} is busy with {}", counted(running, "task")))
        } else {
            return Ok(());
        })
    }

    /// The agent that would get `task` at `now`, were it first in its lane.
    pub(crate) fn place(&self, lane: &Lane, task: &Task, now: Time) -> Result<&str, Wait> {
        self.admits(&lane.repo, now)?;
        if task.cools_until.is_some_and(|end| now < end) {
            return Err(Wait::new(Cause::Cooldown, format!("it failed: {}", task.note))
                .fixed_by(format!("task retry {}", task.id))
                .until(task.cools_until));
        }
        let (mut free, mut waits) = (Vec::new(), Vec::new());
        for (name, rules) in self.policy().agents.iter().filter(|(n, r)| self.suits(n, r, lane)) {
            match self.is_free(name, rules, now) {
                Ok(()) => free.push(&**name),
                Err(wait) => waits.push(wait),
            }
        }
        let Some(agent) = free.into_iter().min_by_key(|name| self.preference(name, lane, task))
        else {
            let soonest = waits.iter().filter_map(|wait| wait.until).min();
            let first = waits.into_iter().min_by_key(|wait| wait.cause);
            return Err(first.map_or_else(|| nobody_for(lane), |wait| wait.until(soonest)));
        };
        self.has_room(&lane.repo).map(|()| agent)
    }

    fn suits(&self, name: &str, rules: &Agent, Lane { repo, agent, job }: &Lane) -> bool {
        let able = match job {
            Job::Review(author) => rules.reviewer && author.as_deref() != Some(name),
            Job::Repair => self.policy().mode_of(name) >= Mode::Prs,
            // A task that names it, as its schedule's do, is its operator's express wish.
            Job::Plain => !rules.reviewer || rules.mode.is_some() || agent.is_some(),
        };
        able && rules.works_on(repo) && agent.as_ref().is_none_or(|only| only == name)
    }

    /// The lowest is the best.
    fn preference(&self, name: &str, lane: &Lane, task: &Task) -> impl Ord {
        let cli = |name: &str| self.policy().agents.get(name).and_then(|rules| rules.cli.as_ref());
        let worse = match &lane.job {
            // Another maker's model is less likely to share the author's blind spots.
            Job::Review(author) => author.as_deref().is_some_and(|author| cli(author) == cli(name)),
            Job::Repair => task.attempts.last().is_some_and(|last| last.agent != name),
            Job::Plain => self.policy().mode_of(name) < Mode::Prs,
        };
        (worse, self.running(|_, agent| agent == name), self.agent(name).served)
    }

    fn has_room(&self, repo: &str) -> Result<(), Wait> {
        let caps = [
            ("the fleet", Some(self.policy().governor.max_running), self.running(|_, _| true)),
            (
                repo,
                self.policy().repos.get(repo).and_then(|rules| rules.max_running),
                self.running(|task, _| task.repo == repo),
            ),
        ];
        let full =
            caps.into_iter().find(|(_, cap, running)| cap.is_some_and(|cap| *running >= cap));
        full.map_or(Ok(()), |(whose, _, running)| {
            let why =
                format!("{whose} runs {}, which is its max_running", counted(running, "turn"));
            Err(Wait::new(Cause::Capacity, why))
        })
    }

    fn running(&self, counts: impl Fn(&Task, &str) -> bool) -> u32 {
        self.tasks.live().filter(|(task, attempt, _)| counts(task, &attempt.agent)).count() as u32
    }
}

fn nobody_for(Lane { repo, agent, job }: &Lane) -> Wait {
    let who = agent.as_ref().map_or("no agent".into(), |name| format!("no agent called {name}"));
    Wait::on_policy(match job {
        Job::Review(Some(author)) => {
            format!("hivebus.toml has {who} with reviewer = true for {repo}, other than {author}")
        }
        Job::Review(None) => format!("hivebus.toml has {who} with reviewer = true for {repo}"),
        Job::Repair => format!("hivebus.toml has {who} that may propose changes to {repo}"),
        Job::Plain => format!("hivebus.toml has {who} that takes tasks on {repo}"),
    })
}
