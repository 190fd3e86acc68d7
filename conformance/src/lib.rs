//! Checks any implementation of hivebus's v0 wire contract.
//!
//! | Function | What it does |
//! | --- | --- |
//! | [`fixtures`] | Checks payload files, field by field |
//! | [`vectors`] | Checks signing vectors for envelopes and API keys |
//! | [`server`] | Tries the behaviour of a running server. [`Suite`] has the options |
//! | [`export`] | Writes golden fixtures, JSON Schemas and vectors for other languages |
//!
//! A check that could run gives a [`Report`], whatever it found. An [`Error`] means that it could
//! not. Nothing here shares code with hivebus's own server.
//!
//! ```
//! use hivebus_conformance::{Existing, export, fixtures, vectors};
//!
//! let dir = tempfile::tempdir()?;
//! export(&dir, Existing::Keep)?;
//! let report = fixtures(dir.path().join("fixtures"))?;
//! assert!(report.is_success(), "{report}");
//! assert!(vectors(dir.path().join("signing-vectors.json"))?.is_success());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contract;
mod error;
mod export;
mod fixtures;
mod golden;
mod read;
mod report;
mod server;
mod shape;
mod vectors;

pub use error::Error;
pub use export::{Existing, Exported, export};
pub use fixtures::fixtures;
pub use golden::{Fixture, SIGNING_VECTORS};
pub use report::{Case, Report, Status};
pub use server::{Credentials, Suite, server};
pub use vectors::vectors;
