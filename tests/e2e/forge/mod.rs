//! The forge bridge, in a real fleet: on plain git, on a real Gitea and on a stand-in for GitHub.

/// Makes a test of each of these scenarios for each of the forges, or with `plain` for plain git too.
macro_rules! on_forges {
    (plain $($scenario:ident,)*) => {
        mod on_plain_git {$(
            #[test]
            fn $scenario() {
                super::$scenario(crate::forge::host::Kind::Plain);
            }
        )*}
        on_forges!($($scenario,)*);
    };
    ($($scenario:ident,)*) => {
        mod on_gitea {$(
            #[test]
            #[ignore = "needs Gitea; run tests/run"]
            fn $scenario() {
                super::$scenario(crate::forge::host::Kind::Gitea);
            }
        )*}
        mod on_github {$(
            #[test]
            #[ignore = "needs GitHub's API description; run tests/run"]
            fn $scenario() {
                super::$scenario(crate::forge::host::Kind::GitHub);
            }
        )*}
    };
}

mod access;
mod gitea;
mod github;
mod host;
mod hosted;
mod http;
mod merging;
mod people;
mod plain;
mod scene;
mod trap;
