//! The state machine of a thread.

use hivebus_contracts::case::Status::{self, *};

/// Every status.
pub const ALL: [Status; 8] = [
    Reported,
    Collecting,
    Investigating,
    WaitingForInput,
    ReadyForWorkOrder,
    Done,
    Failed,
    Cancelled,
];

/// The statuses that a thread may move to from this one.
pub fn next(from: Status) -> &'static [Status] {
    match from {
        Reported => &[Collecting, Cancelled, Failed],
        Collecting => &[Investigating, WaitingForInput, Cancelled, Failed],
        Investigating => &[WaitingForInput, ReadyForWorkOrder, Cancelled, Failed],
        WaitingForInput => &[Collecting, Investigating, Cancelled, Failed],
        ReadyForWorkOrder => &[Done, Cancelled, Failed],
        Done | Failed | Cancelled => &[],
    }
}

/// Whether a thread with this status has ended.
pub fn is_closed(status: Status) -> bool {
    next(status).is_empty()
}

/// The shortest way from one status to another, without the first. Empty if there is none.
pub(crate) fn way(from: Status, to: Status) -> Vec<Status> {
    let mut ways = std::collections::VecDeque::from([vec![from]]);
    while let Some(mut way) = ways.pop_front() {
        let last = way[way.len() - 1];
        if last == to {
            return way.split_off(1);
        }
        let fresh = next(last).iter().filter(|step| !way.contains(step));
        ways.extend(fresh.map(|step| [&way[..], &[*step]].concat()));
    }
    Vec::new()
}
