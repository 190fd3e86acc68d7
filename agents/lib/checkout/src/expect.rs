//! The asker's side: what an answer about a path has to say.

use std::path::{Path, PathBuf};

use hivebus_protocol::ask::{Expectation, LocalCheckout, Remote};

/// What an answer about `path` must match, as this machine sees that path now.
pub fn expect(path: &Path) -> Result<Expectation, crate::Error> {
    let location = crate::locate(path)?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let as_given: PathBuf =
        std::path::absolute(path).unwrap_or_else(|_| path.into()).components().collect();
    Ok(Expectation {
        path: Some(text(path.canonicalize().as_ref().unwrap_or(&as_given))),
        as_given: Some(text(&as_given)),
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
