//! Coding agents on the bus: the MCP server, the hooks, and the real CLIs.

pub mod host;
mod identity;
pub mod model;
mod notices;
pub mod real;
mod tools;
