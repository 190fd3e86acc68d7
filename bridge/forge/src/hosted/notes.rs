//! Pushes evidence notes. Each waits in a file until the forge has it.

use std::path::PathBuf;

use hivebus_client::files;
use hivebus_contracts::forge::NOTES;

use super::api::Api;
use super::meter::Purpose;
use super::{Dialect, Hosted};
use crate::Fault;
use crate::mirror::annotate;

impl<D: Dialect> Hosted<'_, D> {
    pub(super) fn queue_note(&self, commit: &str, note: &str) -> Result<(), Fault> {
        let file = self.outbox().join(commit);
        files::replace(&file, note.as_bytes()).map_err(Fault::at(&file))
    }

    /// Adds the waiting notes to the forge's own, and pushes them if those have not moved meanwhile.
    pub(super) async fn push_notes(&self, api: Api<'_>) -> Result<(), Fault> {
        let (_alone, git) = (self.annotating.lock().await, &self.mirror.git);
        let files = self.outbox().read_dir().into_iter().flatten().flatten();
        let waiting =
            files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.path())));
        let waiting: Vec<_> = waiting.filter(|(commit, _)| hex::decode(commit).is_ok()).collect();
        if waiting.is_empty() {
            return Ok(());
        }
        match api.resolve(git, NOTES).await? {
            Some(_) => api.fetch(git, &[&format!("+{NOTES}:{NOTES}")]).await?,
            None => git.insist(&["update-ref", "-d", NOTES]).await?,
        }
        let old = git.commit(NOTES).await?.unwrap_or_default();
        for (commit, file) in &waiting {
            annotate(git, commit, file).await?;
        }
        api.push(git, NOTES, &old, NOTES).await?;
        // For convenience only, and never over notes that the folder has of its own.
        _ = self.mirror.hand_over(&format!("{NOTES}:{NOTES}")).await;
        waiting.iter().try_for_each(|(_, file)| std::fs::remove_file(file).map_err(Fault::at(file)))
    }

    /// After each poll, pushes any that could not be pushed with its merge.
    pub(super) async fn push_late_notes(&self) {
        let (mut polled, purpose) = (self.polled.subscribe(), Purpose::default());
        while polled.changed().await.is_ok() {
            self.desk
                .persist("forge-evidence", async || self.push_notes(self.api(&purpose)).await)
                .await;
        }
    }

    fn outbox(&self) -> PathBuf {
        self.desk.folder.join("notes")
    }
}
