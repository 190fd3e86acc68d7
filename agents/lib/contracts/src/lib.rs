//! What participants agree on: typed payloads, and the role that may sign each.
//!
//! The bus knows none of this. It lets a key send the types that its grants list, and a
//! [`Participant`](hivebus_client::Participant) is shown a payload only if its signer held the
//! payload's role at that place in the log.

/// Gives each payload its type, and the role that its signer must hold.
#[macro_export]
macro_rules! payloads {
    ($($payload:ty = $kind:literal $(by $role:ident)?,)*) => {
        $(impl hivebus_protocol::Payload for $payload {
            const TYPE: &str = $kind;
            $(const ROLE: Option<&str> = Some($crate::role::$role);)?
        })*
    };
}

pub mod alert;
pub mod case;
pub mod change;
pub mod commits;
pub mod fleet;
pub mod forge;
pub mod ledger;
pub mod place;
pub mod policy;
pub mod request;
pub mod role;
pub mod task;
pub mod tool;
pub mod work;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
