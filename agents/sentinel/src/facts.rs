//! What the rules keep of a file once its bytes are dropped.

use std::collections::HashMap;
use std::hash::Hash;

use crate::read::settings::{self, Setting};
use crate::read::tests::{self, Suite};
use crate::read::{Source, Trouble};
use crate::rules::{gate, owners, permissions, remote, secret};
use crate::tier::Outline;
use crate::words::fingerprint;

/// One path of a change. A rename is two of these: one that goes and one that comes.
#[derive(Default)]
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) before: Facts,
    pub(crate) after: Facts,
}

/// One version of a file. The default is a file that does not exist.
#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) exists: bool,
    pub(crate) credentials: Vec<Mark>,
    pub(crate) leaks: Vec<Mark>,
    pub(crate) remote: Vec<Mark>,
    pub(crate) claims: Vec<Mark>,
    pub(crate) gates: gate::Gates,
    pub(crate) settings: Vec<Setting>,
    pub(crate) suite: Suite,
    pub(crate) tokens: Vec<permissions::Token>,
    pub(crate) outline: Outline,
    pub(crate) troubles: Vec<Trouble>,
}

/// Something that is a finding if the change introduces it.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    /// The same wherever it moves.
    pub(crate) identity: u64,
    pub(crate) line: u32,
    pub(crate) summary: String,
}

/// A file's bytes, or why they cannot be had.
pub(crate) type Content = Result<Vec<u8>, String>;

impl File {
    pub(crate) fn read(
        path: &str,
        before: Option<Content>,
        after: Option<Content>,
        authors: &[String],
    ) -> Self {
        let contents = [before, after];
        let sources = contents.each_ref().map(|content| {
            content.as_ref().map(|content| content.as_ref().map(|bytes| Source::new(path, bytes)))
        });
        let suites = match &sources {
            [Some(Ok(before)), Some(Ok(after))] => tests::excerpt::read([before, after]),
            _ => None,
        };
        let (mut suites, mut parsed) = (suites.into_iter().flatten(), None);
        let [before, after] = sources.map(|source| match source {
            None => Facts::default(),
            Some(Ok(source)) => {
                source.parsed.set(parsed.take());
                let suite = suites.next().unwrap_or_else(|| tests::read(&source));
                let facts = Facts::read(&source, suite, authors);
                parsed = source.parsed.take();
                facts
            }
            Some(Err(reason)) => {
                let troubles = vec![Trouble::Unread(reason.clone())];
                Facts { exists: true, troubles, ..Facts::default() }
            }
        });
        Self { path: path.into(), before, after }
    }

    /// Why the rules' silence about this file would mean nothing.
    pub(crate) fn unscanned(&self) -> Option<&str> {
        let (before, after) = (&self.before.troubles, &self.after.troubles);
        let had_tests = !self.before.suite.tests.is_empty();
        let new = after.iter().find(|trouble| match trouble {
            Trouble::Unread(_) | Trouble::Invalid(_) => true,
            Trouble::Unclear(_) => !before.contains(trouble),
            Trouble::UnclearTests => had_tests && !before.contains(trouble),
        });
        let old = || before.iter().find(|trouble| matches!(trouble, Trouble::Unread(_)));
        new.or_else(old).map(Trouble::reason)
    }
}

impl Facts {
    fn read(source: &Source<'_>, suite: Suite, authors: &[String]) -> Self {
        Self {
            exists: true,
            credentials: secret::credentials(source.bytes),
            leaks: secret::leaks(source),
            remote: remote::read(source),
            claims: owners::read(source, authors),
            gates: gate::read(source),
            settings: settings::read(source),
            suite,
            tokens: permissions::read(source),
            outline: Outline::read(source),
            troubles: source.troubles(),
        }
    }
}

impl Mark {
    pub(crate) fn new(identity: impl Hash, line: u32, summary: impl Into<String>) -> Self {
        Self { identity: fingerprint(identity), line, summary: summary.into() }
    }
}

/// The marks that a file gains, and that no file of the change gave up.
pub(crate) fn introduced(files: &[File], of: fn(&Facts) -> &[Mark]) -> Vec<(&File, &Mark)> {
    let (mut gained, mut spare) = (Vec::new(), Tally::default());
    for file in files {
        let mut own = Tally::of(of(&file.before).iter().map(|mark| mark.identity));
        let new = of(&file.after).iter().filter(|mark| !own.take(mark.identity));
        gained.extend(new.map(|mark| (file, mark)));
        for (identity, count) in own.0 {
            *spare.0.entry(identity).or_default() += count;
        }
    }
    gained.retain(|(_, mark)| !spare.take(mark.identity));
    gained
}

/// How often each fingerprint occurs.
#[derive(Default)]
pub(crate) struct Tally(HashMap<u64, usize>);

impl Tally {
    pub(crate) fn of(items: impl IntoIterator<Item = u64>) -> Self {
        let mut tally = Self::default();
        items.into_iter().for_each(|item| *tally.0.entry(item).or_default() += 1);
        tally
    }

    /// Uses up one occurrence, if one is left.
    pub(crate) fn take(&mut self, item: u64) -> bool {
        self.0.get_mut(&item).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
