//! The merge gate. Every way to a merge goes through [`gate`], and only a statement passes one.

use std::fmt;

use hivebus_contracts::change::Verdict;
use hivebus_contracts::fleet::{Fleet, Scope};
use hivebus_contracts::forge::{CheckState, Checks, PullState};
use hivebus_contracts::policy::{Mode, Policy, Repo};
use hivebus_contracts::request::Opinion;
use serde::Serialize;

use super::{Change, End, Reviews, Stated, Tested};

/// One condition of a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// The change is open, its policy is in force, and nothing has replaced its head or target.
    Current,
    /// The sentinel found nothing, or a maintainer lifted its flag.
    Sentinel,
    /// The governor lets it merge.
    Eligible,
    /// It merges cleanly, and its checks are green.
    Checks,
    /// Enough reviewers approve, and none objects.
    Review,
    /// A person approves, where the level, tier or paths ask for one.
    Approval,
    /// Someone who may merge has asked for it.
    Request,
    /// Its commits are signed off, where the policy asks for that.
    Dco,
    /// Nobody holds it.
    Hold,
    /// Neither the fleet, its repository nor its agent is paused.
    Pause,
}

/// How a gate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It is satisfied.
    Passed,
    /// The statement that it needs is yet to come.
    Waiting,
    /// A statement stands against it.
    Refused,
}

/// What was found at one gate.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Which gate.
    pub gate: Gate,
    /// How it stands.
    pub state: Standing,
    /// Why, for people. It may quote others.
    pub detail: String,
    /// Who signed the statements that decide it.
    pub signed: Vec<Stated>,
    /// What would satisfy it, unless it is satisfied.
    pub needs: Option<String>,
}

/// What was found at every gate.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Judgement(Vec<Finding>);

/// Decides whether `change` may merge.
pub fn gate(fleet: &Fleet, change: &Change) -> Judgement {
    let in_force = fleet.policy().filter(|in_force| in_force.hash == change.subject().policy);
    let settings =
        in_force.and_then(|it| Some((&*it.policy, it.policy.repos.get(&change.subject().repo)?)));
    let Some((policy, repo)) = settings else {
        let needs = "the relay's new proposal under the policy in force";
        let stale = Gate::Current.refused("it was proposed under another policy", needs);
        return Judgement(vec![stale.on(&change.proposed)]);
    };
    Judgement(vec![
        current(change),
        sentinel(change),
        eligible(change),
        checks(change, repo),
        review(change, repo),
        approval(change, policy),
        request(change, policy),
        dco(change, repo),
        hold(change),
        pause(change, fleet),
    ])
}

fn current(change: &Change) -> Finding {
    let (gate, subject, round) = (Gate::Current, change.subject(), &change.round);
    if let Some(end @ Stated { what: End::Closed(closed), .. }) = &change.end {
        return gate.refused(format!("closed: {}", closed.reason), "a new proposal").on(end);
    }
    if let Some(request) = &round.withdrawn {
        return gate.refused("it is being replaced or closed", "the relay's next step").on(request);
    }
    match &round.observed {
        Some(seen) if (&seen.head, &seen.target) != (&subject.head, &subject.target) => {
            let shown = format!("the forge shows {:.12} onto {}", seen.head, seen.target);
            gate.refused(shown, "a proposal of what the forge shows").on(seen)
        }
        Some(seen) if seen.state != PullState::Open => gate
            .refused("its pull request is a draft, blocked or closed", "readying it there")
            .on(seen),
        _ => gate
            .passed(format!("{:.12} onto {}", subject.head, subject.target))
            .on(&change.proposed),
    }
}

fn sentinel(change: &Change) -> Finding {
    let gate = Gate::Sentinel;
    let Some(scan) = &change.round.scan else {
        return gate.waiting("not scanned", "the sentinel's verdict on this head");
    };
    let mut rules: Vec<_> = scan.findings.iter().map(|finding| finding.rule.as_str()).collect();
    rules.sort_unstable();
    rules.dedup();
    let found = match scan.verdict {
        Verdict::Clear => return gate.passed("clear").on(scan),
        Verdict::Flagged => format!("flagged: {}", rules.join(", ")),
        Verdict::CouldNotScan => "could not be scanned".into(),
    };
    match &change.round.lift {
        Some(lift) => gate.passed(format!("{found}; lifted")).on(scan).on(lift),
        None => {
            let needs = format!("a new head, or `hivebus approve {} --lift`", change.pinned());
            gate.refused(found, needs).on(scan)
        }
    }
}

