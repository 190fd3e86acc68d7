//! Finds and redacts secrets in text, bytes and streams.
//!
//! A [`Screen`] knows the providers' token formats, hivebus's own, private-key blocks, credentials
//! in URLs and headers, and assignments to secret-like names. It reads UTF-8 and its relatives and,
//! in the same input, UTF-16 of either byte order. It does not look inside compressed or encoded
//! data. Time is linear in the input, and nothing is prepared until the first search.
//!
//! ```
//! let token = format!("ghp_{}", "a1B2".repeat(9));
//! let screen = hivebus_screen::Screen::default();
//! assert_eq!(screen.redact(&format!("push with {token}")), "push with [REDACTED:github-token]");
//! ```

mod redactor;
mod screen;
mod secrets;

pub use redactor::{Redactor, Tally};
pub use screen::{Basis, Finding, Screen};
