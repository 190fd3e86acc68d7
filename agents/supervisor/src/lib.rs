//! Reads `hivebus.toml`, and keeps the fleet's processes running.
//!
//! [`Settings`] turns the file into a policy, which [`apply`] has the operator sign onto the bus.
//! From there on only the signed policy counts: a [`Crew`] runs the processes that it calls for.

mod appoint;
mod crew;
mod error;
mod exposure;
mod notify;
mod raised;
mod settings;
mod starter;
mod trust;

pub use crate::appoint::{apply, appoint, is_appointed, parts};
pub use crate::crew::{Crew, News};
pub use crate::error::Error;
pub use crate::exposure::{Exposure, exposures};
pub use crate::settings::Settings;
pub use crate::starter::Starter;
pub use crate::trust::{Standing, Trusted};