fn eligible(change: &Change) -> Finding {
    let (gate, needs) = (Gate::Eligible, "the governor's word that this head may merge");
    match &change.round.eligible {
        None => gate.waiting("the governor has not spoken", needs),
        Some(word) => match &word.unless {
            None => gate.passed("eligible").on(word),
            Some(reason) => gate.refused(reason, needs).on(word),
        },
    }
}

fn checks(change: &Change, repo: &Repo) -> Finding {
    let gate = Gate::Checks;
    let Some(tested) = &change.round.tested else {
        return gate.waiting("not run", "the forge bridge's checks, which follow a clear scan");
    };
    let finding = match &tested.what {
        Tested::Checks(checks) => runs(checks, repo),
        Tested::Failed(failed) => {
            gate.refused(&failed.error, "that to be mended; the bridge keeps trying")
        }
        Tested::Conflict(conflict) => {
            let target = &conflict.subject.target;
            let detail = format!("conflicts with {target}: {}", conflict.paths.join(", "));
            gate.refused(detail, format!("a new head that merges onto {target}"))
        }
    };
    finding.on(tested)
}

fn runs(Checks { runs, tip, .. }: &Checks, repo: &Repo) -> Finding {
    let gate = Gate::Checks;
    let named = |state| {
        let names = runs.iter().filter(|run| run.state == state).map(|run| run.name.as_str());
        names.collect::<Vec<_>>()
    };
    let (failed, missing, mut pending) =
        (named(CheckState::Failed), named(CheckState::Missing), named(CheckState::Pending));
    let configured = repo.checks.iter().filter(|_| repo.forge.is_none()).map(String::as_str);
    pending.extend(configured.filter(|name| runs.iter().all(|run| run.name != *name)));
    if !failed.is_empty() {
        gate.refused(format!("failed: {}", failed.join(", ")), "a head that passes them")
    } else if !missing.is_empty() {
        gate.refused(format!("never started: {}", missing.join(", ")), "starting them on the forge")
    } else if !pending.is_empty() {
        gate.waiting(format!("running: {}", pending.join(", ")), "their results")
    } else if !runs.is_empty() {
        gate.passed(format!("{} green onto {tip:.12}", runs.len()))
    } else if repo.merge.no_ci {
        gate.passed("the policy says that there is no CI")
    } else {
        gate.refused("there are no checks", "a check, or `merge.no_ci = true` in hivebus.toml")
    }
}

fn review(change: &Change, repo: &Repo) -> Finding {
    let (gate, Reviews { approvals, objections }) = (Gate::Review, Reviews::of(change));
    if let Some(objection) = objections.first() {
        let said = match objection.verdict {
            Opinion::Reject => "rejected",
            Opinion::NeedsHuman => "a person has to judge",
            _ => "changes requested",
        };
        let needs = match objection.signer.maintainer {
            true => format!("a new head, or the approval of {}", objection.signer),
            false => format!("a new head, or {}", approving(change)),
        };
        let detail = format!("{said}: {:.200}", objection.text.lines().next().unwrap_or_default());
        return gate.refused(detail, needs).on(objection);
    }
    let count = format!("{} approving, {} needed", approvals.len(), repo.merge.reviews);
    let finding = match approvals.len() >= repo.merge.reviews as usize {
        true => gate.passed(count),
        false => gate.waiting(count, "an approving review by someone other than the author"),
    };
    approvals.into_iter().fold(finding, Finding::on)
}

fn approval(change: &Change, policy: &Policy) -> Finding {
    let gate = Gate::Approval;
    let why = match (&change.round.approval, &change.round.scan) {
        (Some(approval), _) => return gate.passed("approved").on(approval),
        _ if policy.level.holds_merges() => {
            format!("{} holds every merge for a person", policy.level)
        }
        (_, None) => return gate.waiting("its tier is not known", "the sentinel's verdict"),
        (_, Some(scan)) => match scan.tier {
            _ if !scan.reserved.is_empty() => format!("it touches {}", scan.reserved.join(", ")),
            0 => return gate.passed("tier 0 needs none").on(scan),
            1 if change.proposed.task.is_some() => {
                return gate.passed("tier 1 needs only its task").on(scan);
            }
            1 => "it is in tier 1 and has no task".into(),
            tier => format!("tier {tier} needs a person"),
        },
    };
    gate.waiting(why, approving(change))
}

