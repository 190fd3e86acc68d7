//! The programs that check, and the words with which people name checks.

use super::catalogue::Kind;

/// The tools of each kind. A `:` stands between a program and its subcommand.
pub(super) const TOOLS: &[(Kind, &str)] = &[
    (
        Kind::Test,
        "cargo:test cargo:nextest cargo:miri cross:test wasm-pack:test go:test gotestsum ginkgo \
        pytest py.test unittest nose2 nosetests jest vitest mocha ava tap tape jasmine karma \
        playwright:test cypress:run node:--test deno:test bun:test ng:test react-scripts:test \
        rspec rails:test phpunit pest ctest bats dotnet:test swift:test mix:test dart:test \
        flutter:test bazel:test meson:test sbt:test stack:test cabal:test manage.py:test \
        zig:test lein:test rebar3:eunit rebar3:ct dune:runtest forge:test busted prove behave",
    ),
    (
        Kind::Lint,
        "cargo:clippy go:vet golangci-lint staticcheck golint revive ruff ruff:check flake8 \
        pylint pyflakes pycodestyle pydocstyle eslint biome oxlint xo standard stylelint tslint \
        next:lint deno:lint shellcheck hadolint yamllint actionlint markdownlint markdownlint-cli2 \
        rubocop phpcs ktlint swiftlint clang-tidy cppcheck tflint pre-commit:run prek:run \
        buf:lint helm:lint ansible-lint terraform:validate cargo:semver-checks \
        mix:credo dart:analyze flutter:analyze detekt checkstyle standardrb luacheck hlint \
        clj-kondo sqlfluff:lint cpplint cfn-lint kubeconform",
    ),
    (Kind::Format, FORMATTERS),
    (
        Kind::Types,
        "mypy pyright basedpyright pytype ty:check tsc vue-tsc flow:check phpstan psalm \
        mix:dialyzer srb:tc steep:check",
    ),
    (
        Kind::Audit,
        "cargo:audit cargo:deny cargo:vet npm:audit pnpm:audit yarn:audit audit-ci pip-audit \
        safety bandit gosec govulncheck trivy grype snyk semgrep gitleaks trufflehog osv-scanner \
        brakeman bundle:audit bundler-audit tfsec checkov zizmor composer:audit mix:sobelow \
        mix:deps.audit mix:hex.audit",
    ),
    (
        Kind::Coverage,
        "cargo:tarpaulin cargo:llvm-cov coverage:report nyc c8 diff-cover go-test-coverage",
    ),
];

/// These rewrite files unless they are told to compare.
pub(super) const FORMATTERS: &str =
    "cargo:fmt rustfmt gofmt gofumpt goimports black isort ruff:format prettier shfmt";

/// Words in the names of recipes, scripts and actions.
pub(super) const NAMES: &[(Kind, &str)] = &[
    (
        Kind::Call,
        "fix clean cleanup install setup watch update upload publish download serve open \
        generate gen prepare debug reporter results summary html build cache comment",
    ),
    (
        Kind::Audit,
        "audit security vuln vulncheck govulncheck deny gosec trivy snyk semgrep gitleaks \
        bandit trufflehog sast osv zizmor",
    ),
    (Kind::Coverage, "coverage cov cover"),
    (Kind::Test, "test tests unittest pytest e2e spec unit integration jest vitest smoke"),
    (
        Kind::Lint,
        "lint linter linting lints clippy vet eslint ruff flake8 shellcheck hadolint actionlint",
    ),
    (Kind::Types, "typecheck types typing mypy tsc pyright"),
    (Kind::Any, "check checks verify validate ci qa presubmit"),
];

/// Programs that run named recipes.
pub(super) const RUNNERS: &str = "make gmake just task mage rake invoke mvn mvnw gradle gradlew \
    tox nox npm yarn pnpm bun composer turbo nx lerna run-s run-p npm-run-all poe hatch pdm \
    mise";

/// Commands that check nothing, wherever they stand.
pub(super) const CHORES: &str = "echo printf true false : exit rm rmdir mkdir cd cp mv cat ls set \
    export sleep touch tee kill open tail head source . pip git docker";

/// The runners' options that take a value which is no recipe.
pub(super) const RUNNER_VALUES: &str =
    "-C -f -j -x -w --filter --prefix --workspace --cwd --dir -pl --exclude-task";

/// Variables through which a program gets further arguments.
pub(super) const FLAG_VARIABLES: &[(&str, &str)] = &[
    ("cargo", "RUSTFLAGS RUSTDOCFLAGS"),
    ("pytest", "PYTEST_ADDOPTS"),
    ("go", "GOFLAGS"),
    ("pre-commit", "SKIP"),
];
