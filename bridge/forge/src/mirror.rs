//! The bridge's own bare repository, in which heads are taken in and merges are tried.

use std::path::{Path, PathBuf};

use hivebus_client::files;
use hivebus_contracts::change::Proposed;
use hivebus_contracts::forge::NOTES;
use hivebus_process::sandbox;
use hivebus_rules::merge::Change;
use tempfile::TempDir;

use crate::desk::Desk;
use crate::git::Git;
use crate::{Fault, blocking};

/// Paths of a conflict that are named. More would not help whoever resolves it.
const NAMED_CONFLICTS: usize = 50;

pub(crate) struct Mirror {
    inner: hivebus_checkout::Mirror,
    pub(crate) git: Git,
    /// The policy's folder, whose objects it borrows.
    pub(crate) source: Git,
    /// For what lasts no longer than one step.
    scratch: PathBuf,
}

/// What merging a head onto a tip gives.
#[derive(Clone)]
pub(crate) enum Merged {
    Tree(String),
    Conflict(Vec<String>),
}

impl Mirror {
    /// Starts afresh. All that it held is in the policy's folder, on the bus or on the forge.
    pub(crate) async fn open(desk: &Desk<'_>) -> Result<Self, Fault> {
        let (folder, source) = (desk.folder.clone(), desk.place.path_of(desk.name, desk.repo));
        let open = move || {
            // A git that an earlier run left may still write here, so the mirror gets a new name.
            let scratch = folder.join("scratch");
            _ = sandbox::remove(&scratch);
            let made = files::make_private_dir(&scratch).and_then(|()| TempDir::new_in(&scratch));
            let dir = made.map_err(Fault::at(&scratch))?.keep();
            let inner = hivebus_checkout::Mirror::open(&dir, &source)?;
            Ok(Self {
                git: Git::ours(&dir),
                source: Git::theirs(&inner.source().root),
                inner,
                scratch,
            })
        };
        blocking(open).await
    }

    pub(crate) fn scratch(&self) -> Result<TempDir, Fault> {
        TempDir::new_in(&self.scratch).map_err(Fault::at(&self.scratch))
    }

    /// The folders that hold the objects which it can see.
    pub(crate) async fn object_folders(&self) -> Result<Vec<PathBuf>, Fault> {
        let counted = self.git.run(&["-c", "core.quotePath=false", "count-objects", "-v"]).await?;
        let borrowed = counted.lines().filter_map(|line| line.strip_prefix("alternate: "));
        Ok(borrowed.map(PathBuf::from).chain([self.git.dir().join("objects")]).collect())
    }

    /// Takes in the proposal's head from its bundle on the bus, unless it is here.
    pub(crate) async fn import(
        &self,
        desk: &Desk<'_>,
        Proposed { subject, commits, .. }: &Proposed,
    ) -> Result<(), Fault> {
        let name = format!("refs/heads/imported/{}", subject.head);
        if self.git.commit(&name).await?.is_none() {
            let scratch = self.scratch()?;
            let (inner, file, head) =
                (self.inner.clone(), scratch.path().join("bundle"), subject.head.clone());
            commits.fetch(desk.client, &file).await?;
            blocking(move || inner.import(&file, &head)).await?;
        }
        Ok(())
    }

    /// Merges the change's head onto `tip`, unless that would bring in more than was scanned.
    pub(crate) async fn merge(&self, tip: &str, change: &Change) -> Result<Merged, Fault> {
        let (head, target) = (change.subject().head.as_str(), &change.subject().target);
        let base = change.round.scan.as_ref().and_then(|scan| scan.base.as_deref());
        if let Some(base) = base.filter(|base| *base != tip)
            && !self.git.contains(tip, base).await?
        {
            return Err(Fault::new(format!(
                "{target} no longer has {base:.12}, which this change builds on, and merging would \
                 bring that back unscanned; give the change a new head, or close it"
            )));
        }
        let options = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"];
        let (clean, output) = self.git.ask(&[&options[..], &[tip, head]].concat()).await?;
        let mut fields = output.split('\0').filter(|field| !field.is_empty()).map(String::from);
        let tree = fields.next().unwrap_or_default();
        Ok(if clean {
            Merged::Tree(tree)
        } else {
            Merged::Conflict(fields.take(NAMED_CONFLICTS).collect())
        })
    }

    /// Copies what `refspec` names into the policy's folder.
    pub(crate) async fn hand_over(&self, refspec: &str) -> Result<(), Fault> {
        let from = self.git.dir().to_string_lossy();
        // Only this version of the protocol gives out a commit that no reference names.
        let source =
            self.source.clone().set("protocol.version", "2").set("protocol.file.allow", "always");
        source.insist(&[&crate::git::FETCH[..], &[&from, refspec]].concat()).await
    }

    /// The message of the commit that `proposed` lands as, below its title.
    pub(crate) async fn description(
        &self,
        proposed: &Proposed,
        tip: &str,
    ) -> Result<String, Fault> {
        let (subject, range) = (&proposed.subject, format!("{tip}..{}", proposed.subject.head));
        let format = "--format=%(trailers:key=Signed-off-by,key=Co-authored-by,unfold)";
        let trailers = self.git.run(&["log", "--reverse", format, &range, "--"]).await?;
        let mut lines = vec![format!("Hivebus-Change: {}", subject.change)];
        for trailer in trailers.lines().filter(|line| !line.is_empty()) {
            if !lines.iter().any(|line| line == trailer) {
                lines.push(trailer.into());
            }
        }
        Ok(format!("{}\n\n{}\n", proposed.body.trim().replace('\0', ""), lines.join("\n"))
            .trim_start()
            .into())
    }
}

/// Makes the text in `file` the evidence note of `commit`.
pub(crate) async fn annotate(git: &Git, commit: &str, file: &Path) -> Result<(), Fault> {
    git.insist(&["notes", "--ref", NOTES, "add", "-f", "-F", &file.to_string_lossy(), commit]).await
}
