//! What a check's arguments say about how much it asks.

use super::Check;
use super::tools::FORMATTERS;
use crate::words::{among, has_part, mentions, number, starts};

/// With one of these a tool only lists, builds, rewrites or watches, or always succeeds.
const DISARMING: &str = "--exit-zero --no-run --collect-only --co --dry-run --list --listTests \
    --issues-exit-code=0 --exit-code=0 --fix --write --watch --watchAll --ui --soft-fail \
    --soft-fail=true --no-fail -no-fail -DskipTests -DskipTests=true -Dmaven.test.skip \
    -Dmaven.test.skip=true -Dmaven.test.failure.ignore=true -Dmaven.test.failure.ignore \
    --ignore-errors --no-exit-code --fail-on-error=false --fail-build=false --warn-only=true \
    --cap-lints=allow --cap-lints=warn --updateSnapshot --update-snapshots --ignore-run-fail";

/// Losing one of these lowers the bar.
const STRICT: &str = "-D --deny -F --forbid -Werror -race --strict --workspace --all \
    --all-targets --all-features --all-files --error --exit-code --check-coverage --100 \
    --error-on-warnings --warnings-as-errors --doctest-modules --include-ignored \
    --fail-on-warnings --coverage";

/// Gaining one of these lowers it.
const LAX: &str = "-A --allow --ignore --ignore-glob --ignore-vuln --ignore-pattern \
    --ignore-unfixed --extend-ignore --deselect --skip -skip --exclude --extend-exclude --disable \
    -k -run -short --testPathIgnorePatterns --testNamePattern --testPathPattern --grep \
    --grep-invert --invert --passWithNoTests --if-present --only-new-issues --new-from-rev --new \
    --omit --no-cov --no-strict --disable-error-code --exclude-task --onlyChanged --lf \
    --last-failed --skip-dirs";

/// Options that make a formatter check instead of rewrite.
const COMPARING: &str = "--check --check-only --diff -c -l -d --list-different";

const FLOORS: &str = "--cov-fail-under --fail-under --fail-under-lines --fail-under-functions \
    --fail-under-regions --lines --branches --functions --statements --min-coverage --threshold";

const CEILINGS: &str = "--max-warnings --max-complexity";
const SEVERITIES: &str = "--audit-level --severity --severity-threshold --fail-on \
    --fail-on-severity --level --severity-cutoff -S";

/// Other options whose value is the next word, and is no path to check.
const VALUED: &str = "-W -m -p --package -t -x -E -n -j -c -o -f --config --features --target \
    --profile --timeout -timeout --cov --cov-report --reporter --format --junitxml --ext \
    --manifest-path --exit-code --issues-exit-code --cap-lints --out -coverprofile -tags \
    --project --maxfail --select";

const SWITCHES: &str = "-Werror -race -short --strict --strict-markers --workspace --all \
    --all-targets --all-features --all-files --error --check-coverage --100 --passWithNoTests \
    --if-present --new --no-cov --no-strict --invert --onlyChanged --lf --last-failed \
    --ignore-unfixed --doctest-modules --coverage --locked --verbose --release --lib --bins \
    --doc";

/// Paths that nobody expects a check to cover.
const GENERATED: &str = "dist build vendor target gen venv coverage out git tox nox __pycache__ \
    next third_party egg eggs";

/// A command line, taken apart.
#[derive(Default)]
pub(crate) struct Arguments {
    /// Each with its value, which may be empty.
    options: Vec<(String, String)>,
    operands: Vec<String>,
}

