//! The ways into a bus, and the names that use each.

use serde::Serialize;

/// One way in. The in-process door is missing, since it has no process or connection to break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Door {
    Unix,
    /// The stream protocol, after an HTTP upgrade.
    Http,
    /// Plain HTTP, spoken by curl.
    V0,
    Quic,
    Ssh,
    Mcp,
    /// A second bus, linked through NATS.
    Far,
}

/// One of the two buses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Site {
    Hub,
    Far,
}

/// The room that every reader with a key has joined.
pub(crate) const ROOM: &str = "#all";

impl Door {
    pub(crate) const ALL: [Self; 7] =
        [Self::Unix, Self::Http, Self::V0, Self::Quic, Self::Ssh, Self::Mcp, Self::Far];

    /// The doors that `say`, `listen` and `ask` use.
    pub(crate) const OF_COMMANDS: [Self; 5] =
        [Self::Unix, Self::Http, Self::Quic, Self::Ssh, Self::Far];

    /// The door that `name` uses, if it is one of the load's.
    pub(crate) fn of(name: &str) -> Option<Self> {
        let (prefix, _) = name.split_once('/')?;
        Self::ALL.into_iter().find(|door| door.prefix() == prefix)
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Unix => "unix",
            Self::Http => "http",
            Self::V0 => "v0",
            Self::Quic => "quic",
            Self::Ssh => "ssh",
            Self::Mcp => "mcp",
            Self::Far => "far",
        }
    }

    pub(crate) fn name(self, part: &str) -> String {
        format!("{}/{part}", self.prefix())
    }

    pub(crate) fn reader(self) -> String {
        self.name("reader")
    }

    pub(crate) fn writer(self) -> String {
        self.name("writer")
    }

    pub(crate) fn answerer(self) -> String {
        self.name("answerer")
    }
}

impl Site {
    pub(crate) const BOTH: [Self; 2] = [Self::Hub, Self::Far];

    /// The bus that `name` is connected to.
    pub(crate) fn of(name: &str) -> Self {
        if Door::of(name) == Some(Door::Far) { Self::Far } else { Self::Hub }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Far => "far",
        }
    }
}

/// Who must get what is addressed to `to`.
pub(crate) fn readers_of(to: &str) -> Vec<String> {
    let members = Door::ALL.into_iter().filter(|door| *door != Door::V0);
    if to == ROOM { members.map(Door::reader).collect() } else { vec![to.into()] }
}
