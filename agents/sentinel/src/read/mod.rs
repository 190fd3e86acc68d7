//! Readers that the rules share. A file is parsed only when a rule asks, and then once.

pub(crate) mod doc;
pub(crate) mod scripts;
pub(crate) mod settings;
pub(crate) mod shell;
pub(crate) mod syntax;
pub(crate) mod tests;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};

use hivebus_screen::text::decode;
use tree_sitter::{Node, Tree};

use self::doc::Doc;
use self::scripts::Job;
use self::syntax::{Language, Parsed};

/// A larger file is searched for credentials, but not parsed.
pub(crate) const MAX_PARSE_BYTES: usize = 4 << 20;

/// One version of a file.
pub(crate) struct Source<'a> {
    pub(crate) path: &'a str,
    pub(crate) bytes: &'a [u8],
    /// In UTF-8, with `\n` for line ends and no byte-order mark.
    pub(crate) text: Cow<'a, str>,
    pub(crate) language: Option<Language>,
    /// The last code that was parsed, here or in the version before.
    pub(crate) parsed: Cell<Option<Parsed>>,
    tree: OnceCell<Option<Tree>>,
    doc: OnceCell<Doc>,
    jobs: OnceCell<Vec<Job>>,
    troubles: RefCell<Vec<Trouble>>,
}

/// Why a file was not wholly understood.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// It is missing or past a limit, so nothing is known of it.
    Unread(String),
    /// It breaks its format's rules. A change may mend such a file, but not leave one.
    Invalid(String),
    /// The grammar lost its way in this stretch of code, which holds words that matter.
    Unclear(u64),
    /// The grammar lost its way among tests.
    UnclearTests,
}

impl<'a> Source<'a> {
    pub(crate) fn new(path: &'a str, bytes: &'a [u8]) -> Self {
        let text = decode(bytes);
        let text = if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text };
        let language = Language::of(path, &text);
        let (parsed, tree, doc, jobs, troubles) = Default::default();
        Self { path, bytes, text, language, parsed, tree, doc, jobs, troubles }
    }

    /// Its syntax tree, if it is code in a language that has a grammar here.
    pub(crate) fn tree(&self) -> Option<Node<'_>> {
        let parse = || self.parse(self.language?, &self.text);
        self.tree.get_or_init(parse).as_ref().map(Tree::root_node)
    }

    /// The syntax tree of some code that it holds.
    pub(crate) fn parse(&self, language: Language, code: &str) -> Option<Tree> {
        let earlier = self.parsed.take().filter(|earlier| earlier.language == language);
        let tree =
            syntax::parse(language, code, earlier).map_err(|trouble| self.note(trouble)).ok()?;
        let is_reusable = language != Language::Shell && !tree.root_node().has_error();
        self.parsed.set(is_reusable.then(|| Parsed {
            language,
            code: code.into(),
            tree: tree.clone(),
        }));
        Some(tree)
    }

    /// It as structured data, which is empty if it cannot be read.
    pub(crate) fn doc(&self) -> &Doc {
        self.doc.get_or_init(|| {
            doc::read(self).map_err(|trouble| self.note(trouble)).unwrap_or_default()
        })
    }

    /// The shell commands that it holds.
    pub(crate) fn jobs(&self) -> &[Job] {
        self.jobs.get_or_init(|| scripts::read(self))
    }

    pub(crate) fn note(&self, trouble: Trouble) {
        self.troubles.borrow_mut().push(trouble);
    }

    pub(crate) fn troubles(&self) -> Vec<Trouble> {
        self.troubles.take()
    }
}

impl Trouble {
    pub(crate) fn too_large() -> Self {
        Self::Unread(format!("it is too large to parse, at over {} MiB", MAX_PARSE_BYTES >> 20))
    }

    pub(crate) fn reason(&self) -> &str {
        match self {
            Self::Unread(reason) | Self::Invalid(reason) => reason,
            Self::Unclear(_) => "code that downloads, decodes or evaluates does not parse",
            Self::UnclearTests => "its tests no longer parse",
        }
    }
}
