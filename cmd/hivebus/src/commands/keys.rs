//! `key` and `pin`.

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use clap::{Args, Subcommand};
use hivebus_client::{Home, Pins};
use hivebus_protocol::PublicKey;
use serde_json::json;

use super::say::show_receipt;
use crate::connect::{Operator, Server};
use crate::flags::trimmed;
use crate::output::{Output, Table, short};
use crate::whoami::Me;
use crate::{Exit, Outcome};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Key {
    /// List the keys in this home
    List,
    /// Move a name and its roles to a new key; those who pinned the old key follow
    Rotate {
        /// The name [default: your own]
        #[arg(value_parser = trimmed, conflicts_with = "agent")]
        name: Option<String>,
        #[command(flatten)]
        me: Me,
        #[command(flatten)]
        server: Server,
    },
    /// As the operator, free a name whose key is lost; its unread mail returns to the senders
    Release {
        /// The name
        #[arg(value_parser = trimmed)]
        name: String,
        #[command(flatten)]
        operator: Operator,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Pin {
    /// List the keys that names are expected to have
    List(PinFile),
    /// Expect a key of a name, before its first use
    Add {
        /// The name
        #[arg(value_parser = trimmed)]
        name: String,
        /// Its base64 public key, as `hivebus key list` prints it
        #[arg(value_parser = trimmed)]
        key: String,
        #[command(flatten)]
        file: PinFile,
    },
    /// Drop a pin, so that the name's next key is taken on trust
    Forget {
        /// The name
        #[arg(value_parser = trimmed)]
        name: String,
        #[command(flatten)]
        file: PinFile,
    },
}

#[derive(Args)]
pub(crate) struct PinFile {
    /// The pin file [default: known_answerers in the home]
    #[arg(long, value_name = "FILE")]
    known_answerers_file: Option<PathBuf>,
}

impl Key {
    pub(super) async fn run(self, out: Output) -> Outcome {
        let home = Home::from_env()?;
        match self {
            Self::List => {
                let identities = home.identities()?;
                let keys = identities.iter().map(|identity| (identity, identity.key().public()));
                let listed = keys.clone().map(|(identity, key)| {
                    let file = identity.file().map(|file| file.to_string_lossy());
                    json!({ "name": identity.name(), "key": key, "fingerprint": key.fingerprint(), "file": file })
                });
                out.show(&json!({ "keys": listed.collect::<Vec<_>>() }), || {
                    let rows = keys.map(|(identity, key)| {
                        [identity.name().into(), short(key), key.to_string()]
                    });
                    Table::new(["NAME", "FINGERPRINT", "PUBLIC KEY"], rows)
                        .or("No keys yet. Each is made on first use.")
                })?;
            }
            Self::Rotate { name, me, server } => {
                let name = server.qualified(&name.unwrap_or_else(|| me.name()));
                ensure!(
                    home.key_file(&name).exists(),
                    "this home has no key for {name}; see `hivebus key list`"
                );
                let client = server.connect(&name).await?;
                let (old, new) = (client.key(), client.rotate().await?);
                let report =
                    json!({ "status": "rotated", "name": name, "key": new, "previous_key": old });
                out.show(&report, || {
                    format!("{name} moved from the key {} to {}.", short(old), short(new))
                })?;
            }
            Self::Release { name, operator } => {
                let receipt = operator.connect().await?.release(&name).await?;
                return show_receipt(out, "released", &receipt, || {
                    format!(
                        "{name} is free. Whoever pinned it must run `hivebus pin forget {name}` to accept a new key"
                    )
                });
            }
        }
        Ok(Exit::Success)
    }
}

impl Pin {
    pub(super) fn run(self, out: Output) -> Outcome {
        match self {
            Self::List(file) => {
                let pins = file.pins()?.list()?;
                out.show(&json!({ "pins": pins }), || {
                    let rows = pins.iter().map(|pin| {
                        [
                            pin.name.clone(),
                            short(pin.key),
                            pin.key.to_string(),
                            pin.first_seen.to_string(),
                        ]
                    });
                    Table::new(["NAME", "FINGERPRINT", "PUBLIC KEY", "FIRST SEEN"], rows)
                        .or("No pins yet. A key is pinned on first use.")
                })?;
            }
            Self::Add { name, key, file } => {
                let key = public_key(&key)?;
                if !name.starts_with("@operator:") {
                    hivebus_protocol::name::check("name", &name)?;
                }
                if let Some(other) = file.pins()?.add(&name, key)?.filter(|pinned| *pinned != key) {
                    bail!(
                        "{name} is pinned to another key, {}; run `hivebus pin forget {name}` first",
                        short(other)
                    );
                }
                out.show(&json!({ "status": "pinned", "name": name, "key": key }), || {
                    format!("Pinned {name} to {}.", short(key))
                })?;
            }
            Self::Forget { name, file } => {
                let Some(key) = file.pins()?.forget(&name)? else {
                    bail!("{name} has no pin; see `hivebus pin list`")
                };
                let report = json!({ "status": "forgotten", "name": name, "key": key });
                out.show(&report, || format!("Forgot the key {} of {name}.", short(key)))?;
            }
        }
        Ok(Exit::Success)
    }
}

impl PinFile {
    pub(super) fn pins(&self) -> anyhow::Result<Pins> {
        Ok(self.known_answerers_file.as_ref().map_or_else(
            || Home::from_env().map(|home| home.pins()),
            |path| Ok(Pins::file(path)),
        )?)
    }
}

/// A base64 key that is not weak.
pub(super) fn public_key(text: &str) -> anyhow::Result<PublicKey> {
    let key: PublicKey = text.trim().parse().map_err(|error| anyhow!("public key {error}"))?;
    Ok(key.verifier()?.key())
}
