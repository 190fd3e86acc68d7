//! `dispatch`, `ssh://` and `ssh -R`, against OpenSSH's server.

mod access;
mod buses;
mod checkouts;
mod faults;
mod installing;
mod running;
pub mod site;
