//! Our door, broken on purpose. Every case has a fault here that it must catch.

mod access;
mod layers;
mod mail;
mod threads;

use std::collections::BTreeSet;
use std::time::Duration;

use hivebus_conformance::Status::Failed;
use hivebus_conformance::Suite;

use crate::door::{Door, Layer};
use crate::support::assert_case;

/// The case that must fail, the words that it must fail with, and what is wrong with the server.
type Fault = (&'static str, &'static str, Layer);

const GROUPS: [fn() -> Vec<Fault>; 16] = [
    access::http,
    access::auth,
    access::sessions,
    access::roster,
    mail::send,
    mail::inbox,
    mail::deliver,
    mail::expiry,
    mail::handles,
    mail::channels,
    mail::exchange,
    threads::threads,
    threads::artifacts_and_dispatch,
    threads::leases,
    threads::watch,
    threads::promotion,
];

#[tokio::test]
async fn each_fault_fails_its_case_for_the_right_reason() {
    let door = Door::with_tokens();
    for (case, words, layer) in GROUPS.iter().flat_map(|faults| faults()) {
        // An expiry that never comes is awaited for this long.
        let timeout = Duration::from_secs(if case.starts_with("expiry.") { 3 } else { 10 });
        let report = door.behind(layer).await.only(case).timeout(timeout).run().await.unwrap();
        assert_case(&report, case, Failed, words);
    }
}

#[test]
fn no_case_is_unable_to_fail() {
    let faults = GROUPS.iter().flat_map(|faults| faults());
    let covered: BTreeSet<_> = faults.map(|(case, ..)| case.to_owned()).collect();
    assert_eq!(covered, Suite::case_names().collect());
}

#[tokio::test]
async fn a_fault_fails_no_case_that_it_does_not_touch() {
    let door = Door::with_tokens();
    let suite = door.behind(layers::ignores("/send", "repository")).await;
    let report = suite.run().await.unwrap();
    let failed: Vec<_> = report.failures().map(|case| case.name.as_str()).collect();
    assert_eq!(failed, ["handles.the_repository_narrows_the_choice"]);
}
