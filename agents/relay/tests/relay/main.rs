//! The relay, the gate and the evidence, on a log of really signed entries with no bus.
#![allow(clippy::unwrap_used)]

mod evidence;
mod gates;
mod histories;
mod scene;
mod steering;
