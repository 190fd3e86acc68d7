//! v0's shorthand for a dispatch: `[hivebus] TARGET | TASK | CONTEXT | CONSTRAINTS`.

use hivebus_protocol::{Code, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a signal was taken to mean.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Intent {
    raw_signal: String,
    /// `simple` or `extended`.
    format: String,
    pub(super) target: String,
    intent: String,
    task_text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    priority: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    context: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) constraints: Vec<String>,
}

impl Intent {
    pub(super) fn parse(signal: &str) -> Result<Self, Refusal> {
        let bad = |problem| {
            Code::Invalid.because(format!("the signal {problem}; write `[hivebus] TARGET TASK`"))
        };
        let rest =
            signal.trim().strip_prefix("[hivebus]").ok_or_else(|| bad("lacks its prefix"))?.trim();
        let (format, parts): (_, Vec<_>) = match rest.contains('|') {
            true => ("extended", rest.split('|').map(str::trim).collect()),
            false => ("simple", rest.splitn(2, char::is_whitespace).map(str::trim).collect()),
        };
        let [target, text, context] =
            [0, 1, 2].map(|nth| parts.get(nth).copied().unwrap_or_default());
        if target.is_empty() || text.is_empty() {
            return Err(bad("needs a target and a task"));
        }
        let plain = target.chars().all(|c| c.is_ascii_alphanumeric() || "@._/-".contains(c));
        if !plain || ["@all", "@best"].iter().any(|vague| vague.eq_ignore_ascii_case(target)) {
            return Err(bad("needs one worker's name as its target"));
        }
        let constraints = parts.iter().skip(3).flat_map(|part| part.split(',')).map(str::trim);
        let constraints: Vec<String> =
            constraints.filter(|one| !one.is_empty()).map(Into::into).collect();
        let priority = std::iter::once(&format!("{text} {context}"))
            .chain(&constraints)
            .find_map(|text| priority(text));
        Ok(Self {
            raw_signal: signal.trim().into(),
            format: format.into(),
            target: target.into(),
            intent: verb(&text.to_lowercase()).into(),
            task_text: text.into(),
            scope: scope(context).or_else(|| scope(text)).map(Into::into),
            priority: priority.unwrap_or("normal").into(),
            context: context.into(),
            constraints,
        })
    }

    pub(super) fn title(&self) -> String {
        match &self.scope {
            Some(scope) => format!("Dispatch {} for {scope}", self.intent),
            None => format!("Dispatch {} to {}", self.intent, self.target),
        }
    }

    pub(super) fn task(&self) -> String {
        let context = (!self.context.is_empty()).then(|| format!("({})", self.context));
        [Some(self.task_text.clone()), self.scope.clone(), context]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn verb(mut text: &str) -> &str {
    let tests = text.contains("smoke test") || text.contains("go test");
    loop {
        match text.split_once(' ') {
            Some((word @ ("review" | "investigate" | "fix" | "deploy" | "check"), _)) => {
                return word;
            }
            _ if tests => return "test",
            Some(("run" | "do", rest)) => text = rest.trim_start(),
            _ => return text.split_whitespace().next().unwrap_or_default(),
        }
    }
}

fn priority(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let named = |level: &&str| {
        text.contains(&format!("priority={level}")) || text.contains(&format!("{level} priority"))
    };
    text.contains("urgent").then_some("urgent").or_else(|| ["high", "low"].into_iter().find(named))
}

fn scope(text: &str) -> Option<&str> {
    let keyed = |key: &str| {
        ["repo", "project", "scope"].iter().any(|known| known.eq_ignore_ascii_case(key))
    };
    let pairs = text.split_whitespace().filter_map(|word| word.split_once('='));
    let given = pairs.filter(|(key, _)| keyed(key)).map(|(_, value)| value).take(1);
    // Folding only ASCII keeps every offset valid in the original.
    let lower = text.to_ascii_lowercase();
    let marked = [" of ", " on ", " in ", " for "].into_iter().filter_map(|marker| {
        let start = lower.rfind(marker)? + marker.len();
        let ends =
            [",", ";", " and ", " with "].into_iter().filter_map(|end| lower[start..].find(end));
        Some(text[start..ends.min().map_or(text.len(), |end| start + end)].trim())
    });
    given.chain(marked).find(|scope| !scope.is_empty())
}
