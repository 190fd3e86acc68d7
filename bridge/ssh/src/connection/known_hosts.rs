//! What the `known_hosts` files say of one host.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hivebus_client::files;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey};
use sha1::Sha1;

use super::config::Config;
use crate::Error;

pub(super) struct KnownHosts {
    /// The host without its port, as a certificate names it.
    host: String,
    pub(super) name: String,
    entries: Vec<(Entry, PathBuf)>,
    /// Whether a key is recorded for this very port, so that any other is a changed one.
    settled: bool,
    revocations: Option<PathBuf>,
    /// Where new keys go, and whether their names are hashed.
    own: Option<(PathBuf, bool)>,
}

impl KnownHosts {
    pub(super) fn read(config: &Config) -> Result<Self, Error> {
        let alias = config.get("hostkeyalias");
        let host = alias.unwrap_or(config.text("hostname")).to_lowercase();
        let name = match config.port() {
            port if port == 22 || alias.is_some() => host.clone(),
            port => format!("[{host}]:{port}"),
        };
        let own = config.file_list("userknownhostsfile");
        let (mut entries, mut portless) = (Vec::new(), Vec::new());
        for (file, bytes) in sources(config, &own, &name)? {
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            for entry in lines.filter(|line| !line.starts_with('#')).flat_map(str::parse::<Entry>) {
                if covers(entry.host_patterns(), &name) {
                    entries.push((entry, file.clone()));
                } else if name != host && covers(entry.host_patterns(), &host) {
                    portless.push((entry, file.clone()));
                }
            }
        }
        // ssh also takes the key of the host's usual port, and then never records it for this one.
        let settled = entries.iter().any(|(entry, _)| entry.marker().is_none());
        portless.retain(|(entry, _)| !settled || entry.marker() == Some(&Marker::Revoked));
        entries.extend(portless);
        let own = own.into_iter().next().map(|file| (file, config.is_on("hashknownhosts")));
        let revocations = config.files("revokedhostkeys").pop();
        Ok(Self { host, name, entries, settled, revocations, own })
    }

    /// Whether a key of this type is recorded. A host that has several should offer that one.
    pub(super) fn records(&self, algorithm: &Algorithm) -> bool {
        let family = |algorithm| match algorithm {
            Algorithm::Rsa { .. } => Algorithm::Rsa { hash: None },
            other => other,
        };
        self.marked(None).any(|(key, _)| family(key.algorithm()) == family(algorithm.clone()))
    }

    pub(super) fn has_authority(&self) -> bool {
        self.marked(Some(Marker::CertAuthority)).next().is_some()
    }

    /// Whether `key` is the host's. False means that nothing is known either way.
    pub(super) fn check(&self, key: &KeyData) -> Result<bool, Error> {
        self.check_not_revoked(key)?;
        if self.marked(None).any(|(recorded, _)| recorded == key) {
            return Ok(true);
        }
        self.marked(None).next().filter(|_| self.settled).map_or(Ok(false), |(_, file)| {
            let (name, file) = (self.name.clone(), file.into());
            Err(Error::HostKeyChanged { name, fingerprint: fingerprint(key), file })
        })
    }

    /// Whether a recorded authority vouches for this host with `certificate`.
    pub(super) fn check_certificate(&self, certificate: &Certificate) -> Result<bool, Error> {
        self.check_not_revoked(certificate.public_key())?;
        self.check_not_revoked(certificate.signature_key())?;
        self.check_revocation_list(certificate.to_openssh())?;
        let authorities = self.marked(Some(Marker::CertAuthority));
        let authorities: Vec<_> =
            authorities.map(|(key, _)| key.fingerprint(HashAlg::Sha256)).collect();
        Ok(certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().iter().any(|name| matches(name, &self.host))
            && certificate.validate(&authorities).is_ok())
    }

    pub(super) fn add(&self, key: &KeyData) -> Result<(), Error> {
        let Some((file, hashed)) = &self.own else { return Ok(()) };
        let salt =
            hivebus_protocol::Digest::of(hivebus_protocol::token().as_bytes()).0[..20].to_vec();
        let name = match hash(&salt, &self.name).filter(|_| *hashed) {
            Some(hash) => HostPatterns::HashedName { salt, hash }.to_string(),
            None => self.name.clone(),
        };
        let key = PublicKey::from(key.clone()).to_openssh().map_err(Error::at(file))?;
        let unfinished =
            std::fs::read(file).is_ok_and(|old| old.last().is_some_and(|end| *end != b'\n'));
        let line = format!("{}{name} {key}\n", if unfinished { "\n" } else { "" });
        files::make_private_dir(files::parent(file))
            .and_then(|()| {
                std::fs::File::options().create(true).append(true).mode(0o600).open(file)
            })
            .and_then(|mut open| open.write_all(line.as_bytes()))
            .map_err(Error::at(file))
    }

    fn check_not_revoked(&self, key: &KeyData) -> Result<(), Error> {
        match self.marked(Some(Marker::Revoked)).find(|(revoked, _)| *revoked == key) {
            Some((_, file)) => Err(self.revoked(file)),
            None => self.check_revocation_list(PublicKey::from(key.clone()).to_openssh()),
        }
    }

