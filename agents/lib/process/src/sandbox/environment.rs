//! The variables that a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Sandbox;
use super::toolchains::{self, User};

impl Sandbox {
    /// What the caller set comes last, and so wins.
    pub(super) fn environment(&self, user: &User, proxy_port: u16) -> Vec<(OsString, OsString)> {
        let mut env: BTreeMap<_, _> = ours(HARMLESS.iter().chain(&CERTIFICATES)).collect();
        let mut set = |name: &str, value: &dyn AsRef<OsStr>| {
            env.insert(name.into(), value.as_ref().into());
        };
        for (name, root) in toolchains::roots(user) {
            set(name, &root);
        }
        let path = [self.private.join("bin")].into_iter().chain(user.path.iter().cloned());
        set("PATH", &std::env::join_paths(path).unwrap_or_else(|_| "/usr/bin:/bin".into()));
        set("HOME", &self.home());
        set("PWD", &self.work);
        set("TMPDIR", &if self.is_bare() { self.private.join("tmp") } else { "/tmp".into() });
        set("SHELL", &if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
        for (name, value) in FIXED {
            set(name, &value);
        }
        for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
            set(name, &format!("http://127.0.0.1:{proxy_port}"));
        }
        env.extend(self.env.clone());
        env.into_iter().collect()
    }
}

/// Those of `names` that this process has.
pub(super) fn ours(
    names: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> impl Iterator<Item = (OsString, OsString)> {
    names.into_iter().filter_map(|name| Some((name.as_ref().into(), std::env::var_os(name)?)))
}

const HARMLESS: [&str; 6] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "PYENV_VERSION"];

/// Each names certificates to trust, which the sandbox shows too.
pub(super) const CERTIFICATES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

const FIXED: [(&str, &str); 9] = [
    ("USER", "agent"),
    ("LOGNAME", "agent"),
    ("TERM", "dumb"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Each would ask its registry for news, and so raise an alert about a host that nobody needs.
    ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    // Node's own `fetch` ignores the proxy otherwise.
    ("NODE_USE_ENV_PROXY", "1"),
    ("no_proxy", LOOPBACK),
    ("NO_PROXY", LOOPBACK),
];

/// A test's own servers are here.
const LOOPBACK: &str = "localhost,127.0.0.1,::1";
