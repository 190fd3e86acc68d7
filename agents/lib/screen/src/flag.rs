//! What screening reports.

use std::fmt;
use std::ops::Range;

/// Something in outside text that deserves attention. It holds no part of the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    /// What sort of thing it is.
    pub family: Family,
    /// Which one, such as `override`, `download-and-run` or `github-token`.
    pub kind: &'static str,
    /// How bad it is.
    pub severity: Severity,
    /// How it was kept from a reader's eyes, if it was.
    pub disguise: Option<Disguise>,
    /// Its bytes in the text.
    pub range: Range<usize>,
    /// The line on which it starts, from 1.
    pub line: usize,
}

/// What sort of thing was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// Words that try to direct the model which reads them.
    Injection,
    /// A command that would do harm. An honest report may quote one.
    Dangerous,
    /// A credential.
    Secret,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Honest text has it now and then.
    Medium,
    /// Honest text seldom has it.
    High,
    /// Of an injection: it is disguised, or two kinds of high severity come together.
    Critical,
}

/// How something was kept from a reader's eyes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disguise {
    /// With invisible characters or look-alike letters.
    Unicode,
    /// In base64, hex or escapes.
    Encoded,
    /// In an HTML comment, which a forge does not show.
    Comment,
    /// In parts, over several pieces.
    Split,
}

impl Flag {
    pub(crate) fn new(
        family: Family,
        kind: &'static str,
        severity: Severity,
        range: Range<usize>,
    ) -> Self {
        Self { family, kind, severity, disguise: None, range, line: 0 }
    }

    /// Whether it is an injection of at least this severity.
    pub fn injects(&self, least: Severity) -> bool {
        self.family == Family::Injection && self.severity >= least
    }

    /// Whoever hides an injection means it.
    pub(crate) fn disguised(&mut self, disguise: Disguise) {
        self.disguise.get_or_insert(disguise);
        if self.injects(Severity::High) {
            self.severity = Severity::Critical;
        }
    }
}

/// As in `critical injection (override, encoded)`.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.family == Family::Dangerous { "danger" } else { self.family.name() };
        write!(f, "{} {family} ({}", self.severity.name(), self.kind)?;
        self.disguise.map_or(Ok(()), |disguise| write!(f, ", {}", disguise.name()))?;
        f.write_str(")")
    }
}

impl Family {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Injection => "injection",
            Self::Dangerous => "dangerous",
            Self::Secret => "secret",
        }
    }
}

impl Severity {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl Disguise {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unicode => "unicode",
            Self::Encoded => "encoded",
            Self::Comment => "comment",
            Self::Split => "split",
        }
    }
}
