//! Ending an attempt early, from wherever the reason turns up.

use hivebus_contracts::work::Ending;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// How an attempt ends, and what people are told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct End {
    pub(crate) ending: Ending,
    pub(crate) summary: String,
}

/// Clones share one brake.
#[derive(Clone, Default)]
pub(crate) struct Brake(watch::Sender<Option<End>>);

impl End {
    pub(crate) fn new(ending: Ending, summary: impl ToString) -> Self {
        Self { ending, summary: summary.to_string() }
    }
}

impl Brake {
    /// The first reason stands, except that nothing hides a leak.
    pub(crate) fn pull(&self, ending: Ending, summary: impl ToString) {
        self.0.send_if_modified(|end| {
            let leak = |ending| ending == Ending::Blocked;
            let counts = end.as_ref().is_none_or(|first| leak(ending) && !leak(first.ending));
            if counts {
                *end = Some(End::new(ending, summary));
            }
            counts
        });
    }

    pub(crate) fn end(&self) -> Option<End> {
        self.0.borrow().clone()
    }

    pub(crate) async fn pulled(&self) {
        _ = self.0.subscribe().wait_for(Option::is_some).await;
    }
}
