//! Which hosts may be reached. Nothing here does I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use super::Reach;

/// `HOST`, `*.DOMAIN` or an address, with `:PORT` for any port but 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    host: Host,
    /// Whether it means the names below `host`, instead of `host`.
    below: bool,
    port: Option<u16>,
}

/// All that one sandbox may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(Vec<Rule>);

/// A name in lower case with no final dot, or an address with IPv4 in its own form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// Letters, digits, `-`, `_` and dots.
    Name(String),
    /// An address.
    Address(IpAddr),
}

/// Where a connection is meant to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The host.
    pub host: Host,
    /// The port.
    pub port: u16,
}

/// A connection that was not made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    /// What was asked for.
    pub target: Target,
    /// What stood in the way.
    pub why: Why,
}

/// Why a connection was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Why {
    /// No rule covers it.
    Unlisted,
    /// A rule covers the name, but none covers this loopback or private address of it.
    Inside(IpAddr),
    /// No rule could allow this address.
    Never(IpAddr),
}

/// Why some text is no [`Rule`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is no host rule: {advice}")]
pub struct BadRule {
    text: String,
    advice: &'static str,
}

impl Rules {
    /// Checks a target before its name is looked up, since a look-up carries data out too.
    pub fn admit(&self, target: &Target) -> Result<(), Refusal> {
        match target.host {
            Host::Address(address) if Reach::of(address) == Reach::Never => {
                Err(target.refused(Why::Never(address)))
            }
            _ if self.cover(&target.host, target.port) => Ok(()),
            _ => Err(target.refused(Why::Unlisted)),
        }
    }

    /// Checks an address that the target's name resolved to. Dial that address, never the name.
    pub fn admit_at(&self, target: &Target, address: IpAddr) -> Result<(), Refusal> {
        self.admit(target)?;
        let address = address.to_canonical();
        match Reach::of(address) {
            Reach::Public => Ok(()),
            Reach::Never => Err(target.refused(Why::Never(address))),
            _ if self.cover(&Host::Address(address), target.port) => Ok(()),
            _ => Err(target.refused(Why::Inside(address))),
        }
    }

    /// The servers on this machine's loopback that the rules name.
    pub(crate) fn on_loopback(&self) -> impl Iterator<Item = Target> {
        let local = self.0.iter().filter(|rule| rule.host.is_loopback());
        local.filter_map(|rule| Some(Target { host: rule.host.clone(), port: rule.port? }))
    }

    fn cover(&self, host: &Host, port: u16) -> bool {
        self.0.iter().any(|rule| rule.covers(host, port))
    }
}

impl Extend<Rule> for Rules {
    fn extend<I: IntoIterator<Item = Rule>>(&mut self, rules: I) {
        self.0.extend(rules);
    }
}

impl FromIterator<Rule> for Rules {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        Self(rules.into_iter().collect())
    }
}

impl Rule {
    fn covers(&self, host: &Host, port: u16) -> bool {
        let named = match (&self.host, host) {
            (Host::Name(domain), Host::Name(name)) if self.below => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (ours, theirs) => ours == theirs || (ours.is_localhost() && theirs.is_localhost()),
        };
        named && self.port.map_or(WEB_PORTS.contains(&port), |ours| ours == port)
    }

    fn read(text: &str) -> Result<Self, &'static str> {
        if text.contains(['/', '@']) {
            return Err("give the host alone, with no scheme, user or path");
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (host, Some(port.ok_or("a port is a number from 1 to 65535")?))
            }
            _ => (text, None),
        };
        let domain = host.strip_prefix("*.");
        let host = Host::new(domain.unwrap_or(host)).ok_or(FORMS)?;
        match &host {
            Host::Address(_) if domain.is_some() => Err(FORMS),
            Host::Name(name) if domain.is_some() && !name.contains('.') => {
                Err("that is a whole top-level domain; name one below it, like *.example.com")
            }
            Host::Address(address) if Reach::of(*address) == Reach::Never => {
                Err("link-local, metadata and broadcast addresses are never allowed")
            }
            host if host.is_loopback() && port.is_none() => {
                Err("a server on this machine needs its port, like localhost:8080")
            }
            _ => Ok(Self { host, below: domain.is_some(), port }),
        }
    }
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(text: &str) -> Result<Self, BadRule> {
        Self::read(text.trim()).map_err(|advice| BadRule { text: text.into(), advice })
    }
}

impl Host {
    /// Reads a host as a URL has it. An address in hexadecimal or without its four parts is none.
    pub fn new(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bare.unwrap_or(text).parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let letter = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let label = |it: &str| !it.is_empty() && !it.starts_with('-') && it.chars().all(letter);
        let numeric = name.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_digit());
        let sound = name.len() <= NAME_BYTES && name.split('.').all(label) && !numeric;
        sound.then_some(Self::Name(name))
    }

    /// The three usual ways to write this machine, which a rule treats as one.
    pub(crate) fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(it) => *it == Ipv4Addr::LOCALHOST || *it == Ipv6Addr::LOCALHOST,
        }
    }

    fn is_loopback(&self) -> bool {
        self.is_localhost() || matches!(self, Self::Address(address) if address.is_loopback())
    }
}

impl Target {
    pub(super) fn refused(&self, why: Why) -> Refusal {
        Refusal { target: self.clone(), why }
    }
}

impl Refusal {
    /// The narrowest rule that would allow it, if any could.
    pub fn rule(&self) -> Option<Rule> {
        let host = match self.why {
            Why::Unlisted => self.target.host.clone(),
            Why::Inside(address) => Host::Address(address),
            Why::Never(_) => return None,
        };
        let implied = WEB_PORTS.contains(&self.target.port) && !host.is_loopback();
        Some(Rule { host, below: false, port: (!implied).then_some(self.target.port) })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.below { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = &self.target;
        match self.why {
            Why::Unlisted => write!(f, "{target} is not among the allowed hosts"),
            Why::Inside(at) => write!(f, "{target} is at {at}, which needs a rule of its own"),
            Why::Never(at) => write!(f, "{target} is at {at}, which is never allowed"),
        }
    }
}

const FORMS: &str = "write it like example.com, example.com:8443, *.example.com or 10.0.0.5:8080";

/// What a rule with no port allows: HTTP and HTTPS, but not SSH or mail on the same host.
const WEB_PORTS: [u16; 2] = [80, 443];

/// The longest name that DNS has (RFC 1035).
const NAME_BYTES: usize = 253;