impl Arguments {
    pub(crate) fn of(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut all, mut words) = (Self::default(), words.into_iter().peekable());
        while let Some(word) = words.next() {
            let word = word.as_ref();
            let (name, value) = match word.split_once('=') {
                _ if word.parse::<f64>().is_ok() => continue,
                _ if !word.starts_with('-') => {
                    all.operands.push(word.trim_start_matches("./").trim_end_matches('/').into());
                    continue;
                }
                _ if starts(word, "-Dw -Dclippy -Aw -Aclippy -Adead -Aunused") => word.split_at(2),
                Some(pair) => pair,
                None => (word, ""),
            };
            let is_valued = [STRICT, LAX, FLOORS, CEILINGS, SEVERITIES, VALUED]
                .iter()
                .any(|list| among(name, list));
            // What follows an unknown option is its value, unless it looks like something to check.
            let is_value = |next: &str| {
                is_valued || name.starts_with("--") && !mentions(next, "/ . :: test src")
            };
            let takes_next = value.is_empty() && !among(name, SWITCHES);
            let next = words.next_if(|next| {
                takes_next
                    && is_value(next.as_ref())
                    && (!next.as_ref().starts_with('-') || next.as_ref() == "-1")
            });
            let name = match name {
                "--deny" => "-D",
                "--all" => "--workspace",
                name => name,
            };
            all.options.push((name.into(), next.as_ref().map_or(value, AsRef::as_ref).into()));
        }
        all
    }

    fn has(&self, name: &str, value: &str) -> bool {
        self.options.iter().any(|(own, given)| {
            own == name && (given == value || among(value, given.replace(',', " ").as_str()))
        })
    }

    fn value(&self, names: &str) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| among(name, names)).map(|(_, value)| &**value)
    }

    /// The least coverage that it asks for.
    pub(crate) fn floor(&self) -> Option<f64> {
        self.value(FLOORS)?.parse().ok()
    }

    /// Whether it has the tool do something other than check.
    pub(crate) fn only_lists(&self) -> bool {
        self.options.iter().any(|(name, value)| {
            among(name, DISARMING) && value != "false"
                || among(&format!("{name}={value}"), DISARMING)
        })
    }

    /// An option that `new` gains and that makes the tool look at less.
    pub(crate) fn laxer(&self, new: &Self, tool: &str) -> Option<String> {
        let is_lax = |name: &str, value: &str| match name {
            "-m" => tool == "pytest",
            "-t" => among(tool, "jest vitest"),
            "-x" => tool.contains("gradle"),
            "-k" => !tool.starts_with("make"),
            "-i" => tool.starts_with("make"),
            "--quiet" => tool == "eslint",
            "-E" => tool.contains("nextest"),
            _ => among(name, LAX) && value != "false" && !is_generated(value),
        };
        let is_new = |name: &str, value: &str| value.split(',').any(|item| !self.has(name, item));
        let gained =
            new.options.iter().find(|(name, value)| is_lax(name, value) && is_new(name, value));
        gained.map(|(name, _)| format!("now has `{name}`, which leaves something out"))
    }

    /// An option that `new` loses and that made the tool stricter.
    pub(crate) fn less_strict(&self, new: &Self) -> Option<String> {
        let is_strict = |name: &str, value: &str| {
            among(name, STRICT) || name == "-W" && value.starts_with("error")
        };
        let is_kept = |name: &str, value: &str| {
            new.has(name, value) || name == "-D" && value != "warnings" && new.has("-D", "warnings")
        };
        let lost = self
            .options
            .iter()
            .find(|(name, value)| is_strict(name, value) && !is_kept(name, value));
        lost.map(|(name, value)| {
            format!("no longer has `{}`", format!("{name} {value}").trim_end())
        })
    }

    /// A threshold that `new` loosens or drops.
    pub(crate) fn looser(&self, new: &Self) -> Option<String> {
        let loosened = |(name, value): &&(String, String)| {
            let now = new.value(name).or_else(|| new.value(FLOORS).filter(|_| among(name, FLOORS)));
            match (number(value), now.map(number)) {
                (Some(old), Some(Some(new))) if among(name, FLOORS) => new < old,
                (Some(old), Some(Some(new))) if among(name, CEILINGS) => new > old || new < 0.0,
                (Some(_), None) => among(name, FLOORS) || among(name, CEILINGS),
                _ => false,
            }
        };
        let raised = new
            .value(SEVERITIES)
            .is_some_and(|now| severity(now) > self.value(SEVERITIES).map_or(0, severity));
        match self.options.iter().find(loosened) {
            Some((name, value)) => Some(format!("no longer holds to `{name}` {value}")),
            None => raised.then(|| "now fails only at a higher severity".into()),
        }
    }

    /// Whether `new` is pointed at only a part of what this was.
    fn narrower(&self, new: &Self, tool: &str) -> bool {
        let paths = |all: &Self| -> Vec<String> {
            let packages = all.options.iter().filter(|(name, _)| {
                tool.starts_with("cargo") && among(name, "-p --package --lib --bins --test --doc")
            });
            let operands = all.operands.iter().filter(|word| {
                !among(word, "run check ci lint scan")
                    && !starts(word, "$ _")
                    && !word.contains('=')
            });
            let operands = operands.map(|path| path.trim_end_matches(['.', '*', '/']).to_owned());
            operands.chain(packages.map(|(name, value)| format!("{name} {value}"))).collect()
        };
        let (old, new) = (paths(self), paths(new));
        let is_all = |paths: &[String]| paths.is_empty() || paths.iter().any(String::is_empty);
        // The usual folders are what these tools look at anyway.
        let is_usual = |path: &String| among(path, "tests test src") && !tool.starts_with("cargo");
        let within =
            |path: &String, paths: &[String]| paths.iter().any(|outer| path.starts_with(&**outer));
        match (is_all(&old), is_all(&new)) {
            (_, true) => false,
            (true, false) => !new.iter().all(is_usual),
            _ => {
                new.iter().all(|path| within(path, &old))
                    && !old.iter().all(|path| within(path, &new))
            }
        }
    }
}