    /// `RevokedHostKeys` is either a list of keys, or a binary list that only ssh-keygen reads.
    fn check_revocation_list(&self, key: Result<String, impl ToString>) -> Result<(), Error> {
        let Some(file) = &self.revocations else { return Ok(()) };
        let key = key.map_err(Error::at(file))?;
        let list = std::fs::read(file).map_err(Error::at(file))?;
        let ask = || {
            let asked = tempfile::NamedTempFile::new()?;
            std::fs::write(&asked, &key)?;
            Command::new("ssh-keygen").args(["-Q", "-f"]).arg(file).arg(asked.path()).output()
        };
        let listed = match list.starts_with(b"SSHKRL") {
            true => !ask().map_err(Error::at(file))?.status.success(),
            false => String::from_utf8_lossy(&list)
                .split_whitespace()
                .any(|word| Some(word) == key.split(' ').nth(1)),
        };
        if listed { Err(self.revoked(file)) } else { Ok(()) }
    }

    fn revoked(&self, file: &Path) -> Error {
        Error::HostKeyRevoked { name: self.name.clone(), file: file.into() }
    }

    fn marked(&self, marker: Option<Marker>) -> impl Iterator<Item = (&KeyData, &Path)> {
        let entries =
            self.entries.iter().filter(move |(entry, _)| entry.marker().copied() == marker);
        entries.map(|(entry, file)| (entry.public_key().key_data(), file.as_path()))
    }
}

pub(super) fn fingerprint(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

/// The text of each file, and of `KnownHostsCommand`. One that cannot be read may hold a
/// revocation, so it is not an empty one.
fn sources(config: &Config, own: &[PathBuf], name: &str) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
    let mut sources = Vec::new();
    for file in own.iter().chain(&config.file_list("globalknownhostsfile")) {
        match std::fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => sources.push((file.clone(), read.map_err(Error::at(file))?)),
        }
    }
    let Some(command) = config.get("knownhostscommand") else { return Ok(sources) };
    // As ssh calls it before it has seen the key.
    let tokens = [("%H", name), ("%I", "ORDER"), ("%f", "NONE"), ("%K", "NONE"), ("%t", "NONE")];
    let command = tokens.iter().fold(config.expand(command), |text, (a, b)| text.replace(a, b));
    let source = Path::new("KnownHostsCommand");
    let output = Command::new("sh").arg("-fc").arg(format!("exec {command}")).output();
    let output = output.map_err(Error::at(source))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Error::at(source)(format!(
            "it failed ({}) {}",
            output.status,
            complaint.trim()
        )));
    }
    sources.push((source.into(), output.stdout));
    Ok(sources)
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash: recorded } => hash(salt, name) == Some(*recorded),
        HostPatterns::Patterns(patterns) => {
            let mut excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| matches(pattern, name))
                && !excluded.any(|pattern| matches(pattern, name))
        }
    }
}

fn hash(salt: &[u8], name: &str) -> Option<[u8; 20]> {
    Some(Hmac::<Sha1>::new_from_slice(salt).ok()?.chain_update(name).finalize().into_bytes().into())
}

/// ssh's patterns have only `*` and `?`. Brackets are plain text, unlike in a glob.
fn matches(pattern: &str, name: &str) -> bool {
    // Which of the name's beginnings the pattern so far covers. Backtracking would be exponential.
    let mut covered = vec![false; name.len() + 1];
    covered[0] = true;
    for wanted in pattern.bytes() {
        if wanted == b'*' {
            covered.iter_mut().skip_while(|covered| !**covered).for_each(|longer| *longer = true);
            continue;
        }
        for (at, found) in name.bytes().enumerate().rev() {
            covered[at + 1] =
                covered[at] && (wanted == b'?' || wanted.eq_ignore_ascii_case(&found));
        }
        covered[0] = false;
    }
    covered[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_ssh_reads_them() {
        for (patterns, name, covered) in [
            ("a,B.example", "b.example", true),
            ("*.example", "web.example", true),
            ("*.example,!web.*", "web.example", false),
            ("!other", "web", false),
            ("web?", "web12", false),
            ("[web]:2222", "[web]:2222", true),
            ("[web]:2222", "w:2222", false),
        ] {
            assert_eq!(covers(&patterns.parse().unwrap(), name), covered, "{patterns} {name}");
        }
    }

    #[test]
    fn any_pattern_matches_as_by_trying_every_way_and_many_stars_cost_little() {
        fn tried(pattern: &[u8], name: &[u8]) -> bool {
            match (pattern, name) {
                ([b'*', rest @ ..], _) => (0..=name.len()).any(|skip| tried(rest, &name[skip..])),
                ([wanted, pattern @ ..], [found, name @ ..]) => {
                    [b'?', *found].contains(wanted) && tried(pattern, name)
                }
                _ => pattern.is_empty() && name.is_empty(),
            }
        }
        for seed in 0..5000 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let [pattern, name] = [&b"ab*?"[..], b"ab"].map(|letters| {
                String::from_iter((0..dice.u8(..7)).map(|_| *dice.choice(letters).unwrap() as char))
            });
            let expected = tried(pattern.as_bytes(), name.as_bytes());
            assert_eq!(matches(&pattern, &name), expected, "seed {seed}");
        }
        assert!(!matches(&format!("{}b", "*a".repeat(30)), &"a".repeat(60)));
    }
}
