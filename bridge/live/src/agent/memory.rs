//! What an agent's tools remember between calls. There is no I/O here.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use hivebus_protocol::Entry;

use crate::remember;

/// How many of each thing are remembered. A model seldom comes back to an older message.
const KEPT: usize = 128;

#[derive(Default)]
pub(crate) struct Memory {
    /// The messages that the model was shown, by the id that it was given for each.
    shown: VecDeque<(String, Arc<Entry>)>,
    /// The checkout that each question named, if it named one.
    repos: VecDeque<(String, PathBuf)>,
    /// Sub-agents' tool calls under way that may run `hivebus inbox` or `listen`.
    subagent_reads: VecDeque<String>,
}

impl Memory {
    /// The id by which the model is to know `entry`. Senders choose ids, so two may be the same.
    pub(crate) fn show(&mut self, entry: &Arc<Entry>) -> String {
        if let Some((id, _)) = self.shown.iter().find(|(_, shown)| shown.hash == entry.hash) {
            return id.clone();
        }
        let mut id = entry.route.id.clone();
        while self.shown(&id).is_some() {
            id = format!("{id}~{}", entry.seq);
        }
        remember(&mut self.shown, (id.clone(), entry.clone()), KEPT);
        id
    }

    pub(crate) fn shown(&self, id: &str) -> Option<Arc<Entry>> {
        look_up(&self.shown, id)
    }

    pub(crate) fn note_repo(&mut self, question: &str, repo: PathBuf) {
        remember(&mut self.repos, (question.into(), repo), KEPT);
    }

    pub(crate) fn repo(&self, question: &str) -> Option<PathBuf> {
        look_up(&self.repos, question)
    }

    pub(crate) fn note_subagent_read(&mut self, call: String, done: bool) {
        match done {
            true => self.subagent_reads.retain(|running| *running != call),
            false => remember(&mut self.subagent_reads, call, KEPT),
        }
    }

    /// A call that a person refuses reports no end, and must not shut the main agent out for good.
    pub(crate) fn note_own_read(&mut self) {
        self.subagent_reads.clear();
    }

    pub(crate) fn subagent_is_reading(&self) -> bool {
        !self.subagent_reads.is_empty()
    }
}

fn look_up<T: Clone>(memory: &VecDeque<(String, T)>, id: &str) -> Option<T> {
    memory.iter().find(|(known, _)| known == id).map(|(_, value)| value.clone())
}
