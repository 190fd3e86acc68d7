//! Artifacts inside a backup, so that one file holds everything.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use hivebus_client::files;
use hivebus_protocol::audit::Fault;
use hivebus_protocol::frame::Chunk;
use hivebus_protocol::work::Artifact;
use tempfile::NamedTempFile;

use crate::Error;
use crate::artifacts::{Artifacts, holds};
use crate::error::At;
use crate::recovery::Carried;
use crate::store::Store;

/// Puts every sound artifact that the log in `copy` names into that file.
pub(crate) fn load(copy: &Path, artifacts: &Artifacts) -> Result<Carried, Error> {
    let store = Store::edit_copy(copy)?;
    let carried = carry(&store, copy, |_, artifact| {
        let path = artifacts.path(artifact.sha256);
        if !(path.exists()
            && File::open(&path).and_then(|file| holds(&file, artifact)).at(&path)?)
        {
            return Ok(false);
        }
        let mut offset = 0;
        loop {
            let Chunk(bytes) = artifacts.read(artifact.sha256, offset).at(&path)?;
            store.put_cargo(artifact.sha256, offset, &bytes).at(copy)?;
            offset += bytes.len() as u64;
            if bytes.is_empty() || offset >= artifact.size_bytes {
                return Ok(true);
            }
        }
    })?;
    store.commit().at(copy)?;
    Ok(carried)
}

/// Moves the artifacts in `copy` to their folder. One that is not what was signed fails the audit.
pub(crate) fn unload(copy: &Path, artifacts: &Artifacts) -> Result<Carried, Error> {
    let store = Store::edit_copy(copy)?;
    if !store.has_cargo().at(copy)? {
        return carry(&store, copy, |_, _| Ok(false));
    }
    let carried = carry(&store, copy, |seq, artifact| {
        let part = |offset| store.cargo(artifact.sha256, offset).at(copy);
        let Some(mut bytes) = part(0)? else { return Ok(false) };
        let path = artifacts.path(artifact.sha256);
        files::make_private_dir(files::parent(&path)).at(&path)?;
        let mut file = NamedTempFile::new_in(files::parent(&path)).at(&path)?;
        while !bytes.is_empty() {
            file.write_all(&bytes).at(&path)?;
            bytes = part(file.stream_position().at(&path)?)?.unwrap_or_default();
        }
        if !file.rewind().and_then(|()| holds(file.as_file(), artifact)).at(&path)? {
            let problem = "its artifact does not match the signed digest".into();
            return Err(Fault { seq, problem }.into());
        }
        file.as_file().sync_all().at(&path)?;
        file.persist(&path).at(&path)?;
        files::sync_parent(&path).at(&path).map(|()| true)
    })?;
    store.drop_cargo().at(copy)?;
    Ok(carried)
}

/// Has `transfer` move each different artifact once, and say whether it was there to move.
fn carry(
    store: &Store,
    path: &Path,
    mut transfer: impl FnMut(u64, &Artifact) -> Result<bool, Error>,
) -> Result<Carried, Error> {
    let (mut moved, mut lost) = (HashMap::new(), Vec::new());
    for seq in store.artifact_entries().at(path)? {
        let envelope = store.entry(seq).at(path)?.verify().ok();
        let Some(artifact) = envelope.and_then(|e| Artifact::of(&e).ok()) else { continue };
        let there = match moved.get(&artifact.sha256.0) {
            Some(there) => *there,
            None => transfer(seq, &artifact)?,
        };
        moved.insert(artifact.sha256.0, there);
        lost.extend((!there).then_some(seq));
    }
    Ok(Carried { artifacts: moved.values().filter(|there| **there).count(), lost })
}
