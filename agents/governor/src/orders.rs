//! The ledger's work orders: making tasks of them, and closing them.

use std::collections::BTreeMap;

use hivebus_board::steward::Plan;
use hivebus_board::{Board, Said, Stage};
use hivebus_client::Participant;
use hivebus_client::participant::Event;
use hivebus_contracts::alert::Alert;
use hivebus_contracts::change::Landed;
use hivebus_contracts::ledger::{Change, Edit, Record, Reference, Reply, WorkOrder, status};
use hivebus_contracts::role;
use hivebus_contracts::work::{self, Add, Cancel, Origin, Quoted};
use hivebus_protocol::registry::Authority;
use hivebus_protocol::{Digest, Json, Payload, Time};
use serde::{Deserialize, Serialize};

use crate::signatures::{Act, Signatures};
use crate::{Draft, Governor};

/// Bytes of a work order that its task quotes: as much as a prompt can use.
const QUOTED_BYTES: usize = 64 << 10;

/// The ledger's active work orders.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// By project, and then by number.
    active: BTreeMap<String, BTreeMap<u64, Order>>,
    /// The tasks that must be called off, since their work orders have finished.
    void: Vec<String>,
    keeper: String,
    signatures: Signatures,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Order {
    record: Said<Reply>,
    thread: String,
    /// Of its title and sections.
    words: Digest,
    /// Whether a verifier's or the operator's key stands behind those words.
    vouched: bool,
    open: bool,
    /// Somebody's claim on it lasts until then.
    claimed_until: Time,
    /// The entry from which its next task's id is made.
    round: u64,
    task: Option<String>,
    closing: Option<Closing>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Closing {
    /// Its change has landed, as this says.
    Due(String),
    /// The ledger was told, in the envelope with this id.
    Asked(String),
    Refused(String),
}

/// A work order that is to become a task.
#[derive(Debug)]
pub struct Intake {
    /// The task's id.
    pub id: String,
    /// The entry that holds the work order.
    pub record: Said<Reply>,
    pub(crate) thread: String,
    order: Reference,
    repo: String,
    held: Option<&'static str>,
}

impl Orders {
    pub(crate) fn track(participant: Participant<Governor>) -> Participant<Governor> {
        Signatures::track(participant, |it| &mut it.orders.signatures)
            .on(|it, event, _| it.orders.changing(event))
            .on(|it, event, _| it.orders.changed(&it.board, event))
            .on::<Add>(|it, Event { envelope, signer, .. }, _| {
                if let Some(order) = it.orders.behind(&it.board, &envelope.thread_id)
                    && signer.holds(role::GOVERNOR)
                {
                    order.task = Some(envelope.thread_id.clone());
                }
            })
            .on::<Cancel>(|it, Event { envelope, signer, seq, .. }, _| {
                // The governor gives way to a claim, and comes back after it. A person's word is final.
                if let Some(order) = it.orders.behind(&it.board, &envelope.thread_id)
                    && order.task.as_ref() == Some(&envelope.thread_id)
                    && is_governor(&signer)
                {
                    (order.task, order.round) = (None, seq);
                }
                it.orders.void.retain(|id| is_open(&it.board, id));
            })
            .on::<Landed>(|it, Event { payload, .. }, _| {
                let Landed { subject, commit, target, .. } = payload;
                if let Some(task) = it.board.tasks().of_change(&subject.change)
                    && let Some(order) = it.orders.behind(&it.board, &task.id)
                    && order.task.as_ref() == Some(&task.id)
                {
                    let how = format!("Task {} landed on {target} as {commit}.", task.id);
                    order.closing.get_or_insert(Closing::Due(how));
                }
            })
            .needing([Change::TYPE])
    }

    pub(crate) fn plan(&self, board: &Board, plan: &mut Plan<Draft>) {
        for id in self.void.iter().filter(|id| is_open(board, id)) {
            plan.publish_in(id, &Cancel { by: Some("the end of its work order".into()) });
        }
        for (project, orders) in &self.active {
            let mut repos = board.policy().repos.iter();
            let repo = repos.find(|(name, repo)| repo.project_or(name) == project);
            let Some((repo, _)) = repo else { continue };
            for (id, order) in orders {
                let reference = || Reference { project: project.clone(), id: *id };
                match (&order.closing, &order.task) {
                    (Some(Closing::Due(how)), _) => {
                        let close = plan.envelope(&close(reference(), how)).to([&self.keeper]);
                        plan.orders.push(close);
                    }
                    (None, Some(task)) if plan.now() < order.claimed_until => {
                        let stage = board.tasks().get(task).map(|task| task.stage);
                        if stage.is_some_and(|stage| !stage.has_ended() && stage != Stage::Proposed)
                        {
                            let by = Some("a claim on its work order".into());
                            plan.publish_in(task, &Cancel { by });
                        }
                    }
                    (None, None) if order.open && plan.is_due(order.claimed_until) => {
                        plan.drafts.extend(order.intake(reference(), repo, board));
                    }
                    _ => {}
                }
            }
        }
    }

    pub(crate) fn alerts(&self) -> impl Iterator<Item = Alert> {
        let all =
            self.active.iter().flat_map(|(project, all)| all.iter().map(move |o| (project, o)));
        all.filter_map(|(project, (id, order))| {
            let Some(Closing::Refused(why)) = &order.closing else { return None };
            let order = Reference { project: project.clone(), id: *id };
            Some(Alert {
                key: format!("work-order:{order}"),
                text: format!("The change for {order} has landed, but it was not closed: {why}"),
                fix: Some(format!("hivebus ledger update {order} --status done")),
            })
        })
    }

    fn changing(&mut self, Event { payload, envelope, signer, .. }: Event<Change>) {
        if let Change::Update(order, _) = payload
            && is_governor(&signer)
            && let Some(order) = self.get(&order.project, order.id)
        {
            order.closing = Some(Closing::Asked(envelope.message_id.clone()));
        }
    }

    fn changed(&mut self, board: &Board, event: Event<Reply>) {
        let (envelope, act) = (&event.envelope, self.signatures.behind(&event.envelope));
        self.keeper.clone_from(&envelope.from);
        if let Some(failure) = &event.payload.failure {
            let mut orders = self.active.values_mut().flat_map(BTreeMap::values_mut);
            if let Some(order) = orders.find(|order| order.awaits(&envelope.reply_to)) {
                order.closing = Some(Closing::Refused(hivebus_board::headline(&failure.message)));
            }
        }
        let said = Said::of(&event);
        for record in &event.payload.records {
            let Record::WorkOrder(record) = record else { continue };
            let orders = self.active.entry(record.project.clone()).or_default();
            if record.is_active() {
                let new = || Order { round: event.seq, ..Order::default() };
                let order = orders.entry(record.id).or_insert_with(new);
                order.update(record, act);
                (order.record, order.thread) = (said.clone(), envelope.thread_id.clone());
            } else if let Some(task) = orders.remove(&record.id).and_then(|order| order.task) {
                self.void.push(task);
                self.void.retain(|id| is_open(board, id));
            }
        }
    }

    fn get(&mut self, project: &str, id: u64) -> Option<&mut Order> {
        self.active.get_mut(project)?.get_mut(&id)
    }

    /// The work order that a task came from.
    fn behind(&mut self, board: &Board, task: &str) -> Option<&mut Order> {
        let Origin::WorkOrder { project, id } = &board.tasks().get(task)?.origin else {
            return None;
        };
        self.get(project, *id)
    }
}

impl Order {
    /// Whether the envelope with this id asked for it to be closed.
    fn awaits(&self, request: &str) -> bool {
        matches!(&self.closing, Some(Closing::Asked(id)) if id == request)
    }

    fn update(&mut self, record: &WorkOrder, act: Option<Act>) {
        let words = Digest::of(Json::of(&(&record.title, &record.sections)).text().as_bytes());
        if words != self.words {
            let first = self.words == Digest::default();
            self.vouched =
                if first { act == Some(Act::Wrote) } else { self.vouched && act.is_some() };
        }
        (self.words, self.open) = (words, record.status == status::OPEN);
        let claim =
            record.claimed_by.as_ref().map(|_| record.lease_expires_at.unwrap_or(Time::MAX));
        self.claimed_until = claim.unwrap_or_default();
    }

    fn intake(&self, order: Reference, repo: &str, board: &Board) -> Option<Draft> {
        let held = match self.vouched {
            false => Some("no verifier's or operator's key signed its work order"),
            true if !board.policy().level.takes_initiative() => Some("L1 starts nothing unasked"),
            true => None,
        };
        // Whoever may add tasks could have taken the id that comes first.
        let mut ids = (0..).map(|again| work::id(&format!("{order} {} {again}", self.round)));
        let id = ids.find(|id| board.tasks().get(id).is_none())?;
        let (record, thread) = (self.record.clone(), self.thread.clone());
        Some(Draft::Intake(Intake { id, record, thread, order, repo: repo.into(), held }))
    }
}

impl Intake {
    /// The task for the work order, which is in `reply`. None of its words are the governor's.
    pub fn task(&self, reply: &Reply) -> Add {
        let Self { order, repo, held, .. } = self;
        let quoted = reply.records.iter().filter_map(|record| match record {
            Record::WorkOrder(found) if found.reference() == *order => {
                let sections =
                    found.sections.iter().map(|(name, text)| format!("\n\n{name}:\n{text}"));
                let mut text = found.title.clone() + &sections.collect::<String>();
                text.truncate(text.floor_char_boundary(QUOTED_BYTES));
                Some(Quoted { source: format!("work order {order}"), text })
            }
            _ => None,
        });
        Add {
            repo: repo.clone(),
            text: format!("Do work order {order}"),
            quoted: quoted.take(1).collect(),
            origin: Origin::WorkOrder { project: order.project.clone(), id: order.id },
            held: held.map(Into::into),
            ..Add::default()
        }
    }
}

fn close(order: Reference, how: &str) -> Change {
    let sections = BTreeMap::from([("resolution".into(), how.into())]);
    Change::Update(order, Edit { status: Some("done".into()), sections, ..Edit::default() })
}

fn is_open(board: &Board, task: &str) -> bool {
    board.tasks().get(task).is_some_and(|task| !task.stage.has_ended())
}

/// The operator holds every role, but speaks here as a person.
fn is_governor(signer: &Authority) -> bool {
    signer.roles.iter().any(|held| held == role::GOVERNOR)
}
