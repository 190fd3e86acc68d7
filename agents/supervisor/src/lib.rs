//! Reads hivebus.toml, and keeps the fleet's processes running.
