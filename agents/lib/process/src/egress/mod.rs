//! The way out of a sandbox: an allow-list proxy, and a gateway that holds a model's key.
//!
//! All of it runs outside the sandbox, on listeners that were bound inside.

mod address;
mod gateway;
mod http;
mod proxy;
mod rule;
mod serve;

pub use self::address::Reach;
pub use self::gateway::Gateway;
pub use self::rule::{BadRule, Host, Refusal, Rule, Rules, Target, Why};
pub(crate) use self::serve::{Door, Egress, OnRefusal, Traffic};
