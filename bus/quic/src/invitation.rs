//! What a machine needs to enrol, as one word that can be pasted.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hivebus_client::{Client, Error, Home, Identity, Options};
use hivebus_protocol::{Digest, PublicKey, SecretKey};

use crate::{Address, Hub, ParseError};

/// Bytes of digest that tell a word cut short in pasting from one that the bus refuses.
const CHECK_BYTES: usize = 4;

/// Leave for one machine to enrol.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// Where the bus is.
    pub address: Address,
    /// The key that it must show.
    pub bus_key: PublicKey,
    /// The name that the machine gets.
    pub prefix: String,
    /// The secret that [`Client::invite`] gave.
    pub ticket: SecretKey,
}

impl Invitation {
    /// The invitation as a URL, secret included.
    pub fn reveal(&self) -> String {
        let seed = self.ticket.seed().map_or(&[][..], |seed| seed);
        let mut bytes = [self.bus_key.as_bytes(), seed, self.prefix.as_bytes()].concat();
        bytes.extend(check(&bytes));
        format!("{}/{}", self.address, URL_SAFE_NO_PAD.encode(bytes))
    }

    /// Enrols this machine with a new key, which stays in `home`.
    ///
    /// The key is saved first and belongs to this invitation, so trying again is always safe.
    pub async fn accept(&self, home: &Home) -> Result<Hub, Error> {
        let hub = Hub {
            address: self.address.clone(),
            bus_key: self.bus_key,
            prefix: self.prefix.clone(),
            key_file: format!("machines/{:.16}.key", self.ticket.public().fingerprint()).into(),
        };
        let identity = Identity::open_or_create(&hub.prefix, &home.path().join(&hub.key_file))?;
        let mut options = Options::new(identity);
        options.ticket = Some(self.ticket.clone());
        Client::connect(hub.dialer(home)?, options).await?;
        Ok(hub)
    }

    fn from_url(url: &str) -> Option<Self> {
        let (address, word) = url.rsplit_once('/')?;
        let bytes = URL_SAFE_NO_PAD.decode(word).ok()?;
        let (bytes, _) = bytes.split_last_chunk().filter(|(bytes, sum)| check(bytes) == **sum)?;
        let (bus_key, rest) = bytes.split_first_chunk()?;
        let (seed, prefix) = rest.split_first_chunk()?;
        let prefix = str::from_utf8(prefix).ok()?;
        hivebus_protocol::name::check("prefix", prefix).ok()?;
        Some(Self {
            address: address.parse().ok()?,
            bus_key: (*bus_key).into(),
            prefix: prefix.into(),
            ticket: SecretKey::from_seed(seed),
        })
    }
}

/// Finds the URL in whatever it came with: the whole command, quotes, or JSON.
impl FromStr for Invitation {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut words = text.split(|c: char| c.is_whitespace() || "'\"`\u{feff}".contains(c));
        words.find_map(Self::from_url).ok_or(ParseError::Invitation)
    }
}

fn check(bytes: &[u8]) -> [u8; CHECK_BYTES] {
    Digest::of(bytes).0.as_chunks().0[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invitation_is_found_however_it_was_pasted_but_only_whole() {
        let (bus_key, ticket) = (SecretKey::generate().public(), SecretKey::generate());
        let address = "[::1]:9".parse().unwrap();
        let url = Invitation { address, bus_key, prefix: "läb".into(), ticket }.reveal();
        for text in [
            format!("\u{feff}{url}\r\n"),
            format!("Run this:\n  hivebus join '{url}'\n"),
            format!(r#"{{"address":"quic://[::1]:9","invitation":"{url}"}}"#),
        ] {
            assert_eq!(text.parse::<Invitation>().unwrap().reveal(), url);
        }
        for end in 0..url.len() {
            assert!(url[..end].parse::<Invitation>().is_err(), "{end}");
        }
    }
}
