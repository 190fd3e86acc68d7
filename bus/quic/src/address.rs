//! `quic://HOST:PORT`.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{DEFAULT_PORT, ParseError};

/// Where a bus's door is. It is written `quic://HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// Reads `HOST`, `HOST:PORT` or either after `quic://`, with `port` for one that has none.
    pub fn with_default_port(text: &str, port: u16) -> Result<Self, ParseError> {
        let text = text.strip_prefix("quic://").unwrap_or(text);
        let text = text.strip_suffix('/').unwrap_or(text);
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| ParseError::Address)?),
            None => (text, port),
        };
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().ok().map(|ip| ip.to_string()),
            None => (!host.is_empty() && host.chars().all(in_name)).then(|| host.to_lowercase()),
        };
        host.filter(|_| port > 0).map(|host| Self { host, port }).ok_or(ParseError::Address)
    }
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::with_default_port(text, DEFAULT_PORT)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(f, "quic://[{host}]:{port}"),
            Self { host, port } => write!(f, "quic://{host}:{port}"),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl TryFrom<String> for Address {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_perhaps_a_port() {
        for (text, written) in [
            ("Hub.example", "quic://hub.example:4483"),
            ("quic://10.0.0.1:9/", "quic://10.0.0.1:9"),
            ("[::1]", "quic://[::1]:4483"),
            ("quic://[0::1]:9", "quic://[::1]:9"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), written);
        }
        for text in [
            "",
            ":9",
            "hub:0",
            "hub:65536",
            "::1",
            "[hub]",
            "me@hub",
            "hub/x",
            "http://hub",
            "$(x)",
        ] {
            assert_eq!(text.parse::<Address>(), Err(ParseError::Address), "{text}");
        }
    }
}
