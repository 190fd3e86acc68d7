//! Who is changing the same files.

use std::collections::{BTreeMap, BTreeSet};

use super::{Card, Remote};

/// The files that agents on one repository are both changing, and who they are.
pub fn overlaps<'a>(
    cards: impl IntoIterator<Item = (&'a str, &'a Card)>,
) -> Vec<(&'a str, Vec<&'a str>)> {
    let cards: Vec<_> = cards.into_iter().collect();
    let related: Vec<Vec<_>> = cards
        .iter()
        .map(|(_, a)| cards.iter().map(|(_, b)| same_repository(a, b)).collect())
        .collect();
    let mut files = BTreeMap::<&'a str, BTreeSet<usize>>::new();
    for (agent, (_, card)) in cards.iter().enumerate() {
        for path in card
            .changed_files
            .iter()
            .flat_map(|changed| changed.uncommitted.iter().chain(&changed.ahead))
        {
            files.entry(path).or_default().insert(agent);
        }
    }
    let sharing = files.into_iter().map(|(path, agents)| {
        let shares =
            |agent: &&usize| agents.iter().any(|other| other != *agent && related[**agent][*other]);
        (path, agents.iter().filter(shares).map(|agent| cards[*agent].0).collect::<Vec<_>>())
    });
    sharing.filter(|(_, agents)| !agents.is_empty()).collect()
}

/// Worktrees share a git folder, and clones a remote or a commit.
fn same_repository(a: &Card, b: &Card) -> bool {
    let homes = |card: &Card| {
        let git_dir = match card.worktree_role.as_str() {
            "linked_worktree" => card.absolute_git_dir.rsplitn(3, '/').last().unwrap_or_default(),
            _ => &card.absolute_git_dir,
        };
        [git_dir, &card.remote].map(Remote::parse).into_iter().flatten().collect::<Vec<_>>()
    };
    let base = |card: &Card| Some(card.changed_files.as_ref()?.base.as_ref()?.merge_base.clone());
    let theirs = homes(b);
    homes(a).iter().any(|home| theirs.contains(home)) || (base(a).is_some() && base(a) == base(b))
}
