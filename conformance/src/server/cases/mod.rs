//! The cases, a module for each group.
//!
//! To cover more routes, describe them in `routes`, write a module of `async fn(Probe) -> Checked`
//! that lists them with `cases!`, and name it in `groups!`.

use std::pin::Pin;

use super::Checked;
use super::probe::Probe;

type Case = fn(Probe) -> Pin<Box<dyn Future<Output = Checked> + Send>>;

/// Lists a module's cases, each under the name of its function.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[(&str, super::Case)] =
            &[$((stringify!($case), |probe| Box::pin($case(probe)))),*];
    };
}

macro_rules! groups {
    ($($group:ident),* $(,)?) => {
        [$((stringify!($group), $group::CASES)),*]
    };
}

mod artifacts;
mod auth;
mod channels;
mod deliver;
mod dispatch;
mod exchange;
mod expiry;
mod handles;
mod http;
mod inbox;
mod leases;
mod promotion;
mod roster;
mod send;
mod sessions;
mod threads;
mod watch;

/// Every case with its full name. The plainest behaviour comes first, since the rest builds on it.
pub(super) fn all() -> impl Iterator<Item = (String, Case)> {
    let groups = groups![
        http, auth, sessions, send, inbox, deliver, expiry, handles, channels, roster, exchange,
        threads, artifacts, leases, dispatch, watch, promotion
    ];
    groups.into_iter().flat_map(|(group, cases)| {
        cases.iter().map(move |&(name, case)| (format!("{group}.{name}"), case))
    })
}
