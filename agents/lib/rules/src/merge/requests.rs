//! Folds in what agents and people ask, as far as each may.
//!
//! A request takes effect at its own entry, so a hold needs no relay to stop a merge.

use hivebus_client::Participant;
use hivebus_client::participant::{Event, State};
use hivebus_contracts::change::{self, Subject, Verdict};
use hivebus_contracts::policy::{Mode, Policy};
use hivebus_contracts::request::{
    Approve, Close, Hold, Lift, Merge, Open, Opinion, Outcome, Party, Release, Review,
};
use hivebus_contracts::role;
use hivebus_protocol::Payload;
use hivebus_protocol::registry::Authority;

use super::text::check_length;
use super::{
    Change, Changes, Objection, REVIEW_TASKS, Stated, check_body, check_title, party, require,
    review_task,
};

type Ruling = Result<(), Objection>;

/// A request, in the thread of the change `id`.
struct Asked<P> {
    id: String,
    authority: Authority,
    stated: Stated<P>,
}

/// What a signer may do in the repository called `repo`. A maintainer may do all, at any level.
pub fn mode_of(policy: &Policy, signer: &Authority, repo: &str) -> Mode {
    match role::agent_of(signer) {
        _ if signer.holds(role::MAINTAINER) => Mode::Merge,
        Some(name) if policy.agents.get(name).is_some_and(|agent| agent.works_on(repo)) => {
            policy.mode_of(name)
        }
        None if signer.holds(role::MERGER) => policy.level.ceiling(),
        None if signer.holds(role::PROPOSER) => policy.level.ceiling().min(Mode::Prs),
        _ => Mode::Advisory,
    }
}

/// Checks that the repository is the fleet's, and that the signer has at least the mode `needed` there.
pub fn may_write(changes: &Changes, signer: &Authority, repo: &str, needed: Mode) -> Ruling {
    let policy = policy(changes)?;
    require(policy.repos.contains_key(repo), || {
        let known: Vec<_> = policy.repos.keys().map(String::as_str).collect();
        format!("the fleet has no repository {repo:?}; it has: {}", known.join(", "))
    })?;
    let mode = mode_of(policy, signer, repo);
    require(mode >= needed, || {
        let role = if needed == Mode::Merge { role::MERGER } else { role::PROPOSER };
        let remedy = match role::agent_of(signer) {
            _ if policy.level.ceiling() < needed => "raise the level in hivebus.toml".into(),
            Some(agent) => format!("change the mode of {agent} in hivebus.toml"),
            None => format!("grant the role {role}"),
        };
        format!(
            "this needs the mode {needed}, and yours is {mode} in {repo} at {}; the operator can \
             {remedy}",
            policy.level
        )
    })
}

pub(super) fn track<S: State + AsMut<Changes>>(p: Participant<S>) -> Participant<S> {
    let p = on::<_, Open>(p, |it| &it.by, Changes::ask_to_open);
    let p = on::<_, Review>(p, |it| &it.by, Changes::review);
    let p = on::<_, Merge>(p, |it| &it.by, Changes::ask_to_merge);
    let p = on::<_, Approve>(p, |it| &it.by, Changes::approve);
    let p = on::<_, Lift>(p, |it| &it.by, Changes::lift);
    let p = on::<_, Hold>(p, |it| &it.by, Changes::hold);
    let p = on::<_, Release>(p, |it| &it.by, Changes::release);
    on::<_, Close>(p, |it| &it.by, Changes::ask_to_close)
}

fn on<S: State + AsMut<Changes>, P: Payload + 'static>(
    participant: Participant<S>,
    by: fn(&P) -> &Option<String>,
    rule: fn(&mut Changes, Asked<P>) -> Ruling,
) -> Participant<S> {
    participant.needing([P::TYPE]).on::<P>(move |state, event: Event<P>, _| {
        let (id, authority) = (event.envelope.thread_id.clone(), event.signer.clone());
        let signer = party(&event, by(&event.payload).as_ref());
        let changes = state.as_mut();
        changes.objection =
            rule(changes, Asked { id, authority, stated: Stated::of(event, signer) }).err();
    })
}

