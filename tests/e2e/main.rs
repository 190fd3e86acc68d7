//! End-to-end tests: the real binary, real repositories, and a scratch home for each test.
#![allow(clippy::unwrap_used)]

mod asking;
mod boardroom;
mod custody;
mod damage;
mod dashboard;
#[cfg(target_os = "linux")]
mod dispatch;
mod fleet;
mod forge;
mod guides;
mod http;
mod intake;
mod ledger;
mod limits;
mod link;
mod live;
mod machines;
mod sandbox;
mod screening;
mod setup;
mod shipping;
mod stored;
mod world;