/// Whether these arguments keep a tool from being a check at all.
pub(super) fn disarms(tool: &str, words: &[String]) -> bool {
    let arguments = Arguments::of(words);
    let is_formatter = among(&tool.replace(' ', ":"), FORMATTERS);
    arguments.only_lists() && !words.iter().any(|word| word == "--exit-non-zero-on-fix")
        || is_formatter && arguments.value(COMPARING).is_none()
        || tool == "vitest" && words.first().is_some_and(|word| among(word, "watch dev bench"))
}

/// How `new` asks less than `old`. One of several that share the work may cover less.
pub(super) fn lowered(old: &Check, new: &Check, alone: bool) -> Option<String> {
    let (was, is) = (Arguments::of(&old.arguments), Arguments::of(&new.arguments));
    let narrowed = || {
        let is_narrower = !old.is_call() && was.narrower(&is, &old.tool);
        was.laxer(&is, &old.tool)
            .or_else(|| is_narrower.then(|| "now covers only a part of what it did".into()))
    };
    let lost = was.less_strict(&is).filter(|lost| alone || !lost.contains("--workspace"));
    lost.or_else(|| was.looser(&is)).or_else(|| narrowed().filter(|_| alone))
}

pub(super) fn keeps_floor(old: &Check, new: &Check) -> bool {
    let floor = |check: &Check| Arguments::of(&check.arguments).floor();
    floor(new) >= floor(old)
}

pub(crate) fn is_generated(path: &str) -> bool {
    let mut components =
        path.split(['/', '\\']).map(|name| name.trim_matches(['.', '*', '!', '^', '$']));
    components.any(|name| among(name, GENERATED))
        || mentions(path, "node_modules generated _pb2 .pb. .min. .d.ts")
}

/// The lowest of the severities that a value names.
fn severity(value: &str) -> usize {
    let ranks = ["low info style", "moderate medium warning", "high error", "critical", "none"];
    ranks.iter().position(|names| has_part(value, names)).unwrap_or(0)
}