impl Changes {
    fn ask_to_open(&mut self, Asked { id, authority, stated: open }: Asked<Open>) -> Ruling {
        let from_forge = open.pull.is_some();
        require(!from_forge || authority.holds(role::FORGE), || "only the forge names a pull")?;
        may_write(self, &authority, &open.repo, Mode::Prs)?;
        if from_forge {
            check_length(&open.body)?;
        } else {
            check_title(&open.title).and_then(|()| check_body(&open.body))?;
        }
        if authority.sponsor.is_some() {
            let own = self.task_of(&open.signer.name).is_some_and(|task| change::id(task) == id);
            return require(own, || "a task's agent can open only that task's change");
        }
        let head = open.commits.as_ref().map_or("", |commits| &commits.head);
        require(is_hex(head, &[40, 64]), || "the request names no commit in full")?;
        let is_id = id.strip_prefix(change::PREFIX).is_some_and(|rest| is_hex(rest, &[12]));
        require(is_id, || format!("the thread {id:?} is no change's"))?;
        let usual = policy(self)?.repos.get(&open.repo).map_or("", |repo| &repo.branch);
        let target = open.target.as_deref().unwrap_or(usual).to_owned();
        require(is_branch(&target), || format!("{target:?} is no name for a branch"))?;
        require(target == usual || open.signer.maintainer, || {
            format!("only a maintainer may propose a change to another branch than {usual}")
        })?;
        let Some(change) = self.get_mut(&id) else {
            self.pulls.extend(open.pull.map(|number| (id, number)));
            return Ok(());
        };
        require(open.signer.maintainer || change.is_written_by(&open.signer), || {
            format!("{id} is another's change")
        })?;
        require(change.subject().repo == open.repo, || format!("{id} is in another repository"))?;
        // The forge has the new head whatever we say, so its change follows in case the merge fails.
        if !(from_forge && change.is_merging()) {
            check_in_time(change)?;
        }
        if (&*change.subject().head, &change.subject().target) != (head, &target) {
            change.round.withdrawn = Some(open.bare());
        }
        Ok(())
    }

    fn review(&mut self, Asked { id, authority, stated: review }: Asked<Review>) -> Ruling {
        check_length(&review.text)?;
        let Party { name, agent, maintainer, .. } = &review.signer;
        let entitled = match agent.as_ref().map(|agent| policy(self).map(|it| it.agents.get(agent)))
        {
            Some(agent) => {
                let task = self.task_of(name);
                agent?.is_some_and(|agent| agent.reviewer && agent.works_on(&review.subject.repo))
                    && (0..REVIEW_TASKS).any(|n| Some(&*review_task(&review.subject, n)) == task)
            }
            None => *maintainer || authority.holds(role::REVIEWER),
        };
        let change = self.seen(&id, &review.subject)?;
        require(!change.is_written_by(&review.signer), || "nobody may review their own change")?;
        require(entitled, || {
            "a review counts from a maintainer, a holder of the role reviewer, or the agent that \
             was given this review as its task"
        })?;
        require(
            review.verdict == Opinion::Approve || !review.text.trim().is_empty(),
            || "say why, or what to change",
        )?;
        record(change, review);
        check_in_time(change)
    }

    fn ask_to_merge(&mut self, Asked { id, authority, stated: merge }: Asked<Merge>) -> Ruling {
        may_write(self, &authority, &merge.subject.repo, Mode::Merge)?;
        self.seen(&id, &merge.subject)?.round.request = Some(merge.bare());
        Ok(())
    }

    fn approve(&mut self, Asked { id, stated: approval, .. }: Asked<Approve>) -> Ruling {
        require(approval.signer.maintainer, || "only a maintainer may approve a change")?;
        let change = self.seen(&id, &approval.subject)?;
        change.round.approval = Some(approval.bare());
        change.round.request = Some(approval.bare());
        if !change.is_written_by(&approval.signer) {
            let (verdict, text) = (Opinion::Approve, String::new());
            record(
                change,
                approval.map(|Approve { subject, by }| Review { subject, verdict, text, by }),
            );
        }
        Ok(())
    }

