//! What participants agree on: typed payloads, and the role that may sign each.
//!
//! The bus knows none of this. It lets a key send the types that its grants list, and a
//! [`Participant`](hivebus_client::Participant) is shown a payload only if its signer held the
//! payload's role at that place in the log.

pub mod case;
pub mod fleet;
pub mod ledger;
pub mod task;

/// The roles that contracts name. The operator holds them all.
pub mod role {
    /// May pause and resume the fleet.
    pub const GOVERNOR: &str = "governor";

    /// May verify a diagnosis that another wrote.
    pub const VERIFIER: &str = "verifier";

    /// May say what became of a promotion.
    pub const LEDGER: &str = "ledger";
}
