//! The v0 contract as data: the shape of each document, and the file that shows it.

pub(crate) mod channels;
pub(crate) mod envelopes;
pub(crate) mod messages;
pub(crate) mod promotion;
pub(crate) mod sessions;
pub(crate) mod threads;
pub(crate) mod work;

use serde_json::Value;

use crate::shape::Kind::{Name, OneOf};
use crate::shape::{Shape, always};

pub(crate) static HEALTH: Shape =
    Shape::new("The answer to GET /healthz.", &[always("status", OneOf(&["ok"]))]);

pub(crate) static ERROR: Shape = Shape::new("Why a request was refused.", &[always("error", Name)]);

/// Whether a field that is left out when empty is there.
fn has(object: &Value, field: &str) -> bool {
    object.get(field).is_some()
}
