//! The hivebus command.
fn main() {}
