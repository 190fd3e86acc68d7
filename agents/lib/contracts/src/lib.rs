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

/// Shows and parses an enum of plain words as serde writes it.
macro_rules! words {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }

        impl std::str::FromStr for $type {
            type Err = serde::de::value::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(word))
            }
        }
    )*};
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

/// For `skip_serializing_if`: leaves out a field that holds its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
