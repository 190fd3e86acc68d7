//! The asker's side: what an answer about a path has to say.

use std::path::{Path, PathBuf};

use hivebus_protocol::ask::{Expectation, LocalCheckout, Remote};

/// What an answer about `path` must match, as this machine sees that path now.
pub fn expect(path: &Path) -> Result<Expectation, crate::Error> {
    let location = crate::locate(path)?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    Ok(Expectation {
        path: Some(text(&canonical(path))),
        remote: location.as_ref().and_then(|location| Remote::parse(&location.origin_url()?)),
        local: location.map(|location| LocalCheckout {
            root: text(&location.root),
            git_dir: text(&location.git_dir),
            dev: location.dev,
            ino: location.ino,
            born: location.born.map(Into::into),
        }),
        ..Expectation::default()
    })
}

/// A path on another machine can only be tidied.
fn canonical(path: &Path) -> PathBuf {
    let tidied =
        |_| std::path::absolute(path).unwrap_or_else(|_| path.into()).components().collect();
    path.canonicalize().unwrap_or_else(tidied)
}
