//! End-to-end tests: the real binary, real repositories, and a scratch home for each test.
#![allow(clippy::unwrap_used)]

mod asking;
mod boardroom;
mod custody;
mod dashboard;
mod dispatch;
mod fleet;
mod forge;
mod http;
mod intake;
mod ledger;
mod link;
mod live;
mod machines;
mod sandbox;
mod screening;
mod setup;
mod shipping;
mod world;