    fn lift(&mut self, Asked { id, stated: lift, .. }: Asked<Lift>) -> Ruling {
        require(lift.signer.maintainer, || "only a maintainer may lift the sentinel's flag")?;
        let round = &mut self.seen(&id, &lift.subject)?.round;
        require(
            round.scan.as_ref().is_some_and(|scan| scan.verdict != Verdict::Clear),
            || "the sentinel has not flagged this head, so there is nothing to lift",
        )?;
        round.lift = Some(lift.bare());
        Ok(())
    }

    fn hold(&mut self, Asked { id, authority, stated: hold }: Asked<Hold>) -> Ruling {
        check_length(&hold.reason)?;
        if !hold.signer.maintainer {
            let repo = self.unfinished(&id)?.subject().repo.clone();
            may_write(self, &authority, &repo, Mode::Prs)?;
        }
        let change = self.unfinished(&id)?;
        change.holds.retain(|other| !other.signer.is(&hold.signer));
        change.holds.push(hold);
        check_in_time(change)
    }

    fn release(&mut self, Asked { id, stated: release, .. }: Asked<Release>) -> Ruling {
        let holds = &mut self.seen(&id, &release.subject)?.holds;
        require(!holds.is_empty(), || format!("{id} is not held"))?;
        let own =
            |hold: &Stated<Hold>| release.signer.maintainer || hold.signer.is(&release.signer);
        require(holds.iter().any(own), || "only a maintainer may end another's hold")?;
        holds.retain(|hold| !own(hold));
        Ok(())
    }

    fn ask_to_close(&mut self, Asked { id, stated: close, .. }: Asked<Close>) -> Ruling {
        check_length(&close.reason)?;
        let change = self.unfinished(&id)?;
        require(
            close.signer.maintainer || change.is_written_by(&close.signer),
            || "only its author or a maintainer may close a change",
        )?;
        check_in_time(change)?;
        change.round.withdrawn = Some(close.bare());
        Ok(())
    }

    fn unfinished(&mut self, id: &str) -> Result<&mut Change, Objection> {
        let unknown =
            || Objection::refused(format!("there is no change {id}; see `hivebus pr list`"));
        let change = self.get_mut(id).ok_or_else(unknown)?;
        if change.landed().is_some() {
            check_in_time(change)?;
        }
        require(change.end.is_none(), || format!("{id} is closed"))?;
        Ok(change)
    }

    /// The change, if it is still what the requester saw.
    fn seen(&mut self, id: &str, subject: &Subject) -> Result<&mut Change, Objection> {
        let change = self.unfinished(id)?;
        require(change.subject() == subject, || {
            format!(
                "{id} has a new head, target or policy since then; look at it again with `hivebus \
                 pr show {id}`"
            )
        })?;
        Ok(change)
    }
}

fn policy(changes: &Changes) -> Result<&Policy, Objection> {
    let none = || Objection::refused("no policy is in force; run `hivebus up`");
    changes.fleet.policy().map(|in_force| &*in_force.policy).ok_or_else(none)
}

fn record(change: &mut Change, review: Stated<Review>) {
    change.round.reviews.retain(|earlier| !earlier.signer.is(&review.signer));
    change.round.reviews.push(review);
}

fn check_in_time(change: &Change) -> Ruling {
    let id = change.id();
    let text = match (change.landed(), &change.intent) {
        (Some(landed), _) => format!("too late: {id} has landed as {:.12}", landed.commit),
        (None, Some(intent)) => {
            format!("too late: the merge of {id} was committed at entry {}", intent.seq)
        }
        (None, None) => return Ok(()),
    };
    Err(Objection { outcome: Outcome::TooLate, text })
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

/// Git's rules for a name, and no leading dash, so that it cannot pass for an option.
fn is_branch(name: &str) -> bool {
    let sound = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(sound)
        && !name.starts_with('-')
        && !name.ends_with('.')
        && !["..", "@{"].iter().any(|banned| name.contains(banned))
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
}
