//! Checks that several routes make of their fields. The texts are v0's where it has one.

use std::collections::HashSet;

use hivebus_protocol::{Code, Json, Refusal, Time, limits};
use serde::Serialize;

pub(super) fn required(field: &str, value: &str) -> Result<(), Refusal> {
    Code::Invalid.unless(!value.trim().is_empty(), || format!("{field} is required"))
}

pub(super) fn id(field: &str, value: &str) -> Result<(), Refusal> {
    required(field, value)?;
    within(field, value.len(), limits::ID_BYTES)
}

/// Names end up on terminals, where a control character could forge a line.
pub(super) fn name(field: &str, value: &str) -> Result<(), Refusal> {
    required(field, value)?;
    within(field, value.len(), limits::NAME_BYTES)?;
    let plain = !value.contains(char::is_control);
    Code::Invalid.unless(plain, || format!("{field} must not hold control characters"))
}

pub(super) fn within(what: &str, bytes: usize, limit: usize) -> Result<(), Refusal> {
    Code::Invalid.unless(bytes <= limit, || format!("{what} must be at most {limit} bytes"))
}

/// Bounds an object that the bus stores and repeats in its responses.
pub(super) fn fits(what: &str, value: &impl Serialize, limit: usize) -> Result<(), Refusal> {
    within(what, Json::of(value).text().len(), limit)
}

pub(super) fn one_of(field: &str, value: &str, allowed: &[&str]) -> Result<(), Refusal> {
    Code::Invalid.unless(allowed.contains(&value), || format!("unsupported {field} {value:?}"))
}

/// Trims the items, and refuses a blank one with `if_blank` and a repeated one as a `kind`.
pub(super) fn list(items: &mut [String], if_blank: &str, kind: &str) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    items.iter_mut().try_for_each(|item| {
        trim(item);
        Code::Invalid.unless(!item.is_empty(), || if_blank)?;
        Code::Invalid.unless(seen.insert(item.as_str()), || format!("duplicate {kind} {item:?}"))
    })
}

pub(super) fn trim(value: &mut String) {
    *value = value.trim().into();
}

/// The same instant without its offset, which arithmetic drops.
pub(super) fn utc(time: Time) -> Time {
    time + std::time::Duration::ZERO
}
