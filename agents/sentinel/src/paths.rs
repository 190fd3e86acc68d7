//! What a path says about its file.

use globset::{GlobBuilder, GlobSet};

use crate::words::{among, base_name, ends, extension, is_under, mentions, starts};

pub(crate) const OWNERSHIP: &str = "OWNERS OWNERS_ALIASES CODEOWNERS MAINTAINERS MAINTAINERS.md";

pub(crate) const CI: &str = "/.github/workflows/ /.github/actions/ action.yml action.yaml \
    /.gitlab-ci.yml /.circleci/ /Jenkinsfile /.travis.yml /.gitea/workflows/ /.forgejo/workflows/";

pub(crate) const POLICY: &str =
    "/GOVERNANCE.md /policies/ hive.yaml hivebus.toml AGENTS.md .mcp.json";

pub(crate) const SECURITY_SETTINGS: &str = "SECURITY.md /.github/dependabot.yml \
    /.github/dependabot.yaml /.github/codeql/ /.github/rulesets/ /.github/settings.yml \
    /.pre-commit-config.yaml /githooks/ /.husky/";

/// Path patterns. A bare name matches in any folder, a leading `/` anchors at the root, and a
/// trailing `/` covers all below.
#[derive(Debug)]
pub(crate) struct Patterns(Option<GlobSet>);

impl Patterns {
    /// A pattern that is no valid glob is taken literally.
    pub(crate) fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        let glob = |text: &str| GlobBuilder::new(text).literal_separator(true).build();
        let mut set = GlobSet::builder();
        for pattern in patterns {
            let rooted = pattern.strip_prefix("./").or_else(|| pattern.strip_prefix('/'));
            let name = rooted.unwrap_or(pattern).trim_end_matches('/');
            let name = if glob(name).is_ok() { name.into() } else { globset::escape(name) };
            let start = if rooted.is_some() { "" } else { "**/" };
            let endings = if pattern.contains('/') { &["", "/**"][..] } else { &[""] };
            for glob in endings.iter().flat_map(|end| glob(&format!("{start}{name}{end}"))) {
                set.add(glob);
            }
        }
        Self(set.build().ok())
    }

    pub(crate) fn of(lists: &[&str]) -> Self {
        Self::new(lists.iter().flat_map(|list| list.split_ascii_whitespace()))
    }

    /// A set too large to compile matches everything, which errs on the safe side.
    pub(crate) fn matches(&self, path: &str) -> bool {
        self.0.as_ref().is_none_or(|set| set.is_match(path))
    }
}

pub(crate) fn is_prose(path: &str) -> bool {
    among(&extension(path).to_ascii_lowercase(), "md markdown mdx rst txt adoc")
        && base_name(path) != "CMakeLists.txt"
}

/// Whether it is data for tests, or others' code, whose own tests and checks never run.
pub(crate) fn is_inert(path: &str) -> bool {
    is_under(path, "fixtures __fixtures__ testdata test_data __snapshots__ node_modules vendor")
}

/// Whether its name alone marks it as a file of tests.
pub(crate) fn is_named_as_test(path: &str) -> bool {
    let name = base_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    among(stem, "test tests")
        || starts(stem, "test_ test-")
        || ends(stem, "_test _tests -test _spec -spec .test .spec .tst .cy .e2e Test Tests Spec IT")
        || mentions(name, ".test-d.")
}

/// Whether it is a test, or something that only tests use.
pub(crate) fn is_for_tests(path: &str) -> bool {
    is_named_as_test(path) || is_under(path, "test tests __tests__ spec e2e testdata")
}
