//! The commits of a range: who wrote them, and whether they signed them off.

use std::collections::BTreeSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::{Error, Range};

/// Each commit costs a comparison of trees.
const MAX_COMMITS: usize = 10_000;

#[derive(Default)]
pub(crate) struct History {
    /// Newest first.
    pub(crate) commits: Vec<Commit>,
    /// The names, addresses and logins of their authors.
    pub(crate) authors: BTreeSet<String>,
    pub(crate) signed_off: bool,
}

pub(crate) struct Commit {
    pub(crate) id: ObjectId,
    pub(crate) parents: Vec<ObjectId>,
    pub(crate) message: String,
}

impl Range {
    pub(crate) fn history(&self) -> Result<History, Error> {
        let local = self.reader().0;
        let cut_off = local.shallow_commits()?;
        let mut history = History { signed_off: true, ..History::default() };
        for info in local.rev_walk([self.head]).with_hidden([self.target]).all()? {
            let id = info.map_err(|error| Error::Unreadable(error.to_string()))?.id;
            if cut_off.as_ref().is_some_and(|ids| ids.contains(&id)) {
                return Err(Error::Shallow);
            } else if history.commits.len() == MAX_COMMITS {
                return Err(Error::TooLarge(MAX_COMMITS, "commits"));
            }
            let commit = local.find_commit(id)?;
            let author = commit.author()?;
            let (name, address) = (author.name.to_str_lossy(), author.email.to_str_lossy());
            let message = commit.message_raw_sloppy().to_str_lossy().into_owned();
            let parents: Vec<_> = commit.parent_ids().map(gix::Id::detach).collect();
            history.signed_off &= parents.len() > 1 || is_signed_off(&message, &address);
            history.authors.extend([&*name, &*address, login(&address)].map(String::from));
            history.commits.push(Commit { id, parents, message });
        }
        Ok(history)
    }
}

/// The login that an address suggests. A forge's private addresses read `ID+LOGIN@...`.
fn login(address: &str) -> &str {
    let user = address.split('@').next().unwrap_or(address);
    match user.split_once('+') {
        Some((id, login)) if id.bytes().all(|byte| byte.is_ascii_digit()) => login,
        Some((login, _)) => login,
        None => user,
    }
}

fn is_signed_off(message: &str, address: &str) -> bool {
    let signer = format!("<{}>", address.to_lowercase());
    let mut lines = message.lines().skip(1).map(|line| line.trim_end().to_lowercase());
    lines.any(|line| line.starts_with("signed-off-by:") && line.ends_with(&signer))
}
