//! A change's diff, for a person to read.

use std::path::Path;

use hivebus_checkout::{Mirror, log, tip};
use hivebus_client::Client;
use hivebus_contracts::policy::Repo;
use hivebus_rules::merge::Change;

use crate::Error;

/// What the change's head changes, as a patch. `folder` holds its repository, and is only read.
pub async fn patch(
    client: &Client,
    change: &Change,
    repo: &Repo,
    folder: &Path,
) -> Result<Vec<u8>, Error> {
    let subject = change.subject();
    let scratch = tempfile::tempdir()
        .map_err(|error| hivebus_client::Error::file(&std::env::temp_dir(), error))?;
    let (mirror, file) =
        (Mirror::open(&scratch.path().join("git"), folder)?, scratch.path().join("bundle"));
    if log::commits(mirror.location(), &subject.head).is_err() {
        change.proposed.commits.fetch(client, &file).await?;
        mirror.import(&file, &subject.head)?;
    }
    let base = change.round.scan.as_ref().and_then(|scan| scan.base.clone());
    let base = base.map_or_else(|| tip(mirror.source(), &repo.tips(&subject.target)), Ok)?;
    Ok(log::patch(mirror.location(), &base, &subject.head)?)
}
