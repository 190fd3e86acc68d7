//! `mcp` and `hook`.
