//! Turns what was observed into the card that is signed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hivebus_checkout::{Changes, Method, Role, Status};
use hivebus_protocol::ask::{
    self, BaseBranch, Card, ChangedFiles, Head, LastCommit, Provenance, Remote, TrustClass,
};
use hivebus_protocol::{Time, json, limits, token};

/// The room for paths in a card, which leaves plenty for the rest of its envelope.
const PATH_BYTES: usize = limits::ENVELOPE_BYTES / 2;

/// What a card says besides what was observed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Labels {
    /// The answerer's name.
    pub agent: String,
    /// The canonical path that it answers for.
    pub repo: PathBuf,
    /// A label for the project. The default is the folder's name.
    pub project: String,
    /// A label for the lease that the agent works under.
    pub lease: String,
    /// A label for the work order that it works on.
    pub work_order: String,
    /// How long an answer is valid.
    pub ttl: Duration,
}

impl Labels {
    /// The defaults for the agent `agent`, answering for `repo`.
    pub fn new(agent: &str, repo: &Path) -> Self {
        let repo = repo.canonicalize().unwrap_or_else(|_| repo.into());
        Self {
            agent: agent.into(),
            project: repo.file_name().unwrap_or_default().to_string_lossy().into(),
            repo,
            lease: String::new(),
            work_order: String::new(),
            ttl: Duration::from_secs(30),
        }
    }
}

/// The card that answers a question of type `kind` with `status`, as observed `at`.
pub fn card(labels: &Labels, kind: &str, status: Status, at: Time) -> Card {
    let Status { location, origin_url, head, branch, dirty, operation, method } = status;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let unborn = head.is_none();
    let head = head.map(|head| Head { short: head.short, full: head.full }).unwrap_or_default();
    let role = match location.role {
        Role::Primary => "primary_worktree",
        Role::Linked => "linked_worktree",
        Role::Bare => "bare",
    };
    Card {
        question_type: kind.into(),
        read_only: true,
        trust_class: Some(TrustClass::ToolAsserted),
        agent_id: labels.agent.clone(),
        project: labels.project.clone(),
        repo_id: text(&labels.repo),
        canonical_repo_path: text(&labels.repo),
        remote: origin_url
            .as_deref()
            .and_then(Remote::parse)
            .map(|url| url.to_string())
            .unwrap_or_default(),
        branch: branch.unwrap_or_else(|| "HEAD".into()),
        git_head_sha: head.full.clone(),
        head,
        absolute_git_dir: text(&location.git_dir),
        git_dir_dev: location.dev,
        git_dir_ino: location.ino,
        dirty,
        worktree_role: role.into(),
        lease: labels.lease.clone(),
        wo: labels.work_order.clone(),
        observed_at: at,
        expires_at: at + labels.ttl,
        nonce: token(),
        worktree_root: if location.root == labels.repo {
            String::new()
        } else {
            text(&location.root)
        },
        git_dir_born: location.born.map(Into::into),
        unborn,
        operation: operation.unwrap_or_default().into(),
        observation: if method == Method::Watched { "watched" } else { "scanned" }.into(),
        ..Card::default()
    }
}

pub(crate) fn of_changes(labels: &Labels, changes: Changes, at: Time) -> Card {
    let Changes { status, base, mut uncommitted, mut ahead } = changes;
    let (all, mut size) = (uncommitted.len() + ahead.len(), 0);
    for paths in [&mut uncommitted, &mut ahead] {
        paths.retain(|path| {
            size += json::compact(path).len() + 1;
            size <= PATH_BYTES
        });
    }
    let omitted = all - uncommitted.len() - ahead.len();
    let base = base.map(|base| BaseBranch { name: base.name, merge_base: base.merge_base });
    let changed_files = Some(ChangedFiles { base, uncommitted, ahead, omitted });
    Card { changed_files, ..card(labels, ask::CHANGED_FILES, status, at) }
}

pub(crate) fn of_provenance(labels: &Labels, seen: hivebus_checkout::Provenance, at: Time) -> Card {
    let hivebus_checkout::Provenance { status, path, state, blob, head_blob, last_commit } = seen;
    let last_commit = last_commit.map(|commit| LastCommit {
        id: commit.id,
        author: commit.author,
        time: commit.time.into(),
        subject: commit.subject,
    });
    let file_provenance =
        Some(Provenance { path, state: state.as_str().into(), blob, head_blob, last_commit });
    Card { file_provenance, ..card(labels, ask::FILE_PROVENANCE, status, at) }
}
