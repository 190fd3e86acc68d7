//! The buses that a home has joined.

use std::path::PathBuf;

use hivebus_client::{Error, Home, Identity, files};
use hivebus_protocol::{PublicKey, json};
use serde::{Deserialize, Serialize};

use crate::{Address, Dialer};

/// A bus that this machine is enrolled with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hub {
    /// Where it is.
    pub address: Address,
    /// The key that it must show.
    pub bus_key: PublicKey,
    /// This machine's name there.
    pub prefix: String,
    /// This machine's key, from the home.
    pub key_file: PathBuf,
}

/// The contents of `hubs.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hubs {
    /// Whether the first hub, rather than the local bus, is the default.
    pub joined: bool,
    /// The one that was chosen last comes first.
    pub hubs: Vec<Hub>,
}

impl Hub {
    /// `name` below this machine's prefix, unless it is there already.
    pub fn qualified(&self, name: &str) -> String {
        match name.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with('/')) {
            true => name.into(),
            false => format!("{}/{name}", self.prefix),
        }
    }

    /// This machine's name and key there.
    pub fn identity(&self, home: &Home) -> Result<Identity, Error> {
        let path = home.path().join(&self.key_file);
        let lost = "this machine's key is gone; restore it, or join with a new invitation";
        Identity::open(&path)?.ok_or_else(|| Error::file(&path, lost))
    }

    /// The transport to it.
    pub fn dialer(&self, home: &Home) -> Result<Dialer, Error> {
        Dialer::new(self.address.clone(), self.bus_key, self.identity(home)?.key())
            .map_err(|error| Error::Unreachable(error.to_string()))
    }
}

impl Hubs {
    /// Reads the home's record. A home that never joined has an empty one.
    pub fn of(home: &Home) -> Result<Self, Error> {
        let path = file(home);
        let damaged =
            |error| Error::file(&path, format!("{error}; mend it, or delete it and join again"));
        let text = files::read(&path).map_err(|error| Error::file(&path, error))?;
        text.map_or_else(
            || Ok(Self::default()),
            |text| serde_json::from_str(&text).map_err(damaged),
        )
    }

    /// Changes the home's record, and returns it.
    pub fn update(home: &Home, change: impl FnOnce(&mut Self)) -> Result<Self, Error> {
        let path = file(home);
        let _writing = files::lock(&path).map_err(|error| Error::file(&path, error))?;
        let mut hubs = Self::of(home)?;
        change(&mut hubs);
        files::replace(&path, json::pretty(&hubs).as_bytes())
            .map_err(|error| Error::file(&path, error))?;
        Ok(hubs)
    }

    /// The bus that is used when none is named, unless that is the local one.
    pub fn chosen(&self) -> Option<&Hub> {
        self.hubs.first().filter(|_| self.joined)
    }

    /// Makes `hub` the default, in place of any earlier record of the same enrolment or bus.
    pub fn choose(&mut self, hub: Hub) {
        self.hubs.retain(|other| other.bus_key != hub.bus_key && other.key_file != hub.key_file);
        self.hubs.insert(0, hub);
        self.joined = true;
    }

    /// The hub at `address`. An unknown address is taken for another way to the latest hub, whose
    /// key it must then show.
    pub fn at(&self, address: Address) -> Option<Hub> {
        let hub = self.hubs.iter().find(|hub| hub.address == address).or(self.hubs.first())?;
        Some(Hub { address, ..hub.clone() })
    }
}

fn file(home: &Home) -> PathBuf {
    home.path().join("hubs.json")
}