fn request(change: &Change, policy: &Policy) -> Finding {
    let (gate, proposed) = (Gate::Request, &change.proposed);
    let needs = format!("`hivebus pr merge {}` by someone who may merge", change.pinned());
    let agent = proposed.author.agent.as_ref().filter(|_| proposed.task.is_some());
    match (&change.round.request, &change.round.aborted) {
        (Some(request), _) => gate.passed("asked for").on(request),
        (None, Some(aborted)) => {
            gate.refused(format!("the merge failed: {}", aborted.reason), needs).on(aborted)
        }
        _ if agent.is_some_and(|agent| policy.mode_of(agent) >= Mode::Merge) => {
            gate.passed("the result of a task whose agent may merge").on(proposed)
        }
        _ => gate.waiting("nobody who may merge has asked", needs + ", or an approval"),
    }
}

fn dco(change: &Change, repo: &Repo) -> Finding {
    let gate = Gate::Dco;
    match &change.round.scan {
        _ if !repo.merge.dco => gate.passed("not required"),
        None => gate.waiting("not scanned", "the sentinel's verdict"),
        Some(scan) if scan.signed_off => gate.passed("signed off").on(scan),
        Some(scan) => {
            let needs = "a head whose commits each have their author's Signed-off-by";
            gate.refused("a commit is not signed off", needs).on(scan)
        }
    }
}

fn hold(change: &Change) -> Finding {
    let Some(last) = change.holds.last() else { return Gate::Hold.passed("none") };
    let needs = format!("`hivebus pr release {}`", change.pinned());
    let held = Gate::Hold.refused(format!("held: {:.200}", last.reason), needs);
    change.holds.iter().fold(held, Finding::on)
}

fn pause(change: &Change, fleet: &Fleet) -> Finding {
    let repo = Some(&*change.subject().repo);
    let mut agents = change.authors.iter().map(|author| author.agent.as_deref());
    let Some(pause) = agents.find_map(|agent| fleet.pause_of(agent, repo)) else {
        return Gate::Pause.passed("none");
    };
    let needs = match pause.scope {
        Scope::Everything => "`hivebus resume`".into(),
        _ => format!("`hivebus resume` for {}", pause.scope),
    };
    Gate::Pause.refused(format!("{} is paused: {:.200}", pause.scope, pause.reason), needs)
}

fn approving(change: &Change) -> String {
    format!("`hivebus approve {}`", change.pinned())
}

impl Gate {
    fn passed(self, detail: impl Into<String>) -> Finding {
        let (state, detail) = (Standing::Passed, detail.into());
        Finding { gate: self, state, detail, signed: Vec::new(), needs: None }
    }

    fn waiting(self, detail: impl Into<String>, needs: impl Into<String>) -> Finding {
        Finding { state: Standing::Waiting, needs: Some(needs.into()), ..self.passed(detail) }
    }

    fn refused(self, detail: impl Into<String>, needs: impl Into<String>) -> Finding {
        Finding { state: Standing::Refused, ..self.waiting(detail, needs) }
    }
}

impl Finding {
    fn on<T>(mut self, statement: &Stated<T>) -> Self {
        self.signed.push(statement.bare());
        self
    }
}

impl Judgement {
    /// Whether the change may merge.
    pub fn passes(&self) -> bool {
        self.unmet().next().is_none()
    }

    /// What was found at each gate.
    pub fn findings(&self) -> &[Finding] {
        &self.0
    }

    /// What was found at one gate. Under another policy than the change's, only the first is tried.
    pub fn at(&self, gate: Gate) -> Option<&Finding> {
        self.0.iter().find(|finding| finding.gate == gate)
    }

    /// The gates that are not satisfied.
    pub fn unmet(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().filter(|finding| finding.state != Standing::Passed)
    }
}

/// Names each gate that is not satisfied, and why.
impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unmet: Vec<_> = self.unmet().map(|it| format!("{} ({})", it.gate, it.detail)).collect();
        f.write_str(&if unmet.is_empty() { "every gate passes".into() } else { unmet.join("; ") })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
