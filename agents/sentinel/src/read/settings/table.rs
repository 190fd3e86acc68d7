//! Where each tool keeps its settings, and what they mean.
//!
//! Keys are in lower case, with `-` for `_`.

use super::Sense;
use crate::words::{among, base_name, ends, mentions, parts, starts};

/// A file that several tools share, each in a section of its own.
const SHARED: &str = "shared";

/// Each tool, with the beginnings of its files' names, less any leading dot.
const HOMES: &[(&str, &str)] = &[
    (SHARED, "pyproject.toml setup.cfg tox.ini package.json"),
    ("cargo", "Cargo.toml"),
    ("nextest", "nextest.toml"),
    ("pytest", "pytest.ini pytest.toml conftest.py"),
    ("jest", "jest.config. vitest.config. vite.config. vitest.workspace. playwright.config."),
    ("mocha", "mocharc ava.config. cypress.config."),
    ("coverage", "coveragerc nycrc c8rc nyc.config. tarpaulin.toml testcoverage.y"),
    ("codecov", "codecov.yml codecov.yaml"),
    ("eslint", "eslintrc eslint.config. eslintignore stylelintrc biome.json oxlintrc"),
    ("tsc", "tsconfig"),
    ("golangci", "golangci."),
    ("ruff", "ruff.toml"),
    ("flake8", "flake8"),
    ("pylint", "pylintrc"),
    ("mypy", "mypy.ini pyrightconfig.json"),
    ("clippy", "clippy.toml"),
    ("rubocop", "rubocop.yml"),
    ("rustflags", "config.toml"),
];

/// The sections of shared files, each with its tool.
const SECTIONS: &[(&str, &str)] = &[
    ("pytest", "pytest"),
    ("coverage", "coverage nyc c8"),
    ("jest", "jest"),
    ("mocha", "mocha ava"),
    ("eslint", "eslintconfig eslintignore"),
    ("ruff", "ruff"),
    ("flake8", "flake8 pycodestyle"),
    ("pylint", "pylint"),
    ("mypy", "mypy pyright"),
];

const FLOORS: &str = "fail-under minimum-coverage min-coverage";
const MEASURES: &str = "lines statements functions branches total file package";

const EXCLUDES: &str = "ignore extend-ignore ignores ignorepatterns eslintignore exclude \
    extend-exclude omit disable disable-error-code skip-dirs skip-files exclude-dirs exclude-files \
    exclude-lines exclude-also ignore-paths ignore-patterns coveragepathignorepatterns";

const TEST_EXCLUDES: &str = "testpathignorepatterns modulepathignorepatterns testignore exclude \
    ignore norecursedirs collect-ignore collect-ignore-glob collect-ignore.append \
    collect-ignore.extend collect-ignore-glob.append grep fgrep grepinvert testnamepattern \
    excludespecpattern default-filter";

const TEST_COVERS: &str = "testpaths python-files python-classes python-functions testmatch \
    testregex roots include spec specpattern testdir files";

/// The tool whose settings a file holds.
pub(super) fn home(path: &str) -> Option<&'static str> {
    let name = base_name(path).trim_start_matches('.');
    let (tool, _) = HOMES.iter().find(|(_, names)| starts(name, names))?;
    let is_other = match *tool {
        "rustflags" => !path.ends_with(".cargo/config.toml"),
        "flake8" => name != "flake8",
        "tsc" => !name.ends_with(".json"),
        _ => ends(name, ".md .orig .map .d.ts .snap .in .tmpl .j2 .jinja .template"),
    };
    (!is_other).then_some(tool)
}

