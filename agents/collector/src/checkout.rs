//! The state of the checkout in which a problem was seen.

use hivebus_checkout::{Changes, Checkout, locate};
use hivebus_protocol::ask::Remote;
use hivebus_protocol::json;
use serde_json::json;

use crate::{Error, Repo};

/// Enough to see what was being worked on.
const LISTED_PATHS: usize = 1000;

/// Names and commits as JSON, with no file's content.
pub(crate) fn state(repo: &Repo) -> Result<Option<String>, Error> {
    let path = match repo {
        Repo::At(path) => path,
        Repo::IfAny(path) if locate(path)?.is_some() => path,
        _ => return Ok(None),
    };
    let Changes { status, base, uncommitted, ahead } = Checkout::open(path)?.changed_files(None)?;
    let listed = |paths: &[String]| json!({"count": paths.len(), "paths": paths[..paths.len().min(LISTED_PATHS)]});
    // The screen knows a password in a URL, but not a token that stands as the user or in the query.
    let origin = status.origin_url.as_deref().and_then(Remote::parse);
    let state = json!({
        "root": status.location.root.to_string_lossy(),
        "origin": origin.map(|origin| origin.to_string()),
        "branch": status.branch,
        "head": status.head.map(|head| head.full),
        "dirty": status.dirty,
        "operation": status.operation,
        "uncommitted": listed(&uncommitted),
        "base": base.map(|base| json!({"name": base.name, "merge_base": base.merge_base})),
        "ahead": listed(&ahead),
    });
    Ok(Some(json::pretty(&state)))
}
