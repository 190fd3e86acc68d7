//! An agent's rules, and what they say of a call. Nothing here does I/O.

use std::path::Path;
use std::time::Duration;

use globset::{Glob, GlobBuilder, GlobMatcher};
use hivebus_contracts::policy::Tools;

use crate::call::{Call, Deed};
use crate::command::{Fit, Pattern};

/// The policy's [`Tools`], read.
#[derive(Clone, Debug)]
pub struct Rules {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    pub(crate) timeout: Duration,
}

/// What becomes of a call. Each reason is for people and models alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It goes ahead.
    Allow,
    /// It waits for a person.
    Ask(String),
    /// It is refused.
    Deny(String),
}

/// A setting of [`Tools`] that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BadRule {
    /// `allow`, `ask`, `deny` or `timeout`.
    pub key: &'static str,
    cause: String,
}

#[derive(Clone, Debug)]
struct Rule {
    text: String,
    kind: Kind,
    /// Without one, it covers its whole kind.
    detail: Option<Detail>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Shell,
    Read,
    Edit,
    Web,
    Tool,
}

#[derive(Clone, Debug)]
enum Detail {
    Command(Pattern),
    Path(GlobMatcher),
    Name(GlobMatcher),
}

impl Rules {
    /// Reads every rule.
    pub fn new(tools: &Tools) -> Result<Self, BadRule> {
        let read = |key, texts: &[String]| {
            let bad =
                |text, advice| BadRule { key, cause: format!("{text:?} is no rule: {advice}") };
            let rules =
                texts.iter().map(|text| Rule::new(text).map_err(|it| bad(text.clone(), it)));
            rules.collect::<Result<Vec<_>, _>>()
        };
        let timeout = tools.timeout.0;
        if timeout.is_zero() || timeout > LONGEST_WAIT {
            return Err(BadRule {
                key: "timeout",
                cause: "write more than 0, and 24h at most".into(),
            });
        }
        let (allow, ask) = (read("allow", &tools.allow)?, read("ask", &tools.ask)?);
        Ok(Self { allow, ask, deny: read("deny", &tools.deny)?, timeout })
    }

    /// Whether every call goes ahead.
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.ask.is_empty() && self.deny.is_empty()
    }

    /// The strictest verdict on anything that the call does. Paths in rules start from `checkout`.
    pub fn judge(&self, call: &Call, checkout: &Path) -> Verdict {
        let mut deeds = call.deeds(checkout);
        if deeds.is_empty() {
            deeds.push(Deed::Syntax);
        }
        let verdicts = deeds.iter().map(|deed| self.judge_deed(&call.tool, deed));
        verdicts.max().unwrap_or(Verdict::Allow)
    }

    fn judge_deed(&self, tool: &str, deed: &Deed) -> Verdict {
        let first = |rules: &[Rule], fit| {
            rules.iter().find(|rule| rule.catches(tool, deed) == fit).map(|rule| rule.text.clone())
        };
        if let Some(rule) = first(&self.deny, Fit::Yes) {
            return Verdict::Deny(format!("the rule {rule} forbids this"));
        }
        if let Some(rule) = first(&self.ask, Fit::Yes) {
            return Verdict::Ask(format!("the rule {rule} covers it"));
        }
        if let Some(rule) = first(&self.deny, Fit::Maybe).or_else(|| first(&self.ask, Fit::Maybe)) {
            return Verdict::Ask(format!("the rule {rule} may cover it"));
        }
        let listed = self.allow.iter().any(|rule| rule.kind == Kind::of(deed));
        let allowed = || self.allow.iter().any(|rule| rule.allows(tool, deed));
        if listed && !matches!(deed, Deed::MayRun(_)) && !allowed() {
            return Verdict::Ask("no allow rule covers all of it".into());
        }
        Verdict::Allow
    }

    /// Those of these tools that are refused whatever their input.
    pub(crate) fn forbidden<'a>(&self, tools: &[&'a str]) -> Vec<&'a str> {
        let forbids = |tool: &&str| matches!(self.of_any(tool), Verdict::Deny(_));
        tools.iter().copied().filter(forbids).collect()
    }

    /// The verdict on a call of `tool` whose input is not known.
    pub(crate) fn of_any(&self, tool: &str) -> Verdict {
        let call = Call { tool: tool.into(), input: Default::default(), cwd: Default::default() };
        self.judge(&call, "/".as_ref())
    }
}

