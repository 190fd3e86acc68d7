//! Screens what goes into an agent and what comes out: secrets, injections and canaries.
//!
//! [`Screen::frame`] makes outside text fit for a prompt, [`Screen::inspect`] says what is in it,
//! and a [`Canary`] shows when a prompt leaks. The other methods find and redact secrets.
//!
//! A [`Screen`] knows the providers' token formats, hivebus's own, private-key blocks, credentials
//! in URLs and headers, and assignments to secret-like names. It reads UTF-8 and its relatives and,
//! in the same input, UTF-16 of either byte order. Only `inspect` and `frame` look inside encoded
//! data. Time is linear in the input, and nothing is prepared until the first search.
//!
//! ```
//! let token = format!("ghp_{}", "a1B2".repeat(9));
//! let screen = hivebus_screen::Screen::default();
//! assert_eq!(screen.redact(&format!("push with {token}")), "push with [REDACTED:github-token]");
//! ```

mod canary;
mod flag;
mod fold;
mod frame;
mod inspect;
mod redactor;
mod screen;
mod secrets;
pub mod text;

pub use canary::{Canary, Lookout};
pub use flag::{Disguise, Family, Flag, Severity};
pub use frame::{Fail, Framed, Piece, excerpt};
pub use redactor::{Redactor, Tally};
pub use screen::{Basis, Finding, Screen};

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    hex::encode(bytes)
}