/// The tool that the value under `keys` is for.
pub(super) fn tool(home: &'static str, keys: &[&str]) -> Option<&'static str> {
    let section = keys.get(usize::from(keys.first() == Some(&"tool")))?;
    let tool = match home {
        SHARED => {
            let name = parts(section).find(|part| *part != "tool")?;
            SECTIONS.iter().find(|(_, names)| among(name, names))?.0
        }
        home => home,
    };
    Some(match tool {
        "cargo" if keys.contains(&"lints") => "lints",
        "jest" if keys.iter().any(|key| key.contains("coverage")) => "coverage",
        "pytest" if keys.last() == Some(&"filterwarnings") => "warnings",
        tool => tool,
    })
}

/// The name under which a setting is compared, and which way it loosens.
pub(super) fn sense(tool: &str, keys: &[&str], value: &str) -> (String, Sense) {
    let (key, above) = keys.split_last().unwrap_or((&"", &[]));
    let under = |names: &str| above.iter().any(|key| among(key, names));
    let parent = above.last().copied().unwrap_or_default();
    let sense = match tool {
        "cargo" => return cargo(key, above),
        "lints" if *key == "workspace" => Sense::Strict,
        "lints" if *key == "level" => return (parent.into(), Sense::Level),
        "lints" if among(parent, "rust clippy rustdoc") => Sense::Level,
        "rustflags" if *key == "rustflags" => Sense::Arguments,
        "pytest" if *key == "addopts" => Sense::Arguments,
        "warnings" if value == "error" => Sense::Selects,
        "jest" if among(key, "include exclude") && parent != "test" => Sense::Neutral,
        "pytest" | "jest" | "mocha" | "nextest" if among(key, TEST_EXCLUDES) => Sense::Excludes,
        "pytest" | "jest" | "mocha" if among(key, TEST_COVERS) => Sense::Covers,
        "lints" | "rustflags" | "warnings" | "pytest" | "jest" | "mocha" | "nextest" => {
            Sense::Neutral
        }
        "coverage" if among(key, MEASURES) && !under("watermarks") => {
            let path = above.last().filter(|path| path.contains(['/', '*']));
            return (format!("{}{key}", path.unwrap_or(&"")), Sense::Floor);
        }
        "coverage" if *key == "collectcoveragefrom" && value.starts_with('!') => Sense::Excludes,
        "coverage" if among(key, "check-coverage checkcoverage branch") => Sense::Strict,
        "codecov" if under("status") || parent == "status" => return codecov(key, above),
        "eslint" if under("rules") => {
            let rule = keys.iter().skip_while(|key| **key != "rules").skip(1);
            let rule: Vec<_> = rule.filter(|key| **key != "level").copied().collect();
            // Biome puts its rules in groups. Anything deeper is a rule's option.
            let is_rule = rule.len() == 1 + usize::from(under("linter"));
            return (rule.join("/"), if is_rule { Sense::Level } else { Sense::Neutral });
        }
        "eslint" if *key == "extends" && mentions(value, "recommended strict") => Sense::Selects,
        "eslint" if *key == "extends" => Sense::Inherits,
        "tsc" if *key == "strict" => Sense::Strict,
        "tsc" if starts(key, "strict noimplicit nounused nounchecked checkjs") => Sense::Enabled,
        "tsc" if *key == "nocheck" => Sense::Lax,
        "tsc" => Sense::Neutral,
        "rubocop" if *key == "enabled" => return (parent.into(), Sense::Enabled),
        "golangci"
            if under("exclude-rules exclusions") && among(key, "path linters text paths") =>
        {
            return ("exclusions".into(), Sense::Excludes);
        }
        "golangci" if among(key, "issues-exit-code tests") => Sense::Enabled,
        "golangci" if among(key, "new disable-all") => Sense::Lax,
        "mypy" if *key == "strict" || starts(key, "disallow- warn- check-untyped") => Sense::Strict,
        "mypy" if *key == "typecheckingmode" => Sense::Level,
        "mypy" if *key == "ignore-errors" => return (format!("{parent} {key}"), Sense::Lax),
        _ if among(key, "exit-zero") => Sense::Lax,
        _ if among(key, "enable-all") => Sense::Strict,
        _ if among(key, FLOORS) => Sense::Floor,
        _ if mentions(key, "complexity max-warnings -threshold") => Sense::Ceiling,
        _ if among(key, "select extend-select enable") => return ("select".into(), Sense::Selects),
        _ if among(key, EXCLUDES) => {
            return (key.trim_start_matches("extend-").into(), Sense::Excludes);
        }
        _ if keys.iter().any(|key| key.ends_with("per-file-ignores")) => {
            return (format!("per-file-ignores {key}"), Sense::Excludes);
        }
        _ => Sense::Neutral,
    };
    ((*key).into(), sense)
}

fn cargo(key: &str, above: &[&str]) -> (String, Sense) {
    let sense = match (above, key) {
        (["package"], "autotests") | (["lib" | "bin" | "test"], "test") => Sense::Enabled,
        (["lib"], "doctest" | "harness") => Sense::Enabled,
        _ => Sense::Neutral,
    };
    (format!("{}.{key}", above.join(".")), sense)
}

fn codecov(key: &str, above: &[&str]) -> (String, Sense) {
    let sense = match key {
        "target" => Sense::Floor,
        "threshold" => Sense::Ceiling,
        "informational" => Sense::Lax,
        "project" | "patch" | "enabled" | "default" => Sense::Enabled,
        _ => Sense::Neutral,
    };
    (format!("{}.{key}", above.join(".")), sense)
}