impl Rule {
    fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let split = text.strip_suffix(')').and_then(|text| text.split_once('('));
        let (name, pattern) = split.map_or((text, None), |(name, it)| (name, Some(it.trim())));
        let (kind, detail) = match (name, pattern) {
            ("shell", _) => (Kind::Shell, pattern.map(|it| Pattern::new(it).map(Detail::Command))),
            ("read", _) => (Kind::Read, pattern.map(path)),
            ("edit", _) => (Kind::Edit, pattern.map(path)),
            ("web", None) => (Kind::Web, None),
            ("web", Some(_)) => return Err("web takes no pattern; list hosts in `hosts`".into()),
            ("tool", Some(name)) => {
                let glob = Glob::new(name).map_err(|error| error.kind().to_string());
                (Kind::Tool, Some(glob.map(|glob| Detail::Name(glob.compile_matcher()))))
            }
            _ => return Err(FORMS.into()),
        };
        Ok(Self { text: text.into(), kind, detail: detail.transpose()? })
    }

    fn catches(&self, tool: &str, deed: &Deed) -> Fit {
        match (&self.detail, deed) {
            (Some(Detail::Name(name)), _) => name.is_match(tool).into(),
            _ if self.kind != Kind::of(deed) => Fit::No,
            (None, _) => Fit::Yes,
            (Some(Detail::Command(it)), Deed::Run(words) | Deed::MayRun(words)) => {
                it.catches(words)
            }
            (Some(Detail::Path(glob)), Deed::Read(path) | Deed::Edit(path)) => path
                .as_ref()
                .map_or(Fit::Maybe, |it| it.ancestors().any(|it| glob.is_match(it)).into()),
            _ => Fit::No,
        }
    }

    fn allows(&self, tool: &str, deed: &Deed) -> bool {
        match (&self.detail, deed) {
            (Some(Detail::Command(pattern)), Deed::Run(words)) => pattern.begins(words),
            // `edit(*.rs)` is about the checkout.
            (Some(Detail::Path(glob)), Deed::Read(Some(path)) | Deed::Edit(Some(path)))
                if path.is_absolute() && !glob.glob().glob().starts_with('/') =>
            {
                false
            }
            _ => self.catches(tool, deed) == Fit::Yes,
        }
    }
}

/// As in `.gitignore`, a pattern with no slash inside it matches at any depth.
fn path(pattern: &str) -> Result<Detail, String> {
    let pattern = pattern.trim_end_matches('/');
    let glob = match pattern.strip_prefix("./") {
        _ if pattern.is_empty()
            || pattern == "."
            || pattern.starts_with('~')
            || pattern.split('/').any(|it| it == "..") =>
        {
            return Err("name files in the repository, like src/ or *.lock".into());
        }
        Some(anchored) => anchored.into(),
        None if pattern.contains('/') => pattern.into(),
        None => format!("**/{pattern}"),
    };
    let glob = GlobBuilder::new(&glob).literal_separator(true).build();
    Ok(Detail::Path(glob.map_err(|error| error.kind().to_string())?.compile_matcher()))
}

impl Kind {
    fn of(deed: &Deed) -> Self {
        match deed {
            Deed::Run(_) | Deed::MayRun(_) | Deed::Syntax => Self::Shell,
            Deed::Read(_) => Self::Read,
            Deed::Edit(_) => Self::Edit,
            Deed::Web => Self::Web,
            Deed::Other => Self::Tool,
        }
    }
}

const FORMS: &str =
    "write shell, shell(COMMAND), read, read(PATH), edit, edit(PATH), web or tool(NAME)";

/// Longer than any turn, and short enough for every CLI's timer.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
