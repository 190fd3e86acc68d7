//! How each event changes the board. Here: what people, and those who add tasks, say.

mod attempts;

use hivebus_client::Participant;
use hivebus_client::participant::{Actions, Event, State};
use hivebus_contracts::alert::{Alert, Clear};
use hivebus_contracts::fleet::{self, Fleet, Pause, Resume, Scope};
use hivebus_contracts::role;
use hivebus_contracts::work::{self, Add, Cancel, Decide, Origin, Retry};
use hivebus_protocol::work::{Renew, Take};
use hivebus_protocol::{Payload, Time};

use crate::{Board, DECISION_LETTERS, Said, Stage, TASK_BYTES, Task, headline};

/// Directions kept for a task, the latest ones. They go into its prompt.
const DECISIONS_KEPT: usize = 8;

/// Bytes in a task's id. It goes into names, paths and commands.
const ID_BYTES: usize = 64;

impl Board {
    /// Has `participant` keep up the `Board` that `board` finds in its state, and its [`Fleet`] too.
    pub fn track<S: State>(
        participant: Participant<S>,
        board: fn(&mut S) -> &mut Self,
    ) -> Participant<S> {
        fn to<S, P>(
            board: fn(&mut S) -> &mut Board,
            fold: fn(&mut Board, Event<P>),
        ) -> impl Fn(&mut S, Event<P>, &mut Actions) {
            move |state, event, _| fold(board(state), event)
        }
        Fleet::track(participant, move |state| &mut board(state).fleet)
            .on(to(board, Self::added))
            .on(to(board, Self::cancelled))
            .on(to(board, Self::retried))
            .on(to(board, Self::decided))
            .on(to(board, Self::paused))
            .on(to(board, Self::resumed))
            .on(to(board, Self::readied))
            .on(to(board, Self::assigned))
            .on(to(board, Self::leased))
            .on(to(board, Self::renewed))
            .on(to(board, Self::claimed))
            .on(to(board, Self::pulsed))
            .on(to(board, Self::used))
            .on(to(board, Self::finished))
            .on(to(board, Self::stopped))
            .on(to(board, Self::restarted))
            .on(to(board, Self::reviewed))
            .on(to(board, Self::proposed))
            .on(to(board, Self::stated))
            .on(to(board, Self::returned))
            .on(to(board, Self::landed))
            .on(to(board, Self::closed))
            .on(to(board, |board, event| board.alerts.raise(event)))
            .on(to(board, |board, event| board.alerts.clear(event)))
            .needing([Add::TYPE, Cancel::TYPE, Take::TYPE, Renew::TYPE, Alert::TYPE, Clear::TYPE])
    }

    /// Changes a task, if there is one with this id. Meanwhile it is not on the board.
    pub(crate) fn edit(&mut self, id: &str, at: Time, change: impl FnOnce(&mut Self, &mut Task)) {
        if let Some(mut task) = self.tasks.take(id) {
            change(self, &mut task);
            task.touched = Some(at);
            self.tasks.put(task);
        }
    }

    fn added(&mut self, event: Event<Add>) {
        let (entry, Event { payload: add, envelope, signer, at, .. }) = (Said::of(&event), event);
        let (id, from) = (envelope.thread_id.clone(), envelope.from.clone());
        let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !(plain && id.starts_with(work::PREFIX) && id.len() <= ID_BYTES)
            || self.tasks.get(&id).is_some()
        {
            return;
        }
        let trusted =
            [role::MAINTAINER, role::GOVERNOR, role::RELAY].iter().any(|r| signer.holds(r));
        let (stage, note) = match add.held {
            _ if envelope.payload.text().len() > TASK_BYTES => {
                (Stage::Closed, format!("a task takes at most {TASK_BYTES} bytes"))
            }
            _ if !trusted => (Stage::Held, format!("{from} added it, and is no maintainer")),
            Some(why) => (Stage::Held, headline(&why)),
            None => (Stage::Queued, String::new()),
        };
        let (repo, agent) = (headline(&add.repo), add.agent.as_deref().map(headline));
        let origin = match add.origin {
            Origin::Schedule if !signer.holds(role::GOVERNOR) => Origin::Request,
            origin => origin,
        };
        if let (Origin::Schedule, Some(agent)) = (&origin, &agent) {
            self.agent_mut(agent).scheduled = Some((at, repo.clone()));
        }
        let title = match (&origin, add.quoted.first()) {
            (Origin::WorkOrder { id, .. }, Some(order)) => {
                headline(&format!("WO-{id}: {}", order.text))
            }
            _ => headline(&add.text),
        };
        let touched = stage.has_ended().then_some(at);
        let task =
            Task { id, repo, title, from, added: at, entry, agent, origin, ..Task::default() };
        self.tasks.put(Box::new(Task { stage, note, touched, ..task }));
    }

    fn cancelled(&mut self, Event { payload, envelope, signer, at, .. }: Event<Cancel>) {
        self.edit(&envelope.thread_id, at, |board, task| {
            // Another key with the same role may have taken over from the one that added it.
            let heir = match task.origin {
                Origin::WorkOrder { .. } => signer.holds(role::GOVERNOR),
                Origin::Review { .. } => signer.holds(role::RELAY),
                _ => false,
            };
            let may = heir || signer.holds(role::MAINTAINER) || task.from == envelope.from;
            if may && !task.stage.has_ended() {
                let by = headline(payload.by.as_ref().unwrap_or(&envelope.from));
                task.enter(Stage::Cancelled, format!("cancelled by {by}"));
                board.note_cancelled(&task.id, true);
            }
        });
    }

    fn retried(&mut self, Event { envelope, at, .. }: Event<Retry>) {
        self.edit(&envelope.thread_id, at, |board, task| {
            if task.can_retry(at) {
                task.release();
                board.note_cancelled(&task.id, false);
            }
        });
    }

    fn decided(&mut self, Event { payload, envelope, at, .. }: Event<Decide>) {
        self.edit(&envelope.thread_id, at, |_, task| {
            let text = payload.text.filter(|text| !text.trim().is_empty());
            // A direction for a proposed task asks for its change to be done differently.
            if task.stage.needs_person() || (task.stage == Stage::Proposed && text.is_some()) {
                task.release();
            }
            task.decisions.extend(text.map(|text| text.chars().take(DECISION_LETTERS).collect()));
            task.decisions.drain(..task.decisions.len().saturating_sub(DECISIONS_KEPT));
        });
    }

    fn paused(&mut self, Event { payload, signer, .. }: Event<Pause>) {
        if let Scope::Agent(name) = payload.scope
            && signer.roles.iter().any(|held| held == role::WATCHDOG)
        {
            self.agent_mut(&name).paused_by_watchdog = true;
        }
    }

    fn resumed(&mut self, Event { payload, signer, .. }: Event<Resume>) {
        if let Scope::Agent(name) = payload.scope
            && fleet::commands(&signer)
        {
            self.agent_mut(&name).resume();
        }
    }
}
