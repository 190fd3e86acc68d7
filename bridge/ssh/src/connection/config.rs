//! The user's SSH configuration for one host, as `ssh -G` resolves it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::Error;

/// Each option's values, under its name in lower case.
#[derive(Clone, Debug)]
pub(super) struct Config(HashMap<String, Vec<String>>);

impl Config {
    /// `jumps` are the hosts that come before this one in a ProxyJump list.
    pub(super) async fn resolve(
        host: &str,
        file: Option<&Path>,
        jumps: Option<&str>,
    ) -> Result<Self, Error> {
        let mut ssh = tokio::process::Command::new("ssh");
        ssh.args(["-G", "-T"]).stdin(Stdio::null());
        ssh.args(file.into_iter().flat_map(|file| [Path::new("-F"), file]));
        ssh.args(jumps.into_iter().flat_map(|jumps| ["-J", jumps]));
        let output = ssh.arg("--").arg(as_argument(host)?).output().await.map_err(|error| {
            Error::Config(format!(
                "cannot run ssh, which reads your SSH configuration: {error}; install OpenSSH"
            ))
        })?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Error::Config(format!("ssh cannot use this host: {}", complaint.trim())));
        }
        Ok(Self::read(&output.stdout))
    }

    fn read(output: &[u8]) -> Self {
        let mut options = HashMap::<_, Vec<_>>::new();
        for line in String::from_utf8_lossy(output).lines() {
            if let Some((name, value)) = line.split_once(' ') {
                options.entry(name.to_lowercase()).or_default().push(value.to_owned());
            }
        }
        Self(options)
    }

    /// An option's value as it is, which may be `none`.
    pub(super) fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(|values| values.first()).map_or("", String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|value| !["", "none"].contains(value))
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        ["yes", "true"].contains(&self.text(name))
    }

    pub(super) fn port(&self) -> u16 {
        self.text("port").parse().unwrap_or(22)
    }

    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        self.text(name).parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }

    /// The files of an option that is given once for each.
    pub(super) fn files(&self, name: &str) -> Vec<PathBuf> {
        let values = self.0.get(name).into_iter().flatten().filter(|value| *value != "none");
        values.map(|value| self.path(value)).collect()
    }

    /// The files of an option that lists them. `ssh -G` drops the quotes around one with a space,
    /// so a word that does not start a path belongs to the one before.
    pub(super) fn file_list(&self, name: &str) -> Vec<PathBuf> {
        let mut files = Vec::<String>::new();
        for word in self.get(name).into_iter().flat_map(|list| list.split(' ')) {
            match files.last_mut() {
                Some(file) if !word.starts_with(['/', '~']) && file.starts_with('/') => {
                    file.extend([" ", word]);
                }
                _ => files.push(word.into()),
            }
        }
        files.iter().map(|file| self.path(file)).collect()
    }

    /// Replaces the `%` tokens of ssh_config(5) that name the host or a user.
    pub(super) fn expand(&self, text: &str) -> String {
        let (mut expanded, mut letters) = (String::new(), text.chars());
        while let Some(letter) = letters.next() {
            let Some(token) = (letter == '%').then(|| letters.next()).flatten() else {
                expanded.push(letter);
                continue;
            };
            expanded += &match token {
                'h' => self.text("hostname").into(),
                'n' => self.text("host").into(),
                'k' => self.get("hostkeyalias").unwrap_or(self.text("host")).into(),
                'p' => self.port().to_string(),
                'r' => self.text("user").into(),
                'd' => home(),
                'u' => std::env::var("USER").unwrap_or_default(),
                'i' => rustix::process::getuid().as_raw().to_string(),
                'l' => rustix::system::uname().nodename().to_string_lossy().into(),
                '%' => "%".into(),
                other => format!("%{other}"),
            };
        }
        expanded
    }

    fn path(&self, text: &str) -> PathBuf {
        let text = self.expand(text);
        text.strip_prefix("~/")
            .map_or_else(|| PathBuf::from(&text), |rest| [&home(), rest].iter().collect())
    }
}

/// `host` as ssh takes it. A ProxyCommand puts it in a shell command, so it must be a plain word.
pub(super) fn as_argument(host: &str) -> Result<String, Error> {
    let host = host.strip_prefix("ssh://").unwrap_or(host);
    let plain = |c: char| c.is_alphanumeric() || "-._@:[]%+".contains(c);
    let (_, address) = host.rsplit_once('@').unwrap_or(("", host));
    if address.is_empty()
        || [host, address].iter().any(|part| part.starts_with('-'))
        || !host.chars().all(plain)
    {
        return Err(Error::Config(format!("{host:?} is not a host; write [USER@]HOST[:PORT]")));
    }
    // Only a URL can hold a port, and only a bare word can hold an IPv6 address without brackets.
    let as_url = address.starts_with('[') || address.matches(':').count() == 1;
    Ok(if as_url { format!("ssh://{host}") } else { host.into() })
}

fn home() -> String {
    std::env::home_dir().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    const OUTPUT: &str = "host web\nuser ann\nhostname web.example\nport 2222\n\
        connecttimeout 5\nidentityfile ~/.ssh/%r\nidentityfile none\nproxycommand nc %h %p\n\
        userknownhostsfile /home/a b/hosts /etc/hosts2\n";

    #[test]
    fn any_output_gives_each_option_its_first_line_and_is_expanded_once() {
        mutants(&[OUTPUT], |output, _| {
            let (config, text) = (Config::read(output), String::from_utf8_lossy(output));
            for (name, token) in [("host", "%n"), ("user", "%r"), ("hostname", "%h")] {
                let start = format!("{name} ");
                let first = text.lines().find(|line| line.to_lowercase().starts_with(&start));
                assert_eq!(config.expand(token), first.map_or("", |line| &line[start.len()..]));
            }
            assert_eq!(config.expand(&text.replace('%', "%%")), text);
            assert_ne!(config.seconds("connecttimeout"), Some(Duration::ZERO));
            assert!(!config.files("identityfile").contains(&"none".into()));
            let files = config.file_list("userknownhostsfile");
            let files = Vec::from_iter(files.iter().map(|file| file.to_str().unwrap()));
            let list = config.get("userknownhostsfile").unwrap_or_default();
            assert!(list.contains(['%', '~']) || files.join(" ") == list, "{files:?}");
            config.port() == 2222 && files.len() == 2
        });
    }

    #[test]
    fn any_host_that_is_taken_is_neither_an_option_nor_shell() {
        mutants(&["web", "ann@web.example:2222", "ssh://[::1]:22", "fe80::1%eth0"], |host, _| {
            let Ok(word) = as_argument(&String::from_utf8_lossy(host)) else { return false };
            let special = |c: char| c.is_whitespace() || "\0'\"\\`$;&|<>(){}*?#~!".contains(c);
            assert!(!word.starts_with('-') && !word.contains(special), "{word}");
            true
        });
    }
}
